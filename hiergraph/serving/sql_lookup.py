"""The look-up table that a query joins, and the keys of its rows."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiergraph.hierarchy.kinds import Hierarchy
from hiergraph.hierarchy.recoded import Recoded
from hiergraph.hierarchy.stand_ins import UNKNOWN
from hiergraph.hierarchy.standard import Table
from hiergraph.hierarchy.text import EMPTY, NULL, TEXT, strings
from hiergraph.hierarchy.tree import Paths, as_tuples, from_tuples, last_labels, stacked
from hiergraph.serving.encoding import Encoding

# A key is a path, as in "54 > 541". A ">" in a label is doubled, so no code has another's key.
MARK, BETWEEN, MISSING, ROOT = ">", " > ", "<missing>", "<all>"
UNSEEN = "unseen_"
# With its prefix and a number, a name must fit the 63 bytes that PostgreSQL keeps.
_LONGEST_NAME = 48
# The last two are the cells that are looked up for the key's own code, and for one below it.
_ROWS = pa.schema(
    {"code_key": TEXT, "code": TEXT} | dict.fromkeys(["level", "own", "below"], pa.int64())
)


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
        # The root comes first, and its key keeps a loader from reading keys as numbers.
        root = pa.table([[ROOT], [ROOT], [0], *[[len(encoding.tree)]] * 2], schema=_ROWS)
        rows = pa.concat_tables([root, _by_path(encoding), _by_label(encoding)]).to_pandas()
        part = {"code_column": column, **rows[["code_key", "code", "level"]]}
        for suffix, values in zip(encoding.suffixes, encoding.lookup, strict=True):
            part[names[suffix]] = values.take(rows["own"].to_numpy())
            part[UNSEEN + names[suffix]] = values.take(rows["below"].to_numpy())
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def _by_path(encoding: Encoding) -> pa.Table:
    """Every path that a query may derive and that leads to more than its parent does."""
    hierarchy, base = encoding.hierarchy, written_as(encoding.hierarchy)
    own = stacked(encoding.tree.paths(), from_tuples(list(encoding.matcher.stand_ins.paths)))
    if isinstance(hierarchy, Recoded):
        own = from_tuples(hierarchy.as_written(as_tuples(own)))
    if isinstance(base, Table):
        # SQL can't derive a listed code's ancestors, so every such code is looked up beforehand.
        codes = [*base.positions, *strings(last_labels(own))]
        keys = _keys([pa.array(codes, TEXT)])
        own, below = (
            base.split([pa.array([c + end for c in codes], TEXT)]) for end in ("", UNKNOWN)
        )
    else:
        keys, below = _keys(own), _unknown_below(own)
    written = own
    if isinstance(hierarchy, Recoded):
        own, below = hierarchy.moved(own), hierarchy.moved(below)
    return _rows(encoding, keys, written, own, below)


def _by_label(encoding: Encoding) -> pa.Table:
    """The labels that lead to their nodes though ancestor columns are blank."""
    hierarchy, stand_ins, rows = encoding.hierarchy, encoding.matcher.stand_ins, []
    moves = hierarchy.moves if isinstance(hierarchy, Recoded) else {}
    for blank, homes in ((True, stand_ins.if_blank), (False, stand_ins.if_full)):
        found = dict(homes)
        for (code,), (head, *rest) in moves.items() if homes else ():
            if home := homes.get((stand_ins.last, head)):
                found[stand_ins.last, code] = (*home, *rest)
        for (level, label), path in found.items():
            rows.append((label_mark(level, blank=blank), (*path[:level], label), path))
    if not rows:
        return _ROWS.empty_table()
    marks, *paths = zip(*rows, strict=True)
    written, own = map(from_tuples, paths)
    keys = pc.binary_join_element_wise(pa.array(marks, TEXT), _keys([last_labels(written)]), EMPTY)
    return _rows(encoding, keys, written, own, _unknown_below(own))


def _rows(encoding: Encoding, keys: pa.Array, written: Paths, own: Paths, below: Paths) -> pa.Table:
    """In the order of the keys; of equal ones, the last.

    ``written`` are paths as a query derives them. The others are looked up for each, and for a
    code below it.
    """
    level = sum(np.asarray(labels.is_valid()) for labels in written)
    cells = map(encoding.matcher.cells, (own, below))
    rows = pa.table([keys, _shown(last_labels(written)), level, *cells], schema=_ROWS)
    repeated = keys.to_pandas().duplicated(keep="last").to_numpy()
    return rows.filter(~repeated).sort_by("code_key")


def _unknown_below(paths: Paths) -> Paths:
    unknown = pa.scalar(UNKNOWN, TEXT)
    ends = [pc.if_else(labels.is_valid(), unknown, NULL) for labels in paths]
    return [paths[0], *map(pc.coalesce, paths[1:], ends[:-1], strict=True), ends[-1]]


def _keys(paths: Paths) -> pa.Array:
    labels = (_shown(pc.replace_substring(own, MARK, 2 * MARK)) for own in paths)
    return pc.binary_join_element_wise(*labels, pa.scalar(BETWEEN, TEXT), null_handling="skip")


def _shown(labels: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(labels, EMPTY), pa.scalar(MISSING, TEXT), labels)
