"""Time the three demand encoders beside their peers; write results/series_speed.csv.

    pip install tsfresh pycatch22
    OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1 python scripts/benchmarks/series_speed.py

Panels are simulated daily sales. A ratio is hiergraph's time over the other's, so lower is better.
Times are medians after a warm-up, except the largest panel's, which is one first call.
"""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from reporting import write
from sklearn.preprocessing import TargetEncoder
from timing import once, seconds

from hiergraph import CalendarEncoder, CorrelationEncoder, Hierarchy, SeriesProfiler

# Python peers take the same time for every series, so a sample of this many is scaled up.
PEER_SERIES = 200
TSFRESH_20 = {
    **dict.fromkeys(["mean", "median", "standard_deviation", "variation_coefficient"]),
    **dict.fromkeys(["minimum", "maximum"]),
    "linear_trend": [{"attr": "slope"}, {"attr": "rvalue"}],
    "autocorrelation": [{"lag": lag} for lag in (1, 7, 14, 28, 90, 365)],
    "quantile": [{"q": q} for q in (0.05, 0.25, 0.75, 0.9, 0.95)],
    "fourier_entropy": [{"bins": 10}],
}


def simulate(n_series, days):
    rng = np.random.default_rng(0)
    week = 1 + 0.3 * np.sin(2 * np.pi * np.arange(days) / 7)
    y = np.empty((n_series, days))
    for row, level in zip(y, rng.lognormal(1, 1.5, n_series), strict=True):
        row[:] = rng.poisson(level * week)
    ids = pd.array([f"{i % 50}/{i}" for i in range(n_series)], dtype="str").repeat(days)
    ds = np.tile(pd.date_range("2020-01-01", periods=days), n_series)
    return pd.DataFrame({"unique_id": ids, "ds": ds, "y": y.ravel()}, copy=False)


def floor(frame, days):
    """One sort and one FFT of as many values, already in a matrix."""
    values = frame["y"].to_numpy()[: len(frame) // days * days].reshape(-1, days)
    return seconds(lambda: (np.sort(values), np.fft.rfft(values)))


def profile_peers(frame, n_series):
    from pycatch22 import catch22_all
    from tsfresh import extract_features

    count = min(n_series, PEER_SERIES)
    sample = frame[frame["unique_id"].isin(frame["unique_id"].unique()[:count])]
    options = {"default_fc_parameters": TSFRESH_20, "n_jobs": 0, "disable_progressbar": True}
    peers = {
        "tsfresh, 20 features": lambda: extract_features(
            sample, column_id="unique_id", column_sort="ds", **options
        ),
        "catch22": lambda: [catch22_all(y.tolist()) for _, y in sample.groupby("unique_id")["y"]],
    }
    return {name: seconds(work) * n_series / count for name, work in peers.items()}


def profiler_rows(n_series, days):
    frame = simulate(n_series, days)
    others = {"sort and FFT": floor(frame, days), **profile_peers(frame, n_series)}
    inputs = {"pandas": frame, "Polars": pl.from_pandas(frame)}
    if n_series == 500:
        starts = np.random.default_rng(0).integers(0, days, n_series).repeat(days)
        inputs |= {
            "integer ids": frame.assign(unique_id=pd.factorize(frame["unique_id"])[0]),
            "categorical ids": frame.astype({"unique_id": "category"}),
            "shuffled rows": frame.sample(frac=1, random_state=0),
            "ragged": frame[np.tile(np.arange(days), n_series) >= starts],
            "borrowing": frame,
        }
    for name, data in inputs.items():
        hierarchy = Hierarchy.from_delimiter("/") if name == "borrowing" else None
        own = seconds(partial(SeriesProfiler(hierarchy=hierarchy).fit_transform, data))
        beside = others
        if name == "ragged":
            beside = {"sort and FFT": floor(data, days), **profile_peers(data, n_series)}
        yield from compared(f"SeriesProfiler, {n_series} x {days}", name, own, beside)


def calendar_by_row(frame):
    """The eight cyclical columns as they are usually written in pandas."""
    date = frame["ds"].dt
    phases = [
        date.day_of_week / 7,
        (date.day - 1) / date.days_in_month,
        (date.month - 1) / 12,
        (date.day_of_year - 1) / (365 + date.is_leap_year),
    ]
    waves = [wave(2 * np.pi * phase) for phase in phases for wave in (np.sin, np.cos)]
    return pd.concat([frame, *waves], axis=1)


def calendar_rows(n_series, days):
    frame = simulate(n_series, days)
    others = {"pandas by row, no holidays": seconds(partial(calendar_by_row, frame))}
    for name, data, country in [
        ("pandas", frame, None),
        ("Polars", pl.from_pandas(frame), None),
        ("with US holidays", frame, "US"),
    ]:
        own = seconds(partial(CalendarEncoder(holidays=country).fit_transform, data))
        yield from compared(f"CalendarEncoder, {n_series} x {days}", name, own, others)


def correlation_rows(n_series, days):
    """Each series is a category here."""
    frame = simulate(n_series, days).sample(frac=1, random_state=0)
    X, y = frame[["unique_id"]], frame["y"]
    peer = TargetEncoder(target_type="continuous", smooth=0)
    others = {"scikit-learn TargetEncoder": seconds(partial(peer.fit_transform, X, y))}
    own = seconds(partial(CorrelationEncoder().fit_transform, X, y))
    yield from compared(f"CorrelationEncoder, {n_series} x {days}", "pandas", own, others)


def compared(work, variant, own, others):
    for name, other in others.items():
        times = {"ms": 1e3 * own, "beside": name, "its_ms": 1e3 * other, "ratio": own / other}
        yield {"work": work, "input": variant, **times}


def largest():
    """Run in a process of its own, so that the peak memory is this job's and its input's."""
    frame = simulate(50_000, 730)
    own = once(partial(SeriesProfiler().fit_transform, frame))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    (row,) = compared(
        "SeriesProfiler, 50000 x 730", "pandas", own, {"sort and FFT": floor(frame, 730)}
    )
    return {**row, "peak_gb": peak}


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        last = pool.submit(largest).result()
    sizes = [(5, 400), (500, 1826), (5000, 1826)]
    rows = [row for size in sizes for row in profiler_rows(*size)] + [last]
    rows += [row for size in sizes for row in calendar_rows(*size)]
    rows += [row for size in sizes[:2] for row in correlation_rows(*size)]
    write(rows, "series_speed.csv")
