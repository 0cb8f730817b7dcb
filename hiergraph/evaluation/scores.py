"""Metrics of held-out predictions, with intervals that resample codes, not rows.

Every metric is a function of sums per code, so one matrix product gives all resamples at once.
All methods meet the same resamples, which makes their differences paired.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from sklearn.metrics import average_precision_score

from hiergraph.core.frames import Floats, Ints
from hiergraph.core.tasks import TASKS, gain, row_loss

BASELINE = "no code"
SPLITS = ("seen", "rare", "unseen")
RARE_BELOW = 20
_COUNT_EDGES = (0, 1, 2, 5, 20, 100)
# Resampling fewer codes than this would give a band a falsely narrow interval.
_FEWEST_CODES = 3
_RESAMPLES = 1000
# More codes than this are resampled in random bundles, which leaves a sum's variance as it is.
_MOST_BUNDLES = 2000
_SCORE_BINS = 200


class Estimate(NamedTuple):
    """A value and its interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Floats, confidence: float = 0.95) -> Estimate:
        """From the value on the data itself, followed by its values on the resamples."""
        tail = (1 - confidence) / 2
        return cls(float(draws[0]), *np.nanquantile(draws, [tail, 1 - tail]).tolist())

    @property
    def sign(self) -> int:
        """1 or -1 if the interval lies above or below zero, else 0."""
        return int(self.low > 0) - int(self.high < 0)


@dataclass(frozen=True)
class HeldOut:
    """The test rows of all splits, end to end, and what each (method, model) predicted for them.

    ``count`` is the number of training rows that the row's code had in that split.
    """

    y: np.ndarray
    code: Ints
    count: Ints
    unseen: np.ndarray
    predictions: Mapping[tuple[str, str], np.ndarray]


