"""Timestamps and frequencies: reading them, and counting time in whole steps."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.series import anchors

# Unit: its length in days. Months, days and business days follow the wall clock, so that a
# change to summer time moves no date; "ns" is elapsed time; "step" counts an integer column.
_DAYS = {"month": 365.25 / 12, "day": 1.0, "busday": 7 / 5, "ns": 1 / 86_400e9, "step": np.nan}
_DAYS |= {unit: _DAYS["month"] / count for unit, count in anchors.PER_MONTH.items()}
_DAY, _MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
_ALIASES = {
    r"B[YA]S(-\w+)?": ("BMS", 12),
    r"B[YA]E?(-\w+)?": ("BME", 12),
    r"BQS(-\w+)?": ("BMS", 3),
    r"BQE?(-\w+)?": ("BME", 3),
    r"BMS": ("BMS", 1),
    r"BME?": ("BME", 1),
    r"SMS(-15)?": ("SMS", 1),
    r"SME?(-15)?": ("SME", 1),
    r"(Y|A)[SE]?(-\w+)?|y": ("month", 12),
    r"Q[SE]?(-\w+)?|q": ("month", 3),
    r"M[SE]?|mo": ("month", 1),
    r"W(-\w+)?|w": ("day", 7),
    r"D|d": ("day", 1),
    r"B": ("busday", 1),
    r"h|H": ("ns", 3_600 * 10**9),
    r"min|T|m": ("ns", 60 * 10**9),
    r"s|S": ("ns", 10**9),
    r"ms": ("ns", 10**6),
    r"us": ("ns", 10**3),
    r"ns": ("ns", 1),
    r"i|": ("step", 1),
}
# Elapsed time is counted in nanoseconds since 1970. Any two of these years differ by an int64.
_ELAPSED_YEARS = range(1850, 2141)


class UnreadableTimes(ValueError):
    """Times that need converting: from a format (``form``, if known), or from mixed ``zones``."""

    def __init__(self, fault: str, form: str | None = None, zones: bool = False) -> None:
        super().__init__(fault, form, zones)
        self.fault, self.form, self.zones = fault, form, zones

    def __str__(self) -> str:
        form = repr(self.form) if self.form else "..."
        ending = "utc=True).dt.tz_convert(zone)" if self.zones else f"format={form})"
        return f"{self.fault} Convert it first: pandas.to_datetime(column, {ending}."


@dataclass(frozen=True)
class Frequency:
    """The length of one step: ``n`` times a unit. Where steps fall is read from the data."""

    unit: str
    n: int

    @classmethod
    def parse(cls, freq: Any) -> Self:
        """From a pandas or Polars alias (``"D"``, ``"W-FRI"``, ``"1mo"``), an offset or an int."""
        text = str(getattr(freq, "freqstr", freq))
        for pattern, (unit, n) in _ALIASES.items():
            if text and (found := re.fullmatch(rf"([1-9]\d*)?(?:{pattern})", text)):
                return cls(unit, n * int(found[1] or 1))
        raise ValueError(
            f"freq={freq!r} is not a frequency. Use one such as '15min', 'h', 'D', 'B', 'W', "
            "'SMS', 'MS', 'BME', 'QS' or 'YS', or an integer where the time column counts steps."
        )

    @classmethod
    def infer(cls, stamps: pd.Index) -> Self:
        """The longest step that fits sorted, distinct ``stamps``; daily if there is only one."""
        if not isinstance(stamps, pd.DatetimeIndex):
            return cls("step", _common_step(stamps.to_numpy()))
        wall = stamps.tz_localize(None)
        if len(wall) == 1:
            return cls("day", 1)
        if _usual_share(wall.to_numpy() - wall.to_numpy().astype("M8[D]"))[1] < 0.9:
            return cls("ns", _common_step(_ticks(stamps, "ns")))
        day, last = wall.day.to_numpy(), wall.days_in_month.to_numpy()
        # A series on the 30th or 31st falls on the last day of shorter months.
        monthly = (day == np.minimum(day.max(), last)).all()
        days = _ticks(stamps, "day")
        # Dates that are whole months or equally many days apart need no other explanation.
        if not monthly and len(days) > 3 and np.ptp(np.diff(days)):
            for unit in anchors.PER_MONTH:
                ticks = _ticks(stamps, unit)
                if (anchors.days(ticks, unit).astype(np.int64) == days).all():
                    return cls(unit, _common_step(ticks))
        if monthly or _usual_share(day)[1] >= 0.9:
            return cls("month", _common_step(_ticks(stamps, "month")))
        step = _common_step(days)
        if step == 1 and (wall.day_of_week < 5).all() and (np.diff(days) == 3).sum() >= 2:
            return cls("busday", 1)
        return cls("day", step)

    @property
    def days(self) -> float:
        """The mean length of a step in days; NaN where time is an integer."""
        return self.n * _DAYS[self.unit]

    def __str__(self) -> str:
        if self.unit == "ns":
            return pd.tseries.frequencies.to_offset(pd.Timedelta(self.n)).freqstr
        alias = {"month": "MS", "day": "D", "busday": "B", "step": ""}.get(self.unit, self.unit)
        return alias if self.n == 1 and alias else f"{self.n}{alias}"


@dataclass(frozen=True)
class Clock:
    """Numbers the periods of a panel: step 0 is ``origin``, and steps run both ways."""

    freq: Frequency
    origin: Any
    month_day: int = 1

    @classmethod
    def fit(cls, stamps: pd.Index, freq: Any = None, name: str = "ds") -> Self:
        """The clock that starts at the first of sorted, distinct ``stamps``."""
        dated = isinstance(stamps, pd.DatetimeIndex)
        if not dated:
            _refuse_packed_dates(stamps, name, counted=freq is not None)
        freq = Frequency.infer(stamps) if freq is None else Frequency.parse(freq)
        if dated == (freq.unit == "step"):
            raise ValueError(
                f"Column {name!r} holds {'dates' if dated else 'integers'} such as {stamps[0]}, "
                f"which freq={str(freq)!r} can't count. Give dates a frequency such as 'D', "
                "and integers an integer."
            )
        if freq.unit != "month":
            return cls(freq, stamps[0])
        day = 31 if stamps.is_month_end.all() else stamps[:12].day.max()
        return cls(freq, stamps[0], int(day))

    def steps(self, stamps: pd.Index, name: str = "ds") -> np.ndarray:
        """The step of each stamp. One that falls between two steps is an error."""
        origin = pd.Index([self.origin])
        _check_comparable(stamps, origin, name)
        if getattr(origin, "tz", None) is not None:
            stamps = stamps.tz_convert(origin.tz)
        steps = (_ticks(stamps, self.freq.unit) - _ticks(origin, self.freq.unit)) // self.freq.n
        if (between := self.times(steps) != stamps).any():
            raise ValueError(
                f"Column {name!r} has {between.sum():,} times, such as {show(stamps[between][0])}, "
                f"that are not a whole number of {str(self.freq)!r} steps from "
                f"{show(self.origin)}. Pass the right freq=, or round the times to their periods."
            )
        return steps

    def times(self, steps: Any) -> pd.Index:
        """The stamp of each step, also before and after the data."""
        count = np.asarray(steps, dtype=np.int64) * self.freq.n
        if self.freq.unit == "step":
            return pd.Index(self.origin + count)
        if self.freq.unit == "ns":
            return (self.origin + pd.to_timedelta(count, unit="ns")).as_unit(self.origin.unit)
        wall = self.origin.tz_localize(None).to_datetime64()
        first = wall.astype("M8[D]")
        if self.freq.unit == "month":
            month = wall.astype("M8[M]") + count * _MONTH
            last = (month + _MONTH).astype("M8[D]") - _DAY
            days = np.minimum(month.astype("M8[D]") + (self.month_day - 1) * _DAY, last)
        elif (unit := self.freq.unit) in anchors.PER_MONTH:
            days = anchors.days(anchors.ticks(first, unit) + count, unit)
        elif unit == "busday":
            days = np.busday_offset(first, count, roll="forward")
        else:
            days = first + count * _DAY
        return pd.DatetimeIndex(days + (wall - first)).tz_localize(
            self.origin.tz, ambiguous=np.ones(len(days), bool), nonexistent="shift_forward"
        )


def read_times(column: nw.Series) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the sorted, distinct times of ``column``, and those times.

    Takes timestamps, dates, periods, ISO 8601 text, quarters such as ``2024Q1`` and whole numbers.
    Blanks are an error.
    """
    codes, found = pd.factorize(column.to_pandas())
    if (blank := np.count_nonzero(codes < 0)) > 0:
        raise ValueError(f"Column {column.name!r} is blank in {blank:,} rows. Drop or date them.")
    stamps = _parse(found, column.name)
    if stamps.is_monotonic_increasing and stamps.is_unique:
        return codes.astype(np.int32), stamps
    ranks, stamps = pd.factorize(stamps, sort=True)
    return ranks.astype(np.int32)[codes], stamps


