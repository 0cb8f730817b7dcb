"""The loss of a prediction for each kind of target, and the gain over a baseline."""

from typing import Any

import numpy as np
from scipy.special import xlogy

from hiergraph.core.frames import Floats

LOSSES = {
    "binary": "log_loss",
    "multiclass": "log_loss",
    "regression": "squared_error",
    "count": "poisson_deviance",
}
_TINY = 1e-7


def row_loss(task: str, y: Any, predicted: Any) -> Floats:
    """Each row's log loss, squared error or Poisson deviance."""
    y, predicted = np.asarray(y), np.asarray(predicted, np.float64)
    if task == "regression":
        return (y - predicted) ** 2
    if task == "count":
        mean = predicted.clip(_TINY)
        return 2 * (xlogy(y, y / mean) - y + mean)
    if task == "binary":
        chance = np.where(y == 1, predicted, 1 - predicted)
    else:
        chance = predicted[np.arange(len(y)), y.astype(int)]
    return -np.log(chance.clip(_TINY))


def gain(loss: Any, baseline: Any) -> Any:
    """The percentage of the baseline's loss that is removed; below zero, harm was done."""
    return 100 * (1 - loss / baseline)
