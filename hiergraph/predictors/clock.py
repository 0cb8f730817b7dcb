"""Read the column that says when each row happened."""

from dataclasses import replace
from itertools import product
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.core.frames import Eager, Floats, Lazy, eager, examples, is_text, require, typed
from hiergraph.predictors.matrix import Column, labels, with_dates

_DAYS_AND_MONTHS = [
    *(f"{a}{mark}{b}{mark}" for a, b in (("%d", "%m"), ("%m", "%d")) for mark in "/.-"),
    *(f"%d{mark}{month}{mark}" for mark in " -" for month in ("%b", "%B")),
    *(f"{month} %d, " for month in ("%b", "%B")),
]
_FORMS = ["%Y/%m/%d", "%Y-%m", *map("".join, product(_DAYS_AND_MONTHS, ("%Y", "%y")))]


def read_times(
    frame: Eager | Lazy, name: str, clock: Column | None = None
) -> tuple[Floats, Column]:
    """Each row's time, in days or as given; and that unit, which must be an earlier ``clock``'s."""
    frame = eager(frame, "time=")
    require(frame.columns, [name])
    column = _as_time(frame[name])
    found = replace(Column.fit(column), origin=0.0)
    if clock and clock != found:
        raise ValueError(f"The time column {name!r} has dates in some rows and numbers in others.")
    times = found.read(column.to_frame()).astype(np.float64)
    if blanks := np.isnan(times).sum():
        raise ValueError(
            f"The time column {name!r} is blank in {blanks} row(s). Correct or drop those."
        )
    return times, found


def _as_time(column: nw.Series[Any]) -> nw.Series[Any]:
    """The column as numbers or dates. Text is read in the one spelling that fits all its cells."""
    name, column = column.name, with_dates(typed(column))
    if is_text(column.dtype) and column.null_count() < len(column):
        index, texts = labels(column)
        blank = np.equal(np.array(texts, object), "")
        readings = (pd.to_datetime(texts, format=form, errors="coerce") for form in _FORMS)
        fitting = [dates for dates in readings if (dates.notna() | blank).all()]
        if not fitting:
            raise ValueError(
                f"The time column {name!r} holds {examples(texts)}. Give dates, timestamps, or "
                "numbers such as years."
            )
        if not all(dates.equals(fitting[0]) for dates in fitting):
            raise ValueError(
                f"The time column {name!r} holds {examples(texts)}, in which the day or the month "
                "could come first. Write them as 2024-01-31."
            )
        column = nw.from_native(pd.Series(fitting[0][index], name=name), series_only=True)
    return column
