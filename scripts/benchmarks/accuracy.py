"""The accuracy leaderboard: every method on every case, on seen and unseen codes.

Runs the chosen methods, replaces their rows in results/accuracy.csv, and rewrites
results/accuracy.md from all rows. Needs HIERGRAPH_DATA, the `peers` extra and, for CatBoost,
CATBOOST_PYTHON.
"""

import argparse
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from accuracy_cases import CASES, TABULAR, Case
from accuracy_methods import CONTROLS, ENCODERS, MODELS, no_code
from catboost_job import cpu_seconds
from reporting import RESULTS, machine, markdown, replace_row
from threadpoolctl import threadpool_limits

from hiergraph.core.tasks import row_loss
from hiergraph.evaluation import gain
from hiergraph.evaluation.splits import code_folds

ALL = MODELS | ENCODERS | CONTROLS


def losses(method, case: Case, splits) -> dict[str, pd.Series]:
    """By model, the mean loss over all splits' seen rows and over their unseen ones."""
    parts = defaultdict(list)
    for split in splits:
        for model, predicted in method(case, split.train, split.test).items():
            kind = np.repeat(["seen", "unseen"], [len(split.seen), len(split.unseen)])
            parts[model].append(pd.Series(row_loss(case.task, case.y[split.test], predicted), kind))
    return {model: pd.concat(own).groupby(level=0).mean() for model, own in parts.items()}


def run(name: str, methods: list[str], seed: int) -> None:
    case = Case.load(name)
    splits = code_folds(case.levels.iloc[:, -1], random_state=seed)
    baseline = losses(no_code, case, splits)
    baseline["own"] = baseline["XGBoost"]
    # The further cases are there for the encoders.
    for method in (own for own in methods if name in TABULAR or own in ENCODERS):
        start = cpu_seconds()
        for model, loss in losses(ALL[method], case, splits).items():
            key = {"case": name, "method": method, "model": model, "seed": seed}
            figures = {**gain(loss, baseline[model]).round(3), "seconds": cpu_seconds() - start}
            replace_row("accuracy.csv", key | pd.Series(figures).round(3).to_dict(), list(key))


def summary(rows: pd.DataFrame, column: str, methods, *, bold: bool = True) -> str:
    """Mean ± standard deviation over the seeds, by case and method."""
    figures = rows[rows["method"].isin(methods)].groupby(["case", "method"])[column]
    mean, spread = figures.mean(), figures.std()
    cells = mean.map("{:.2f}".format) + spread.map(" ± {:.2f}".format).where(spread.notna(), "")
    if bold:
        cells = cells.mask(mean == mean.groupby("case").transform("max"), "**" + cells + "**")
    table = cells.unstack().reindex(index=list(CASES), columns=list(methods)).dropna(how="all")
    return markdown(table.astype(object).fillna("").reset_index())


def both(rows: pd.DataFrame, methods, **style) -> str:
    tables = (
        f"{split.capitalize()} codes:\n\n{summary(rows, split, methods, **style)}"
        for split in ("seen", "unseen")
    )
    return "\n\n".join(tables)


def report() -> None:
    rows = pd.read_csv(RESULTS / "accuracy.csv")
    linear, trees = rows[rows["model"] == "linear"], rows[rows["model"] != "linear"]
    tabular, whole = trees[trees["case"].isin(TABULAR)], [*MODELS, "scikit-learn"]
    (RESULTS / "accuracy.md").write_text(f"""# Accuracy on seen and unseen codes

From `python scripts/benchmarks/accuracy.py`; [benchmarks](../docs/benchmarks.md) gives the protocol
and reads these tables. Each figure is the percentage of loss removed, against a model without the
code: mean ± standard deviation over split seeds 0 to 2. A figure with no spread is of seed 0.
`accuracy.csv` has every run.

## Whole models

{both(tabular, whole)}

## Encoders, followed by XGBoost

{both(trees, ENCODERS)}

## Encoders, followed by a linear model

{both(linear, ENCODERS)}

## Controls

A code of pure noise should gain nothing and lose nothing, and a shuffled tree should match the flat
code. The model's trees are not the baseline's, so with a noise code its figure need not be 0.

{both(trees, CONTROLS, bold=False)}

## CPU seconds

For all five folds, on one thread ({machine()}).

{summary(tabular, "seconds", MODELS, bold=False)}
""")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", default=list(CASES), choices=list(CASES))
    parser.add_argument("--methods", nargs="*", default=list(ALL), choices=list(ALL))
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    # Most test rows of a flat code match nothing, by design.
    warnings.filterwarnings("ignore", ".*no known ancestor|.*only in format|.*no proper place")
    warnings.filterwarnings("ignore", ".*looks like a leak")
    # Imported now, so that no method's time includes it.
    import hiergraph.graph.infomax  # noqa: F401

    with threadpool_limits(1):
        for seed in arguments.seeds:
            for name in arguments.cases:
                run(name, arguments.methods, seed)
    report()