def earlier_than(column: nw.Series, cutoff: Any) -> np.ndarray:
    """Which rows lie before ``cutoff``. Without a time zone, it is read in the column's."""
    codes, stamps = read_times(column)
    limit = _parse(pd.Index([cutoff]), "cutoff")
    zone = getattr(stamps, "tz", None)
    if zone and isinstance(limit, pd.DatetimeIndex) and limit.tz is None:
        limit = limit.tz_localize(zone)
    _check_comparable(stamps, limit, column.name)
    if stamps[0] >= limit[0]:
        raise ValueError(
            f"Column {column.name!r} starts on {show(stamps[0])}, so cutoff={cutoff!r} leaves no "
            "history. Choose a later cutoff."
        )
    return (stamps < limit[0])[codes]


def show(stamp: Any) -> str:
    """A time as a message should print it."""
    return str(stamp).removesuffix(" 00:00:00")


def _parse(found: pd.Index, name: str) -> pd.Index:
    if isinstance(found, pd.DatetimeIndex):
        return found
    if isinstance(found, pd.PeriodIndex):
        return found.to_timestamp()
    found = pd.Index(found.tolist())
    if found.dtype.kind in "iuf" and (found % 1 == 0).all():
        return found.astype(np.int64)
    if all(isinstance(v, str) and re.fullmatch(r"\d{4}-?Q[1-4]", v) for v in found):
        return pd.PeriodIndex(found, freq="Q").to_timestamp()
    # Only ISO text is read: "03/04/2024" is March in one country and April in another.
    readable = [
        v.strip() if isinstance(v, str) else v if isinstance(v, date) else "" for v in found
    ]
    try:
        stamps = pd.DatetimeIndex(pd.to_datetime(readable, format="ISO8601", errors="coerce"))
        # Where pandas 3 raises, pandas 2 blanks a timestamp of another zone.
        if any(getattr(value, "tzinfo", None) for value in found[stamps.isna()]):
            raise ValueError
    except ValueError as error:
        raise UnreadableTimes(
            f"Column {name!r} mixes time zones or UTC offsets, from {found[0]!r} on.", zones=True
        ) from error
    if stamps.hasnans:
        raise UnreadableTimes(
            f"Column {name!r} holds {found[stamps.isna()][:3].tolist()}, which are not dates in "
            "the form 2024-03-31."
        )
    return stamps


