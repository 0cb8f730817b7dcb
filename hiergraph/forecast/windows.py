"""Cut scaled training and forecasting windows out of a panel's flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hiergraph.forecast.layout import Layout
from hiergraph.forecast.scaling import Scaling, row_means, without_spikes

N_SUMMARIES = 9
N_LAST_YEAR = 4
# A value that has not come back in this many seasons was no part of them.
_SEASONS_TO_TELL = 4


class Inputs(NamedTuple):
    """Inputs of one role, with one entry per row, series or date."""

    numbers: np.ndarray  # (n, n_numeric) float32
    nodes: np.ndarray  # (n, n_categorical) int32

    def stacked(self, below: Inputs) -> Inputs:
        return Inputs(*map(np.concatenate, zip(self, below, strict=True)))

    def take(self, positions: np.ndarray) -> Inputs:
        return Inputs(self.numbers.take(positions, axis=0), self.nodes.take(positions, axis=0))


class WindowBatch(NamedTuple):
    """What a network sees. Nothing here but ``future`` and ``dates`` is later than the origin."""

    history: Tensor  # (batch, input_size, 2): the scaled value, and whether it is known
    last_year: Tensor  # (batch, input_size + horizon, N_LAST_YEAR): three lags, and whether known
    summary: Tensor  # (batch, N_SUMMARIES)
    numbers: dict[str, Tensor]  # by role: (batch, steps, n_numeric)
    nodes: dict[str, Tensor]  # by role: (batch, steps, n_categorical)
    usual: bool = False  # take the known inputs over the horizon to be at their recent mean


@dataclass(frozen=True)
class Windows:
    """Series laid end to end, each followed by ``horizon`` rows whose ``y`` is NaN.

    A window is named by its series and its origin, the row of its first forecast step. Windows
    are gathered when asked for, so memory does not depend on how many there are.
    """

    y: np.ndarray
    starts: np.ndarray  # (n_series,) first row
    ends: np.ndarray  # (n_series,) first row after the history
    date: np.ndarray  # per row, its position in inputs["dates"]
    inputs: dict[str, Inputs]
    layout: Layout
    n_ratios: int = 0  # the last numbers of inputs["future"] are logarithms
    events: bool = False  # whether inputs["dates"] has holidays or events

    def noise(self, origins: np.ndarray) -> np.ndarray:
        """The root of the mean squared change in a step, from the first sale up to each origin."""
        return self._noise[origins - 1]

    def before(
        self, origins: np.ndarray, starts: np.ndarray, size: int, season: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ``size`` values before each origin without lone spikes, and with seasonal ones."""
        values = self._values(origins[:, None] + np.arange(-size, 0), starts, origins)
        calm = without_spikes(values, self.layout.spikes)
        long_enough = (origins - starts).clip(max=size) >= _SEASONS_TO_TELL * season
        return calm, np.where(long_enough[:, None], calm, values)

    def gather(
        self,
        series: np.ndarray,
        origins: np.ndarray,
        device: torch.device,
        starts: np.ndarray | None = None,
    ) -> tuple[WindowBatch, Scaling]:
        """The windows at ``origins``, reading no ``y`` outside ``starts <= row < origins``."""
        size, lag, horizon = self.layout.input_size, self.layout.lag, self.layout.horizon
        starts = self.starts[series] if starts is None else starts
        calm, seasonal = self.before(origins, starts, self.layout.reach, self.layout.long_season)
        scaling = Scaling.of(calm, size)
        scaled = scaling.apply(calm).clip(-20, 20)
        summary = _summarise(scaled, size, scaling)
        history = np.stack([np.nan_to_num(scaled[:, -size:]), ~np.isnan(scaled[:, -size:])], -1)

        scaled = scaling.apply(seasonal[:, : size + horizon + 2]).clip(-20, 20)
        scaled = np.pad(scaled, [(0, 0), (0, max(horizon + 1 - lag, 0))], constant_values=np.nan)
        known = ~np.isnan(scaled)
        scaled = np.where(known, scaled, 0)
        # A holiday can move by a step from year to year, so the neighbours come along.
        then = [slice(shift, shift + size + horizon) for shift in range(3)]
        last_year = np.stack([*(scaled[:, each] for each in then), known[:, then[1]]], axis=-1)

        rows = origins[:, None] + np.arange(-size, horizon)
        rows = rows.clip(starts[:, None])
        stride = self.layout.date_stride
        positions = {
            "static": series[:, None],
            "past": rows[:, :size],
            "future": rows,
            "dates": self.date[rows[:, np.r_[(size - 1) % stride : size : stride, -horizon:0]]],
        }
        taken = {role: self.inputs[role].take(at) for role, at in positions.items()}
        if self.n_ratios:
            # A price counts against the series' own recent prices: a fifth off is the same cut at
            # any price.
            logs = taken["future"].numbers[..., -self.n_ratios :]
            logs[:] = np.nan_to_num(5 * (logs - row_means(logs[:, :size]))).clip(-8, 8)

        def send(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        numbers = {role: send(columns.numbers) for role, columns in taken.items()}
        nodes = {role: send(columns.nodes).long() for role, columns in taken.items()}
        return WindowBatch(send(history), send(last_year), send(summary), numbers, nodes), scaling

    def rows_at(self, date: int | np.ndarray) -> np.ndarray:
        """The row that each series has, or would have, on ``date``."""
        return self.ends + date - self.date[self.ends]

    def draw(self, count: int, stops: np.ndarray, since: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Series and origins of random windows with some history, and a target before ``stops``.

        The origins are on or after the date ``since``.
        """
        sizes = np.maximum(stops - np.maximum(self.starts + 1, self.rows_at(since)), 0)
        totals = sizes.cumsum()
        picks = torch.randint(int(totals[-1]), (count,)).numpy()
        series = totals.searchsorted(picks, side="right")
        return series, stops[series] - (totals[series] - picks)

    def targets(self, origins: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """``y`` over each horizon, NaN from row ``stops`` on."""
        return self._values(origins[:, None] + np.arange(self.layout.horizon), origins, stops)

    def calm_targets(
        self, series: np.ndarray, origins: np.ndarray, stops: np.ndarray
    ) -> np.ndarray:
        """`targets` without the lone spikes that neither a season nor an input can account for."""
        layout, targets = self.layout, self.targets(origins, stops)
        size, starts = layout.reach + layout.horizon, self.starts[series]
        if self.events or size < (least := _SEASONS_TO_TELL * layout.long_season):
            return targets
        rows = origins[:, None] + np.arange(-layout.reach, layout.horizon)
        calm = without_spikes(self._values(rows, starts, stops), layout.spikes)
        announced = np.zeros(targets.shape, bool)
        for values in self.inputs["future"].take(rows[:, -layout.horizon - 1 :]):
            announced |= (values[:, 1:] != values[:, :-1]).any(axis=-1)
        too_short = np.minimum(origins + layout.horizon, stops) - starts < least
        return np.where(announced | too_short[:, None], targets, calm[:, -layout.horizon :])

    @cached_property
    def _noise(self) -> np.ndarray:
        noise = np.zeros(len(self.y))
        for start, end in zip(self.starts, self.ends, strict=True):
            squares = np.diff(self.y[start:end]) ** 2
            totals = np.nancumsum(squares)
            counts = np.cumsum((totals > 0) & ~np.isnan(squares))
            noise[start + 1 : end] = np.sqrt(totals / np.maximum(counts, 1))
        return noise

    def _values(self, rows: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        inside = (rows >= starts[:, None]) & (rows < stops[:, None])
        return np.where(inside, self.y.take(rows, mode="clip"), np.nan)


def _summarise(scaled: np.ndarray, size: int, scaling: Scaling) -> np.ndarray:
    now, then = scaled[:, -size:], scaled[:, 1 : size + 1]
    growth = now - then
    # Going through the difference keeps only the steps that are known in both years.
    a, b = (values - row_means(values) for values in (then + growth, now - growth))
    autocorrelation = row_means(a * b) / np.sqrt(row_means(a * a) * row_means(b * b) + 1e-8)
    columns = [
        autocorrelation,
        row_means(growth),
        row_means(scaled),
        row_means(now[:, -size // 4 :]),
        row_means(now[:, -size // 16 :]),
        np.sqrt(row_means(np.diff(now) ** 2)),
        np.mean(~np.isnan(now), axis=1, keepdims=True),
        np.tanh(-scaling.apply(np.zeros(1))),
        scaling.spread,
    ]
    return np.nan_to_num(np.concatenate(columns, axis=1, dtype="f4")).clip(-5, 5)
