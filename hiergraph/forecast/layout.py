"""The spans and calendar inputs that follow from a frequency, a horizon and a history."""

import math
from dataclasses import dataclass
from typing import Self

from hiergraph.series.calendar import CYCLES
from hiergraph.series.clock import Frequency

DATE_PARTS = ("hour", "weekday", "month")
_LONGEST_SEASON = 2000


@dataclass(frozen=True)
class Layout:
    """The shape of a window, in steps.

    Attributes
    ----------
    horizon, input_size : int
    lag : int
        How far back "last year's values" lie: whole seasons, and no less than the horizon.
    patch : int
        Steps that a network reads and writes at once.
    date_stride : int
        The history's calendar is read once in so many steps. Once a patch shows where it lies.
    season, long_season : int
        The shortest season, which exponential smoothing follows, and the one behind ``lag``.
    settled : int
        With fewer steps than this, a series has yet to show its own season.
    spikes : int
        How many of a window's highest values, and of its lowest, may be taken for accidents.
    """

    horizon: int
    input_size: int
    lag: int
    patch: int
    date_stride: int = 1
    season: int = 1
    long_season: int = 1
    settled: int = 0
    spikes: int = 2

    @classmethod
    def choose(
        cls, freq: Frequency, horizon: int, longest: int, input_size: int | None, season: int | None
    ) -> Self:
        """The layout for a panel whose longest series has ``longest`` steps."""
        seasons = [season] if season else season_lengths(freq, horizon, longest)
        short, long = seasons[0], seasons[-1]
        chosen = input_size is None
        if input_size is None:
            two_years = 52 if freq.unit == "step" else round(730 / freq.days)
            wanted = max(2 * horizon, min(52, two_years), 4)
            input_size = min(max(wanted, short), longest)
        patch = 1
        if (span := max(input_size, 2 * horizon)) > 32:
            # Patches that line up with the season keep each weekday in a place of its own.
            least = max(4, math.ceil(span / 26))
            fitting = (n for n in range(least, 2 * least) if not short % n or not n % short)
            patch = min(next(fitting, least), input_size)
        # Whole patches need no padding, which would copy every batch.
        input_size += -input_size % patch * chosen
        # Smoothing needs no windows to learn from, so one whole season is enough for it.
        season = season or season_lengths(freq, 0, longest)[0]
        long = long if long > 1 else season
        settled = min(2 * season, longest // 2) if season > 1 else 0
        lag = long * math.ceil(horizon / long)
        return cls(horizon, input_size, lag, patch, patch, season, long, settled)

    @property
    def reach(self) -> int:
        """The steps of history that the network reads."""
        return self.input_size + self.lag + 1

    @property
    def smoothed(self) -> int:
        """The steps of history that exponential smoothing reads."""
        return max(120, 4 * self.season)

    @property
    def memory(self) -> int:
        """A forecast depends on this many steps of history at most."""
        return max(self.reach, self.smoothed)


def season_lengths(freq: Frequency, horizon: int, longest: int) -> list[int]:
    """Steps in a day, a week and 52 weeks, where a history is long enough to learn them from."""
    steps = [] if freq.unit == "step" else [round(days / freq.days) for days in (1, 7, 364)]
    return [n for n in steps if 1 < n <= min(longest - min(horizon, n), _LONGEST_SEASON)] or [1]


def learnable_cycles(freq: Frequency, span: int) -> list[str]:
    """The calendar cycles that vary at ``freq``, and come round again within ``span`` steps."""
    learnable = [
        cycle
        for cycle, (longest_step, days) in CYCLES.items()
        if freq.days < longest_step and span * freq.days >= 1.5 * days
    ]
    return sorted(learnable, key=lambda cycle: cycle not in DATE_PARTS)
