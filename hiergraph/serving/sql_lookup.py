"""The look-up table that a query joins, and the keys of its rows."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiergraph.hierarchy.kinds import Table
from hiergraph.hierarchy.text import SEPARATOR, TEXT, strings
from hiergraph.hierarchy.tree import Paths, last_labels, path_keys
from hiergraph.serving.encoding import Encoding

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


def lookup_table(encodings: Mapping[str, Encoding]) -> pd.DataFrame:
    """One row per code column and key: the outputs for that code, and for unseen codes below."""
    names, parts = value_columns(encodings), []
    for column, encoding in encodings.items():
        if isinstance(encoding.hierarchy, Table):
            paths, lookup = _listed_codes(encoding, encoding.hierarchy)
            keys = _keys([last_labels(paths)])
        else:
            paths, lookup = encoding.tree.paths(), encoding.lookup[..., 1:]
            keys = _keys(paths)
        lookup = np.concatenate([encoding.lookup[:, [1, 1], :1], lookup], axis=-1)
        part = {
            "code_column": column,
            # The root comes first, and its key keeps a loader from reading keys as numbers.
            "code_key": [ROOT, *keys],
            "code": [ROOT, *(label or MISSING for label in strings(last_labels(paths)))],
            "level": np.append(0, sum(np.asarray(level.is_valid()) for level in paths)),
        }
        for suffix, (own, unseen) in zip(encoding.suffixes, lookup, strict=True):
            part |= {names[suffix]: own, UNSEEN + names[suffix]: unseen}
        rows = pd.DataFrame(part)
        parts += [rows[:1], rows[1:].sort_values("code_key")]
    return pd.concat(parts, ignore_index=True)


def _keys(paths: Paths) -> list[str]:
    keys = pc.replace_substring(path_keys(paths), MARK, 2 * MARK)
    return [key or MISSING for key in strings(pc.replace_substring(keys, SEPARATOR, BETWEEN))]


def _listed_codes(encoding: Encoding, hierarchy: Table) -> tuple[Paths, Any]:
    """SQL can't derive a listed code's ancestors, so every such code is looked up beforehand."""
    top = encoding.tree.keys[encoding.tree.levels[0].nodes]
    codes = list(dict.fromkeys([*hierarchy.known[0], *top]))
    paths = hierarchy.split([pa.array(codes, TEXT)])
    nodes, unknown = encoding.tree.locate(paths)
    below = np.isin(np.arange(len(codes)), unknown)
    own = np.where(below, encoding.lookup[:, 1, nodes], encoding.lookup[:, 0, nodes])
    return paths, np.stack([own, own], axis=1)
