"""From child and parent pairs to paths, refusing what is not a tree."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy import networkx as nx

from hiergraph.core.frames import Eager, examples, require
from hiergraph.hierarchy.text import (
    TEXT,
    distinct_text,
    respelt,
    strings,
    without_point_zero,
    written_as_floats,
)
from hiergraph.hierarchy.tree import ROOT, Paths

MAX_DEPTH = 64


def too_deep(what: str) -> ValueError:
    return ValueError(
        f"{what} would make more than {MAX_DEPTH} levels, which is the limit. Drop some levels."
    )


def table_edges(
    table: Eager, child: str, parent: str, width: int | None, ignore: str
) -> tuple[tuple[str, ...], tuple[str | None, ...]]:
    """The children and their parents, each in its one spelling."""
    require(table.columns, [child, parent])
    columns = []
    for name in (child, parent):
        index, text, _ = distinct_text(table[name])
        if written_as_floats(text) and "." not in ignore:
            text = without_point_zero(text)
        columns.append(respelt(text, None, ignore).take(index))
    children, parents = columns
    # Ancestors are seldom of the codes' width, so only childless codes are padded.
    children = pc.if_else(pc.is_in(children, parents), children, respelt(children, width, ""))
    if not (named := children.is_valid()).true_count:
        raise ValueError(f"Column {child!r} of the table holds no codes.")
    return tuple(strings(children.filter(named))), tuple(strings(parents.filter(named)))


def graph_edges(graph: nx.DiGraph) -> pd.DataFrame:
    """The columns ``child`` and ``parent`` of a graph whose edges point down."""
    if not graph.is_directed():
        raise ValueError(
            "The graph is undirected, so it has no top. Pass networkx.bfs_tree(graph, top)."
        )
    if shared := [node for node in graph if isinstance(node, tuple)]:
        raise ValueError(
            f"The nodes {examples(shared)} are paths, and a code is one text or number. Where "
            "labels repeat across branches, use from_delimiter or from_columns."
        )
    rows = [(child, None if parent == ROOT else parent) for parent, child in graph.edges()]
    rows += [(node, None) for node, degree in graph.degree if not degree]
    return pd.DataFrame(rows, columns=["child", "parent"], dtype=object)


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
