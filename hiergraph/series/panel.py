"""A long frame of many series as validated, sorted arrays."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.core.frames import read_frame
from hiergraph.series.clock import Clock
from hiergraph.series.errors import Argument, ArgumentError
from hiergraph.series.ids import read_ids
from hiergraph.series.times import read_times, show

FILLS = (None, "zero", "previous", "nan")
MERGES = (None, "sum", "mean")
# A mistyped year must not fill the memory with gaps.
MAX_SPAN = 10_000_000
MAX_FILLED = 200_000_000
MAX_YEARS = 1_000
_SUSPECT_GAP = 100


@dataclass(frozen=True, eq=False)
class Panel:
    """Series laid end to end in one array, in order of id, then time, with no gaps.

    A *cell* is a position in that array. Series ``i`` is ``y[bounds[i]:bounds[i + 1]]``, and
    its first cell falls on step ``start[i]`` of ``clock``. Series may start and end anywhere.

    Attributes
    ----------
    ids : pandas.Index of shape (n_series,)
        Sorted, and named after the id column.
    y : ndarray of shape (n_cells,)
        Float64. It may share memory with the caller's frame, so never write to it.
    bounds : ndarray of shape (n_series + 1,)
    start : ndarray of shape (n_series,)
    clock : Clock
        ``clock.times(steps)`` dates any steps, future ones too; ``clock.freq`` is the frequency.
    """

    ids: pd.Index
    y: np.ndarray
    bounds: np.ndarray
    start: np.ndarray
    clock: Clock
    _cells: np.ndarray | None  # None when row i of the frame is cell i.
    _has_row: np.ndarray | None  # None when every cell has a row.

    @property
    def lengths(self) -> np.ndarray:
        """Cells per series."""
        return np.diff(self.bounds)

    @property
    def end(self) -> np.ndarray:
        """The step after each series' last."""
        return self.start + self.lengths

    @property
    def series(self) -> np.ndarray:
        """The series of each cell."""
        return np.repeat(np.arange(len(self.ids)), self.lengths)

    @property
    def steps(self) -> np.ndarray:
        """The step of each cell."""
        shift = self.start - self.bounds[:-1]
        return np.arange(len(self.y)) + shift.repeat(self.lengths)

    @property
    def cells(self) -> np.ndarray:
        """The cell of each row of the frame that was read."""
        return np.arange(len(self.y)) if self._cells is None else self._cells

    @cached_property
    def rows(self) -> np.ndarray:
        """The frame's row for each cell, so that ``column[panel.rows]`` lines up with ``y``.

        A filled cell takes the row before it, and a merged cell the last of its rows.
        """
        cells = self.cells
        rows = np.full(len(self.y), -1)
        np.maximum.at(rows, cells, np.arange(len(cells)))
        return rows[_last_true(rows >= 0)]

    def history(self, series: np.ndarray, before: np.ndarray) -> np.ndarray:
        """How many cells each of ``series`` has up to its last row before step ``before``.

        Gaps after that row are left out: they were filled only because a later row exists.
        Series −1 has none.
        """
        first = self.bounds[series]
        length = np.clip(before - self.start[series], 0, self.lengths[series]) * (series >= 0)
        if self._has_row is None:
            return length
        return np.where(length > 0, _last_true(self._has_row)[first + length - 1] + 1 - first, 0)


