"""The 48 statistics of many histories at once.

Histories of similar length are stacked into a block of shape (n_series, width), newest value
first and padded with zeros, which is small enough to stay in the processor's cache. NaN marks a
statistic that a history does not define.
"""

from collections.abc import Iterator

import numpy as np
import scipy.fft

from hiergraph.core.frames import Floats, Ints
from hiergraph.series.seasons import SEASONS, Seasons, split_variance

QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q90": 0.9, "q95": 0.95}
# Facts about one history, which no other series can lend.
BOOKKEEPING = ("steps_since_demand", "length", "n_undefined")
_BLOCK_VALUES = 200_000
# Fast FFT sizes. The width follows from a history's own length, so its spectrum does too.
_WIDTHS = np.r_[16, 32, np.outer(2 ** np.arange(3, 25), [8, 9, 10, 12, 15]).ravel()]
type Named = Iterator[tuple[str, Floats]]


def level_names(seasons: Seasons) -> list[str]:
    """The statistics that are in the target's own unit."""
    recent = [f"mean_last_{span}" for span in _recent_spans(seasons)]
    spread = ["std", "min", "max", "range", "iqr"]
    return ["mean", *QUANTILES, *spread, "last", *recent, "nonzero_mean", "naive_mae"]


def names(seasons: Seasons) -> list[str]:
    """The columns of :func:`describe`."""
    return [
        *level_names(seasons),
        *["cv", "skewness", "kurtosis", "spike_share", "recent_ratio", "yearly_ratio"],
        *["zero_share", "demand_interval", "nonzero_cv2"],
        *["trend_slope", "relative_slope", "trend_strength"],
        *[f"{cycle}_seasonality" for cycle in SEASONS],
        *["seasonal_strength", "residual_strength"],
        *[f"acf_{lag}" for lag in seasons.lags],
        *["dominant_frequency", "dominant_power", "spectral_entropy"],
        *BOOKKEEPING,
    ]


