"""Forecasts of one series from itself: exponential smoothing and the seasonal naive.

Arrays have one row per series, end at the origin, and hold NaN where a value is unknown.
"""

from typing import NamedTuple

import numpy as np

from hiergraph.core.frames import Floats, Ints
from hiergraph.forecast.scaling import Scaling, row_means
from hiergraph.forecast.windows import Windows

METHODS = ("level", "trend", "seasonal naive")
_GAINS = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 0.9])
# No trend, a fixed drift, and a slope that adapts: whether each starts from the series' slope, its
# gain as a share of the level's, and its damping.
_TRENDS = np.array([[0, 0, 1], [1, 0, 1], [1, 0.15, 0.97]])
# The weight of a cycle, against the next, in a seasonal pattern.
_DISCOUNT = 0.85


class Pattern(NamedTuple):
    """``value = level · factor + shift``, for each step of a season that starts at the origin."""

    factor: Floats
    shift: Floats
    parameters: Floats  # per series, the degrees of freedom that it took


def simple_forecasts(
    windows: Windows, series: Ints, origins: Ints, scaling: Scaling
) -> tuple[Floats, Floats]:
    """Each of `METHODS`, of shape (n_windows, 3, horizon), and their errors' standard deviation.

    The first two smooth the seasonally adjusted values. The naive repeats the longest season.
    """
    layout, starts = windows.layout, windows.starts[series]
    horizon, season, long = layout.horizon, layout.season, layout.long_season
    y = windows.before(origins, starts, layout.smoothed, season)[1]
    # Where a long stock-out has left no value, the network's scaling still has a level.
    y[:, -1:] = np.where(np.isnan(y).all(axis=1, keepdims=True), scaling.center, y[:, -1:])
    pattern = seasonal_pattern(y, season)
    slots = np.arange(-y.shape[1], horizon) % season
    factor, shift = pattern.factor[:, slots], pattern.shift[:, slots]
    past, ahead = np.s_[:, :-horizon], np.s_[:, -horizon:]
    adjusted = (y - shift[past]) / np.where(factor[past] > 0, factor[past], np.nan)
    # A step says as much of the level as it usually sells. Equal weights would lower the mean.
    smoothed, variance = smooth(adjusted, factor[past], horizon, pattern.parameters)
    drifted = _slope_variance(y, season * -(-horizon // season)) * np.arange(1, horizon + 1) ** 2
    variance += drifted * factor[ahead]
    smoothed = smoothed * factor[ahead] + shift[ahead]
    naive = windows.before(origins, starts, layout.reach, long)[1]
    naive = naive[:, np.arange(horizon) % long - long]
    means = np.stack([*smoothed, np.where(np.isnan(naive), smoothed[0], naive)], axis=1)
    return means, np.sqrt(variance * factor[ahead])


def seasonal_pattern(y: Floats, season: int) -> Pattern:
    """A pattern about each cycle's own level and a common slope, shrunk as far as it is noise.

    It multiplies series that have no negative value, and adds to the others.
    """
    n_series = len(y)
    if season == 1:
        return Pattern(np.ones((n_series, 1)), np.zeros((n_series, 1)), np.zeros(n_series))
    y = np.pad(y, [(0, 0), (-y.shape[1] % season, 0)], constant_values=np.nan)
    table = y.reshape(n_series, -1, season)
    known = ~np.isnan(table)
    counts = known.sum(axis=2, keepdims=True)
    recency = _DISCOUNT ** np.arange(table.shape[1])[::-1, None]
    rises = np.diff(table, axis=1)
    slope = _ratio(np.nan_to_num(rises) * recency[1:], ~np.isnan(rises) * recency[1:], (1, 2))
    ramp = slope * (np.arange(season) - (season - 1) / 2) / season
    multiplies = ~(table < 0).any(axis=(1, 2), keepdims=True)
    table, weight = np.nan_to_num(table), known * recency * counts / season

    effect = np.zeros((n_series, 1, season))
    # A cycle that is partly unknown has no level until there is a pattern, so they take turns.
    for _ in range(4):
        factor, shift = 1 + effect * multiplies, effect * ~multiplies
        base = _ratio((table - shift - ramp * factor) * known, factor * known, 2) + ramp
        size = np.where(multiplies, base.clip(0), 1)
        effect = _ratio((table - base) * weight, size * weight, 1)
        effect = np.where(multiplies, effect.clip(-1), effect)
        effect -= effect.mean(axis=2, keepdims=True)

    total = counts.sum(axis=1, keepdims=True)
    free = total - season - (counts > 0).sum(axis=1, keepdims=True)
    noise = _ratio((table - base - size * effect) ** 2 * weight, size**2 * weight, (1, 2))
    chance = noise * season / free.clip(1)
    kept = (1 - _ratio(chance, (effect**2).mean(axis=2, keepdims=True), 2)).clip(0) * (free > 0)
    effect *= kept
    parameters = kept.ravel() * (season - 1) * effect.any(axis=(1, 2))
    return Pattern(
        (1 + effect * multiplies)[:, 0].clip(0), (effect * ~multiplies)[:, 0], parameters
    )


def smooth(y: Floats, weight: Floats, horizon: int, parameters: Floats) -> tuple[Floats, Floats]:
    """Forecasts without a trend and with one, and the variance of their errors.

    With the error ``e = y − level − φ·slope``, a step is ``level += φ·slope + α·e`` and
    ``slope = φ·slope + β·e`` (Holt's method). Each series takes the constants with the least
    squared error. The variance ``h`` steps ahead is ``σ²(1 + α²(h − 1))``.
    """
    weight, y = weight * ~np.isnan(y), np.nan_to_num(y)
    counts, totals = np.cumsum(weight > 0, axis=1), weight.cumsum(axis=1).clip(1e-300)
    times = np.arange(y.shape[1]) - _ratio(weight * np.arange(y.shape[1]), weight, 1)
    drift = _ratio(weight * times * y, weight * times**2, 1)[:, 0]
    sloped, share, damping = _TRENDS.repeat(len(_GAINS), axis=0).T[..., None]
    gain = np.tile(_GAINS, len(_TRENDS))[:, None]
    slope = sloped * drift
    level, loss = np.zeros_like(slope), np.zeros_like(slope)
    for step in range(weight.any(axis=0).argmax(), y.shape[1]):
        begun, own = counts[:, step] > 1, weight[:, step]
        slope *= np.where(begun, damping, 1)
        level += slope
        error = y[:, step] - level
        taken = gain * own / (1 - gain + gain * own)
        # At first the level is the plain mean so far, which needs no starting value.
        level += np.maximum(taken, own / totals[:, step]) * error
        error *= begun
        slope += taken * share * error
        loss += own * error * error

    series, steps = np.arange(len(y)), np.arange(1, horizon + 1)
    flat = loss[: len(_GAINS)].argmin(axis=0)
    moving = len(_GAINS) + loss[len(_GAINS) :].argmin(axis=0)
    rise = slope[moving, series, None] * (damping[moving] ** steps).cumsum(axis=1)
    means = np.stack([level[flat, series, None] + 0 * rise, level[moving, series, None] + rise])
    free = counts[:, -1] - 2 - parameters
    noise = loss[moving, series] / free.clip(0.5)
    # Two values or fewer say nothing of their noise.
    noise = np.where(counts[:, -1] > 2, noise, (level[flat, series] / 2) ** 2)
    return means, noise[:, None] * (1 + gain[moving] ** 2 * (steps - 1))


def _slope_variance(y: Floats, span: int) -> Floats:
    """How much the slope has varied from one ``span`` of steps to the next.

    Before there are two slopes to compare, half of the one may or may not go on.
    """
    span = min(span, y.shape[1] // 2)
    y = y[:, y.shape[1] % span :].reshape(len(y), -1, span)
    rises = np.diff(y, axis=1).reshape(-1, span) / span
    slopes = np.where(np.isnan(rises).all(axis=1), np.nan, row_means(rises)[:, 0])
    slopes = slopes.reshape(len(y), -1)
    mean, count = row_means(slopes), np.count_nonzero(~np.isnan(slopes), axis=1, keepdims=True)
    squares = count * row_means((slopes - mean) ** 2)
    return (0.2 * (mean / 2) ** 2 + squares) / (0.2 + (count - 1).clip(0))


def _ratio(above: Floats, below: Floats, axis: int | tuple[int, ...]) -> Floats:
    """The ratio of two sums, or 0 where the second is."""
    above, below = above.sum(axis, keepdims=True), below.sum(axis, keepdims=True)
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 0)
