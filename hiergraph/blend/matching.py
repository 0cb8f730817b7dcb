"""Match a batch's codes to a fitted tree, and notice when they are written another way."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from hiergraph.frames import Eager, Floats, Ints, examples
from hiergraph.hierarchy import Codes, Hierarchy, Tree
from hiergraph.hierarchy.text import EMPTY, SEPARATOR, Spelling, loose, strings

_LARGE_BATCH = 50


@dataclass(frozen=True)
class Matcher:
    column: str
    hierarchy: Hierarchy
    spellings: Sequence[Spelling]
    tree: Tree
    labelled: Any

    def match(self, frame: Eager, *, strict: bool, repeats: Floats | None = None) -> Ints:
        """Each row's node; plus the number of nodes if its code is an unknown one below that.

        ``repeats`` is the number of rows that each row of ``frame`` stands for.
        """
        codes = self.hierarchy.read(frame, self.column, self.spellings)
        nodes, unknown = self.tree.locate(codes.paths)
        if len(unknown):
            paths = [level.take(unknown) for level in codes.paths]
            names = self.hierarchy.identify(paths)
            self._check_spelling(names)
            lost = (nodes[unknown] == 0) & (np.array(strings(names), object) != "")
            if lost.any():
                self._check_lost(codes, unknown[lost], names.filter(lost), strict, repeats)
            nodes[unknown] += len(self.tree)
        return nodes.take(codes.index)

    @cached_property
    def _known(self) -> dict[str, str]:
        """Training codes, by what is left of them when spelling is set aside."""
        names = self.hierarchy.identify(self.tree.paths(np.flatnonzero(self.labelled)))
        return dict(zip(strings(loose(names)), strings(names), strict=True))

    def _check_spelling(self, names: Any) -> None:
        known = self._known
        pairs = [
            f"{_shown(name)!r} for {_shown(known[bare])!r}"
            for bare, name in zip(strings(loose(names)), strings(names), strict=True)
            if bare and known.get(bare, name) != name
        ]
        if pairs:
            warnings.warn(
                f"Column {self.column!r} has {len(pairs)} new code(s) that differ from training "
                f"codes only in format: {', '.join(pairs[:3])}. They count as new codes. If they "
                "are the same, write them alike, or give the hierarchy ignore= or width=.",
                stacklevel=5,
            )

    def _check_lost(
        self, codes: Codes, lost: Ints, names: Any, strict: bool, repeats: Floats | None
    ) -> None:
        rows = np.bincount(codes.index, repeats)
        count, total = int(rows[lost].sum()), int(rows.sum())
        if not strict and (total < _LARGE_BATCH or 2 * count <= total):
            return
        problem = (
            f"{count} of {total} rows have a code in column {self.column!r} with no known "
            f"ancestor, such as {examples(map(_shown, strings(names[:6])))}; training had "
            f"{examples(map(_shown, self._known.values()))}."
        )
        if strict:
            raise ValueError(f"{problem} Pass handle_unknown='root' to give them the root's value.")
        warnings.warn(f"{problem} They get the root's value: check their format.", stacklevel=5)


def check_hierarchy(column: str, hierarchy: Hierarchy, tree: Tree, count: Floats) -> None:
    """Warn if most training rows, of which each node has ``count``, do not fit the hierarchy."""
    odd = np.flatnonzero(hierarchy.misfits(tree) & (count > 0))
    if len(odd):
        odd = odd[np.asarray(pc.not_equal(tree.labels.take(odd), EMPTY))]
    if count.sum() >= _LARGE_BATCH and 2 * count[odd].sum() > count.sum():
        shown = examples(strings(tree.labels.take(odd[:6])))
        warnings.warn(
            f"Most codes in column {column!r}, such as {shown}, "
            f"have no proper place in {hierarchy!r}. Check how they are written.",
            stacklevel=2,
        )


def _shown(name: str) -> str:
    return name.replace(SEPARATOR, " > ")
