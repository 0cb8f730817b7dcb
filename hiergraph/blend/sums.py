"""Sums on the nodes of a tree. They add, which is all that folds, chunks and merging need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hiergraph.blend.families import Family, Sums, family_of
from hiergraph.core.folds import Folds
from hiergraph.core.frames import Floats, Ints, Term
from hiergraph.core.response import Response
from hiergraph.core.target import Target
from hiergraph.hierarchy import Tree
from hiergraph.hierarchy.rows import Rows


@dataclass(frozen=True)
class NodeSums:
    """Named sums of shape (n_folds, n_outputs or 1, n_nodes) over each node's own rows.

    A target of numbers has squares, which are taken about ``origin``, and an ``extent``: its least
    and its greatest value.
    """

    tree: Tree
    target: Target
    sums: Sums
    origin: float = 0.0
    extent: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def gather(
        cls,
        rows: Rows,
        response: Response | Sequence[Response],
        folds: Folds | None = None,
        *,
        factors: bool = False,
    ) -> Self:
        """Sum the response by node and fold. With ``factors``, a regression's offset is a log.

        Several responses, which differ in weights and offsets, take the place of folds.
        """
        fits = [response] if isinstance(response, Response) else response
        target, names = fits[0].target, list[str]()

        def terms() -> Iterator[Term]:
            for fit in fits:
                names[:] = ["count"]
                yield fit.weight
                for name, term in family_of(target.task, factors).terms(fit):
                    names.append(name)
                    yield term

        stacked = rows.sum(terms(), folds, len(target.suffixes))
        stacked = stacked.reshape(len(fits), len(names), -1, len(rows.tree)).swapaxes(1, 2)
        stacked = stacked.reshape(-1, *stacked.shape[2:])
        sums = {name: stacked[:, np.equal(names, name)] for name in dict.fromkeys(names)}
        return cls(rows.tree, target, sums, 0 if factors else fits[0].origin, fits[0].extent)

    @property
    def family(self) -> Family:
        return family_of(self.target.task, "expected" in self.sums)

    @property
    def count(self) -> Floats:
        """Shape (n_folds, n_nodes): each node's own rows, by their weights."""
        return self.sums["count"][:, 0]

    @property
    def spread(self) -> float:
        """The sum of squares of all rows about their mean; 0 for classes."""
        if "square" not in self.sums:
            return 0.0
        weight, total = (part.sum() for part in self.family.squared(self.sums))
        return max(self.sums["square"].sum() - (total - self.origin * weight) ** 2 / weight, 0.0)

    def squares_about(self, centre: Any) -> Floats:
        """Each node's sum of squares about ``centre``."""
        weight, total = self.family.squared(self.sums)
        shift = self.origin - centre
        return self.sums["square"] + shift * (2 * (total - self.origin * weight) + shift * weight)

    def in_range(self, values: Floats) -> Floats:
        """Means within the target's extent. A rate per unit of exposure has no such bound."""
        return values if "exposure" in self.sums else values.clip(*self.extent)

    def whole(self) -> Self:
        """All folds as one."""
        return replace(self, sums={k: v.sum(axis=0, keepdims=True) for k, v in self.sums.items()})

    def out_of_fold(self) -> Self:
        """For each fold, the sums of all the others."""
        return replace(self, sums={name: _others(sums) for name, sums in self.sums.items()})

    def cross_fits(self, folds: Folds | None) -> tuple[Self, Self | None]:
        """The sums of all rows and, if there are ``folds``, of those outside each.

        Periods stay apart.
        """
        if folds and folds.times is not None:
            return self, None
        return self.whole(), self.out_of_fold() if folds else None

    def take(self, folds: slice) -> Self:
        return replace(self, sums={name: sums[folds] for name, sums in self.sums.items()})

    def extended(self, other: Tree) -> tuple[Self, Ints, Ints]:
        """On a tree that also holds the ``other``; there, the nodes of each."""
        tree, old, new = self.tree.union(other)
        sums = {name: placed(own, old, len(tree), 0.0) for name, own in self.sums.items()}
        return replace(self, tree=tree, sums=sums), old, new

    def add(self, other: NodeSums, task: str) -> tuple[NodeSums, Ints, Ints]:
        """The sums of both sets of rows, and where the nodes of each went."""
        target = self.target.join(other.target, task)
        first, second = self._recast(target), other._recast(target)
        if first.sums.keys() != second.sums.keys():
            raise ValueError("Give exposure and offset for all of the rows, or for none of them.")
        joined, old, new = first.extended(other.tree)
        for name, sums in joined.sums.items():
            sums[..., new] += (
                second.squares_about(first.origin) if name == "square" else second.sums[name]
            )
        (low, high), (other_low, other_high) = first.extent, second.extent
        return replace(joined, extent=(min(low, other_low), max(high, other_high))), old, new

    def to_state(self) -> dict[str, Any]:
        figures = {"sums": self.sums, "origin": self.origin, "extent": np.array(self.extent)}
        return {"tree": self.tree.to_state(), **figures}

    @classmethod
    def from_state(cls, state: dict[str, Any], target: Target) -> Self:
        tree, (low, high) = Tree.from_state(state["tree"]), state["extent"]
        return cls(tree, target, state["sums"], state["origin"], (low, high))

    def _recast(self, target: Target) -> NodeSums:
        """The same rows under the task and classes that more rows have revealed."""
        own = self.target
        if (own.task, own.classes) == (target.task, target.classes):
            return replace(self, target=target)
        if not self.sums.keys() <= {"count", "total", "square"} or own.values is None:
            raise ValueError(
                f"Some rows make y a {own.task} target and others a {target.task} one, or change "
                "its classes, and an offset means something else for each. Set task=."
            )
        count, total = self.sums["count"], self.sums["total"]
        if own.task == "multiclass":
            counts = list(np.moveaxis(total, 1, 0)[:, :, None])
        else:
            counts = [count - total, total] if len(own.values) == 2 else [count]
        by_value = dict(zip(own.values, counts, strict=True))
        if target.classes:
            total = np.concatenate([by_value.get(c, 0 * count) for c in target.classes], axis=1)
            return NodeSums(self.tree, target, {"count": count, "total": total})
        low, high = own.values[0], own.values[-1]
        total = np.sum([value * n for value, n in by_value.items()], axis=0)
        sums = {"count": count, "total": total, "square": (high - low) ** 2 * by_value[high]}
        return NodeSums(self.tree, target, sums, low, (low, high))


