"""Sums on the nodes of a tree. They add, which is all that folds, chunks and merging need."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hiergraph.blend.families import FAMILIES, Family, Sums
from hiergraph.blend.labels import Labels
from hiergraph.core.frames import Floats, Ints
from hiergraph.core.target import Target
from hiergraph.hierarchy import Tree
from hiergraph.hierarchy.rows import Folds, Rows, Term


@dataclass(frozen=True)
class Ledger:
    """Named sums of shape (n_folds, n_outputs or 1, n_nodes) over each node's own rows.

    ``spread`` is the sum of squares of all rows about their mean, for targets that are numbers.
    """

    tree: Tree
    target: Target
    sums: Sums
    spread: float

    @classmethod
    def gather(cls, rows: Rows, labels: Labels, folds: Folds | None = None) -> Ledger:
        """Sum the labels by node and fold."""
        family, names = FAMILIES[labels.target.task], ["count"]

        def terms() -> Iterator[Term]:
            yield labels.weight
            for name, term in family.terms(labels):
                names.append(name)
                yield term

        stacked = rows.sum(terms(), folds, len(labels.target.suffixes)).swapaxes(0, 1)
        sums = {name: stacked[:, np.equal(names, name)] for name in dict.fromkeys(names)}
        spread = 0.0
        if "square" in sums:
            weight, total = (part.sum() for part in family.squared(sums))
            spread = sums.pop("square").sum() - (total - labels.origin * weight) ** 2 / weight
        return cls(rows.tree, labels.target, sums, max(float(spread), 0.0))

    @property
    def family(self) -> Family:
        return FAMILIES[self.target.task]

    def whole(self) -> Ledger:
        """All folds as one."""
        return replace(self, sums={k: v.sum(axis=0, keepdims=True) for k, v in self.sums.items()})

    def out_of_fold(self) -> Ledger:
        """For each fold, the sums of all the others."""
        return replace(self, sums={name: _others(sums) for name, sums in self.sums.items()})

    def extended(self, other: Tree) -> tuple[Ledger, Ints, Ints]:
        """On a tree that also holds the ``other``; there, the nodes of each."""
        tree, old, new = self.tree.union(other)
        sums = {name: placed(own, old, len(tree), 0.0) for name, own in self.sums.items()}
        return replace(self, tree=tree, sums=sums), old, new

    def add(self, other: Ledger, task: str) -> tuple[Ledger, Ints, Ints]:
        """The ledger of both sets of rows, and where the nodes of each went."""
        target = self.target.join(other.target, task)
        first, second = self._recast(target), other._recast(target)
        if first.sums.keys() != second.sums.keys():
            raise ValueError("Give exposure and offset for all of the rows, or for none of them.")
        joined, old, new = first.extended(other.tree)
        for name, sums in joined.sums.items():
            sums[..., new] += second.sums[name]
        spread = 0.0
        if not target.classes:
            (w1, t1), (w2, t2) = (
                [part.sum() for part in first.family.squared(side.sums)] for side in (first, second)
            )
            spread = first.spread + second.spread + (t1 / w1 - t2 / w2) ** 2 * w1 * w2 / (w1 + w2)
        return replace(joined, spread=float(spread)), old, new

    def to_state(self) -> dict[str, Any]:
        return {"tree": self.tree.to_state(), "sums": self.sums, "spread": self.spread}

    @classmethod
    def from_state(cls, state: dict[str, Any], target: Target) -> Ledger:
        return cls(Tree.from_state(state["tree"]), target, state["sums"], state["spread"])

    def _recast(self, target: Target) -> Ledger:
        """The same rows under the task and classes that more rows have revealed."""
        own = self.target
        if (own.task, own.classes) == (target.task, target.classes):
            return replace(self, target=target)
        if self.sums.keys() != {"count", "total"} or own.values is None:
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
            return Ledger(self.tree, target, {"count": count, "total": total}, 0.0)
        total = np.sum([value * n for value, n in by_value.items()], axis=0)
        mean = total.sum() / count.sum()
        spread = sum((value - mean) ** 2 * n.sum() for value, n in by_value.items())
        return Ledger(self.tree, target, {"count": count, "total": total}, spread)


def placed(values: Floats, nodes: Ints, n_nodes: int, fill: float) -> Floats:
    """``values`` at ``nodes`` of a larger tree, along the last axis."""
    result = np.full((*values.shape[:-1], n_nodes), fill)
    result[..., nodes] = values
    return result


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