class Scores:
    """Every metric of every method, on the data and on 1,000 resamples of the codes.

    Attributes
    ----------
    draws : dict
        From (method, model, split, metric) to an array: the value, then the resampled values.
    sizes : dict
        From split to its numbers of test rows and of codes.
    """

    def __init__(self, held_out: HeldOut, task: str, random_state: int = 0) -> None:
        self.held_out, self.task = held_out, task
        rng = np.random.default_rng(random_state)
        n_codes = int(held_out.code.max()) + 1
        n = min(n_codes, _MOST_BUNDLES)
        self._bundle = (rng.permutation(n_codes) % n)[held_out.code]
        self._weights = np.vstack([np.ones(n), rng.multinomial(n, np.full(n, 1 / n), _RESAMPLES)])
        seen = ~held_out.unseen
        rare = seen & (held_out.count < RARE_BELOW)
        self.draws: dict[tuple[str, str, str, str], Floats] = {}
        self.sizes: dict[str, tuple[int, int]] = {}
        self._rows: dict[str, Ints] = {}
        for split, rows in zip(SPLITS, (seen, rare, held_out.unseen), strict=True):
            if rows.any():
                self.sizes[split] = int(rows.sum()), len(np.unique(held_out.code[rows]))
                self._rows[split] = np.flatnonzero(rows)
                self._measure(split, self._rows[split])

    def table(self) -> pd.DataFrame:
        """One row per method, model, split and metric, with a 95% interval."""
        order = {pair: i for i, pair in enumerate(self.held_out.predictions)}
        keys = sorted(self.draws, key=lambda key: order[key[:2]])
        return pd.DataFrame(
            [(*key, *Estimate.of(self.draws[key]), *self.sizes[key[2]]) for key in keys],
            columns=["method", "model", "split", "metric", *Estimate._fields, "rows", "codes"],
        )

    def difference(
        self,
        method: str,
        other: str,
        split: str,
        *,
        model: str = "xgboost",
        metric: str = "gain",
        confidence: float = 0.95,
    ) -> Estimate:
        """How far ``method`` scores above ``other``, on the same rows and resamples."""
        first, second = (self.draws[name, model, split, metric] for name in (method, other))
        return Estimate.of(first - second, confidence)

    def residual_covariance(
        self, method: str, other: str, split: str, confidence: float = 0.95
    ) -> Estimate:
        """Whether ``method``'s value predicts the errors of the model on ``other``'s value.

        It is the mean of ``(value - other value) * (y - other's prediction)``. Trees gain or lose
        a little by luck from any new column; this score has no such luck in it.
        """
        rows, predictions = self._rows[split], self.held_out.predictions
        change = predictions[method, "alone"][rows] - predictions[other, "alone"][rows]
        y = self.held_out.y[rows]
        truth = np.eye(change.shape[1])[y] if self.task == "multiclass" else y
        agreement = change * (truth - predictions[other, "xgboost"][rows])
        return Estimate.of(self._mean(agreement.reshape(len(y), -1).sum(axis=1), rows), confidence)

    def gain_by_count(self, model: str = "xgboost") -> pd.DataFrame:
        """Each method's gain in bands of the code's number of training rows; 0 is unseen."""
        band = np.digitize(self.held_out.count, _COUNT_EDGES) - 1
        methods = [method for method, used in self.held_out.predictions if used == model]
        records = []
        for position in np.unique(band):
            low, *above = _COUNT_EDGES[position : position + 2]
            label = f"{low}+" if not above else f"{low}–{above[0] - 1}" if low > 1 else str(low)
            rows = np.flatnonzero(band == position)
            if len(np.unique(self.held_out.code[rows])) < _FEWEST_CODES:
                continue
            loss = {method: self._loss(method, model, rows) for method in methods}
            records += [
                (method, label, *Estimate.of(gain(loss[method], loss[BASELINE])), len(rows))
                for method in methods
            ]
        return pd.DataFrame(records, columns=["method", "training rows", *Estimate._fields, "rows"])

    def _measure(self, split: str, rows: Ints) -> None:
        y = self.held_out.y[rows]
        losses = {pair: self._loss(*pair, rows) for pair in self.held_out.predictions}
        for (method, model), predictions in self.held_out.predictions.items():
            loss = losses[method, model]
            metrics = {TASKS[self.task].loss: loss, "gain": gain(loss, losses[BASELINE, model])}
            if self.task == "binary" and y.any():
                metrics["pr_auc"] = self._pr_auc(y, predictions[rows], rows)
            if self.task != "multiclass":
                error = predictions[rows] - y
                metrics["rmse"] = np.sqrt(self._mean(error**2, rows))
                metrics["bias"] = self._mean(error, rows)
            for metric, draws in metrics.items():
                self.draws[method, model, split, metric] = draws

    def _loss(self, method: str, model: str, rows: Ints) -> Floats:
        predicted = self.held_out.predictions[method, model][rows]
        # The floor keeps a gain defined where the baseline is perfect.
        return self._mean(row_loss(self.task, self.held_out.y[rows], predicted), rows).clip(1e-300)

    def _mean(self, values: Floats, rows: Ints) -> Floats:
        bundle, n = self._bundle[rows], self._weights.shape[1]
        totals, counts = np.bincount(bundle, values, n), np.bincount(bundle, minlength=n)
        with np.errstate(invalid="ignore"):
            return (self._weights @ totals) / (self._weights @ counts)

    def _pr_auc(self, y: np.ndarray, predicted: np.ndarray, rows: Ints) -> Floats:
        """Average precision. It is exact on the data; resamples move it as they move its bins."""
        edges = np.quantile(predicted, np.linspace(0, 1, _SCORE_BINS + 1)[1:-1])
        cells = (self._bundle[rows], len(edges) - edges.searchsorted(predicted))
        shape = (self._weights.shape[1], _SCORE_BINS)
        hits, flagged = (
            self._weights @ coo_array((values, cells), shape).toarray()
            for values in (y.astype(float), np.ones(len(y)))
        )
        precision = hits.cumsum(axis=1) / flagged.cumsum(axis=1).clip(1)
        with np.errstate(invalid="ignore"):
            binned = (precision * hits).sum(axis=1) / hits.sum(axis=1)
        return binned - binned[0] + average_precision_score(y, predicted)
