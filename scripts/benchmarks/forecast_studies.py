"""Cost by size, what embeddings add, what quantiles cover; write results/forecast_<study>.csv.

OMP_NUM_THREADS=1 python scripts/benchmarks/forecast_studies.py [size month hierarchy coverage]
"""

import resource
import sys
import time
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
from forecast_cases import AIR, CASES, M5, WALMART
from reporting import write

from hiergraph import Forecaster, Hierarchy

SEEDS = range(3)


def summary(scores):
    seeds = {f"seed_{seed}": value for seed, value in zip(SEEDS, scores, strict=True)}
    return {"mean": np.mean(scores), **seeds}


def month():
    """The GRU on air_passengers, with and without the month's embedding and its sine and cosine."""
    train, test, _ = AIR.load()
    for waves, embedded in product([False, True], repeat=2):
        inputs = {"calendar": "auto" if waves else None, "date_embeddings": ["month"] * embedded}
        fitted = (Forecaster(12, random_state=seed, **inputs).fit(train) for seed in SEEDS)
        scores = [AIR.score(train, test, forecaster.predict()) for forecaster in fitted]
        yield {"cyclical": waves, "month_embedding": embedded, "metric": "mae", **summary(scores)}


def hierarchy():
    """A random fifth of the series is left out of training, and then forecast as new.

    The code is the series' id. Each seed leaves out other series, and fits take at most 800 steps.
    """
    for case, ancestors in [(M5, ["cat_id", "dept_id", "item_id"]), (WALMART, ["dept"])]:
        train, test, static = case.load()
        static = static[["unique_id", *ancestors]]
        recent = train[train["ds"] > train["ds"].max() - pd.Timedelta(weeks=4)]
        variants = {
            "flat code": ({"unique_id": None}, None),
            "ancestors as separate codes": ({"unique_id": None}, static),
            "hierarchy": ({"unique_id": Hierarchy.from_columns(ancestors)}, static),
        }
        for name, (codes, table) in variants.items():
            scores = {"4 weeks": [], "all": []}
            for seed in SEEDS:
                new = static["unique_id"].sample(frac=0.2, random_state=seed)
                forecaster = Forecaster(case.horizon, codes=codes, max_steps=800, random_state=seed)
                forecaster.fit(train[~train["unique_id"].isin(new)], table)
                actual = test[test["unique_id"].isin(new)]
                for found, rows in zip(scores.values(), (recent, train), strict=True):
                    forecast = forecaster.predict(rows[rows["unique_id"].isin(new)], table)
                    found.append(case.score(train, actual, forecast))
            for history, found in scores.items():
                labels = {"panel": case.name, "history": history, "embedding": name}
                yield {**labels, "metric": case.metric, **summary(found)}


def coverage():
    """The project's own backtest at the test origin, with three quantiles."""
    for case in CASES:
        train, test, static = case.load()
        forecaster = Forecaster(case.horizon, quantiles=[0.1, 0.5, 0.9], random_state=0)
        result = forecaster.backtest(pd.concat([train, test]), static, n_origins=1)
        for row in result.summary.reset_index().to_dict("records"):
            yield {"panel": case.name, **row}


def size():
    """Simulated daily panels, smallest first, so that the process's peak memory is the latest's."""
    for n_series, n_days in [(10, 200), (500, 1000), (5000, 1000)]:
        rng = np.random.default_rng(0)
        static = pd.DataFrame({"unique_id": range(n_series)}).astype(str).eval("sku = unique_id")
        days = pd.DataFrame({"ds": pd.date_range("2020-01-01", periods=n_days)})
        panel = static[["unique_id"]].merge(days, how="cross")
        panel["y"] = rng.poisson(5 + panel["ds"].dt.day_of_week)
        started = time.process_time()
        forecaster = Forecaster(28, random_state=0).fit(panel, static)
        row = {"rows": len(panel), "series": n_series, "fit": time.process_time() - started}
        given = {"predict": None, "predict_pandas": panel, "predict_polars": pl.from_pandas(panel)}
        for name, frame in given.items():
            started = time.process_time()
            forecaster.predict(frame)
            row[name] = time.process_time() - started
        yield {**row, "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}


if __name__ == "__main__":
    studies = {study.__name__: study for study in (size, month, hierarchy, coverage)}
    for name in sys.argv[1:] or studies:
        write(studies[name](), f"forecast_{name}.csv")
