"""The fixed downstream model.

Targets are numbers here: 0/1, or 0 to k - 1 for k classes. Predictions have shape (n_rows,), or
(n_rows, k) for k classes, and are on the target's scale.
"""

from typing import Any

import numpy as np
import xgboost as xgb

from hiergraph.core.tasks import TASKS

_TREES = {"max_depth": 4, "eta": 0.05, "min_child_weight": 20, "subsample": 0.8}
_ROUNDS = 200


class Trees:
    """XGBoost with 200 trees of depth 4, rate 0.05, ``min_child_weight`` 20, ``subsample`` 0.8.

    Given validation rows, it learns at twice the rate and stops where their loss is lowest.
    """

    def __init__(self, task: str, n_classes: int = 2, random_state: int = 0) -> None:
        self.settings: dict[str, Any] = {**_TREES, "objective": TASKS[task].objective}
        self.settings["seed"] = random_state
        if task == "multiclass":
            self.settings["num_class"] = n_classes

    def fit(
        self,
        X: np.ndarray,
        y: Any,
        validation: tuple[np.ndarray, Any] | None = None,
        weight: Any = None,
        exposure: Any = None,
    ) -> Trees:
        """Neither the unit of ``weight`` nor that of ``exposure`` changes the trees.

        Weights are scaled to a mean of 1. With an exposure, ``y`` is a rate per unit of it; their
        product, in which a leaf's size is measured, has no such unit.
        """
        weight = None if weight is None else weight / weight.mean()
        if exposure is not None:
            weight = exposure if weight is None else weight * exposure
        rows = xgb.QuantileDMatrix(_padded(X), y, weight=weight)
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


def _padded(X: np.ndarray) -> np.ndarray:
    """XGBoost needs a column, even to predict the mean."""
    return X if X.shape[1] else np.zeros((len(X), 1), np.float32)
