"""Totals, new products, embeddings and cost by size; write results/forecast_<study>.csv.

OMP_NUM_THREADS=1 python scripts/benchmarks/forecast_studies.py [size totals launch hierarchy]
"""

import resource
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from forecast_cases import M5, STORE_ITEM, WALMART
from reporting import write
from timing import once

from hiergraph import Forecaster, Hierarchy

SEEDS = range(3)


def inside(rows):
    return rows["y"].between(rows["forecast_q10"], rows["forecast_q90"])


def totals():
    """On m5_tiny, with a new fit at each of eight origins: sums over 7 and 28 days.

    A slow seller has sold under half a unit a day, over its whole history or the last 28 days.
    """
    found = []
    for earlier in range(8):
        train, test, static = M5.load(earlier)
        forecaster = Forecaster(28).fit(train, static)
        sold = train.groupby("unique_id")["y"]
        static = static.assign(
            average=static["unique_id"].map(sold.apply(lambda y: y[-28:].mean())),
            ever=static["unique_id"].map(sold.mean()),
        )
        for days in (7, 28):
            actual = test.groupby("unique_id").head(days).merge(static)
            for by in ("unique_id", "item_id", "dept_id", "store_id", "state_id"):
                rows = actual.groupby(by)[["y", "average", "ever"]].sum().reset_index()
                rows = rows.merge(forecaster.totals(by, days)).assign(days=days, by=by)
                found.append(rows)
                for name, rate in {"ever": "ever", "lately": "average"}.items():
                    if by == "unique_id":
                        found.append(rows[rows[rate] < days / 2].assign(by=f"slow sellers, {name}"))
    for (days, by), rows in pd.concat(found).groupby(["days", "by"], sort=False):
        forecast, average = rows[["forecast", "average"]].sum() / rows["y"].sum() - 1
        shares = {"in_80_interval": inside(rows).mean(), "bias": forecast}
        yield {"days": days, "by": by, "totals": len(rows), **shares, "bias_of_average": average}


def launch():
    """A quarter of the series is left out of training, and forecast with no history at all.

    The department's average is that of its other series over their last 28 steps. store_item has no
    departments, so there it is the item's average in other stores.
    """
    splits = [(STORE_ITEM, "item", "unique_id"), (WALMART, "dept", "unique_id")]
    for case, dept, code in [*splits, (M5, "dept_id", "unique_id"), (M5, "dept_id", "item_id")]:
        train, test, static = case.load()
        found = []
        for seed in SEEDS:
            hidden = static[code].drop_duplicates().sample(frac=0.25, random_state=seed)
            new = static[static[code].isin(hidden)]
            old = train[~train["unique_id"].isin(new["unique_id"])]
            forecaster = Forecaster(case.horizon, max_steps=400, random_state=seed).fit(old, static)
            rows = test.merge(new).merge(forecaster.predict(static=new, quantiles=[0.1, 0.9]))
            recent = old.groupby("unique_id").tail(28).merge(static)
            average = rows[dept].map(recent.groupby(dept)["y"].mean()).fillna(recent["y"].mean())
            found.append(rows.assign(average=average))
        rows = pd.concat(found)
        errors = rows[["forecast", "average"]].sub(rows["y"], axis=0)
        yield {
            "panel": case.name,
            "new": "series" if code == "unique_id" else "items",
            **((errors**2).mean() ** 0.5).add_prefix("rmse_of_"),
            **errors.abs().mean().add_prefix("mae_of_"),
            "in_80_interval": inside(rows).mean(),
        }


def hierarchy():
    """A random fifth of the series is left out of training, and forecast from four weeks.

    The code is the series' id. Each seed leaves out other series, and fits take 600 steps.
    """
    for case, ancestors in [(M5, ["cat_id", "dept_id", "item_id"]), (WALMART, ["dept"])]:
        train, test, static = case.load()
        static = static[["unique_id", *ancestors]]
        recent = train[train["ds"] > train["ds"].max() - pd.Timedelta(weeks=4)]
        for name, tree in {"flat": None, "hierarchy": Hierarchy.from_columns(ancestors)}.items():
            scores, table = {}, tree and static
            for seed in SEEDS:
                new = static["unique_id"].sample(frac=0.2, random_state=seed)
                forecaster = Forecaster(case.horizon, codes={"unique_id": tree}, max_steps=600)
                forecaster.set_params(random_state=seed)
                forecaster.fit(train[~train["unique_id"].isin(new)], table)
                own = recent[recent["unique_id"].isin(new)]
                forecast = forecaster.predict(own, table, quantiles=[0.5])
                actual = test[test["unique_id"].isin(new)]
                scores[f"seed_{seed}"] = case.score(train, actual, forecast, case.point)
            labels = {"panel": case.name, "embedding": name, "metric": case.metric}
            yield {**labels, "mean": np.mean(list(scores.values())), **scores}


def size():
    """Simulated daily panels, smallest first, so that the process's peak memory is the latest's."""
    for n_series, n_days in [(10, 200), (500, 1000), (5000, 1000)]:
        rng = np.random.default_rng(0)
        static = pd.DataFrame({"unique_id": range(n_series)}).astype(str).eval("sku = unique_id")
        static["dept"] = static["sku"].str[-1]
        days = pd.DataFrame({"ds": pd.date_range("2020-01-01", periods=n_days)})
        panel = static[["unique_id"]].merge(days, how="cross")
        panel["y"] = rng.poisson(5 + panel["ds"].dt.day_of_week)
        started = time.process_time()
        forecaster = Forecaster(28).fit(panel, static)
        row = {"rows": len(panel), "series": n_series, "fit": time.process_time() - started}
        jobs = {
            "predict": forecaster.predict,
            "predict_pandas": partial(forecaster.predict, panel),
            "predict_polars": partial(forecaster.predict, pl.from_pandas(panel)),
            "totals": partial(forecaster.totals, "dept", 28),
            "as_many_new": partial(forecaster.predict, static=static.add("n").assign(dept="1")),
        }
        row |= {name: once(job) for name, job in jobs.items()}
        yield {**row, "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}


if __name__ == "__main__":
    studies = {study.__name__: study for study in (size, totals, launch, hierarchy)}
    for name in sys.argv[1:] or studies:
        write(studies[name](), f"forecast_{name}.csv")
