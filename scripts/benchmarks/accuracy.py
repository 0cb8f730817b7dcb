"""The accuracy leaderboard: every method on every case, on seen and unseen codes.

Runs the chosen methods, replaces their rows in results/accuracy.csv, and rewrites
results/accuracy.md from all rows. Needs HIERGRAPH_DATA and the `peers` extra.
"""

import argparse
import os
import time
import tomllib
from functools import partial
from pathlib import Path

import pandas as pd
from accuracy_methods import METHODS, Case, no_code
from threadpoolctl import threadpool_limits

from hiergraph.evaluation.protocol import gain, one_hot, pooled_loss
from hiergraph.evaluation.splits import code_folds

RESULTS = Path(__file__).parents[2] / "results"
DATA = Path(os.environ["HIERGRAPH_DATA"])
CASES = tomllib.loads((DATA / "cases.toml").read_text())
KEY = ["case", "method", "seed"]


def load(name: str) -> Case:
    spec = CASES[name]
    frame = pd.read_parquet(DATA / "tabular" / f"{name}.parquet")
    y = frame[spec["target"]].to_numpy()
    if spec["task"] == "multiclass":
        y = pd.factorize(y, sort=True)[0]
    predictors = pd.DataFrame(one_hot(frame[spec["predictors"]])).add_prefix("x")
    return Case(spec["task"], frame[spec["levels"]].fillna("").astype(str), predictors, y)


def run(name: str, methods: list[str], seed: int) -> None:
    case = load(name)
    splits = code_folds(case.levels.iloc[:, -1], random_state=seed)
    baseline = pooled_loss(partial(no_code, case), case.y, case.task, splits)
    for method in methods:
        if method == "GPBoost" and case.task == "multiclass":
            continue
        start = time.process_time()
        loss = pooled_loss(partial(METHODS[method], case), case.y, case.task, splits)
        row = {"case": name, "method": method, "seed": seed, **gain(loss, baseline).round(3)}
        row["seconds"] = round(time.process_time() - start, 2)
        print(row, flush=True)
        path = RESULTS / "accuracy.csv"
        rows = pd.concat([*([pd.read_csv(path)] if path.exists() else []), pd.DataFrame([row])])
        rows.drop_duplicates(KEY, keep="last").sort_values(KEY).to_csv(path, index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", default=list(CASES), choices=list(CASES))
    parser.add_argument("--methods", nargs="*", default=list(METHODS), choices=list(METHODS))
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for seed in arguments.seeds:
            for name in arguments.cases:
                run(name, arguments.methods, seed)