def _refuse_packed_dates(numbers: pd.Index, name: str, *, counted: bool) -> None:
    """Counted as steps, 20240131 would be followed by 20240132, and lie 70 before 20240201.

    Numbers that differ only in their last two digits pass if the caller said they are ``counted``.
    """
    first, last = numbers[0] // 100, numbers[-1] // 100
    for form, year in (("%Y%m", 1), ("%Y%m%d", 100)):
        if (
            1900 * year <= first <= last < 2200 * year
            and (first < last or not counted)
            and not pd.to_datetime(numbers.astype(str), format=form, errors="coerce").hasnans
        ):
            raise UnreadableTimes(
                f"Column {name!r} holds dates written as numbers, such as {numbers[0]}.", form
            )
    if 1900 <= first < last < 2200 and (numbers % 100).isin(range(1, 54)).all():
        raise ValueError(
            f"Column {name!r} holds years and weeks written as numbers, such as {numbers[0]}. "
            "Give each week as the date of its first day."
        )


def _check_comparable(stamps: pd.Index, other: pd.Index, name: str) -> None:
    if (
        len({(times.dtype.kind, getattr(times, "tz", None) is None) for times in (stamps, other)})
        > 1
    ):
        raise ValueError(
            f"Column {name!r} holds {show(stamps[0])}, which can't be compared with "
            f"{show(other[0])}. Give both the same type and time zone."
        )


def _ticks(stamps: pd.Index, unit: str) -> np.ndarray:
    """Whole units since 1970."""
    if unit == "step":
        return stamps.to_numpy()
    if unit == "ns":
        for stamp in (stamps.min(), stamps.max()):
            if stamp.year not in _ELAPSED_YEARS:
                raise ValueError(
                    f"The time {show(stamp)} is outside the years {_ELAPSED_YEARS[0]} to "
                    f"{_ELAPSED_YEARS[-1]}, the limit for steps shorter than a day. Look for a "
                    "mistyped date."
                )
        return stamps.as_unit("ns").asi8
    wall = stamps.tz_localize(None).to_numpy()
    if unit in anchors.PER_MONTH:
        return anchors.ticks(wall.astype("M8[D]"), unit)
    if unit == "busday":
        return np.busday_count(np.datetime64("1970-01-01"), wall.astype("M8[D]"))
    return wall.astype("M8[M]" if unit == "month" else "M8[D]").astype(np.int64)


def _usual_share(values: Any) -> tuple[Any, float]:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()], counts.max() / len(values)


def _common_step(ticks: np.ndarray) -> int:
    gaps = np.diff(np.unique(ticks))
    if not len(gaps):
        return 1
    # One stray stamp should be reported, not halve the step of every series.
    usual, share = _usual_share(gaps)
    return int(usual if share >= 0.9 else np.gcd.reduce(gaps))
