"""The fixed downstream model, its loss, and the gain that a code brings it.

Targets are numbers here: 0/1, or 0 to k - 1 for k classes. Predictions have shape (n_rows,), or
(n_rows, k) for k classes, and are on the target's scale.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xgboost as xgb
from scipy.special import xlogy

from hiergraph.blend.families import FAMILIES
from hiergraph.evaluation.splits import Split
from hiergraph.frames import Floats, Ints

LOSSES = {
    "binary": "log_loss",
    "multiclass": "log_loss",
    "regression": "squared_error",
    "count": "poisson_deviance",
}
_TREES = {"max_depth": 4, "eta": 0.05, "min_child_weight": 20, "subsample": 0.8}
_ROUNDS = 200
MOST_CATEGORIES = 100
_TINY = 1e-7


def is_quantity(column: pd.Series) -> bool:
    """Whether the column holds numbers or dates, rather than labels."""
    return pd.api.types.is_numeric_dtype(column) or column.dtype.kind in "mM"


def one_hot(frame: pd.DataFrame) -> np.ndarray:
    """A float32 matrix: numbers as they are, dates as days, text as flags of its top 100 values."""
    parts = [np.empty((len(frame), 0), np.float32)]
    for _, column in frame.items():
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0, tz=column.dt.tz)
        if column.dtype.kind == "m":
            column = column / pd.Timedelta(days=1)
        if is_quantity(column):
            values = column.to_numpy(np.float64, na_value=np.nan)
            parts.append(np.where(np.isinf(values), np.nan, values.clip(-1e38, 1e38))[:, None])
        else:
            index, _ = pd.factorize(column, sort=True)
            common = np.argsort(-np.bincount(index[index >= 0]), kind="stable")[:MOST_CATEGORIES]
            parts.append(index[:, None] == np.sort(common))
    return np.hstack(parts, dtype=np.float32)


class Trees:
    """XGBoost with 200 trees of depth 4, rate 0.05, ``min_child_weight`` 20, ``subsample`` 0.8.

    Given validation rows, it learns at twice the rate and stops where their loss is lowest.
    """

    def __init__(self, task: str, n_classes: int = 2, random_state: int = 0) -> None:
        self.settings: dict[str, Any] = {**_TREES, "objective": FAMILIES[task].objective}
        self.settings["seed"] = random_state
        if task == "multiclass":
            self.settings["num_class"] = n_classes

    def fit(
        self, X: np.ndarray, y: Any, validation: tuple[np.ndarray, Any] | None = None
    ) -> "Trees":
        rows = xgb.QuantileDMatrix(_padded(X), y)
        if validation is None:
            self.booster_ = xgb.train(self.settings, rows, _ROUNDS)
        else:
            self.booster_ = xgb.train(
                {**self.settings, "eta": 2 * _TREES["eta"]},
                rows,
                _ROUNDS,
                evals=[(xgb.DMatrix(_padded(validation[0]), validation[1]), "validation")],
                callbacks=[xgb.callback.EarlyStopping(rounds=15, save_best=True)],
                verbose_eval=False,
            )
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.booster_.inplace_predict(_padded(X))

    def shap(self, X: np.ndarray) -> np.ndarray:
        """Each column's SHAP value on the link scale; for the last class, if there are several."""
        values = self.booster_.predict(xgb.DMatrix(X), pred_contribs=True)
        return (values[:, -1] if values.ndim == 3 else values)[:, :-1]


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


def pooled_loss(
    predict: Callable[[Ints, Ints], Any], y: Any, task: str, splits: Iterable[Split]
) -> pd.Series:
    """The mean loss over all splits' ``seen`` and ``unseen`` rows.

    ``predict(train, test)`` fits on the rows at the first positions and predicts the second.
    """
    seen, unseen = [], []
    for split in splits:
        loss = row_loss(task, np.asarray(y)[split.test], predict(split.train, split.test))
        seen.append(loss[: len(split.seen)])
        unseen.append(loss[len(split.seen) :])
    return pd.Series({"seen": np.concatenate(seen).mean(), "unseen": np.concatenate(unseen).mean()})


def gain(loss: Any, baseline: Any) -> Any:
    """The percentage of the baseline's loss that is removed; below zero, harm was done."""
    return 100 * (1 - loss / baseline)


def _padded(X: np.ndarray) -> np.ndarray:
    """XGBoost needs a column, even to predict the mean."""
    return X if X.shape[1] else np.zeros((len(X), 1), np.float32)
