"""The accuracy leaderboard: every method on every case, on seen and unseen codes.

Runs the chosen methods, replaces their rows in results/accuracy.csv, and rewrites
results/accuracy.md from all rows. Needs HIERGRAPH_DATA and the `peers` extra.
"""

import argparse
import os
import time
import tomllib
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from accuracy_methods import CONTROLS, METHODS, PROBES, Case, no_code
from reporting import RESULTS, machine, markdown
from threadpoolctl import threadpool_limits

from hiergraph.evaluation import gain, one_hot, pooled_loss
from hiergraph.evaluation.splits import code_folds

ALL = METHODS | CONTROLS | PROBES
DATA = Path(os.environ["HIERGRAPH_DATA"])
CASES = tomllib.loads((DATA / "cases.toml").read_text())
KEY = ["case", "method", "seed"]
SEEDS = [0, 1, 2]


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
        loss = pooled_loss(partial(ALL[method], case), case.y, case.task, splits)
        row = {"case": name, "method": method, "seed": seed, **gain(loss, baseline).round(3)}
        row["seconds"] = round(time.process_time() - start, 2)
        print(row, flush=True)
        path = RESULTS / "accuracy.csv"
        rows = pd.concat([*([pd.read_csv(path)] if path.exists() else []), pd.DataFrame([row])])
        rows.drop_duplicates(KEY, keep="last").sort_values(KEY).to_csv(path, index=False)


def summary(rows: pd.DataFrame, column: str, methods: dict, *, bold: bool = False) -> str:
    """Mean ± standard deviation over the seeds, by case and method."""
    figures = rows[rows["method"].isin(methods)].groupby(["case", "method"])[column]
    mean, spread = figures.mean(), figures.std()
    cells = mean.map("{:.2f}".format) + spread.map(" ± {:.2f}".format).where(spread.notna(), "")
    if bold:
        cells = cells.mask(mean == mean.groupby("case").transform("max"), "**" + cells + "**")
    table = cells.unstack().reindex(index=list(CASES), columns=list(methods)).astype(object)
    return markdown(table.fillna("").reset_index())


def lead(rows: pd.DataFrame, method: str, rival: str) -> str:
    """A method's gain, and its lead over a rival on the same splits, with standard errors."""
    gains = rows.set_index(["method", "case", "seed"])[["seen", "unseen"]]
    own = gains.loc[method]
    parts = {"Gain": own, "Lead": (own - gains.loc[rival]).dropna()}
    table = {"Seeds": parts["Lead"].groupby("case").size()}
    for name, part in parts.items():
        for split, figures in part.items():
            mean, error = (figures.groupby("case").agg(f) for f in ("mean", "sem"))
            table[f"{name}, {split}"] = mean.map("{:.2f}".format) + error.map(" ± {:.2f}".format)
    return markdown(pd.DataFrame(table).reindex(list(CASES)).reset_index())


def report() -> None:
    every_seed = pd.read_csv(RESULTS / "accuracy.csv")
    rows = every_seed[every_seed["seed"].isin(SEEDS)]
    (RESULTS / "accuracy.md").write_text(f"""# Accuracy on seen and unseen codes

From `python scripts/benchmarks/accuracy.py`; [benchmarks](../docs/benchmarks.md) gives the protocol
and reads these tables. Each figure is the percentage of loss removed, against the same trees
without the code: mean ± standard deviation over split seeds 0 to 2. A figure with no spread is
of seed 0. `accuracy.csv` has every run.

## Unseen codes

{summary(rows, "unseen", METHODS, bold=True)}

## Seen codes

{summary(rows, "seen", METHODS, bold=True)}

## Beside scikit-learn, on more seeds

From `--methods hiergraph scikit-learn --seeds 3 4 5 6 7 8 9` as well. The lead is hiergraph's gain
less scikit-learn's on the same splits. Here ± is the standard error of the mean.

{lead(every_seed, "hiergraph", "scikit-learn")}

## Controls

A code of pure noise should gain nothing and lose nothing, and a shuffled tree should match the flat
code. Unseen codes, then seen codes:

{summary(rows, "unseen", CONTROLS)}

{summary(rows, "seen", CONTROLS)}

The shuffled tree, and its lead over the flat code, with `--seeds 3 4 5 6 7 8 9` as well:

{lead(every_seed, "shuffled tree", "flat code")}

## One change at a time

"As an offset" gives `output="effect"`, with `hide=0`, to the same trees as their `base_margin`. The
last two columns use CatBoost's trees. Unseen codes, then seen codes:

{summary(rows, "unseen", {"hiergraph": None} | PROBES)}

{summary(rows, "seen", {"hiergraph": None} | PROBES)}

## CPU seconds

For all five folds, encoder and model together, on one thread ({machine()}).

{summary(rows, "seconds", METHODS)}
""")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", default=list(CASES), choices=list(CASES))
    parser.add_argument("--methods", nargs="*", default=list(ALL), choices=list(ALL))
    parser.add_argument("--seeds", nargs="*", type=int, default=SEEDS)
    arguments = parser.parse_args()
    # Most test rows of a flat code match nothing, by design.
    warnings.filterwarnings("ignore", ".*no known ancestor|.*only in format|.*no proper place")
    # Imported now, so that no method's time includes it.
    import hiergraph.graph.infomax  # noqa: F401

    with threadpool_limits(1):
        for seed in arguments.seeds:
            for name in arguments.cases:
                run(name, arguments.methods, seed)
    report()
