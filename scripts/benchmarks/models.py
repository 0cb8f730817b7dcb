"""The leaderboard of whole models: test loss and CPU seconds, fold by fold, on one thread.

Runs the chosen methods, replaces their rows in results/models.csv, and rewrites results/models.md
from all rows. Needs HIERGRAPH_DATA, the `peers` extra and, for CatBoost, CATBOOST_PYTHON.
"""

import argparse
import warnings
from functools import partial

import catboost_job
import model_cases
import pandas as pd
from model_cases import CASES, Case
from reporting import RESULTS, machine, markdown, replace_row
from threadpoolctl import threadpool_limits

from hiergraph import BlendClassifier, BlendRegressor, Hierarchy
from hiergraph.core.tasks import row_loss


def ours(case: Case, train, test, **settings):
    codes = {code[-1]: Hierarchy.from_columns(code[:-1]) for code in case.codes}
    kind = BlendClassifier if case.task == "binary" else BlendRegressor
    model = kind(codes, progress=False, **settings).fit(case.X.iloc[train], case.y[train])
    rows = case.X.iloc[test]
    return model.predict_proba(rows)[:, 1] if case.task == "binary" else model.predict(rows)


TREES = {
    "hiergraph": ours,
    "CatBoost": model_cases.catboost,
    "scikit-learn + XGBoost": model_cases.scikit_learn,
    "GPBoost": model_cases.gpboost,
}
LINEAR = {
    "hiergraph, linear": partial(ours, base="linear"),
    "GPBoost, linear": model_cases.mixed_model,
}


def run(name: str, method: str, folds: list[int] | None) -> None:
    case = Case.load(name)
    for fold in folds or range(len(case.splits)):
        train, test = case.splits[fold]
        start = catboost_job.cpu_seconds()
        predicted = (TREES | LINEAR)[method](case, train, test)
        row = {"case": name, "method": method, "fold": fold}
        row["seconds"] = round(catboost_job.cpu_seconds() - start, 2)
        row["loss"] = float(f"{row_loss(case.task, case.y[test], predicted).mean():.6g}")
        replace_row("models.csv", row, ["case", "method", "fold"])


def table(rows: pd.DataFrame, methods: dict) -> str:
    """Loss (CPU seconds) by case, as means over the folds that all its ``methods`` have run."""
    lines = []
    for name in CASES:
        own = rows[(rows["case"] == name) & rows["method"].isin(methods)]
        own = own[own.groupby("fold")["method"].transform("size") == own["method"].nunique()]
        if own["method"].nunique() > 1:
            means = own.groupby("method")[["loss", "seconds"]].mean()
            cells = means["loss"].map("{:#.4g}".format)
            cells = cells.mask(means["loss"] == means["loss"].min(), "**" + cells + "**")
            cells += means["seconds"].map(" ({:.1f})".format)
            lines.append({"Case": name, "Folds": own["fold"].nunique(), **cells})
    return markdown(
        pd.DataFrame(lines, columns=["Case", "Folds", *methods], dtype=object).fillna("")
    )


def report() -> None:
    rows = pd.read_csv(RESULTS / "models.csv")
    (RESULTS / "models.md").write_text(f"""# Whole models

From `python scripts/benchmarks/models.py`, on one thread ({machine()});
[benchmarks](../docs/benchmarks.md#whole-models) gives the protocol. Each figure is the mean test
loss, squared error or log loss, with the CPU seconds of a fold's fit and prediction in brackets.

{table(rows, ["hiergraph", "CatBoost", "scikit-learn + XGBoost"])}

## Beside GPBoost

It takes many minutes a fold, so it ran with `--folds 0`.

{table(rows, ["hiergraph", "GPBoost"])}

## Linear mixed models

{table(rows, list(LINEAR))}
""")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", default=list(CASES), choices=list(CASES))
    parser.add_argument("--methods", nargs="*", default=list(TREES), choices=[*TREES, *LINEAR])
    parser.add_argument("--folds", nargs="*", type=int)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*no known ancestor|.*only in format|.*looks like a leak")
    # Imported now, so that no method's time includes it.
    import gpboost  # noqa: F401

    with threadpool_limits(1):
        for name in arguments.cases:
            for method in arguments.methods:
                run(name, method, arguments.folds)
    report()
