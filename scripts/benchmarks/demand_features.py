"""What profiles and calendar features add to one XGBoost; write results/demand_features.csv.

    OMP_NUM_THREADS=1 python scripts/benchmarks/demand_features.py

The last horizon of each panel is the test. A random fifth of the series is held out: the model
never trains on them, and only their last four weeks before the test are known. Each seed draws
those series and the training rows anew. `gain` is the percentage of the one-hot model's error
that is removed, with its lowest and highest value over the seeds.
"""

import numpy as np
import pandas as pd
from forecast_cases import CASES
from reporting import write
from xgboost import XGBRegressor

from hiergraph import CalendarEncoder, Hierarchy, SeriesProfiler

SEEDS = range(3)
TRAINING_ROWS = 100_000
TREES = {
    "n_estimators": 300,
    "max_depth": 6,
    "learning_rate": 0.1,
    "min_child_weight": 20,
    "max_bin": 64,
    "n_jobs": 1,
}
# Every model also gets the year, month, day and weekday as plain numbers.
MODELS = {
    "one-hot ids": ["ids"],
    "ids + profiles": ["ids", "profiles"],
    "ids + profiles + calendar": ["ids", "profiles", "calendar"],
    "ids + borrowed profiles + calendar": ["ids", "borrowed", "calendar"],
    "ids + four-week profiles + calendar": ["ids", "recent", "calendar"],
    "ids + calendar": ["ids", "calendar"],
}


def features(case, history, rows, static, every):
    """Each block of features for `rows`, from what `history` held before each of them."""
    rows, date = rows[["unique_id", "ds"]], rows["ds"].dt
    ids = pd.get_dummies(static.set_index("unique_id"))
    # A series' category is its product, which other stores sell too.
    above = [name for name in case.ancestors if not name.startswith("state")]
    tree = {"hierarchy": Hierarchy.from_columns(above), "code": case.keys[-1]}
    blocks = {
        "dates": np.column_stack([date.year, date.month, date.day, date.day_of_week]),
        "ids": ids.loc[rows["unique_id"]],
    }
    variants = {
        "profiles": {},
        "borrowed": tree,
        "recent": {"window": 28 if case.freq == "D" else 4},
    }
    for name, options in variants.items():
        table = static if name == "borrowed" else None
        profiler = SeriesProfiler(case.freq, **options).fit(history, static=table)
        blocks[name] = profiler.as_of(history, rows, every=every, static=table)[profiler.features_]
    calendar = CalendarEncoder(harmonics=3, holidays="US", freq=case.freq, label="end")
    blocks["calendar"] = calendar.fit_transform(rows[["ds"]])
    return {name: np.asarray(block, np.float32) for name, block in blocks.items()}


def scores(case, past, test, static, seed):
    held_out = static["unique_id"].sample(frac=0.2, random_state=seed)
    is_new = past["unique_id"].isin(held_out)
    known = past[~is_new | (past["ds"] > past["ds"].max() - pd.Timedelta(weeks=4))]
    train = past[~is_new].sample(TRAINING_ROWS, random_state=seed)
    # Refreshed once a horizon, training profiles are as stale as those of the test.
    fitting = features(case, past[~is_new], train, static, every=case.horizon)
    testing = features(case, known, test, static, every=1)
    for model, blocks in MODELS.items():
        X, X_test = (
            np.hstack([part[b] for b in ["dates", *blocks]]) for part in (fitting, testing)
        )
        forecast = test.assign(forecast=XGBRegressor(**TREES).fit(X, train["y"]).predict(X_test))
        forecast["forecast"] = forecast["forecast"].clip(lower=0)
        for is_held_out, rows in forecast.groupby(test["unique_id"].isin(held_out)):
            yield {
                "panel": case.name,
                "metric": case.metric,
                "series": "held out" if is_held_out else "existing",
                "features": model,
                "seed": seed,
                "error": case.score(past, rows, rows),
            }


def main():
    runs = []
    for case in CASES:
        data = case.load()
        runs += [row for seed in SEEDS for row in scores(case, *data, seed)]
    runs = pd.DataFrame(runs).sort_values(["panel", "series"], kind="stable")
    baseline = runs.groupby(["panel", "series", "seed"])["error"].transform("first")
    runs["gain"] = 100 * (1 - runs["error"] / baseline)
    summary = runs.groupby(["panel", "metric", "series", "features"], sort=False).agg(
        error=("error", "mean"), gain=("gain", "mean"), low=("gain", "min"), high=("gain", "max")
    )
    write(summary.round({"gain": 1, "low": 1, "high": 1}).reset_index(), "demand_features.csv")


if __name__ == "__main__":
    main()
