"""Cut scaled training and forecasting windows out of a panel's flat arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hiergraph.forecast.layout import Layout

N_SUMMARIES = 9
N_LAST_YEAR = 4


class Inputs(NamedTuple):
    """Inputs of one role, with one entry per row, series or date."""

    numbers: np.ndarray  # (n, n_numeric) float32
    nodes: np.ndarray  # (n, n_categorical) int32

    def take(self, positions: np.ndarray) -> Inputs:
        return Inputs(self.numbers.take(positions, axis=0), self.nodes.take(positions, axis=0))


class WindowBatch(NamedTuple):
    """What a network sees. Nothing here but ``future`` and ``dates`` is later than the origin."""

    history: Tensor  # (batch, input_size, 2): the scaled value, and whether it is known
    last_year: Tensor  # (batch, input_size + horizon, N_LAST_YEAR): three lags, and whether known
    summary: Tensor  # (batch, N_SUMMARIES)
    numbers: dict[str, Tensor]  # by role: (batch, steps, n_numeric)
    nodes: dict[str, Tensor]  # by role: (batch, steps, n_categorical)


class Scaling(NamedTuple):
    """Per window, of shape (batch, 1): a network works on ``(y − center) / scale``."""

    center: np.ndarray
    scale: np.ndarray
    spread: np.ndarray  # in units of ``scale``
    floor: np.ndarray  # 0 after a history with no negative value, and otherwise −∞

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Scaled values. After nothing but zeros the scale is 0, and they are all NaN."""
        return ((values - self.center) / np.where(self.scale, self.scale, np.nan)).astype("f4")

    def undo(self, outputs: np.ndarray) -> np.ndarray:
        """Outputs of shape (batch, horizon, n_outputs) on the scale of their series."""
        values = outputs * self.scale[..., None] + self.center[..., None]
        return np.maximum(values, self.floor[..., None])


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
        reach = self._values(origins[:, None] + np.arange(-self.layout.reach, 0), starts, origins)
        scaling = scale_windows(reach, size)
        scaled = scaling.apply(reach).clip(-20, 20)
        summary = _summarise(scaled, size, scaling)

        scaled = np.pad(scaled, [(0, 0), (0, horizon + 1)], constant_values=np.nan)
        known = ~np.isnan(scaled)
        scaled = np.where(known, scaled, 0)
        now = slice(lag + 1, lag + 1 + size)
        # A holiday can move by a step from year to year, so the neighbours come along.
        then = [slice(shift, shift + size + horizon) for shift in range(3)]
        history = np.stack([scaled[:, now], known[:, now]], axis=-1)
        earlier = [*(scaled[:, each] for each in then), known[:, then[1]]]
        last_year = np.stack(earlier, axis=-1)

        rows = origins[:, None] + np.arange(-size, horizon)
        rows = rows.clip(starts[:, None])
        positions = {
            "static": series[:, None],
            "past": rows[:, :size],
            "future": rows,
            "dates": self.date[rows],
        }
        taken = {role: self.inputs[role].take(at) for role, at in positions.items()}

        def send(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        numbers = {role: send(columns.numbers) for role, columns in taken.items()}
        nodes = {role: send(columns.nodes).long() for role, columns in taken.items()}
        return WindowBatch(send(history), send(last_year), send(summary), numbers, nodes), scaling

    def draw(self, count: int, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Series and origins of random windows with some history, and a target before ``stops``."""
        sizes = np.maximum(stops - self.starts - 1, 0)
        totals = sizes.cumsum()
        picks = torch.randint(int(totals[-1]), (count,)).numpy()
        series = totals.searchsorted(picks, side="right")
        return series, stops[series] - (totals[series] - picks)

    def targets(self, origins: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """``y`` over each horizon, NaN from row ``stops`` on."""
        return self._values(origins[:, None] + np.arange(self.layout.horizon), origins, stops)

    def _values(self, rows: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        inside = (rows >= starts[:, None]) & (rows < stops[:, None])
        return np.where(inside, self.y.take(rows, mode="clip"), np.nan)


def scale_windows(reach: np.ndarray, input_size: int) -> Scaling:
    """Scaling from each row of ``reach``, whose last ``input_size`` values are the input.

    The scale is the input's mean size, since demand's effects multiply. It is held between 1 and
    10 spreads, so that neither rare spikes nor small moves on a high level leave the range that
    a network resolves. The spread includes older values, which a stock-out does not flatten.
    They also set the centre of an input that is all blank.
    """
    recent = reach[:, -input_size:]
    center = np.where(np.isnan(recent).all(axis=1, keepdims=True), _mean(reach), _mean(recent))
    variance = _mean((recent - center) ** 2)
    spread = np.sqrt(0.9 * variance + 0.1 * _mean((reach - center) ** 2))
    size = np.abs(center)
    spread = np.where(spread > 1e-13 * size, spread, size / 10)
    scale = size.clip(spread, 10 * spread)
    spread = np.divide(spread, scale, out=np.ones_like(scale), where=scale > 0)
    floor = np.where((reach < 0).any(axis=1, keepdims=True), -np.inf, 0)
    return Scaling(center, scale, spread, floor)


def _summarise(scaled: np.ndarray, size: int, scaling: Scaling) -> np.ndarray:
    now, then = scaled[:, -size:], scaled[:, 1 : size + 1]
    growth = now - then
    # Going through the difference keeps only the steps that are known in both years.
    a, b = (values - _mean(values) for values in (then + growth, now - growth))
    autocorrelation = _mean(a * b) / np.sqrt(_mean(a * a) * _mean(b * b) + 1e-8)
    columns = [
        autocorrelation,
        _mean(growth),
        _mean(scaled),
        _mean(now[:, -size // 4 :]),
        _mean(now[:, -size // 16 :]),
        np.sqrt(_mean(np.diff(now) ** 2)),
        np.mean(~np.isnan(now), axis=1, keepdims=True),
        np.tanh(-scaling.apply(np.zeros(1))),
        scaling.spread,
    ]
    return np.nan_to_num(np.concatenate(columns, axis=1, dtype="f4")).clip(-5, 5)


def _mean(values: np.ndarray) -> np.ndarray:
    """Row means that skip NaN; 0 for an empty row."""
    known = ~np.isnan(values)
    total = np.where(known, values, 0).sum(axis=1, keepdims=True)
    return total / np.maximum(known.sum(axis=1, keepdims=True), 1).astype(values.dtype)
