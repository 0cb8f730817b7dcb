"""From child and parent pairs to paths, refusing what is not a tree."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hiergraph.frames import examples
from hiergraph.hierarchy.text import TEXT
from hiergraph.hierarchy.tree import Paths

MAX_DEPTH = 64


def too_deep(what: str) -> ValueError:
    return ValueError(
        f"{what} would make more than {MAX_DEPTH} levels, which is the limit. Drop some levels."
    )


def paths_from_edges(
    children: Sequence[str], parents: Sequence[str | None]
) -> tuple[dict[str, int], Paths]:
    """Every code's position, and the paths in that order. A top code has no parent, or itself."""
    parent_of: dict[str, str] = {}
    for child, parent in zip(children, parents, strict=True):
        if parent is not None and parent != child and parent_of.setdefault(child, parent) != parent:
            raise ValueError(
                f"Code {child!r} has several parents: {parent_of[child]!r} and {parent!r}. If the "
                "label is reused across branches, identify it by its full path, with "
                "Hierarchy.from_columns or Hierarchy.from_delimiter."
            )
    codes = list(dict.fromkeys([*children, *parent_of.values()]))
    position = dict(zip(codes, range(len(codes)), strict=True))
    # The last entry makes -1, "no parent", its own parent.
    above = np.array([position[parent_of[c]] if c in parent_of else -1 for c in codes] + [-1])
    upward = [np.arange(len(codes))]
    while (step := above[upward[-1]]).max() >= 0:
        if len(upward) == MAX_DEPTH:
            raise _endless(codes[step.argmax()], parent_of)
        upward.append(step)
    climbs = np.array(upward)
    depth, labels = (climbs >= 0).sum(axis=0), pa.array(codes, TEXT)
    return position, [
        labels.take(pa.array(climbs[depth - 1 - level, upward[0]], mask=depth <= level))
        for level in range(len(upward))
    ]


def _endless(code: str, parent_of: dict[str, str]) -> ValueError:
    trail: dict[str, int] = {}
    while code in parent_of and code not in trail:
        trail[code] = len(trail)
        code = parent_of[code]
    if code not in trail:
        return too_deep(f"The codes under {code!r}")
    cycle = list(trail)[trail[code] :]
    return ValueError(
        f"The table has a cycle: {examples(cycle)} are their own ancestors. Remove one such row."
    )
