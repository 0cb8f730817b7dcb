"""The most that a code could be worth, from the errors of the model that lacks it.

An encoder that finds nothing returns a constant, and so gains exactly nothing, however weak the
evidence. To rule an effect out takes a bound on its size.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hiergraph.core.frames import Floats, Ints
from hiergraph.core.tasks import TASKS, row_loss
from hiergraph.evaluation.scores import BASELINE, HeldOut

# Twice the log-likelihood that a variance may lose, or zero must lose: 99%, on one side.
_CLEAR = 5.41
# The effects' variance, as a share of a row's.
_SHARES = np.append(0, np.geomspace(1e-7, 1, 120))[:, None]


def ceiling(held_out: HeldOut, task: str, levels: Sequence[Ints], first: Ints) -> float:
    """An upper bound on the gain, in percent; infinite if some level clearly has an effect.

    ``levels`` has each row's node on each level, and ``first`` its first copy, for the whole table.
    """
    once = held_out.unseen | (held_out.period is not None)
    rows, weight = held_out.rows[once], held_out.weight[once]
    y, predicted = held_out.y[once], held_out.predictions[BASELINE, "xgboost"][once].astype(float)
    loss = weight @ row_loss(task, y, predicted) * (2 if TASKS[task].power is None else 1)
    errors = held_out.centred(held_out.truth[once] - predicted.reshape(len(y), -1), once)
    variances = TASKS[task].variance(predicted.reshape(len(y), -1)).clip(1e-9)
    _, head, copy = np.unique(first[rows], return_index=True, return_inverse=True)
    removed = 0.0
    for error, variance in zip(errors.T, variances.T, strict=True):
        terms = (weight * error, weight * variance, weight * np.sqrt(variance))
        sums = [np.bincount(copy, term) for term in terms]
        nodes = (pd.factorize(level[rows[head]])[0] for level in levels)
        removed += max(_most_removed(node, len(first) / len(rows), *sums) for node in nodes)
    return 100 * removed / loss if loss else 0.0


def _most_removed(
    node: Ints, scale: float, error: Floats, curvature: Floats, spread: Floats
) -> float:
    """The deviance that a node's effect removes, at the largest variance that the rows allow.

    With effects of variance ``t``, a node's errors sum to a variance of ``noise + t * pairs``. A
    table ``scale`` times as large as these rows learns a share ``credibility`` of each effect.
    """
    if not (dispersion := np.mean((error / spread) ** 2)):
        return 0.0
    size, noise = np.bincount(node, curvature), dispersion * np.bincount(node, spread**2)
    pairs = (size**2 - np.bincount(node, curvature**2)).clip(0)
    t = _SHARES * noise.sum() / (curvature @ curvature)
    total = noise + t * pairs
    deviance = (np.log(total) + np.bincount(node, error) ** 2 / total).sum(axis=1)
    allowed = deviance <= deviance.min() + _CLEAR
    if not allowed[0]:
        return np.inf
    most = t[allowed].max()
    credibility = most * scale * size**2 / (most * scale * size**2 + noise)
    return float(most * size @ credibility)
