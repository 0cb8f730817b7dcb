"""Know a row's copies again, so that they can share a fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hiergraph.core.frames import sample_rows
from hiergraph.hierarchy.rows import Rows

_SAMPLE = 20_000
_ODD = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(X: np.ndarray, codes: Sequence[Rows]) -> Any:
    """A hash of each row's predictors and codes; None if equal rows need not be copies.

    It takes a predictor that tells rows apart: one with a value for every twenty rows or fewer, and
    that is more than a property of a code. Otherwise most rows of a code would share a fold.
    """
    rows = sample_rows(len(X), _SAMPLE)
    sample = X[rows]
    most = max((len(pd.unique(column)) for column in sample.T), default=0)
    n_codes = min((len(pd.unique(code.node[rows])) for code in codes), default=0)
    if most < max(len(sample) / 20, 1.2 * n_codes, 20):
        return None
    hashes = np.zeros(len(X), np.uint64)
    for column in (*(code.node.astype(np.uint32) for code in codes), *X.T.view(np.uint32)):
        hashes += column
        hashes *= _ODD
    return hashes ^ hashes >> np.uint64(32)