def placed(values: Floats, nodes: Ints, n_nodes: int, fill: float) -> Floats:
    """``values`` at ``nodes`` of a larger tree, along the last axis."""
    result = np.full((*values.shape[:-1], n_nodes), fill)
    result[..., nodes] = values
    return result


def with_vectors(
    own: Floats, old: Ints, given: Floats, new: Ints, settled: Any
) -> tuple[Floats, Ints]:
    """Vectors of shape (d, n_nodes) on a grown tree, and the nodes that took a ``given`` one.

    Those of ``own`` go to the nodes ``old``, and then the ``given`` ones to the nodes ``new``,
    unless they are NaN or the node is ``settled``.
    """
    grown = placed(own, old, len(settled), np.nan)
    fresh = ~settled[new] & ~np.isnan(given[0])
    grown[:, new[fresh]] = given[:, fresh]
    return grown, new[fresh]


def _others(sums: Floats) -> Floats:
    # Added up, not subtracted from the total, so that not even rounding depends on the fold's y.
    others = np.zeros_like(sums)
    running = np.zeros_like(sums[0])
    for fold in range(1, len(sums)):
        np.add(others[fold - 1], sums[fold - 1], out=others[fold])
    for fold in range(len(sums) - 1, 0, -1):
        running += sums[fold]
        others[fold - 1] += running
    return others
