"""CorrelationEncoder's two solvers on the freight data; write results/correlation.csv.

    OMP_NUM_THREADS=1 python scripts/benchmarks/correlation.py

The target is freight cost per kilogram. `exact` and `annealing` are correlations on the training
rows; `cross_fitted` is the unweighted one that `fit_transform` reaches on rows it left out.
"""

import os
from functools import partial
from pathlib import Path

import pandas as pd
from reporting import write
from timing import once, seconds

from hiergraph import CorrelationEncoder

COLUMNS = ["shipment_mode", "product_group", "country", "vendor", "manufacturing_site"]


def compare(X, y, balanced):
    (column,) = X.columns
    exact = CorrelationEncoder(balanced=balanced)
    annealed = CorrelationEncoder(balanced=balanced, solver="annealing")
    fast, slow = seconds(partial(exact.fit, X, y)), once(partial(annealed.fit, X, y))
    return {
        "column": column,
        "categories": len(exact.encodings_[column]),
        "balanced": balanced,
        "exact": exact.correlations_[column],
        "annealing": annealed.correlations_[column],
        "shortfall": f"{exact.correlations_[column] - annealed.correlations_[column]:.1e}",
        "cross_fitted": exact.fit_transform(X, y)[column].corr(y),
        "exact_ms": 1e3 * fast,
        "annealing_ms": 1e3 * slow,
        "speed_up": round(slow / fast),
    }


if __name__ == "__main__":
    freight = pd.read_parquet(Path(os.environ["HIERGRAPH_DATA"], "tabular", "freight.parquet"))
    y = freight["freight_cost_usd"] / freight["weight_kilograms"]
    rows = [compare(freight[[name]], y, balanced) for name in COLUMNS for balanced in (False, True)]
    write(rows, "correlation.csv")
