"""Several codes in a row: from lists, delimited cells or several columns to one code an entry."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiergraph.core.frames import Eager, Ints, Lazy, require
from hiergraph.hierarchy.kinds import Hierarchy
from hiergraph.hierarchy.text import SPACES, TEXT, Spelling

_LISTS = (list, tuple, set, frozenset, np.ndarray)


@dataclass(frozen=True)
class CodeSet:
    """Several codes a row, from one vocabulary.

    It stands in ``codes`` where a hierarchy would. A column of lists needs no ``CodeSet``. Order
    does not matter, blanks are dropped, and a code that a row has twice counts once.

    Read more in the :doc:`user guide </docs/sets>`.

    Parameters
    ----------
    hierarchy : Hierarchy or KMeansPyramid, default=None
        The tree of the codes. None is a flat code.
    columns : list of str, default=()
        The columns that hold the codes. If there are none, it is the column that the set stands
        under in ``codes``.
    delimiter : str, default=None
        What separates the codes in a cell of text.

    See Also
    --------
    Hierarchy : The ancestors of each code.

    Examples
    --------
    >>> import pandas as pd
    >>> from hiergraph import BlendEncoder, CodeSet
    >>> songs = pd.DataFrame({"genres": ["pop", "rock", "pop,rock", ""] * 25})
    >>> encoder = BlendEncoder({"genres": CodeSet(delimiter=",")}).fit(songs, [3, 5, 7, 1] * 25)
    >>> encoder.transform(pd.DataFrame({"genres": ["rock,pop", "pop"]})).round()
       genres
    0     7.0
    1     3.0

    Codes may also stand in several columns.

    >>> codes = {"diagnoses": CodeSet(columns=["diag_1", "diag_2", "diag_3"])}
    """

    hierarchy: Any = None
    columns: Sequence[str] = ()
    delimiter: str | None = None


@dataclass(frozen=True)
class Entries:
    """One entry for each code of each row, in the rows' order.

    A row's entries begin with a blank one, which carries the intercept, so no row is without.
    """

    row: Ints

    @cached_property
    def starts(self) -> Ints:
        return np.flatnonzero(np.diff(self.row, prepend=-1))

    def by_row(self, values: Any, combine: np.ufunc = np.add) -> Any:
        """From entries to rows, along the last axis."""
        return combine.reduceat(values, self.starts, axis=-1) if len(self.row) else values

    def rarest(self, node: Ints) -> Ints:
        """Each row's code with the fewest entries, which stands for the row where one must."""
        width = node.max() + 1
        return self.by_row(np.bincount(node)[node] * width + node, np.minimum) % width

    def take(self, rows: Ints) -> tuple[Self, Any]:
        """The entries of some ``rows``, which are in order, and a mask of them."""
        kept = np.isin(self.row, rows)
        return type(self)(np.searchsorted(rows, self.row[kept])), kept


def holds_lists(frame: Eager | Lazy, name: str) -> bool:
    if isinstance(frame, nw.LazyFrame):
        return frame.collect_schema()[name] in (nw.List, nw.Array)
    if (column := frame.get_column(name)).dtype == nw.Object:
        return any(isinstance(cell, _LISTS) for cell in column.drop_nulls().head(1000))
    return column.dtype in (nw.List, nw.Array)


def exploded(
    frame: Eager | Lazy,
    name: str,
    members: CodeSet,
    hierarchy: Hierarchy,
    known: Sequence[Spelling] | None = None,
    others: Sequence[str] = (),
) -> tuple[Eager, Entries]:
    """A frame with a row for each entry: its code as ``name``, and its row's ``others``.

    Blanks are dropped, and a code that a row has twice counts once, in any spellings that the
    ``hierarchy`` reads alike. ``known`` is how training spelt them.
    """
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            f"{name!r} has several codes a row, which an engine can't group. Collect the lazy "
            "frame, or a sample of it."
        )
    require(frame.columns, [*members.columns, *others])
    cells = [_cells(frame[column], members.delimiter) for column in members.columns]
    indices, distinct = zip(*map(pd.factorize, cells), strict=True)
    # After each column's codes stands the blank that its index of -1 finds.
    bare = [_bare(code) for own in distinct for code in (*own.tolist(), None)]
    same, codes = pd.factorize(np.fromiter(bare, object))
    numbers = np.split(same + 1, np.cumsum([len(own) + 1 for own in distinct])[:-1])
    # A row and a code in one integer, so that one sort orders the entries and shows the repeats.
    bits = len(codes).bit_length()
    pairs = [np.arange(len(frame)) << bits]
    for own, index, number in zip(cells, indices, numbers, strict=True):
        pairs.append(own.index.to_numpy() << bits | number[index])
    # The stable sort is the quicker on runs that are in order already.
    entry = np.sort(np.concatenate(pairs), kind="stable")
    entry = entry[np.diff(entry, prepend=-1) > 0]
    row, code = entry >> bits, entry & (2**bits - 1)
    read = hierarchy.read(
        nw.from_native(_table(name, np.arange(len(codes) + 1), codes)), name, known
    )
    alike = pd.factorize(hierarchy.identify(read.paths).to_pandas(), use_na_sentinel=False)[0][
        read.index
    ]
    if len(np.unique(alike)) < len(alike):
        first = ~pd.Index(row << bits | alike[code]).duplicated()
        row, code = row[first], code[first]
    table = _table(name, code, codes)
    if others:
        table[others] = frame.select(others).to_pandas().iloc[row].reset_index(drop=True)
    return nw.from_native(table), Entries(row)


def _table(name: str, code: Ints, codes: Any) -> pd.DataFrame:
    """``code`` counts the ``codes`` from 1, and is 0 for a blank."""
    return pd.DataFrame({name: pd.Categorical.from_codes(code - 1, pd.Index(codes, object))})


def _cells(column: nw.Series[Any], delimiter: str | None) -> pd.Series:
    """The codes, indexed by their rows' positions."""
    if column.dtype in (nw.List, nw.Array):
        cells = _flattened(column.to_arrow(), np.arange(len(column)))
    else:
        cells = column.to_pandas().reset_index(drop=True)
        cells = cells.explode() if cells.dtype == object else cells
    if delimiter:
        parts = pc.split_pattern(pa.array(cells.astype("str"), TEXT), delimiter)
        cells = _flattened(parts, cells.index.to_numpy())
    return cells


def _flattened(lists: pa.Array, rows: Ints) -> pd.Series:
    sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
    return pc.list_flatten(lists).to_pandas(date_as_object=False).set_axis(rows.repeat(sizes))


def _bare(code: Any) -> Any:
    return code.strip(SPACES) or None if isinstance(code, str) else code
