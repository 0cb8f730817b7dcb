"""Which of a frame's other columns can serve as predictors, and those as a matrix."""

from collections.abc import Iterable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.core.frames import (
    Eager,
    Ints,
    Lazy,
    column_names,
    examples,
    float_column,
    is_number,
    is_text,
    names_of,
    typed,
)
from hiergraph.hierarchy.rows import collected
from hiergraph.hierarchy.text import factorize

# Below this many rows, distinct values are no sign of an id.
_FEW_ROWS = 30
_SAMPLE = 20_000
MOST_CATEGORIES = 100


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


def named_predictors(frame: Eager | Lazy, given: Any, barred: Iterable[Any]) -> list[str]:
    """The columns that the user chose, or an error if one is ``barred`` or of no usable type."""
    names = list(dict.fromkeys(column_names(given, names_of(frame))))
    if clash := [name for name in barred if isinstance(name, str) and name in names]:
        raise ValueError(
            f"Column {examples(clash)} is a code or the target, so it is no predictor."
        )
    if unusable := set(names).difference(of_usable_type(frame, names)):
        raise TypeError(
            f"Predictor {examples(sorted(unusable))} holds neither numbers, dates nor labels."
        )
    return names


def without_target(frame: Eager | Lazy, names: list[str], y: Any, classes: bool) -> list[str]:
    """``names``, less any column that is ``y`` itself, left in the frame."""
    if isinstance(frame, nw.LazyFrame):
        return names
    same = _same_classes if classes else _same_numbers
    return [name for name in names if not same(typed(frame[name]), y)]


def of_usable_type(frame: Eager | Lazy, candidates: Iterable[str]) -> list[str]:
    """The ``candidates`` that hold numbers, dates or labels."""
    names = list(candidates)
    schema = frame.select(names).collect_schema() if names else {}
    return [name for name in names if is_number(schema[name]) or is_text(schema[name])]


def is_quantity(column: pd.Series) -> bool:
    """Whether the column holds numbers or dates, rather than labels."""
    return pd.api.types.is_numeric_dtype(column) or column.dtype.kind in "mM"


def one_hot(frame: pd.DataFrame) -> np.ndarray:
    """A float32 matrix: numbers as they are, dates as days, text as flags of its top 100 values."""
    parts = [np.empty((len(frame), 0), np.float32)]
    for _, column in frame.items():
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0, tz=column.dt.tz)
        if column.dtype.kind == "m":
            column = column / pd.Timedelta(days=1)
        if is_quantity(column):
            values = column.to_numpy(np.float64, na_value=np.nan)
            parts.append(np.where(np.isinf(values), np.nan, values.clip(-1e38, 1e38))[:, None])
        else:
            index, _ = pd.factorize(column, sort=True)
            common = np.argsort(-np.bincount(index[index >= 0]), kind="stable")[:MOST_CATEGORIES]
            parts.append(index[:, None] == np.sort(common))
    return np.hstack(parts, dtype=np.float32)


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


def _same_numbers(column: nw.Series[Any], y: Any) -> bool:
    return is_number(column.dtype) and np.array_equal(float_column(column), y)


def _same_classes(column: nw.Series[Any], y: Any) -> bool:
    """Classes may be spelt otherwise, so compare how rows are grouped: the first few, then all."""
    for n in (100, len(column)):
        groups = pd.factorize(y[:n])[0]
        if not np.array_equal(pd.factorize(factorize(column[:n])[0])[0], groups):
            return False
    return bool(groups.any())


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
