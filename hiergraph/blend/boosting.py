"""Boosted trees for several folds side by side: one XGBoost model, with an output for each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import xgboost as xgb

from hiergraph.core.frames import Floats

# The derivatives of this many rows are worked out within the processor's cache.
_BLOCK = 8192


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
    """Trees in training, for a ``shape`` of (n_folds, n_outputs)."""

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
        self.shape, self.rounds = shape, 0
        # As XGBoost gives and takes them: a column for each target.
        self._margin, self._gradient, self._curvature = np.zeros((3, len(X), targets), np.float32)

    def margin(self, rows: slice = slice(None)) -> Floats:
        """Shape (n_folds, n_outputs, n_rows)."""
        return np.ascontiguousarray(self._margin[rows].T, np.float64).reshape(*self.shape, -1)

    def grow(self, derivatives: Callable[[Floats, slice], tuple[Floats, Floats]]) -> None:
        """Add a tree to each fold and output.

        ``derivatives`` gives those of the log-likelihood, from some rows' margins and their slice.
        """
        size, targets = self._margin.shape
        for rows in (slice(start, start + _BLOCK) for start in range(0, size, _BLOCK)):
            slope, curvature = derivatives(self.margin(rows), rows)
            self._gradient[rows].T[:] = -slope.reshape(targets, -1)
            self._curvature[rows].T[:] = curvature.reshape(targets, -1)
        self.booster.boost(self.rows, self.rounds, grad=self._gradient, hess=self._curvature)
        self.rounds += 1
        margins = self.booster.predict(self.rows, output_margin=True, validate_features=False)
        self._margin = margins.reshape(size, targets)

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
        return FoldTrees(model, *self.shape)
