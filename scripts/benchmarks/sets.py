"""Several codes in a row: accuracy on simulated and real lists, and growth with their codes.

Writes results/sets.md. Needs HIERGRAPH_DATA.
"""

import time
import warnings

import numpy as np
import pandas as pd
from model_cases import DATA, Case
from reporting import RESULTS, machine, markdown
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

from hiergraph import BlendEncoder, BlendRegressor, CodeSet, Hierarchy

CODES = {"codes": Hierarchy.from_prefixes([1, 2, 3])}


def simulated(n_rows: int, per_row: int) -> tuple[pd.DataFrame, csr_array, np.ndarray, np.ndarray]:
    """Lists of long-tailed codes, the same as flags, the sums of their effects, and a target."""
    rng, number = np.random.default_rng(0), np.arange(1000, 6000)
    effect = sum(rng.normal(0, 0.25, 6000)[number // 10**k] for k in range(4))
    chance = rng.permutation(1 / np.arange(1, 5001))
    row = np.repeat(np.arange(n_rows), 1 + rng.poisson(per_row - 1, n_rows))
    flags = csr_array(
        (np.ones(len(row)), (row, rng.choice(5000, len(row), p=chance / chance.sum())))
    )
    flags.resize(n_rows, 5000)
    flags = flags.sign()
    X = pd.DataFrame({"codes": np.split(number[flags.indices], flags.indptr[1:-1])})
    return X, flags, flags @ effect, rng.normal(flags @ effect, 0.5)


def accuracy() -> str:
    X, flags, truth, y = simulated(40_000, 4)
    known, new = slice(20_000), slice(20_000, None)
    ridges = (Ridge(alpha).fit(flags[known], y[known]) for alpha in (0.3, 1, 3, 10))
    # The ridge gets the penalty that is best on the test rows.
    best = min(
        (ridge.predict(flags[new]) for ridge in ridges), key=lambda p: np.var(p - truth[new])
    )
    own = BlendEncoder(CODES).fit(X[known], y[known]).transform(X[new])["codes"].to_numpy()
    count, lines = flags[known].sum(axis=0), []
    kinds = {"Any": count >= 0, "Rare: 1 to 4 rows": (count > 0) & (count < 5), "New": count == 0}
    for name, predicted in {"`BlendEncoder`": own, "Ridge on flags": best}.items():
        errors = {
            kind: f"{np.mean((predicted - truth[new])[flags[new] @ codes > 0] ** 2):.3f}"
            for kind, codes in kinds.items()
        }
        correlation = f"{np.corrcoef(predicted, truth[new])[0, 1]:.3f}"
        lines.append({"Method": name, "Correlation": correlation, **errors})
    return markdown(pd.DataFrame(lines))


def growth() -> str:
    lines = []
    for n_rows, per_row in ((20_000, 4), (200_000, 4), (20_000, 40)):
        X, flags, _, y = simulated(n_rows, per_row)
        start = time.process_time()
        BlendEncoder(CODES).fit_transform(X, y)
        lines.append([f"{n_rows:,}", f"{flags.nnz:,}", f"{time.process_time() - start:.1f}"])
    return markdown(pd.DataFrame(lines, columns=["Rows", "Codes in rows", "CPU seconds"]))


def songs() -> str:
    case = Case.load("spotify")
    X = case.X.assign(subgenres=pd.read_parquet(DATA / "models" / "spotify.parquet")["subgenres"])
    single, listed = dict.fromkeys(case.levels), {"subgenres": CodeSet(delimiter=",")}
    lines = []
    for name, (codes, rows) in {
        "The four codes": (single, case.X),
        "The four codes and the list": (single | listed, X),
        "No code": ({}, case.X.drop(columns=case.levels)),
        "The list alone": (listed, X.drop(columns=case.levels)),
    }.items():
        model, losses = BlendRegressor(codes, progress=False), []
        for train, test in case.splits:
            predicted = model.fit(rows.iloc[train], case.y[train]).predict(rows.iloc[test])
            losses.append(np.mean((predicted - case.y[test]) ** 2))
        lines.append({"Beside the predictors": name, "Squared error": f"{np.mean(losses):.5f}"})
    return markdown(pd.DataFrame(lines))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*no known ancestor")
    (RESULTS / "sets.md").write_text(f"""# Several codes in a row

From `OMP_NUM_THREADS=1 python scripts/benchmarks/sets.py`, on {machine()}.

## Simulated additive effects

20,000 training rows with about four of 5,000 codes each, on four levels. The figures are the test
rows' correlation with the true sum, and the squared error against it of rows with such a code.

{accuracy()}

## Growth of `fit_transform`

{growth()}

## Spotify's subgenres

`BlendRegressor` on the five folds of the [whole-model case](models.md).

{songs()}
""")
