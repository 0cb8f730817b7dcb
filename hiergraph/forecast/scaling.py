"""What a window's own values settle: its centre and scale, and which of them are accidents."""

from typing import NamedTuple, Self

import numpy as np

from hiergraph.core.frames import Floats

_FEWEST_VALUES, _FEWEST_SALES = 20, 12


class Scaling(NamedTuple):
    """Per window, of shape (batch, 1): a network works on ``(y − center) / scale``."""

    center: np.ndarray
    scale: np.ndarray
    spread: np.ndarray  # in units of ``scale``
    floor: np.ndarray  # 0 after a history with no negative value, and otherwise −∞

    @classmethod
    def of(cls, reach: np.ndarray, input_size: int) -> Self:
        """From each row of ``reach``, whose last ``input_size`` values are the input.

        The scale is the input's mean size, since demand's effects multiply. It is held between 1
        and 10 spreads, so that neither rare spikes nor small moves on a high level leave the range
        that a network resolves. The spread includes older values, which a stock-out does not
        flatten. They also set the centre of an input that is all blank.
        """
        recent = reach[:, -input_size:]
        blank = np.isnan(recent).all(axis=1, keepdims=True)
        center = np.where(blank, row_means(reach), row_means(recent))
        variance = row_means((recent - center) ** 2)
        spread = np.sqrt(0.9 * variance + 0.1 * row_means((reach - center) ** 2))
        size = np.abs(center)
        spread = np.where(spread > 1e-13 * size, spread, size / 10)
        scale = size.clip(spread, 10 * spread)
        spread = np.divide(spread, scale, out=np.ones_like(scale), where=scale > 0)
        floor = np.where((reach < 0).any(axis=1, keepdims=True), -np.inf, 0)
        return cls(center, scale, spread, floor)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Scaled values. After nothing but zeros the scale is 0, and they are all NaN."""
        return ((values - self.center) / np.where(self.scale, self.scale, np.nan)).astype("f4")

    def undo(self, outputs: np.ndarray) -> np.ndarray:
        """Outputs of shape (batch, horizon, n_outputs) on the scale of their series."""
        values = outputs * self.scale[..., None] + self.center[..., None]
        return np.maximum(values, self.floor[..., None])


def without_spikes(y: Floats, most: int) -> Floats:
    """``y`` with up to ``most`` lone spikes at each end of a row's range cut back to the rest.

    A spike lies five times as far from the median as any of the rest. A row of few values, or of
    few sales, keeps them all: there a large one is a fair part of the mean.
    """
    ranked, counts = np.sort(y, axis=1), np.count_nonzero(~np.isnan(y), axis=1)
    places = np.column_stack([np.full(len(y), most), counts // 2, counts - 1 - most])
    low, median, high = np.take_along_axis(ranked, places.clip(0, y.shape[1] - 1), 1).T[..., None]
    sales = counts - np.count_nonzero(y == 0, axis=1)
    judged = ((counts >= _FEWEST_VALUES) & (sales >= _FEWEST_SALES))[:, None]
    spike = np.abs(y - median) > 5 * np.maximum(high - median, median - low)
    return np.where(spike & judged, y.clip(low, high), y)


def row_means(values: np.ndarray) -> np.ndarray:
    """Row means that skip NaN; 0 for an empty row."""
    known = ~np.isnan(values)
    total = np.where(known, values, 0).sum(axis=1, keepdims=True)
    return total / np.maximum(known.sum(axis=1, keepdims=True), 1).astype(values.dtype)