def describe(y: Floats, stop: Ints, length: Ints, seasons: Seasons) -> Floats:
    """Statistics of the histories ``y[stop - length:stop]``: shape (len(stop), 48).

    Histories may overlap or be empty. ``n_undefined`` counts a row's NaNs, leaving out those
    that no series of this frequency defines.
    """
    column = {name: i for i, name in enumerate(names(seasons))}
    out = np.full((len(column), len(stop)), np.nan)
    widths = np.where(length > 0, _WIDTHS[np.searchsorted(_WIDTHS, length)], 0)
    with np.errstate(all="ignore"):
        for width in np.unique(widths[widths > 0]):
            members = np.flatnonzero(widths == width)
            for rows in np.array_split(members, -(-len(members) * width // _BLOCK_VALUES)):
                if len(rows):
                    n = length[rows]
                    x = y.take(stop[rows, None] - 1 - np.arange(width), mode="clip")
                    for name, values in _describe_block(_pad(x, n), n, seasons):
                        out[column[name], rows] = values
    out[np.isinf(out)] = np.nan
    out[column["length"]] = length
    out[column["steps_since_demand"], length == 0] = 0
    impossible = len(SEASONS) - len(seasons.cycles) + (seasons.main is None)
    impossible += "yearly" not in seasons.cycles
    out[-1] = np.isnan(out[:-1]).sum(axis=0) - impossible
    return out.T


def _describe_block(x: Floats, n: Ints, seasons: Seasons) -> Named:
    ordered = _pad(x.copy(), n, np.inf)
    ordered.sort(axis=1)
    yield from _order_statistics(ordered, n)
    mean, centred = _centre(x, n)
    yield from _moments(centred, mean, n)
    yield from _demand(x, centred, mean, n)
    yield from _recent(x, mean, n, seasons)
    spikes = _despike(x, ordered, n)
    yield "spike_share", spikes / n
    if len(rows := np.flatnonzero(spikes)):
        mean[rows], centred[rows] = _centre(x[rows], n[rows])
    yield from _dynamics(centred, mean, n, seasons)


def _pad(x: np.ndarray, n: Ints, value: float = 0.0) -> np.ndarray:
    """Overwrite each row from position ``n`` on."""
    shortest = n.min(initial=x.shape[1])
    np.copyto(x[:, shortest:], value, where=np.arange(shortest, x.shape[1]) >= n[:, None])
    return x


def _centre(x: Floats, n: Ints) -> tuple[Floats, Floats]:
    # Measured from one of its own values, a constant series is exactly zero.
    centred = _pad(x - x[:, :1], n)
    shift = centred.sum(axis=1) / n
    centred -= shift[:, None]
    mean = x.sum(axis=1) / n
    return mean, _pad(centred, n)


def _order_statistics(ordered: Floats, n: Ints) -> Named:
    position = np.array([0, 1, *QUANTILES.values()])[:, None] * (n - 1)
    below, rows = position.astype(np.int64), np.arange(len(n))
    low, high = ordered[rows, below], ordered[rows, np.minimum(below + 1, n - 1)]
    at = dict(zip(["min", "max", *QUANTILES], low + (high - low) * (position - below), strict=True))
    yield from at.items()
    yield "range", at["max"] - at["min"]
    yield "iqr", at["q75"] - at["q25"]


def _moments(centred: Floats, mean: Floats, n: Ints) -> Named:
    squares = centred * centred
    variance = np.vecdot(centred, centred) / n
    std = np.sqrt(variance * n / (n - 1))
    yield "mean", mean
    yield "std", std
    yield "cv", std / np.abs(mean)
    yield "skewness", np.vecdot(squares, centred) / n / variance**1.5
    yield "kurtosis", np.vecdot(squares, squares) / n / variance**2 - 3


def _demand(x: Floats, centred: Floats, mean: Floats, n: Ints) -> Named:
    """Intermittency, after Syntetos, Boylan and Croston (2005)."""
    nonzero = x != 0
    count = np.bitwise_count(np.packbits(nonzero, axis=1)).sum(axis=1, dtype=np.int64)
    size = mean * n / count
    variance = (np.vecdot(centred, centred) - (n - count) * mean**2) / count - (size - mean) ** 2
    yield "zero_share", 1 - count / n
    yield "demand_interval", n / count
    yield "nonzero_mean", size
    yield "nonzero_cv2", np.maximum(variance, 0) / size**2
    yield "steps_since_demand", np.where(count > 0, nonzero.argmax(axis=1), n)


def _recent_spans(seasons: Seasons) -> list[int]:
    return [seasons.lags[i] for i in (1, 3, 4)]


def _recent(x: Floats, mean: Floats, n: Ints, seasons: Seasons) -> Named:
    spans = _recent_spans(seasons)
    means = [x[:, :span].sum(axis=1) / np.minimum(n, span) for span in spans]
    yield "last", x[:, 0]
    yield from zip([f"mean_last_{span}" for span in spans], means, strict=True)
    yield "recent_ratio", means[1] / mean
    if "yearly" in seasons.cycles:
        year, span = round(seasons.cycles["yearly"]), spans[1]
        before = x[:, year : year + span].sum(axis=1) / span
        yield "yearly_ratio", np.where(n >= year + span, means[1] / before, np.nan)
    changes = _pad(np.diff(x), n - 1)
    yield "naive_mae", np.abs(changes, out=changes).sum(axis=1) / (n - 1)


def _despike(x: Floats, ordered: Floats, n: Ints) -> Ints:
    """Replace spikes by the mean of their neighbours, in place, and count them.

    The *core* is the range left without the top and bottom 1% of values, at least one each. A
    spike lies more than half the core's width outside it, so ordinary noise has none.
    """
    index = np.arange(len(n))
    trim = np.where(n < 8, 0, -(-n // 100))
    low, high = ordered[index, trim], ordered[index, n - 1 - trim]
    floor, ceiling = low - (high - low) / 2, high + (high - low) / 2
    rows = np.flatnonzero((ordered[:, 0] < floor) | (ordered[index, n - 1] > ceiling))
    some = x[rows]
    outside = _pad((some < floor[rows, None]) | (some > ceiling[rows, None]), n[rows], False)
    row, at = np.divmod(np.flatnonzero(outside), x.shape[1])
    row = rows[row]
    following = np.where(at + 1 < n[row], at + 1, at - 1)
    beside = np.array([abs(at - 1), following])
    x[row, at] = x[row, beside].clip(low[row], high[row]).mean(axis=0)
    return np.bincount(row, minlength=len(n))


def _dynamics(centred: Floats, mean: Floats, n: Ints, seasons: Seasons) -> Named:
    total = np.vecdot(centred, centred)
    for lag in seasons.lags:
        products = np.vecdot(centred[:, lag:], centred[:, :-lag])
        yield f"acf_{lag}", np.where(n > lag, products / total, np.nan)

    age, count = np.arange(centred.shape[1], dtype=float), n.astype(float)
    spread = count * (count**2 - 1) / 12
    slope = -np.vecdot(centred, age) / np.where(n > 1, spread, np.nan)
    explained = np.minimum(slope**2 * spread / total, 1)
    yield "trend_slope", slope
    yield "relative_slope", slope / np.abs(mean)
    yield "trend_strength", np.where(n > 2, explained, np.nan)

    detrended = np.stack([slope, -slope * (n - 1) / 2], axis=1) @ np.stack([age, age**0])
    detrended += centred
    left = np.vecdot(_pad(detrended, n), detrended)
    # What an exact line leaves is rounding error, in which any pattern is an accident.
    left[left <= 1e-24 * (total + n * mean**2)] = np.nan
    detrended *= np.sqrt((n - 1) / left)[:, None]
    yield from _spectrum(detrended)
    yield from _seasonality(detrended, n, seasons, np.where(n > 2, 1 - explained, np.nan))


def _spectrum(scaled: Floats) -> Named:
    width = scaled.shape[1]
    power = np.abs(scipy.fft.rfft(scaled.astype(np.float32))[:, 1:])
    power *= power
    power[:, -1] /= 2  # Every other frequency has a negative twin.
    total = power.sum(axis=1).astype(float)
    peak = power.argmax(axis=1)
    yield "dominant_frequency", np.where(total > 0, (peak + 1) / width, np.nan)
    yield "dominant_power", power[np.arange(len(peak)), peak] / total
    entropy = np.log(total) - np.vecdot(power, np.log(power + np.float32(1e-30))) / total
    yield "spectral_entropy", np.clip(entropy / np.log(width // 2), 0, 1)


def _seasonality(scaled: Floats, n: Ints, seasons: Seasons, unexplained: Floats) -> Named:
    """``scaled`` is detrended, to unit variance; ``unexplained`` is its share of the series'."""
    running = np.zeros((len(n), scaled.shape[1] + 1))
    np.cumsum(scaled, axis=1, out=running[:, 1:])
    cuts = {name: (p, min(int(p), SEASONS[name][1])) for name, p in seasons.cycles.items()}
    if seasons.main is not None:
        cuts["main"] = (seasons.main, int(seasons.main))
    variances = {cut: split_variance(running, n, *cut) for cut in set(cuts.values())}
    shares = {}
    for name in seasons.cycles:
        slots = cuts[name][1]
        shares[name] = variances[cuts[name]].pattern * (slots - 1) / slots
        # What repeats every quarter also repeats every year, and is counted once.
        counted = shares.get("quarterly", 0) if name == "yearly" else 0
        yield f"{name}_seasonality", np.clip(shares[name] - counted, 0, 1)
    if seasons.main is not None:
        pattern, remainder = variances[cuts["main"]]
        yield "seasonal_strength", pattern / (pattern + remainder)
        unexplained = unexplained * np.where(np.isnan(remainder), 1, np.minimum(remainder, 1))
    yield "residual_strength", unexplained
