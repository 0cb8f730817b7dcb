"""Quantiles of forecasts: from a mean and a spread, and between the levels that are learned."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from hiergraph.core.frames import Floats

LEVELS = [0.02, 0.1, 0.5, 0.9, 0.98]


def from_moments(mean: Floats, deviation: Floats, floor: Floats, levels: Sequence[float]) -> Floats:
    """Quantiles along a new last axis: a gamma's where ``floor`` is 0, and otherwise a normal's.

    The gamma's are ``mean · (1 − c²/9 + z·c/3)³`` with ``c = deviation / mean`` (Wilson and
    Hilferty, 1931). They put most of a slow seller's days at zero.
    """
    z = ndtri(levels)
    third = (deviation / (3 * np.where(mean > 0, mean, np.inf)))[..., None]
    gamma = mean[..., None] * (1 + third * (z - third)).clip(0) ** 3
    return np.where(floor[..., None] == 0, gamma, mean[..., None] + deviation[..., None] * z)


def interpolated(values: Floats, known: Sequence[float], wanted: Sequence[float]) -> Floats:
    """Quantiles at ``wanted`` levels, on straight lines in the normal score between ``known``."""
    if set(wanted) <= set(known):
        return values[..., [list(known).index(level) for level in wanted]]
    scores, z = ndtri(known), ndtri(wanted)
    upper = scores.searchsorted(z).clip(1, len(known) - 1)
    share = (z - scores[upper - 1]) / (scores[upper] - scores[upper - 1])
    return values[..., upper - 1] * (1 - share) + values[..., upper] * share


def deviation(values: Floats) -> Floats:
    """A standard deviation from a mean and its quantiles at `LEVELS`, along the last axis."""
    mean, low, _, median, _, high = np.moveaxis(values, -1, 0)
    # The last term is for a series so slow that even its highest quantile is zero.
    return np.hypot((high - low) / np.ptp(ndtri(LEVELS)), mean - median)


def columns(mean: Floats, quantiles: Floats, levels: Sequence[float]) -> dict[str, Floats]:
    """A result's ``forecast`` and, for a level such as 0.9, its ``forecast_q90``."""
    named = {f"forecast_q{100 * q:g}": quantiles[..., i].ravel() for i, q in enumerate(levels)}
    return {"forecast": mean.ravel(), **named}
