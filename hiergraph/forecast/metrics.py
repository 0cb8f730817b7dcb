"""Forecast errors, as plain functions of arrays."""

from collections.abc import Iterable

import numpy as np


def naive_errors(histories: Iterable[np.ndarray]) -> np.ndarray:
    """Per series, the mean of ``(y[t] − y[t−1])²`` from its first non-zero value on.

    NaN where that is zero or undefined, which leaves the series out of RMSSE.
    """
    changes = (np.diff(np.trim_zeros(history, "f")) ** 2 for history in histories)
    return np.array([np.nanmean(each) if np.nansum(each) else np.nan for each in changes])


def score(actual: np.ndarray, forecast: np.ndarray, naive: np.ndarray) -> dict[str, float]:
    """SMAPE, MAE, RMSSE and bias of arrays of shape (n_series, horizon); NaN actuals are skipped.

    SMAPE is the mean of ``200·|y − f| / (|y| + |f|)``, with 0 where both are 0. RMSSE is the
    mean over series of ``sqrt(mean (y − f)² / naive)``, with ``naive`` from `naive_errors`.
    Bias is ``100·Σ(f − y) / Σ|y|``, and NaN if every actual is 0.
    """
    known = ~np.isnan(actual)
    error = np.abs(actual - forecast)
    size = np.abs(actual) + np.abs(forecast)
    scaled = ~np.isnan(naive) & known.any(axis=1)
    ratios = np.mean(error[scaled] ** 2, axis=1, where=known[scaled]) / naive[scaled]
    total = np.sum(np.abs(actual), where=known) or np.nan
    return {
        "smape": float(np.mean(200 * error / np.where(size > 0, size, 1), where=known)),
        "mae": float(np.mean(error, where=known)),
        "rmsse": float(np.sqrt(ratios).mean()) if len(ratios) else np.nan,
        "bias": float(100 * np.sum(forecast - actual, where=known) / total),
    }


def seasonal_naive(histories: Iterable[np.ndarray], season: int, horizon: int) -> np.ndarray:
    """Each series' last season, repeated; its latest value stands in where that is unknown."""
    forecasts = []
    for history in histories:
        known = history[~np.isnan(history)]
        last = np.r_[np.full(max(season - len(history), 0), np.nan), history[-season:]]
        forecasts.append(np.resize(np.nan_to_num(last, nan=known[-1:].sum()), horizon))
    return np.array(forecasts)
