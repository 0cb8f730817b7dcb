"""Series ids: reading them from frames, and matching other tables to them."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from hiergraph.core.frames import Eager, Ints, examples, read_frame
from hiergraph.hierarchy.text import SPACES, Spelling, distinct_text

_HASHED_WHOLE = 10_000


class IdType(NamedTuple):
    """A categorical type of ids. Only those of pandas and a Polars Enum list categories."""

    categories: list[Any] | None
    ordered: bool

    @classmethod
    def of(cls, column: nw.Series) -> Self | None:
        """``None`` for ids of any other type."""
        if isinstance(own := getattr(column.to_native(), "dtype", None), pd.CategoricalDtype):
            return cls(plain_ids(own.categories), bool(own.ordered))
        if isinstance(dtype := column.dtype, nw.Enum):
            return cls(list(dtype.categories), True)
        return cls(None, False) if dtype == nw.Categorical else None


def with_id_type(table: pd.DataFrame, id_type: IdType | None, backend: str) -> Eager:
    """``table``, whose first column holds ids, in the caller's kind of frame and type of id.

    Results then join to the caller's tables. Integer ids have kept their width from `read_ids`.
    """
    name, categories = table.columns[0], None
    if id_type:
        # Ids that a static table adds, or spells otherwise, are not among the categories.
        if id_type.categories is not None and table[name].isin(id_type.categories).all():
            categories = id_type.categories
        table[name] = pd.Categorical(table[name], categories, id_type.ordered)
    if backend == "pandas" or not find_spec(backend):
        return nw.from_native(table, eager_only=True)
    frame = nw.from_arrow(pa.Table.from_pandas(table), backend=import_module(backend))
    return frame.with_columns(nw.col(name).cast(nw.Enum(categories))) if categories else frame


def plain_ids(ids: pd.Index) -> list[Any]:
    """Numbers or text, as a file can hold them."""
    return (ids if ids.dtype.kind in "iufb" else ids.astype(str)).tolist()


def read_ids(column: nw.Series) -> tuple[Ints, pd.Index]:
    """Each row's position among the sorted, distinct ids of ``column``, and those ids.

    Ids are compared as codes are: ``7``, ``7.0`` and ``" 7"`` are one, shown as first written.
    """
    if blank := column.null_count():
        raise _blank_ids(column.name, blank)
    runs = np.broadcast_to(1, len(column))
    if len(column) > _HASHED_WHOLE:
        # A series' rows usually lie together, and comparing neighbours is cheaper than hashing.
        heads = np.flatnonzero(np.r_[True, (column[1:] != column[:-1]).to_numpy()])
        runs = np.diff(np.r_[heads, len(column)])
        column = column[heads] if len(heads) < len(column) else column
    index, text, _ = distinct_text(column)
    if text.null_count:
        raise _blank_ids(column.name, runs[np.asarray(text.is_null())[index]].sum())
    distinct = text.dictionary_encode()
    index, keys = distinct.indices.to_numpy()[index], distinct.dictionary
    first = np.full(len(keys), len(index))
    np.minimum.at(first, index, np.arange(len(index)))
    firsts = column[first]
    ids = pd.Index(firsts.to_numpy() if column.dtype.is_integer() else firsts.to_list())
    if ids.inferred_type.startswith("mixed"):
        ids = pd.Index(keys.to_pylist())
    order = ids.argsort()
    return np.repeat(order.argsort().astype(np.int32)[index], runs), ids[order].rename(column.name)


def locate_ids(ids: pd.Index, column: nw.Series) -> Ints:
    """The position in ``ids`` of each row of ``column``; −1 for an unknown id."""
    index, others = read_ids(column)
    return match_ids(ids, others)[index]


def match_ids(ids: pd.Index, others: pd.Index) -> Ints:
    """The position in ``ids`` of each of ``others``; −1 if unknown. Lost zeros are an error."""
    if ids.equals(others):
        return np.arange(len(ids))
    (known, spelling), (wanted, other) = _keys(ids), _keys(others)
    positions = known.get_indexer(wanted)
    if (positions < 0).any():
        spelling.join(other, str(ids.name))
    return positions


def join_static(ids: pd.Index, static: Any) -> Eager:
    """The row of ``static`` for each id. Its other rows are ignored."""
    table = read_frame(static, [str(ids.name)], "The static table")
    series = locate_ids(ids, table[str(ids.name)])
    counts = np.bincount(series[series >= 0], minlength=len(ids))
    for wrong, problem in ((counts == 0, "lacks"), (counts > 1, "repeats")):
        if wrong.any():
            raise ValueError(
                f"The static table {problem} {wrong.sum():,} of the ids in column {ids.name!r}, "
                f"such as {examples(ids[wrong])}. Give it one row per series."
            )
    return table[np.argsort(series)[-len(ids) :]]


def constant_columns(ids: pd.Index, frame: Any, columns: Sequence[str]) -> Eager:
    """One row per id of ``columns``, from a long frame with no other ids. They must not vary."""
    table = read_frame(frame, columns)
    series = locate_ids(ids, table[str(ids.name)])
    first = np.full(len(ids), len(series))
    np.minimum.at(first, series, np.arange(len(series)))
    if len(absent := ids[first == len(series)]):
        raise ValueError(
            f"Series {examples(absent)} have no rows to read {list(columns)} from. "
            "List them in a static= table."
        )
    for name in columns:
        values = table[name].to_pandas()
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        # Outer spaces make no other value, and all blanks are one.
        bare = [
            value.strip(SPACES) or None if isinstance(value, str) else value for value in distinct
        ]
        codes = pd.factorize(np.array(bare, object))[0][codes]
        if len(changed := np.flatnonzero(codes != codes[first][series])):
            owner = series[changed[0]]
            a, b = values.iloc[[first[owner], changed[0]]].tolist()
            raise ValueError(
                f"Column {name!r} is declared static, but holds {a!r} and {b!r} in series "
                f"{examples([ids[owner]])}. Keep one value per series, or declare it as varying "
                "in time."
            )
    return table[first][list(columns)]


def _keys(ids: pd.Index) -> tuple[pd.Index, Spelling]:
    index, text, numeric = distinct_text(nw.from_native(ids.to_series(), series_only=True))
    return pd.Index(text.take(index).to_pandas()), Spelling.of(text, numeric=numeric)


def _blank_ids(name: str, count: int) -> ValueError:
    return ValueError(f"Column {name!r} is blank in {count:,} rows. Drop or name them.")