def read_panel(
    frame: Any,
    freq: Any = None,
    *,
    fill: str | None = None,
    merge: str | None = None,
    id_col: str = "unique_id",
    time_col: str = "ds",
    target_col: str = "y",
) -> Panel:
    """Validate and sort a long pandas, Polars or Arrow frame.

    Parameters
    ----------
    frame : DataFrame
        One row per series and time, in any order.
    freq : str or int, optional
        The step, as a pandas or Polars alias. By default it is inferred.
    fill : {"zero", "previous", "nan"}, optional
        What a skipped period or a blank target inside a series becomes. By default it is an error.
    merge : {"sum", "mean"}, optional
        How rows with the same id and time combine. By default they are an error.
    """
    for option, value, allowed in (("fill", fill, FILLS), ("merge", merge, MERGES)):
        if value not in allowed:
            raise ArgumentError(t"{Argument(option, value)} is not one of {allowed}.")
    table = read_frame(frame, [id_col, time_col, target_col])
    y = _read_target(table[target_col])
    series, ids = read_ids(table[id_col])
    steps, stamps = read_times(table[time_col])
    clock = Clock.fit(stamps, freq, time_col)
    known = clock.steps(stamps, time_col)
    if known[-1] != len(known) - 1:
        steps = known[steps]

    start, end = np.full(len(ids), known[-1]), np.zeros(len(ids), np.int64)
    heads = np.flatnonzero(np.r_[True, (series[1:] != series[:-1]) | (np.diff(steps) != 1)])
    np.minimum.at(start, series[heads], steps[heads])
    np.maximum.at(end, series[heads], steps[np.r_[heads[1:], len(y)] - 1] + 1)
    bounds = np.r_[0, np.cumsum(end - start)]
    _check_span(clock, known, bounds[-1] - len(y), time_col)

    def where(cell: int) -> str:
        i = np.searchsorted(bounds, cell, side="right") - 1
        return f"{ids.tolist()[i]!r} on {show(clock.times([start[i] + cell - bounds[i]])[0])}"

    cells = has_row = None
    if len(heads) > len(ids) or (np.diff(series[heads]) < 0).any():
        cells = (bounds[:-1] - start)[series]
        cells += steps
        del steps, series, heads
        has_row = np.zeros(bounds[-1], bool)
        has_row[cells] = True
        distinct = np.count_nonzero(has_row)
        if merge is None and distinct < len(y):
            repeated = np.bincount(cells) > 1
            raise ArgumentError(
                t"Columns {id_col!r} and {time_col!r} repeat {repeated.sum():,} pairs, such as "
                t"{where(int(repeated.argmax()))}. Drop the repeats, or pass "
                t"{Argument('merge', 'sum')} or 'mean'."
            )
        y = _place(y, cells, bounds[-1], merge if distinct < len(y) else None)
        has_row = has_row if distinct < len(y) else None
    if fill != "nan" and (gaps := np.isnan(y)).any():
        if fill is None:
            raise ArgumentError(
                t"Column {target_col!r} has no value in {gaps.sum():,} periods of "
                t"{str(clock.freq)!r}, such as {where(int(gaps.argmax()))}. Pass "
                t"{Argument('fill', 'zero')} if nothing happened then, "
                t"{Argument('fill', 'previous')} to repeat the last value, or another freq."
            )
        if fill == "previous" and (blank := gaps[bounds[:-1]]).any():
            raise ArgumentError(
                t"Column {target_col!r} is blank at the start of {where(bounds[blank.argmax()])}, "
                t"so {Argument('fill', 'previous')} has nothing to repeat. Drop the leading "
                t"blank rows."
            )
        y = np.where(gaps, 0.0, y) if fill == "zero" else y[_last_true(~gaps)]
    return Panel(ids, y, bounds, start, clock, cells, has_row)


def _check_span(clock: Clock, steps: np.ndarray, gaps: int, name: str) -> None:
    """Refuse a span past the limits, and point out a stray date among the distinct ``steps``."""
    span = steps[-1] + 1
    if span > MAX_SPAN or gaps > MAX_FILLED or steps[-1] * clock.freq.days > 365.25 * MAX_YEARS:
        first, last = map(show, clock.times(steps[[0, -1]]))
        raise ValueError(
            f"Column {name!r} runs from {first} to {last}: {span:,} steps of {str(clock.freq)!r} "
            f"with {max(gaps, 0):,} gaps. The limits are {MAX_YEARS:,} years, {MAX_SPAN:,} steps "
            f"and {MAX_FILLED:,} gaps. Look for a mistyped date, or round to a longer freq."
        )
    jumps = np.diff(steps)
    if jumps.max(initial=0) > max(span / 2, _SUSPECT_GAP):
        before, after = map(show, clock.times(steps[jumps.argmax() :][:2]))
        warnings.warn(
            f"Column {name!r} has no row between {before} and {after}, which is most of its "
            "span. Look for a mistyped date.",
            stacklevel=3,
        )


def _read_target(column: nw.Series) -> np.ndarray:
    values = column.to_pandas()
    try:
        if values.dtype.kind in "mM":
            raise TypeError("it holds times")
        y = values.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {column.name!r} must be numeric ({error}). Convert it."
        ) from error
    if infinite := np.count_nonzero(np.isinf(y)):
        raise ValueError(
            f"Column {column.name!r} is infinite in {infinite:,} rows. Correct or blank them."
        )
    return y


def _place(y: np.ndarray, cells: np.ndarray, size: int, merge: str | None) -> np.ndarray:
    """Values by cell, with NaN where a cell has none."""
    placed = np.full(size, np.nan)
    if merge is None:
        placed[cells] = y
        return placed
    present = ~np.isnan(y)
    counts = np.bincount(cells[present], minlength=size)
    totals = np.bincount(cells[present], y[present], minlength=size)
    return np.divide(totals, counts if merge == "mean" else 1, out=placed, where=counts > 0)


def _last_true(mask: np.ndarray) -> np.ndarray:
    """For each position, the latest one up to it where ``mask`` holds."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), 0))
