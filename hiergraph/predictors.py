"""Which of a frame's other columns can serve as predictors."""

from collections.abc import Iterable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.frames import Eager, Ints, Lazy, is_number, is_text, typed
from hiergraph.hierarchy.rows import collected
from hiergraph.hierarchy.text import factorize

# Below this many rows, distinct values are no sign of an id.
_FEW_ROWS = 30
_SAMPLE = 20_000


def usable_predictors(
    frame: Eager | Lazy, candidates: Iterable[str], codes: Sequence[Ints | str] = ()
) -> list[str]:
    """The ``candidates`` that are numbers, dates or categories, and neither ids nor free text.

    ``codes`` holds, per code column, its name or each row's code as an integer. A column that only
    renames one, such as its title, would net out the very effect that is wanted. Large frames are
    judged on a sample of their rows.
    """
    names = of_usable_type(frame, candidates)
    if not names:
        return []
    read = frame.select(list(dict.fromkeys([*names, *(c for c in codes if isinstance(c, str))])))
    if isinstance(read, nw.LazyFrame):
        read = collected(read.head(_SAMPLE))
    step = sampling_step(len(read))
    sample = read.gather_every(step)
    groups = [factorize(sample[c])[0] if isinstance(c, str) else c[::step] for c in codes]
    return [name for name in names if not _identifies(typed(sample[name]), groups)]


def of_usable_type(frame: Eager | Lazy, candidates: Iterable[str]) -> list[str]:
    """The ``candidates`` that hold numbers, dates or labels."""
    names = list(candidates)
    schema = frame.select(names).collect_schema() if names else {}
    return [name for name in names if is_number(schema[name]) or is_text(schema[name])]


def sampling_step(n_rows: int) -> int:
    """Every how-manieth row it takes to judge a column."""
    return max(n_rows // _SAMPLE, 1)


def determines(groups: Ints, values: Ints, strays: float) -> bool:
    """Whether ``values`` is constant within ``groups``, but for a share of what chance gives."""
    width = int(values.max()) + 1
    pairs, sizes = np.unique(groups.astype(np.int64) * width + values, return_counts=True)
    commonest = np.maximum.reduceat(sizes, np.unique(pairs // width, return_index=True)[1])
    by_chance = (len(values) - len(commonest)) * (1 - np.bincount(values).max() / len(values))
    return bool(by_chance >= 5 and len(values) - commonest.sum() <= strays * by_chance)


def _identifies(column: nw.Series[Any], codes: Sequence[Ints]) -> bool:
    """Whether the column names rows or codes, rather than describing them."""
    text = is_text(column.dtype)
    if not text and not column.dtype.is_integer():
        return False
    try:
        index, distinct = factorize(column)
    except TypeError:  # lists or dicts in a column of objects
        return True
    if len(column) < _FEW_ROWS:
        return False
    if len(distinct) > len(column) * (0.5 if text else 0.99):
        return text or _counts_rows(column.drop_nulls().to_numpy())
    return any(
        len(distinct) >= max(len(pd.unique(code)) / 2, 3) and determines(code, index, 0.05)
        for code in codes
    )


def _counts_rows(numbers: Any) -> bool:
    """Distinct integers are ids if they are in order, or closer than amounts could be by chance."""
    series = pd.Series(numbers, dtype=float)
    ordered = series.is_monotonic_increasing or series.is_monotonic_decreasing
    return bool(ordered or series.max() - series.min() < 20 * len(series))
