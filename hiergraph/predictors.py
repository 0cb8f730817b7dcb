"""Which of a frame's other columns can serve as predictors."""

from collections.abc import Iterable, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from hiergraph.frames import Eager, Ints, Lazy, is_number, is_text
from hiergraph.hierarchy.text import factorize

# Below this many rows, distinct values are no sign of an id.
_FEW_ROWS = 30


def usable_predictors(
    frame: Eager | Lazy, candidates: Iterable[str], codes: Sequence[Ints] = ()
) -> list[str]:
    """The ``candidates`` that are numbers, dates or categories, and neither ids nor free text.

    ``codes`` holds each row's code as an integer, once per code column. A column that only
    renames one, such as its title, would net out the very effect that is wanted. On an engine,
    columns are told apart by their types alone.
    """
    candidates = list(candidates)
    schema = frame.select(candidates).collect_schema() if candidates else {}
    typed = [name for name in candidates if is_number(schema[name]) or is_text(schema[name])]
    if isinstance(frame, nw.LazyFrame):
        return typed
    return [name for name in typed if not _identifies(frame[name], codes)]


def _identifies(column: nw.Series[Any], codes: Sequence[Ints]) -> bool:
    """Whether the column names rows or codes, rather than describing them."""
    text = is_text(column.dtype)
    if len(column) < _FEW_ROWS:
        return False
    if not text and not column.dtype.is_integer():
        return False
    try:
        index, distinct = factorize(column)
    except TypeError:  # lists or dicts in a column of objects
        return True
    if len(distinct) > len(column) * (0.5 if text else 0.99):
        return True
    for code in codes:
        example = np.full(code.max() + 1, -1)
        example[code] = index
        n_codes = np.count_nonzero(example >= 0)
        if len(distinct) >= max(n_codes / 2, 3) and np.array_equal(example[code], index):
            return True
    return False
