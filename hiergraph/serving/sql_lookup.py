"""The look-up table that a query joins, and the keys of its rows."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from hiergraph.hierarchy.kinds import Hierarchy
from hiergraph.hierarchy.recoded import Recoded
from hiergraph.hierarchy.stand_ins import UNKNOWN
from hiergraph.hierarchy.standard import Table
from hiergraph.hierarchy.text import TEXT
from hiergraph.hierarchy.tree import Path, as_tuples, from_tuples
from hiergraph.serving.encoding import Encoding

# By key: a path as a query derives it, and those looked up for it and for a code below it.
type Rows = dict[str, tuple[Path, Path, Path]]
# A key is a path, as in "54 > 541". A ">" in a label is doubled, so no code has another's key.
MARK, BETWEEN, MISSING, ROOT = ">", " > ", "<missing>", "<all>"
UNSEEN = "unseen_"
# With its prefix and a number, a name must fit the 63 bytes that PostgreSQL keeps.
_LONGEST_NAME = 48


def value_columns(encodings: Mapping[str, Encoding]) -> dict[str, str]:
    """The table's column for each suffix of an output: a name that no database needs quoted."""
    names: dict[str, str] = {}
    for suffix in dict.fromkeys(s for encoding in encodings.values() for s in encoding.suffixes):
        name = stem = re.sub("[^a-z0-9]+", "_", f"value{suffix}".lower())[:_LONGEST_NAME]
        number = 1
        while name in names.values():
            name = f"{stem}_{(number := number + 1)}"
        names[suffix] = name
    return names


def written_as(hierarchy: Hierarchy) -> Hierarchy:
    """The hierarchy whose paths a query derives. Revisions are left to the look-up table."""
    return hierarchy.base if isinstance(hierarchy, Recoded) else hierarchy


def label_mark(level: int, *, blank: bool) -> str:
    """Begins the key of a label alone, for rows with a ``blank`` ancestor or for the others."""
    return f"<{'blank' if blank else 'any'} {level}> "


def lookup_table(encodings: Mapping[str, Encoding]) -> pd.DataFrame:
    """One row per code column and key: the outputs for that code, and for unseen codes below."""
    names, parts = value_columns(encodings), []
    for column, encoding in encodings.items():
        rows = dict(sorted(_by_path(encoding).items()) + sorted(_by_label(encoding).items()))
        written, *looked_up = zip(*rows.values(), strict=True)
        own, below = (
            np.append(len(encoding.tree), encoding.matcher.cells(from_tuples(paths)))
            for paths in looked_up
        )
        part = {
            "code_column": column,
            # The root comes first, and its key keeps a loader from reading keys as numbers.
            "code_key": [ROOT, *rows],
            "code": [ROOT, *(path[-1] or MISSING for path in written)],
            "level": [0, *map(len, written)],
        }
        for suffix, values in zip(encoding.suffixes, encoding.lookup, strict=True):
            part[names[suffix]] = values.take(own)
            part[UNSEEN + names[suffix]] = values.take(below)
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def _by_path(encoding: Encoding) -> Rows:
    """Every path that a query may derive and that leads to more than its parent does."""
    hierarchy, base = encoding.hierarchy, written_as(encoding.hierarchy)
    written = [*as_tuples(encoding.tree.paths()), *encoding.matcher.stand_ins.paths]
    if isinstance(hierarchy, Recoded):
        written = hierarchy.as_written(written)
    if isinstance(base, Table):
        # SQL can't derive a listed code's ancestors, so every such code is looked up beforehand.
        codes = [*base.positions, *(path[-1] for path in written)]
        keys = [_key([code]) for code in codes]
        own, below = (
            base.split([pa.array([c + end for c in codes], TEXT)]) for end in ("", UNKNOWN)
        )
        written = as_tuples(own)
    else:
        keys = list(map(_key, written))
        own, below = from_tuples(written), from_tuples([(*path, UNKNOWN) for path in written])
    if isinstance(hierarchy, Recoded):
        own, below = hierarchy.moved(own), hierarchy.moved(below)
    return dict(zip(keys, zip(written, as_tuples(own), as_tuples(below), strict=True), strict=True))


def _by_label(encoding: Encoding) -> Rows:
    """The labels that lead to their nodes though ancestor columns are blank."""
    hierarchy, stand_ins, rows = encoding.hierarchy, encoding.matcher.stand_ins, {}
    moves = hierarchy.moves if isinstance(hierarchy, Recoded) else {}
    for blank, homes in ((True, stand_ins.if_blank), (False, stand_ins.if_full)):
        found = dict(homes)
        for (code,), (head, *rest) in moves.items() if homes else ():
            if home := homes.get((stand_ins.last, head)):
                found[stand_ins.last, code] = (*home, *rest)
        for (level, label), path in found.items():
            key = label_mark(level, blank=blank) + _key([label])
            rows[key] = (*path[:level], label), path, (*path, UNKNOWN)
    return rows


def _key(path: Sequence[str]) -> str:
    return BETWEEN.join(label.replace(MARK, 2 * MARK) or MISSING for label in path)
