"""Sine and cosine pairs for the cycles of the calendar, and bumps around holidays."""

import re
from calendar import isleap
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from hiergraph.core.frames import as_list, read_frame, with_features
from hiergraph.core.transformer import FrameTransformer
from hiergraph.series import anchors
from hiergraph.series.clock import Clock, Frequency
from hiergraph.series.errors import Argument, ArgumentError
from hiergraph.series.public_holidays import NAMING_YEARS, as_fitted, dates_by_name, public_holidays
from hiergraph.series.times import parse_times, read_times

# Cycle: the step from which it no longer varies, and its own length, both in days.
CYCLES = {
    "hour": (0.9, 1),
    "weekday": (6, 7),
    "day_of_month": (27, 30),
    "month": (360, 365),
    "day_of_year": (27, 365),
}
_DAY = np.timedelta64(1, "D")


class CalendarEncoder(FrameTransformer, BaseEstimator):
    """Replace a date column with cyclical and holiday features.

    A cycle gives ``sin(2πkp)`` and ``cos(2πkp)`` for harmonics ``k``, where ``p`` in [0, 1) is
    the elapsed part of that day, week, month or year. A holiday gives ``exp(−d² / 2w²)``, where
    ``d`` is the number of days from the row's period to the nearest occurrence, in any year.

    A date's values depend on the arguments alone, never on other rows. Timestamps with a time
    zone are read on their own wall clock. Other columns pass through.

    Read more in the :doc:`user guide </docs/series>`.

    Parameters
    ----------
    column : str, default="ds"
        Timestamps, dates or ISO 8601 text, with no blanks.
    cycles : sequence of str, or mapping of str to int, default=None
        Some of ``"hour"``, ``"weekday"``, ``"day_of_month"``, ``"month"`` and ``"day_of_year"``,
        or a mapping from them to their harmonics. By default all that vary at ``freq``; without
        it, all but the hour, and that too if rows are less than a day apart.
    harmonics : int, default=1
        Pairs per cycle.
    holidays : str or holidays.HolidayBase, default=None
        A country such as ``"US"``, a subdivision such as ``"DE-BY"``, or a calendar object.
    events : mapping of str to dates, default=None
        Your own events. A date written ``"12-24"`` recurs every year.
    width : float or mapping of str to float, default=3.0
        ``w`` in days, for all holidays or by name (others keep 3). Zero gives a 0/1 flag.
    freq : str, default=None
        How long a row lasts. By default it is inferred at ``fit``.
    label : {"start", "end"}, default=None
        Whether a date is the first or the last day of its period. Needed for holidays on rows
        longer than a day, unless they are dated on the first or last of the month.
    timezone : str, default=None
        Convert zoned timestamps to this zone first.

    Attributes
    ----------
    freq_ : str
        How long a row lasts.
    cycles_ : dict of str to int
        The harmonics of each cycle.
    holidays_ : dict of str to list of str
        Each holiday's dates from 2015 to 2030. They identify it if the library renames it.
    widths_ : dict of str to float
        The width of each holiday and event, by name.
    features_ : list of str
        The new columns, which take the place of ``column``.

    See Also
    --------
    Forecaster : Takes a calendar as an input.

    Examples
    --------
    >>> weeks = pd.DataFrame({"ds": pd.to_datetime(["2024-06-30", "2024-07-07"])})
    >>> encoder = CalendarEncoder(cycles=[], events={"July 4": ["07-04"]}, width=0, label="end")
    >>> encoder.fit_transform(weeks)
       ds_july_4
    0        0.0
    1        1.0
    """

    def __init__(
        self,
        column: str = "ds",
        *,
        cycles: Sequence[str] | Mapping[str, int] | None = None,
        harmonics: int = 1,
        holidays: Any = None,
        events: Mapping[str, Iterable[Any]] | None = None,
        width: float | Mapping[str, float] = 3.0,
        freq: str | None = None,
        label: str | None = None,
        timezone: str | None = None,
    ) -> None:
        self.column = column
        self.cycles = cycles
        self.harmonics = harmonics
        self.holidays = holidays
        self.events = events
        self.width = width
        self.freq = freq
        self.label = label
        self.timezone = timezone

    def fit(self, X: Any, y: Any = None) -> Self:
        """Settle the frequency and the output columns.

        Parameters
        ----------
        X : DataFrame
            A pandas, Polars or Arrow frame with the date column.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted encoder.
        """
        self._fit(*self._read(X, [self.column])[::2])
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit and transform, reading the dates once.

        Parameters
        ----------
        X : DataFrame
            A pandas, Polars or Arrow frame with the date column.
        y : None
            Ignored.

        Returns
        -------
        DataFrame
            As from :meth:`transform`.
        """
        table, codes, stamps = self._read(X, [self.column])
        self._fit(table, stamps)
        return self._replace(table, codes, stamps)

    def transform(self, X: Any) -> Any:
        """Replace the date column with its features.

        Parameters
        ----------
        X : DataFrame
            A pandas, Polars or Arrow frame with the date column.

        Returns
        -------
        DataFrame
            The caller's kind of frame. The features are float32.
        """
        check_is_fitted(self)
        return self._replace(*self._read(X, list(self.feature_names_in_)))

    def encode(self, stamps: Any) -> np.ndarray:
        """Give the features alone.

        Parameters
        ----------
        stamps : array-like of shape (n_stamps,)
            Any timestamps.

        Returns
        -------
        ndarray of shape (n_stamps, n_features)
            The columns that ``features_`` names.
        """
        check_is_fitted(self)
        wall = self._wall(pd.DatetimeIndex(stamps))
        columns = []
        for cycle, harmonics in self.cycles_.items():
            angle = 2 * np.pi * phase(wall, cycle)
            columns += [f(k * angle) for k in range(1, harmonics + 1) for f in (np.sin, np.cos)]
        if self.widths_:
            first, last = self._days_covered(wall)
            years = np.unique(np.r_[first, last].astype("M8[Y]").astype(int)) + 1970
            around = (years[:, None] + [-1, 0, 1]).clip(1, 9999)
            dates = self._occurrences(np.unique(around).tolist())
            columns += [bump(first, last, dates.get(n, []), w) for n, w in self.widths_.items()]
        return np.array(columns, dtype=np.float32).reshape(len(columns), len(wall)).T

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give the columns that :meth:`transform` returns.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of str
            Their names.
        """
        check_is_fitted(self)
        names = list(self.feature_names_in_)
        at = names.index(self.column)
        return np.array(names[:at] + self.features_ + names[at + 1 :], dtype=object)

    def _read(self, X: Any, columns: list[str]) -> tuple[nw.DataFrame, np.ndarray, pd.Index]:
        table = read_frame(X, columns, "X")
        codes, stamps = read_times(table[self.column])
        if not isinstance(stamps, pd.DatetimeIndex):
            raise ValueError(
                f"Column {self.column!r} holds numbers such as {stamps[0]}, not dates. Convert it "
                "first: pandas.to_datetime(column, format=...)."
            )
        return table, codes, stamps

    def _fit(self, table: nw.DataFrame, stamps: pd.DatetimeIndex) -> None:
        freq = Clock.fit(stamps, self.freq, self.column).freq
        self.freq_ = str(freq)
        self.cycles_ = self._settle_cycles(freq)
        named = {} if self.holidays is None else public_holidays(self.holidays, NAMING_YEARS)
        self.holidays_ = {name: list(map(str, days)) for name, days in named.items()}
        self.widths_ = self._settle_widths()
        self.label_ = self._settle_label(freq, self._wall(stamps))
        self.features_ = [
            f"{self.column}_{cycle}_{wave}{k}"
            for cycle, harmonics in self.cycles_.items()
            for k in range(1, harmonics + 1)
            for wave in ("sin", "cos")
        ] + [f"{self.column}_{_slug(name)}" for name in self.widths_]
        self.feature_names_in_ = np.array(table.columns, dtype=object)
        self.n_features_in_ = len(table.columns)
        names = pd.Index(self.get_feature_names_out())
        if names.has_duplicates:
            raise ValueError(
                f"The output would have {names[names.duplicated()].tolist()} twice. "
                "Rename that column or event."
            )

    def _settle_cycles(self, freq: Frequency) -> dict[str, int]:
        cycles = [self.cycles] if isinstance(self.cycles, str) else self.cycles
        if cycles is None:
            # A few dates that happen to end their months must not cost the user a cycle.
            days = freq.days if self.freq is not None else min(freq.days, 1)
            cycles = [cycle for cycle, (longest_step, _) in CYCLES.items() if days < longest_step]
        if not isinstance(cycles, Mapping):
            cycles = dict.fromkeys(cycles, self.harmonics)
        for cycle, harmonics in cycles.items():
            if cycle not in CYCLES:
                raise ValueError(f"{cycle!r} is not a cycle. Choose from {list(CYCLES)}.")
            check_scalar(harmonics, f"harmonics of {cycle!r}", Integral, min_val=1)
        return dict(cycles)

    def _settle_widths(self) -> dict[str, float]:
        if not isinstance(self.events, Mapping | None):
            raise TypeError(f"events={self.events!r} has no names. Pass events={{name: dates}}.")
        names = list(self._with_events({name: [] for name in self.holidays_}, NAMING_YEARS))
        given = self.width if isinstance(self.width, Mapping) else dict.fromkeys(names, self.width)
        for name, width in given.items():
            if name not in names:
                raise ValueError(f"width names {name!r}, which is not one of {names}.")
            if not isinstance(width, int | float | np.number) or not 0 <= width <= 60:
                raise ValueError(f"{name!r} has width {width!r}. Give days from 0 to 60.")
        return {name: float(given.get(name, 3.0)) for name in names}

    def _settle_label(self, freq: Frequency, wall: pd.DatetimeIndex) -> str:
        if self.label in ("start", "end"):
            return self.label
        if self.label is not None:
            raise ArgumentError(t"{Argument('label', self.label)} is neither 'start' nor 'end'.")
        if freq.unit in anchors.PER_MONTH:
            return "end" if freq.unit.endswith("E") else "start"
        monthly = freq.unit == "month" and (self.freq is not None or len(wall) > 3)
        if monthly and wall.is_month_end.all():
            return "end"
        daily = freq.days < 2 or freq.unit == "busday"
        if not self.widths_ or daily or (monthly and wall.is_month_start.all()):
            return "start"
        raise ArgumentError(
            t"Rows of {self.column!r} are {str(freq)!r} apart, so {wall[0]:%Y-%m-%d} may start or "
            t"end its period, which decides where a holiday falls. Pass "
            t"{Argument('label', 'start')} or {Argument('label', 'end')}, or "
            t"{Argument('freq', 'D')} if each row is one day."
        )

    def _wall(self, stamps: pd.DatetimeIndex) -> pd.DatetimeIndex:
        if self.timezone is None:
            return stamps.tz_localize(None)
        if stamps.tz is None:
            raise ValueError(
                f"Column {self.column!r} has no time zone to convert to {self.timezone!r} from. "
                "Give it one with tz_localize, or leave timezone out if it is local time already."
            )
        return stamps.tz_convert(self.timezone).tz_localize(None)

    def _days_covered(self, wall: pd.DatetimeIndex) -> tuple[np.ndarray, np.ndarray]:
        """The first and last day of each row's period."""
        freq = Frequency.parse(self.freq_)
        day = wall.to_numpy().astype("M8[D]")
        if freq.days < 2 or freq.unit == "busday":
            return day, day
        if freq.unit in anchors.PER_MONTH:
            first = anchors.ticks(day, freq.unit) - (freq.n - 1) * (self.label_ == "end")
            start, following = (anchors.first_days(t, freq.unit) for t in (first, first + freq.n))
            return start, following - _DAY
        step = pd.DateOffset(months=freq.n) if freq.unit == "month" else round(freq.days) * _DAY
        if self.label_ == "start":
            return day, (pd.DatetimeIndex(day) + step).to_numpy().astype("M8[D]") - _DAY
        return (pd.DatetimeIndex(day + _DAY) - step).to_numpy().astype("M8[D]"), day

    def _occurrences(self, years: Sequence[int]) -> dict[str, list[Any]]:
        if self.holidays is None:
            return self._with_events({}, years)
        # A calendar that version 0.1.0 saved has its holidays' names only.
        fitted = getattr(self, "holidays_", None) or dates_by_name(
            self.holidays, self.widths_.keys() - (self.events or {}).keys()
        )
        return self._with_events(as_fitted(self.holidays, years, fitted), years)

    def _with_events(self, found: dict[str, list[Any]], years: Sequence[int]) -> dict[str, Any]:
        for name, dates in (self.events or {}).items():
            found[name] = found.get(name, []) + _event_dates(name, dates, years)
        return found

    def _replace(self, table: nw.DataFrame, codes: np.ndarray, stamps: pd.Index) -> Any:
        values = np.take(self.encode(stamps).T, codes, axis=1)
        trained = set(self.feature_names_in_)
        names = [*self.get_feature_names_out(), *(n for n in table.columns if n not in trained)]
        table = with_features(table, self.features_, values)
        return (table[names] if names else table.drop(self.column)).to_native()


