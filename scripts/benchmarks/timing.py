"""What the speed benchmarks share: long-tailed codes and timers."""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd

from hiergraph import BlendEncoder, Hierarchy

# Rows and codes: a small table, the full loan file, and ten times that.
LOANS = 688_081
SIZES = [(2_000, 300), (LOANS, 1_311), (10 * LOANS, 13_110)]


def ours(**settings) -> BlendEncoder:
    return BlendEncoder({"code": Hierarchy.naics()}, **settings)


def long_tailed(n_rows: int, n_codes: int, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Six-digit text codes, each at least once, and a 0/1 target with effects on every level."""
    rng = np.random.default_rng(seed)
    span = min(6 * n_codes, 900_000)
    digits = np.sort(rng.choice(span, n_codes, replace=False)) * (900_000 // span) + 100_000
    effect = sum(rng.normal(0, 0.25, 10**6)[digits // 10**k] for k in range(5))
    frequency = rng.permutation(1 / np.arange(1, n_codes + 1))
    drawn = rng.choice(n_codes, n_rows - n_codes, p=frequency / frequency.sum())
    code = rng.permutation(np.concatenate([np.arange(n_codes), drawn]))
    y = rng.binomial(1, 1 / (1 + np.exp(1.5 - effect[code])))
    return pd.DataFrame({"code": pd.array(digits.astype(str), dtype="str").take(code)}), y


def side_by_side(*jobs: Callable[[], object], seconds: float = 2.0, rounds: int = 3) -> list[float]:
    """Each job's median time. They take turns, at least ``rounds``, after one warm-up."""
    times: list[list[float]] = [[] for _ in jobs]
    while len(times[0]) <= rounds or sum(sum(own[1:]) for own in times) < seconds:
        for job, own in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            own.append(time.perf_counter() - start)
    return [float(np.median(own[1:])) for own in times]


def seconds(work):
    return side_by_side(work, seconds=0.2)[0]


def once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
