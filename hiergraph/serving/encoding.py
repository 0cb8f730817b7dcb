"""One code column's fitted encoding: from sums to the table of outputs by node."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hiergraph.blend import prior
from hiergraph.blend.ledger import Ledger, placed
from hiergraph.blend.rules import Blend, Rule, Variances
from hiergraph.core.frames import Eager, Floats, Ints
from hiergraph.core.target import Target
from hiergraph.hierarchy import Hierarchy, Tree
from hiergraph.hierarchy.matching import Matcher
from hiergraph.hierarchy.text import SEPARATOR, Spelling, strings

OUTPUTS = ("value", "effect")
EXTRAS = ("se", "count", "level", "ancestors")


@dataclass(frozen=True)
class Recipe:
    """How sums become output columns."""

    rule: Rule
    output: str = "value"
    extras: Sequence[str] = ()


@dataclass(frozen=True)
class Encoding:
    """The sums of a code column, what was learned from all of them, and the look-up table.

    Attributes
    ----------
    vectors : ndarray of shape (d, n_nodes), optional
        The graph's vectors; NaN for a node without rows of its own.
    strength : ndarray of shape (n_outputs,), optional
        The learned weight of the vectors in the prior.
    lookup : ndarray of shape (n_columns, 2, n_nodes)
        Each output column for the node's own code and, second, for an unknown code below it.
    """

    column: str
    hierarchy: Hierarchy
    spellings: tuple[Spelling, ...]
    recipe: Recipe
    ledger: Ledger
    vectors: Floats | None = None
    variances: Variances | None = None
    strength: Floats | None = None
    suffixes: Sequence[str] = ()
    lookup: Any = None

    @property
    def tree(self) -> Tree:
        return self.ledger.tree

    @cached_property
    def matcher(self) -> Matcher:
        flat = len(self.tree.levels) == 1
        described = ~np.isnan(self.vectors[0]) if flat and self.vectors is not None else False
        return Matcher(
            self.column, self.hierarchy, self.spellings, self.tree, self.labelled, described
        )

    @property
    def labelled(self) -> Any:
        """Whether each node has labelled rows of its own."""
        return self.ledger.sums["count"][0, 0] > 0

    def look_up(self, frame: Eager, *, strict: bool, repeats: Floats | None = None) -> Floats:
        """Shape (n_columns, n_rows): the outputs for the codes in ``frame``."""
        cells = self.matcher.match(frame, strict=strict, repeats=repeats)
        return self.lookup.reshape(len(self.lookup), -1).take(cells, axis=1)

    def learned(self) -> Encoding:
        """With the shared quantities learned from the ledger, and the look-up table filled."""
        rule, strength = self.recipe.rule, None
        variances = rule.learn(self.ledger)
        if self.vectors is not None and variances is not None:
            ratio = rule.node_ratios(self.ledger, variances)
            strength = prior.learn_strength(self.ledger, self.vectors, ratio, variances.noise)
        return replace(self, variances=variances, strength=strength)._filled()

    def blend(self, ledger: Ledger) -> tuple[Blend, Floats]:
        """The tree's own blend of each fold of ``ledger``, and the values given the vectors."""
        blend = self.recipe.rule.apply(ledger, self.variances)
        if self.vectors is None or self.variances is None or self.strength is None:
            return blend, blend.value
        ratio = self.recipe.rule.node_ratios(ledger, self.variances)
        moved = prior.informed_means(ledger, self.vectors, ratio, self.strength)
        informed = ledger.family.near(blend.value, moved)
        return blend, np.where(np.isnan(self.vectors[0]), blend.value, informed)

    def columns(
        self, ledger: Ledger, blend: Blend, value: Floats, *, known: bool = True
    ) -> dict[str, Floats]:
        """The output columns by suffix, each of shape (n_folds, n_nodes).

        They are for the nodes' own codes if ``known``, and else for unknown codes below them.
        """
        tree, family, extras = self.tree, ledger.family, self.recipe.extras
        as_effect = self.recipe.output == "effect"

        def by_class(values: Floats, suffix: str = "") -> dict[str, Floats]:
            return {name + suffix: values[:, i] for i, name in enumerate(ledger.target.suffixes)}

        def scaled(values: Floats) -> Floats:
            if not as_effect:
                return values
            return family.link(values) - family.link(family.raw(ledger.sums).mean)

        columns = by_class(scaled(value))
        if "ancestors" in extras:
            names = self.hierarchy.level_names(len(tree.levels))[:-1]
            for name, row in zip(names, tree.lineage(np.arange(len(tree))), strict=False):
                above = blend.value[..., np.where(row < 0, np.arange(len(tree)), row)]
                columns |= by_class(scaled(above), "_" + name.replace(" ", "_"))
        if "se" in extras and self.variances is not None and blend.variance is not None:
            variance = blend.variance
            if not known:
                levels = self.variances.ratios * self.variances.noise[:, None]
                deeper = np.pad(np.cumsum(levels[:, ::-1], axis=1)[:, ::-1], [(0, 0), (0, 1)])
                variance = variance + deeper[:, tree.depth]
            columns |= by_class(
                np.sqrt(variance) * (family.slope(value) if as_effect else 1), "_se"
            )
        if "count" in extras or "level" in extras:
            count = tree.roll_up(ledger.sums["count"][:, 0])
            if "count" in extras:
                columns["_count"] = count * known
            if "level" in extras:
                matched = columns["_level"] = np.zeros_like(count)
                for level in tree.levels:
                    matched[:, level.nodes] = matched[:, level.parent] + (count[:, level.nodes] > 0)
        return columns

    def added(
        self, ledger: Ledger, spellings: Sequence[Spelling], vectors: Floats | None, task: str
    ) -> Encoding:
        """With more labelled rows. A code that had some keeps its vector."""
        names = (*self.hierarchy.columns, self.column)
        joined = tuple(
            a.join(b, n) for a, b, n in zip(self.spellings, spellings, names, strict=True)
        )
        self.matcher.check_additions(ledger.tree, ledger.sums["count"][0, 0] > 0)
        total, old, new = self.ledger.add(ledger, task)
        if self.vectors is not None and vectors is not None:
            settled = placed(1.0 * self.labelled, old, len(total.tree), 0.0) > 0
            vectors = self._vectors_with(vectors, old, new, settled)[0]
        return replace(self, spellings=joined, ledger=total, vectors=vectors).learned()

    def observed(self, tree: Tree, vectors: Floats) -> Encoding:
        """With the ``vectors`` of another tree's nodes, for those that have no labelled rows."""
        ledger, old, new = self.ledger.extended(tree)
        settled = ledger.tree.roll_up(ledger.sums["count"][0, 0]) > 0
        vectors, changed = self._vectors_with(vectors, old, new, settled)
        variances = self.variances
        if variances is not None:
            deeper = len(ledger.tree.levels) - variances.ratios.shape[1]
            variances = Variances(np.pad(variances.ratios, [(0, 0), (0, deeper)]), variances.noise)
        grown = replace(self, ledger=ledger, vectors=vectors, variances=variances)._filled()
        # Deeper codes must not add columns, nor a new order of sums move other codes by a bit.
        lookup = grown.lookup[[grown.suffixes.index(suffix) for suffix in self.suffixes]]
        same = ~np.isin(old, changed)
        lookup[..., old[same]] = self.lookup[..., same]
        return replace(grown, suffixes=self.suffixes, lookup=lookup)

    def table(self) -> pd.DataFrame:
        """See :meth:`BlendEncoder.table`."""
        tree, ledger = self.tree, self.ledger
        blend, value = self.blend(ledger)
        count = tree.roll_up(ledger.sums["count"][0, 0])
        weight, total = map(tree.roll_up, ledger.family.raw(ledger.sums))
        mean = total / np.where(weight > 0, weight, np.nan)
        shown = count > 0 if self.vectors is None else tree.roll_up(~np.isnan(self.vectors[0])) > 0
        nodes = pd.DataFrame(
            {
                "column": self.column,
                "node": np.arange(len(tree)),
                "parent": tree.parent,
                "level": tree.depth,
                "code": strings(tree.labels),
                "path": ["", *(key.replace(SEPARATOR, " > ") for key in tree.keys[1:])],
                "count": count,
            }
        )
        order = [0, *sorted(np.flatnonzero(shown)[1:], key=lambda n: tree.keys[n].split(SEPARATOR))]
        parts = []
        for output in range(value.shape[1]):
            part = {"mean": mean, "lambda": blend.trust, "value": value}
            named = {name: values[0, output] for name, values in part.items()}
            if ledger.target.task == "multiclass":
                named = {"class": ledger.target.classes[output], **named}
            parts.append(nodes.assign(**named).iloc[order])
        return pd.concat(parts, ignore_index=True)

    def variance_table(self) -> pd.DataFrame:
        """Each level's variance and then the rows', per class; empty unless the rule is Bayes."""
        rows = []
        if self.variances is not None:
            names = [*self.hierarchy.level_names(self.variances.ratios.shape[1]), "rows"]
            labels = self.ledger.target.classes or [None]
            for label, ratios, noise in zip(labels, *self.variances, strict=True):
                levels = zip(names, [*ratios * noise, noise], strict=True)
                rows += [(self.column, label, *level) for level in levels]
        return pd.DataFrame(rows, columns=["column", "class", "level", "variance"])

    def to_state(self) -> dict[str, Any]:
        return {
            "column": self.column,
            "spellings": [asdict(spelling) for spelling in self.spellings],
            "recipe": asdict(self.recipe),
            "ledger": self.ledger.to_state(),
            "vectors": self.vectors,
            "variances": self.variances._asdict() if self.variances else None,
            "strength": self.strength,
            "suffixes": self.suffixes,
            "lookup": self.lookup,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], hierarchy: Hierarchy, target: Target) -> Encoding:
        recipe = state["recipe"]
        restored: dict[str, Any] = {
            "spellings": tuple(Spelling(**spelling) for spelling in state["spellings"]),
            "recipe": Recipe(Rule(**recipe["rule"]), recipe["output"], tuple(recipe["extras"])),
            "ledger": Ledger.from_state(state["ledger"], target),
            "variances": state["variances"] and Variances(**state["variances"]),
        }
        return cls(hierarchy=hierarchy, **(state | restored))

    def _filled(self) -> Encoding:
        blend, value = self.blend(self.ledger)
        own = self.columns(self.ledger, blend, value)
        below = self.columns(self.ledger, blend, blend.value, known=False)
        lookup = np.array([[own[suffix][0], below[suffix][0]] for suffix in own])
        return replace(self, suffixes=list(own), lookup=lookup)

    def _vectors_with(
        self, vectors: Floats, old: Ints, new: Ints, settled: Any
    ) -> tuple[Floats, Ints]:
        """This encoding's vectors on a grown tree, with ``vectors`` on nodes not ``settled``."""
        assert self.vectors is not None
        grown = placed(self.vectors, old, len(settled), np.nan)
        fresh = ~settled[new] & ~np.isnan(vectors[0])
        grown[:, new[fresh]] = vectors[:, fresh]
        return grown, new[fresh]
