"""The lags and cycles that a frequency implies, and how much of a series a cycle explains."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hiergraph.core.frames import Floats, Ints
from hiergraph.series.clock import Frequency

# Cycle: its mean length in days, and the most slots it is cut into. A slot of a quarter or a
# year is a month, so that weekly and monthly patterns average out of them.
SEASONS = {
    "weekly": (7.0, 7),
    "monthly": (365.25 / 12, 10),
    "quarterly": (365.25 / 4, 3),
    "yearly": (365.25, 12),
}


@dataclass(frozen=True)
class Seasons:
    """Spans in steps: six lags, the calendar cycles that the steps resolve, the main season."""

    lags: tuple[int, ...]
    cycles: dict[str, float]
    main: float | None

    @classmethod
    def of(cls, freq: Frequency, season_length: float | None = None) -> Self:
        if freq.unit == "step":
            spans = [(season_length or 0) * k for k in (0, 0.25, 0.5, 1, 2, 4)]
            cycles, usual = {}, None
        else:
            within_day = freq.days < 0.9
            days = (0, 0.5, 1, 2, 7, 28) if within_day else (0, 7, 14, 28, 90, 365)
            spans = [span / freq.days for span in days]
            periods = {name: round(span / freq.days, 6) for name, (span, _) in SEASONS.items()}
            cycles = {name: period for name, period in periods.items() if period >= 2}
            usual = cycles.get("weekly", cycles.get("yearly"))
            usual = round(1 / freq.days, 6) if freq.days <= 0.5 else usual
        lags = [0]
        for span in spans:
            lags.append(max(round(span), lags[-1] + 1))
        return cls(tuple(lags[1:]), cycles, season_length or usual)


class SeasonalSplit(NamedTuple):
    """Variances per series of a cycle's repeating pattern, and of what does not repeat."""

    pattern: Floats
    remainder: Floats


def split_variance(running: Floats, n: Ints, period: float, slots: int) -> SeasonalSplit:
    """Two-way analysis of variance of each series' table of whole cycles × slot means.

    ``running`` has shape (n_series, width + 1): cumulative sums from zero, of which the first
    ``n`` steps count. Each cycle has its own level. With ``k`` cycles of ``s`` slots,

        remainder = SS_error / ((k − 1)(s − 1))
        pattern   = max(0, SS_slots / (s − 1) − remainder) / k

    so noise has no pattern on average. Both are NaN with fewer than two cycles.
    """
    count = ((n + 1 - 1e-4) / period).astype(np.int64)
    most, fewest = int(count.max()), int(count.min())
    if most < 2:
        return SeasonalSplit(np.full(len(n), np.nan), np.full(len(n), np.nan))
    if period == slots:
        table = np.diff(running[:, : most * slots + 1])
    else:
        edges = (np.arange(most * slots + 1) * period / slots + 1e-4).astype(np.int64)
        table = np.diff(running[:, edges]) / np.diff(edges)
    whole = (np.arange(most) < count[:, None]).astype(float)
    grid = table.reshape(len(n), most, slots)
    grid[:, fewest:] *= whole[:, fewest:, None]
    k = np.where(count < 2, np.nan, count)
    levels = grid @ np.full(slots, 1 / slots)
    effects = (whole[:, None] @ grid)[:, 0] / k[:, None]
    effects -= effects.mean(axis=1, keepdims=True)
    within = np.vecdot(table, table) - slots * np.vecdot(levels, levels)
    remainder = np.maximum(within - k * np.vecdot(effects, effects), 0) / ((k - 1) * (slots - 1))
    # A trend rises within every cycle alike, and would pass for a saw-tooth pattern.
    cycle = (np.arange(most) - (k[:, None] - 1) / 2) * whole
    rise = np.vecdot(levels, cycle) / np.vecdot(cycle, cycle)
    effects -= rise[:, None] * (np.arange(slots) - (slots - 1) / 2) / slots
    pattern = np.maximum(np.vecdot(effects, effects) / (slots - 1) - remainder / k, 0)
    return SeasonalSplit(pattern, remainder)