def phase(wall: pd.DatetimeIndex, cycle: str) -> np.ndarray:
    """The elapsed part of a cycle, in [0, 1). Each month and year counts its own length."""
    if cycle == "hour":
        time = wall.to_numpy()
        return (time - time.astype("M8[D]")) / _DAY
    if cycle == "weekday":
        return wall.day_of_week.to_numpy() / 7
    if cycle == "day_of_month":
        return (wall.day.to_numpy() - 1) / wall.days_in_month.to_numpy()
    if cycle == "month":
        return (wall.month.to_numpy() - 1) / 12
    return (wall.day_of_year.to_numpy() - 1) / (365 + wall.is_leap_year)


def bump(first: np.ndarray, last: np.ndarray, dates: Sequence[Any], width: float) -> np.ndarray:
    """``exp(−d² / 2w²)``, with ``d`` the days from a period [first, last] to the nearest date."""
    days = np.r_[-np.inf, np.sort(np.array(dates, dtype="M8[D]").astype(np.int64)), np.inf]
    first, last = first.astype(np.int64), last.astype(np.int64)
    following = np.searchsorted(days, first)
    ahead, behind = days[following] - last, first - days[following - 1]
    distance = np.minimum(ahead.clip(0), behind)
    return np.exp(-0.5 * (distance / width) ** 2) if width else (distance == 0).astype(float)


def _event_dates(name: str, dates: Any, years: Sequence[int]) -> list[Any]:
    found = []
    for day in [None] if dates is None else as_list(dates):
        yearly = isinstance(day, str) and re.fullmatch(r"\d\d-\d\d", day)
        text = f"2000-{day}" if yearly else str(day)[:10]
        try:
            (first,) = parse_times(pd.Index([text]), name, "%Y-%m-%d").date
        except ValueError:
            raise ValueError(
                f"Event {name!r} has the date {day!r}. Write '2024-12-24', or '12-24' if yearly."
            ) from None
        held = [y for y in years if day != "02-29" or isleap(y)] if yearly else [first.year]
        found += [first.replace(year=year) for year in held]
    return found


def _slug(name: str) -> str:
    return re.sub(r"\W+", "_", re.sub("['’]", "", str(name).lower())).strip("_")
