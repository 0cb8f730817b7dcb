"""The inputs that dates give: calendar features, and the parts of a date that are embedded."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import pandas as pd
from pandas.api.types import is_list_like
from sklearn.base import clone

from hiergraph.core.frames import Eager
from hiergraph.core.storage import State
from hiergraph.forecast.layout import DATE_PARTS, learnable_cycles
from hiergraph.series.calendar import CalendarEncoder
from hiergraph.series.clock import Frequency

# Pay days and benefits move demand within a few days of the month.
_MORE_HARMONICS = {"day_of_year": 1, "day_of_month": 3}


@dataclass(frozen=True)
class Dates:
    """A fitted calendar, if any, and the names of the embedded parts."""

    calendar: CalendarEncoder | None
    parts: list[str]

    @classmethod
    def fit(cls, stamps: pd.Index, freq: Frequency, calendar: Any, parts: list[str]) -> Self:
        """Settle ``"auto"``, and a calendar's open cycles, from the panel's distinct times."""
        cycles = learnable_cycles(freq, len(stamps))
        if parts == ["auto"]:
            parts = [cycle for cycle in cycles if cycle in DATE_PARTS]
        if calendar == "auto":
            calendar = CalendarEncoder() if cycles else None
        if freq.unit == "step" and (parts or calendar is not None):
            raise ValueError(
                "The times are integers, which have no calendar. Give dates, or leave calendar "
                "and date_embeddings at 'auto' and set season_length."
            )
        if calendar is not None:
            calendar = clone(calendar).set_params(column="date", freq=str(freq))
            if calendar.cycles is None:
                # Two harmonics of the day of the year say all that the month's pair would.
                waves = [c for c in cycles if c != "month" or "day_of_year" not in cycles]
                calendar.cycles = {c: calendar.harmonics + _MORE_HARMONICS.get(c, 0) for c in waves}
            calendar.fit(pd.DataFrame({"date": stamps}))
        return cls(calendar, parts)

    def table(self, stamps: pd.Index) -> Eager:
        """One row per stamp: the calendar's features, then the parts as text."""
        table = pd.DataFrame(index=range(len(stamps)))
        if self.calendar is not None:
            table = pd.DataFrame(self.calendar.encode(stamps), columns=self.calendar.features_)
        for part in self.parts:
            values = getattr(stamps, "day_of_week" if part == "weekday" else part)
            table[part] = values.astype(str).str.zfill(2)
        return nw.from_native(table, eager_only=True)

    def to_state(self) -> State:
        if self.calendar is None:
            return {"parts": self.parts, "calendar": None}
        fitted = {name: getattr(self.calendar, name) for name in _FITTED}
        return {"parts": self.parts, "calendar": calendar_arguments(self.calendar), **fitted}

    @classmethod
    def from_state(cls, state: State) -> Self:
        if state["calendar"] is None:
            return cls(None, state["parts"])
        calendar = CalendarEncoder(**state["calendar"])
        for name in _FITTED:
            setattr(calendar, name, state[name])
        return cls(calendar, state["parts"])


_FITTED = ("freq_", "cycles_", "widths_", "label_", "features_", "holidays_")


def calendar_arguments(calendar: CalendarEncoder) -> State:
    """A calendar's arguments as plain values."""
    if not isinstance(calendar.holidays, str | None):
        raise TypeError(
            "A holidays object can't be saved. Give the calendar a code such as holidays='DE-BY', "
            "or list the dates in events=."
        )
    events = {
        name: [str(day)[:10] for day in (days if is_list_like(days) else [days])]
        for name, days in (calendar.events or {}).items()
    }
    freq = calendar.freq and str(Frequency.parse(calendar.freq))
    return {**calendar.get_params(), "events": events or None, "freq": freq}
