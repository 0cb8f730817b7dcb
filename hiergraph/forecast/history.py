"""Series with their encoded inputs: what a forecast starts from, and how it is laid out."""

from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.core.frames import Eager, examples
from hiergraph.core.storage import State
from hiergraph.forecast.layout import Layout
from hiergraph.forecast.windows import Inputs, Windows
from hiergraph.series.clock import Clock, Frequency
from hiergraph.series.ids import IdType, locate_ids, plain_ids, with_id_type
from hiergraph.series.times import read_times, show


@dataclass(frozen=True)
class History:
    """Series laid end to end, as in a `Panel`, and the kind of frame that they came in."""

    ids: pd.Index
    y: np.ndarray
    lengths: np.ndarray
    end: np.ndarray  # per series, the clock's step after its last
    clock: Clock
    inputs: dict[str, Inputs]  # "static" per series; "past" and "future" per value of y
    backend: str
    whole_days: bool  # whether the frame held dates, not timestamps
    id_type: IdType | None

    @property
    def steps(self) -> np.ndarray:
        """The step of each value."""
        return np.arange(len(self.y)) + np.repeat(self.end - self.lengths.cumsum(), self.lengths)

    def ahead(self, horizon: int) -> np.ndarray:
        """The steps to forecast, series by series."""
        return (self.end[:, None] + np.arange(horizon)).ravel()

    def tail(self, size: int) -> Self:
        """The last ``size`` steps of each series."""
        kept = np.flatnonzero(self.steps >= np.repeat(self.end - size, self.lengths))
        inputs = {**self.inputs, **{k: self.inputs[k].take(kept) for k in ("past", "future")}}
        return replace(self, y=self.y[kept], lengths=self.lengths.clip(0, size), inputs=inputs)

    def windows(self, layout: Layout, dates: Inputs, future: Inputs | None = None) -> Windows:
        """Open ``horizon`` rows after each series, for the known ``future``.

        ``dates`` has a row for each step from the earliest value to the last forecast.
        """
        at = np.repeat(self.lengths.cumsum(), layout.horizon)
        ends = (self.lengths + layout.horizon).cumsum() - layout.horizon

        def extended(values: np.ndarray, later: Any) -> np.ndarray:
            return np.insert(values, at, later, axis=0)

        inputs = {
            "static": self.inputs["static"],
            "past": Inputs(*map(extended, self.inputs["past"], (0, 0), strict=True)),
            "future": Inputs(*map(extended, self.inputs["future"], future or (0, 0), strict=True)),
            "dates": dates,
        }
        date = extended(self.steps, self.ahead(layout.horizon)) - (self.end - self.lengths).min()
        y = extended(self.y, np.nan)
        return Windows(y, ends - self.lengths, ends, date.astype(np.int32), inputs, layout)

    def rows_ahead(self, future: Eager, time_col: str, horizon: int) -> Eager:
        """The row of ``future`` for each step of `ahead`. Its other rows are ignored."""
        series = locate_ids(self.ids, future[str(self.ids.name)])
        times, stamps = read_times(future[time_col])
        offset = self.clock.steps(stamps, time_col)[times] - self.end[series]
        rows = np.flatnonzero((series >= 0) & (offset >= 0) & (offset < horizon))
        places = series[rows] * horizon + offset[rows]
        counts = np.bincount(places, minlength=len(self.ids) * horizon)
        for wrong, problem in ((counts == 0, "lacks"), (counts > 1, "repeats")):
            if wrong.any():
                place = int(wrong.argmax())
                when = show(self.clock.times(self.ahead(horizon)[[place]])[0])
                raise ValueError(
                    f"The future table {problem} {wrong.sum():,} rows, such as "
                    f"{examples([self.ids[place // horizon]])} on {when}. Give it one row for "
                    f"each series and each of the next {horizon} steps."
                )
        return future[rows[places.argsort()]]

    def frame(self, time_col: str, horizon: int, columns: dict[str, np.ndarray]) -> Any:
        """Ids, times and ``columns`` for each step of `ahead`, in the caller's kind of frame."""
        steps, position = np.unique(self.ahead(horizon), return_inverse=True)
        keys = {
            self.ids.name: self.ids.repeat(horizon),
            time_col: self.clock.times(steps)[position],
        }
        table = with_id_type(pd.DataFrame(keys | columns), self.id_type, self.backend)
        if self.whole_days and not table.implementation.is_pandas():
            table = table.with_columns(nw.col(time_col).cast(nw.Date))
        return table.to_native()

    def to_state(self) -> State:
        origin, dated = self.clock.origin, self.clock.freq.unit != "step"
        # A list would lose the width of integers.
        narrow = self.ids.dtype.kind in "iu" and self.ids.dtype != np.int64
        return {
            "id_col": self.ids.name,
            "ids": self.ids.to_numpy() if narrow else plain_ids(self.ids),
            "id_type": self.id_type and self.id_type._asdict(),
            "y": self.y,
            "lengths": self.lengths,
            "end": self.end,
            "freq": str(self.clock.freq),
            "origin": origin.isoformat() if dated else int(origin),
            "time_unit": origin.unit if dated else None,
            "time_zone": str(origin.tz) if dated and origin.tz else None,
            "month_day": self.clock.month_day,
            "inputs": {role: columns._asdict() for role, columns in self.inputs.items()},
            "backend": self.backend,
            "whole_days": self.whole_days,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        origin = state["origin"]
        if state["time_unit"]:
            origin = pd.Timestamp(origin).as_unit(state["time_unit"])
            origin = origin.tz_convert(state["time_zone"]) if state["time_zone"] else origin
        return cls(
            pd.Index(state["ids"], name=state["id_col"]),
            state["y"],
            state["lengths"],
            state["end"],
            Clock(Frequency.parse(state["freq"]), origin, state["month_day"]),
            {role: Inputs(**columns) for role, columns in state["inputs"].items()},
            state["backend"],
            state["whole_days"],
            state["id_type"] and IdType(**state["id_type"]),
        )
