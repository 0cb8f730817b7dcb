"""Boosted trees for several folds side by side: one XGBoost model, with an output for each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import xgboost as xgb

from hiergraph.core.frames import Floats


@dataclass(frozen=True)
class FoldTrees:
    """Fitted trees with ``n_folds * n_outputs`` targets, as the bytes of XGBoost's own format."""

    model: np.ndarray
    n_folds: int
    n_outputs: int

    def predict(self, X: np.ndarray) -> Floats:
        """Shape (n_outputs, n_rows): the mean of the folds' margins."""
        margins = self._booster.inplace_predict(X, predict_type="margin", validate_features=False)
        return margins.reshape(len(X), self.n_folds, self.n_outputs).mean(axis=1, dtype=float).T

    @cached_property
    def _booster(self) -> Any:
        return xgb.Booster(model_file=bytearray(self.model))


class Boosting:
    """Trees in training. ``margin`` has shape (n_folds, n_outputs, n_rows)."""

    def __init__(
        self,
        X: np.ndarray,
        categorical: Any,
        weight: Floats,
        shape: tuple[int, int],
        settings: Mapping[str, Any],
    ) -> None:
        targets = shape[0] * shape[1]
        self.rows = xgb.QuantileDMatrix(
            X,
            np.zeros((len(X), targets), np.float32),
            weight=weight,
            feature_types=np.where(categorical, "c", "q").tolist(),
            enable_categorical=True,
            max_bin=settings["max_bin"],
        )
        # One category against the rest: sets of categories would be learned by heart.
        fixed = {"base_score": 0, "num_target": targets, "max_cat_to_onehot": 2**20}
        self.booster = xgb.Booster({**settings, **fixed}, [self.rows])
        self.margin: Floats = np.zeros((*shape, len(X)))
        self.rounds = 0

    def grow(self, derivatives: Callable[[Floats], tuple[Floats, Floats]]) -> None:
        """Add a tree to each fold and output, given the log-likelihood's derivatives."""
        slope, curvature = (
            np.ascontiguousarray(part.reshape(-1, part.shape[-1]).T, np.float32)
            for part in derivatives(self.margin)
        )
        self.booster.boost(self.rows, self.rounds, grad=-slope, hess=curvature)
        self.rounds += 1
        margins = self.booster.predict(self.rows, output_margin=True, validate_features=False)
        self.margin = np.ascontiguousarray(margins.T, np.float64).reshape(self.margin.shape)

    def importance(self) -> Floats:
        """Each column's total gain."""
        gain = self.booster.get_score(importance_type="total_gain")
        return np.array([np.sum(gain.get(f"f{j}", 0)) for j in range(self.rows.num_col())])

    def fitted(self, rounds: int | None = None) -> FoldTrees | None:
        """The first ``rounds`` trees, by default all, without the training rows."""
        rounds = self.rounds if rounds is None else rounds
        if not rounds:
            return None
        model = np.frombuffer(self.booster[:rounds].save_raw("ubj"), np.uint8)
        return FoldTrees(model, *self.margin.shape[:2])
