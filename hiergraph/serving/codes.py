"""A code column of a joint fit: from a row to its cell and vector, and the table of its nodes."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from hiergraph.blend.effects import Effects
from hiergraph.blend.joint import Coded, Data, JointFit
from hiergraph.blend.sums import placed, with_vectors
from hiergraph.core.frames import Eager, Floats, Ints, Lazy
from hiergraph.core.response import Response
from hiergraph.core.storage import State
from hiergraph.core.target import Target
from hiergraph.hierarchy import Hierarchy, Tree
from hiergraph.hierarchy.matching import Matcher
from hiergraph.hierarchy.rows import Rows, group_rows
from hiergraph.hierarchy.sets import CodeSet, Entries, exploded
from hiergraph.hierarchy.text import Spelling
from hiergraph.hierarchy.tree import with_figures
lazy from hiergraph.graph.embedder import GraphEmbedder
lazy from hiergraph.graph.pyramid import KMeansPyramid


@dataclass(frozen=True)
class Code:
    """A code column in training: its grouped rows, and the fitted graph parts that it has.

    With several codes a row, ``members`` says where they are, and ``rows`` holds the ``entries``.
    """

    rows: Rows
    pyramid: KMeansPyramid | None = None
    embedder: GraphEmbedder | None = None
    vectors: Floats | None = None
    members: CodeSet | None = None
    entries: Entries | None = None

    @cached_property
    def coded(self) -> Coded:
        return Coded(self.rows.tree, self.rows.node, self.entries)

    @property
    def located(self) -> tuple[Ints, Floats | None, Entries | None]:
        """As :meth:`FittedCode.locate`, for the training rows."""
        node = self.rows.node
        return node, None if self.vectors is None else self.vectors[:, node], self.entries


@dataclass(frozen=True)
class FittedCode:
    """``tree`` is that of training, and ``grown`` also holds the codes observed since.

    Attributes
    ----------
    figures : dict of ndarray of shape (n_outputs or 1, n_nodes)
        The columns of the table of nodes.
    labelled : ndarray of shape (n_nodes,)
        Whether the node has training rows of its own.
    vectors : ndarray of shape (d, n_nodes of ``grown``), optional
        NaN for a node without rows.
    """

    column: str
    hierarchy: Hierarchy
    spellings: tuple[Spelling, ...]
    tree: Tree
    grown: Tree
    figures: dict[str, Floats]
    labelled: Any
    pyramid: KMeansPyramid | None
    embedder: GraphEmbedder | None
    vectors: Floats | None
    members: CodeSet | None

    @classmethod
    def of(cls, code: Code, fit: JointFit, effects: Effects, response: Response) -> Self:
        rows, data = code.rows, fit.data
        terms = row_figures(data, response, fit.margin[-1] - effects.effect())
        sums = {name: effects.sums(term * data.weight) for name, term in terms.items()}
        labelled = sums["count"][0] > 0
        for own in sums.values() if code.entries else ():
            own[:, rows.node[0]] = 0
        return cls(
            column=rows.column,
            hierarchy=rows.hierarchy,
            spellings=rows.spellings,
            tree=rows.tree,
            grown=rows.tree,
            figures=node_figures(effects, sums, fit.noise, data.scale),
            labelled=labelled,
            pyramid=code.pyramid,
            embedder=code.embedder,
            vectors=code.vectors,
            members=code.members,
        )

    @property
    def level_names(self) -> list[str]:
        return self.hierarchy.level_names(len(self.tree.levels))

    @cached_property
    def factor(self) -> Ints:
        """Shape (n_levels, n_cells): each cell's node on every level; -1 where it is unknown."""
        return np.hstack([self.tree.ancestry, self.tree.lineage(np.arange(len(self.tree)))])

    @property
    def columns(self) -> Sequence[str]:
        """Those that hold the codes and their ancestors."""
        return self.members.columns if self.members else (*self.hierarchy.columns, self.column)

    @property
    def argument(self) -> Any:
        """Its entry in the estimator's ``codes``."""
        source = clone(self.pyramid) if self.pyramid else self.hierarchy
        return replace(self.members, hierarchy=source) if self.members else source

    def locate(
        self, frame: Eager, strict: bool = False
    ) -> tuple[Ints, Floats | None, Entries | None]:
        """Each row's cell in the tree of training and its vector; or each of the entries'."""
        entries = None
        if self.members:
            frame, entries = self._exploded(frame, self.members)
        cell = self._matcher.match(frame, strict=strict)
        if self.vectors is None:
            return cell, None, entries
        vectors = self.vectors[:, cell % len(self.grown)]
        vectors[:, cell >= len(self.grown)] = np.nan
        return self._trained_cells[cell], vectors, entries

    def observed(self, frame: Eager | Lazy) -> Self:
        """With the codes that have no labelled rows described by those of ``frame``."""
        new, embedder = self, self.embedder or (self.pyramid and self.pyramid.embedder_)
        if self.members and embedder:
            frame, _ = self._exploded(frame, self.members, embedder.predictors_)
        if self.pyramid is not None:
            pyramid = deepcopy(self.pyramid).observe(frame, self.column)
            new = replace(self, pyramid=pyramid, hierarchy=pyramid.hierarchy_)
        if self.embedder is None or self.vectors is None:
            return new
        rows = group_rows(frame, self.column, new.hierarchy, self.spellings)
        vectors = self.embedder.node_vectors(frame, rows)
        grown, old, given = self.grown.union(rows.tree)
        settled = grown.roll_up(placed(1.0 * self._matcher.labelled, old, len(grown), 0.0)) > 0
        every, _ = with_vectors(self.vectors, old, vectors, given, settled)
        return replace(new, grown=grown, vectors=every)

    def table(self, classes: tuple[object, ...]) -> pd.DataFrame:
        """See :meth:`BlendClassifier.table`. ``classes`` are those of a multiclass target."""
        nodes = self.tree.describe(self.figures["count"][0] > 0, self.hierarchy.titles)
        parts = [
            with_figures(
                nodes,
                ({"class": classes[output]} if classes else {})
                | {name: own[output % len(own)] for name, own in self.figures.items()},
            )
            for output in range(len(classes) or 1)
        ]
        return pd.concat(parts, ignore_index=True)

    def to_state(self) -> State:
        return {
            "column": self.column,
            "hierarchy": None if self.pyramid else self.hierarchy.to_state(),
            "spellings": [asdict(spelling) for spelling in self.spellings],
            "tree": self.tree.to_state(),
            "grown": None if self.grown is self.tree else self.grown.to_state(),
            "figures": self.figures,
            "labelled": self.labelled,
            "pyramid": self.pyramid and self.pyramid.to_state(),
            "embedder": self.embedder and self.embedder.to_state(),
            "vectors": self.vectors,
            "members": self.members and asdict(self.members),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        tree = Tree.from_state(state["tree"])
        pyramid = state["pyramid"] and KMeansPyramid.from_state(state["pyramid"])
        restored: State = {
            "hierarchy": pyramid.hierarchy_
            if pyramid
            else Hierarchy.from_state(state["hierarchy"]),
            "spellings": tuple(Spelling(**spelling) for spelling in state["spellings"]),
            "tree": tree,
            "grown": Tree.from_state(state["grown"]) if state["grown"] else tree,
            "pyramid": pyramid,
            "members": state["members"] and CodeSet(**state["members"]),
            "embedder": state["embedder"] and GraphEmbedder.from_state(state["embedder"]),
        }
        return cls(**(state | restored))

    def _exploded(
        self, frame: Eager | Lazy, members: CodeSet, others: Sequence[str] = ()
    ) -> tuple[Eager, Entries]:
        return exploded(frame, self.column, members, self.hierarchy, self.spellings, others)

    @cached_property
    def _trained_cells(self) -> Ints:
        """For each cell of ``grown``, that of ``tree``."""
        nodes, unknown = self.tree.locate(self.grown.paths())
        own = nodes.copy()
        own[unknown] += len(self.tree)
        return np.concatenate([[0], own, [len(self.tree)], nodes + len(self.tree)])

    @cached_property
    def _matcher(self) -> Matcher:
        labelled, described = self.labelled, False
        if self.vectors is not None:
            labelled = np.append(labelled, 0 * labelled)[self._trained_cells[: len(self.grown)]] > 0
            described = len(self.grown.levels) == 1 and ~np.isnan(self.vectors[0])
        return Matcher(self.column, self.hierarchy, self.spellings, self.grown, labelled, described)


def variance_rows(code: FittedCode, target: Target, variances: Floats) -> list[list[Any]]:
    """The column, class, level and variance, from ``variances`` by output and level."""
    return [
        [code.column, label, level, variance]
        for label, own in zip(target.classes or [None], variances, strict=True)
        for level, variance in zip(code.level_names, own, strict=True)
    ]


def row_figures(data: Data, response: Response, without: Floats) -> dict[str, Floats]:
    """What the table of nodes sums. ``without`` is each row's margin less the code's effect."""
    exposure = {} if response.exposure is None else {"exposure": response.exposure[None]}
    return {
        "count": np.ones((1, len(data.weight))),
        **exposure,
        "actual": response.outputs,
        "expected": data.task.inverse(data.shift + data.scale * without),
    }


def node_figures(
    effects: Effects, sums: dict[str, Floats], noise: float, scale: float
) -> dict[str, Floats]:
    """The table of nodes, given the ``sums`` of :func:`row_figures` over each node's own rows."""
    tree, effect = effects.tree, effects.value[-1] - effects.value[-1, :, :1]
    # An effect is measured from the root, whose own uncertainty it shares by what it keeps of it.
    variance, kept = effects.variance[-1], 1 - effects.credibility[-1]
    kept[:, 0] = 1
    for level in tree.levels:
        kept[:, level.nodes] *= kept[:, level.parent]
    half = 1.96 * np.sqrt(noise * (variance + (1 - 2 * kept) * variance[:, :1]).clip(0))
    scaled = {"effect": effect, "lower": effect - half, "upper": effect + half}
    return {
        **{name: tree.roll_up(own) for name, own in sums.items()},
        "credibility": effects.credibility[-1],
        **{name: scale * values for name, values in scaled.items()},
    }
