"""Where a code that training lacked finds the same code, as training wrote it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiergraph.hierarchy.text import EMPTY, NULL, TEXT, strings
from hiergraph.hierarchy.tree import Path, Paths

# Stands for a blank ancestor below the top. At the top, that is the missing code's label, "".
BLANK = "(blank)"
# Ends a path that is to be taken for an unknown code below the rest of it.
UNKNOWN = "\0"
type Homes = dict[tuple[int, str], Path]


@dataclass
class StandIns:
    """From a path without training rows to the one that it is looked up as.

    Attributes
    ----------
    paths : dict
        Whole paths, and what stands in for each.
    if_blank, if_full : dict
        By level and label, the node that is meant in a row with a blank ancestor, or without.
    branches : set
        The paths with training rows, and their ancestors.
    shared : set
        The levels and labels that training had under several parents.
    last : int
        The level of the code, below its ancestor columns.
    """

    paths: dict[Path, Path] = field(default_factory=dict)
    if_blank: Homes = field(default_factory=dict)
    if_full: Homes = field(default_factory=dict)
    branches: Collection[Path] = ()
    shared: Collection[tuple[int, str]] = ()
    last: int = 0

    @classmethod
    def by_label(cls, trained: list[Path], last: int) -> StandIns:
        """For ancestor columns: a label that training had in one place is found there."""
        branches = {path[:n] for path in trained for n in range(1, len(path) + 1)}
        places = defaultdict(list)
        for path in branches:
            if 1 < len(path) <= last + 1 and path[-1] != BLANK:
                places[len(path) - 1, path[-1]].append(path)
        homes = {key: found[0] for key, found in places.items() if len(found) == 1}
        gapped = {key: path for key, path in homes.items() if _has_blank(path)}
        return cls({}, homes, gapped, branches, places.keys() - homes.keys(), last)

    def __call__(self, path: Path) -> Path:
        for level in range(min(len(path) - 1, self.last), 0, -1):
            if path[: level + 1] in self.branches:
                break
            homes = self.if_blank if _has_blank(path[:level]) else self.if_full
            if home := homes.get((level, path[level])):
                rest = path[level + 1 :]
                path = home + ((UNKNOWN,) if rest and level < self.last else rest)
                break
        return self.paths.get(path, path)

    def __bool__(self) -> bool:
        return bool(self.paths or self.last)

    def is_ambiguous(self, path: Path) -> bool:
        """Whether a blank ancestor leaves open which of training's codes is meant."""
        own = path[: self.last + 1]
        return (self.last, own[-1]) in self.shared and _has_blank(own) and own not in self.branches


def around_blanks(labels: Paths) -> Paths:
    """Paths that end at their last label, with the blanks above it spelt out."""
    paths = labels[-1:]
    for depth, level in reversed(list(enumerate(labels[:-1]))):
        if level.null_count:
            blank = pa.scalar(BLANK, TEXT) if depth else EMPTY
            level = pc.coalesce(level, pc.if_else(paths[0].is_valid(), blank, NULL))
        paths.insert(0, level)
    return paths


def completed(paths: Paths, last: int) -> Paths:
    """With blank ancestors taken from the other paths of the code on level ``last``, if alike."""
    blanks = [pc.is_in(level, pa.array(["", BLANK], TEXT)) for level in paths[:last]]
    if not any(blank.true_count for blank in blanks):
        return paths
    given = [pc.if_else(blank, NULL, level) for blank, level in zip(blanks, paths, strict=False)]
    by_code = pd.DataFrame(dict(enumerate(map(strings, given)))).groupby(
        np.asarray(paths[last].dictionary_encode().indices.fill_null(-1))
    )
    alike = (by_code.transform("nunique") <= 1).all(axis=1) & np.asarray(paths[last].is_valid())
    filled = by_code.transform("first").where(alike, axis=0)
    ancestors = (pa.array(filled[n].astype(object), TEXT, from_pandas=True) for n in filled)
    return [*map(pc.coalesce, ancestors, paths, strict=False), *paths[last:]]


def _has_blank(path: Path) -> bool:
    return "" in path or BLANK in path
