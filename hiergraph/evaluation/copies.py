"""Find the copies of a row, which must not stand on both sides of a split."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hiergraph.core.frames import Ints
from hiergraph.predictors.copies import row_hashes

# So many cells of a table do not share a divisor by chance.
_FEWEST_CELLS = 10


class Copies(NamedTuple):
    """Rows that are alike.

    Attributes
    ----------
    first : ndarray
        For each row, the position of the first that it equals.
    n_rows : int
        The rows that equal an earlier one, also in their target.
    certain : bool
        Whether equal rows share their target far more often than look-alikes would.
    """

    first: Ints
    n_rows: int
    certain: bool

    @classmethod
    def of(cls, group: Ints, target: Ints) -> Copies:
        first = np.unique(group, return_index=True)[1][group]
        later = first != np.arange(len(first))
        differing = np.count_nonzero(target != target[first])
        by_chance = later.sum() * (1 - _pairs(target) / len(target) ** 2)
        return cls(first, int(later.sum() - differing), bool(5 * differing + 3 < by_chance))


def find_copies(table: pd.DataFrame, predictors: Sequence[str], code: Ints, y: Any) -> Copies:
    """Group the rows by the first of these that tells a code's rows apart.

    They are the ``predictors``; all columns of ``table`` but those that number its rows; and a
    target of many values. Failing those, a whole table may still have been written several times.
    """
    target, size = pd.factorize(y)[0], len(y)
    for names in (predictors, table.columns):
        columns = [_numbered(table[name]) for name in names]
        if names is not predictors:
            columns = [column for column in columns if column.max() + 1 < size]
        found = Copies.of(group := _groups(code, *columns), target)
        sparse = _pairs(group) <= min(3 * size, _pairs(code) / 3)
        # Many copies of few rows would otherwise pass for a column that describes the code.
        judged = np.unique(found.first) if found.certain else slice(None)
        if columns and (sparse or _tell_apart([c[judged] for c in columns], code[judged])):
            return found

    cell = _groups(group, target)
    times = np.gcd.reduce(np.bincount(cell))
    if times > 1 and cell.max() + 1 >= len(np.unique(code)) + _FEWEST_CELLS:
        return Copies.of(_groups(cell, pd.Series(cell).groupby(cell).cumcount() // times), target)
    own = pd.Series(code).groupby(target).transform("nunique") == 1
    own &= _tell_apart([target], code)
    return Copies.of(_groups(np.where(own, cell, size + np.arange(size))), target)


def _tell_apart(columns: Sequence[Ints], code: Ints) -> bool:
    return row_hashes(np.array(columns, np.float32).T, [code]) is not None


def _numbered(column: pd.Series) -> Ints:
    """Cells that hold lists or records have no hash, and are compared as text."""
    nested = column.dtype == object or isinstance(column.dtype, pd.ArrowDtype)
    return pd.factorize(column.map(str) if nested else column, use_na_sentinel=False)[0]


def _groups(*columns: Any) -> Ints:
    return pd.Series(columns[0]).groupby(list(columns), sort=False).ngroup().to_numpy()


def _pairs(group: Ints) -> int:
    sizes = np.bincount(group)
    return int(sizes @ (sizes - 1))
