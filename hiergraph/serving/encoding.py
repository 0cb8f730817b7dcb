"""One code column's fitted encoding: its sums, and the table from node to outputs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from hiergraph.blend.blender import Blender, Settings
from hiergraph.blend.history import History
from hiergraph.blend.rules import Rule, Variances
from hiergraph.blend.sums import NodeSums, placed, with_vectors
from hiergraph.core.frames import Eager, Floats
from hiergraph.core.storage import State
from hiergraph.core.target import Target
from hiergraph.hierarchy import Hierarchy, Tree
from hiergraph.hierarchy.edges import MAX_DEPTH
from hiergraph.hierarchy.matching import Matcher
from hiergraph.hierarchy.text import Spelling
from hiergraph.hierarchy.tree import with_figures


@dataclass(frozen=True)
class Encoding:
    """The sums of a code column, what was learned from all of them, and the look-up table.

    Attributes
    ----------
    suffixes : list of str
        What each output adds to the column's name.
    lookup : ndarray of shape (n_columns, 2, n_nodes)
        Each output column for the node's own code and, second, for an unknown code below it.
    history : History or None
        The sums by period, if effects may move. ``sums`` are then those of the latest time.
    """

    column: str
    hierarchy: Hierarchy
    spellings: tuple[Spelling, ...]
    sums: NodeSums
    blender: Blender
    suffixes: Sequence[str]
    lookup: Floats
    history: History | None = None

    @classmethod
    def fit(
        cls,
        column: str,
        hierarchy: Hierarchy,
        spellings: tuple[Spelling, ...],
        sums: NodeSums | History,
        settings: Settings,
        vectors: Floats | None,
    ) -> Self:
        """Learn from the sums of all rows, and tabulate."""
        history, sums = (sums, sums.present()) if isinstance(sums, History) else (None, sums)
        blender = Blender.fit(settings, hierarchy.level_names(MAX_DEPTH), sums, vectors)
        return cls(column, hierarchy, spellings, sums, blender, *_tabulate(blender, sums), history)

    @property
    def tree(self) -> Tree:
        return self.sums.tree

    @property
    def all_sums(self) -> NodeSums:
        """The sums of all rows as they came, whatever their time."""
        return self.history.sums.whole() if self.history else self.sums

    @property
    def has_moved(self) -> bool:
        """Whether the latest time's effects differ from those of all rows."""
        return "weight" in self.sums.sums

    @property
    def labelled(self) -> Any:
        """Whether each node has labelled rows of its own."""
        return self.sums.count[0] > 0

    @cached_property
    def matcher(self) -> Matcher:
        vectors, flat = self.blender.vectors, len(self.tree.levels) == 1
        described = ~np.isnan(vectors[0]) if flat and vectors is not None else False
        return Matcher(
            self.column, self.hierarchy, self.spellings, self.tree, self.labelled, described
        )

    def look_up(self, frame: Eager, *, strict: bool, repeats: Floats | None = None) -> Floats:
        """Shape (n_columns, n_rows): the outputs for the codes in ``frame``."""
        cells, index = self.matcher.match_distinct(frame, strict=strict, repeats=repeats)
        return self.lookup.reshape(len(self.lookup), -1).take(cells, axis=1).take(index, axis=1)

    def added(
        self, sums: Any, spellings: Sequence[Spelling], vectors: Floats | None, task: str
    ) -> Encoding:
        """With more labelled rows. A code that had some keeps its vector.

        ``sums`` is a :class:`History` if this encoding has one.
        """
        names = (*self.hierarchy.columns, self.column)
        joined = tuple(map(Spelling.join, self.spellings, spellings, names, strict=True))
        rows = sums.sums.whole() if self.history else sums
        self.matcher.check_additions(rows.tree, rows.count[0] > 0)
        total, old, new = (self.history or self.sums).add(sums, task)
        if vectors is not None:
            assert self.blender.vectors is not None
            settled = placed(1.0 * self.labelled, old, int(max(old.max(), new.max())) + 1, 0.0) > 0
            vectors = with_vectors(self.blender.vectors, old, vectors, new, settled)[0]
        return self.fit(self.column, self.hierarchy, joined, total, self.blender.settings, vectors)

    def observed(self, tree: Tree, vectors: Floats) -> Encoding:
        """With the ``vectors`` of another tree's nodes, for those that have no labelled rows."""
        sums, old, new = self.sums.extended(tree)
        settled = sums.tree.roll_up(sums.count[0]) > 0
        assert self.blender.vectors is not None
        vectors, changed = with_vectors(self.blender.vectors, old, vectors, new, settled)
        if (variances := self.blender.variances) is not None:
            deeper = len(sums.tree.levels) - variances.ratios.shape[1]
            variances = Variances(np.pad(variances.ratios, [(0, 0), (0, deeper)]), variances.noise)
        blender = replace(self.blender, vectors=vectors, variances=variances)
        suffixes, lookup = _tabulate(blender, sums)
        # Deeper codes must not add columns, nor a new order of sums move other codes by a bit.
        lookup = lookup[[suffixes.index(suffix) for suffix in self.suffixes]]
        same = ~np.isin(old, changed)
        lookup[..., old[same]] = self.lookup[..., same]
        history = self.history and replace(self.history, sums=self.history.sums.extended(tree)[0])
        return replace(self, sums=sums, blender=blender, lookup=lookup, history=history)

    def table(self) -> pd.DataFrame:
        """See :meth:`BlendEncoder.table`."""
        tree, sums, vectors = self.tree, self.sums, self.blender.vectors
        blend, value = self.blender.blend(sums)
        value = replace(
            self.blender, settings=replace(self.blender.settings, output="value")
        ).served(sums, value)
        sizes = {
            n: tree.roll_up(sums.sums[n][0, 0]) for n in ("count", "exposure") if n in sums.sums
        }
        shown = sizes["count"] if vectors is None else tree.roll_up(~np.isnan(vectors[0]))
        weight, total = map(tree.roll_up, sums.family.raw(sums.sums))
        blended = blend.credibility * blend.total / blend.weight.clip(1e-300)
        blended += (1 - blend.credibility) * value.take(tree.parent, axis=-1)
        figures = {
            "mean": total / np.where(weight > 0, weight, np.nan),
            "net_mean": blend.total / np.where(blend.weight > 0, blend.weight, np.nan),
            "lambda": blend.credibility,
            "adjustment": np.where(np.isclose(value, blended, 1e-9, 0), 0, value - blended),
            "value": value,
        }
        if not figures["adjustment"].any():
            del figures["adjustment"]
        nodes, parts = tree.describe(shown, self.hierarchy.titles), []
        for output in range(value.shape[1]):
            label = (
                {"class": sums.target.classes[output]} if sums.target.task == "multiclass" else {}
            )
            own = {name: values[0, output] for name, values in figures.items()}
            parts.append(with_figures(nodes, sizes | label | own))
        table = pd.concat(parts, ignore_index=True)
        table.insert(0, "column", self.column)
        return table

    def variance_table(self) -> pd.DataFrame:
        """Each level's variance and then the rows', per class; empty unless the rule is Bayes."""
        rows = []
        if (variances := self.blender.variances) is not None:
            names = [*self.hierarchy.level_names(variances.ratios.shape[1]), "rows"]
            labels = self.sums.target.classes or [None]
            for label, ratios, noise in zip(labels, *variances, strict=True):
                levels = zip(names, [*ratios * noise, noise], strict=True)
                rows += [(self.column, label, *level) for level in levels]
        return pd.DataFrame(rows, columns=["column", "class", "level", "variance"])

    def to_state(self) -> State:
        blender = self.blender
        return {
            "column": self.column,
            "spellings": [asdict(spelling) for spelling in self.spellings],
            "settings": asdict(blender.settings),
            "sums": self.sums.to_state(),
            "vectors": blender.vectors,
            "variances": blender.variances._asdict() if blender.variances else None,
            "strength": blender.strength,
            "suffixes": self.suffixes,
            "lookup": self.lookup,
            "history": self.history and self.history.to_state(),
        }

    @classmethod
    def from_state(cls, state: State, hierarchy: Hierarchy, target: Target) -> Self:
        saved = state["settings"]
        blender = Blender(
            Settings(
                Rule(**saved["rule"]), saved["output"], tuple(saved["extras"]), saved["centre"]
            ),
            hierarchy.level_names(MAX_DEPTH),
            state["variances"] and Variances(**state["variances"]),
            state["vectors"],
            state["strength"],
        )
        spellings = tuple(Spelling(**spelling) for spelling in state["spellings"])
        sums = NodeSums.from_state(state["sums"], target)
        history = state["history"] and History.from_state(state["history"], target)
        return cls(
            state["column"],
            hierarchy,
            spellings,
            sums,
            blender,
            state["suffixes"],
            state["lookup"],
            history,
        )


def _tabulate(blender: Blender, sums: NodeSums) -> tuple[list[str], Floats]:
    blend, value = blender.blend(sums)
    own = blender.columns(sums, blend, value)
    below = blender.columns(sums, blend, blend.value, known=False)
    return list(own), np.array([[own[suffix][0], below[suffix][0]] for suffix in own])
