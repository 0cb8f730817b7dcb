"""Know a row's copies again, so that they can share a fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hiergraph.core.frames import Ints, sample_rows

_SAMPLE = 20_000
_ODD = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(X: np.ndarray, codes: Sequence[Ints]) -> Any:
    """A hash of each row's predictors and codes; None if equal rows need not be copies.

    The predictors must tell rows apart, also within a code. Otherwise most rows of a code would
    share a fold.
    """
    if not X.shape[1]:
        return None
    rows = sample_rows(len(X), _SAMPLE)
    sample, nodes = X[rows], [node[rows] for node in codes]
    alike = _hashed(sample, [])
    if _equal_pairs(alike) > len(sample) ** 2 / 100:
        return None
    if any(_equal_pairs(_hashed(sample, [node])) > 0.35 * _equal_pairs(node) for node in nodes):
        return None
    return _hashed(X, codes)


def _hashed(X: np.ndarray, nodes: Sequence[Ints]) -> Any:
    hashes = np.zeros(len(X), np.uint64)
    for column in (*(node.astype(np.uint32) for node in nodes), *X.T.view(np.uint32)):
        hashes += column
        hashes *= _ODD
    return hashes ^ hashes >> np.uint64(32)


def _equal_pairs(values: Any) -> int:
    sizes = np.bincount(pd.factorize(values)[0])
    return int(sizes @ (sizes - 1))
