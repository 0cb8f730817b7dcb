"""Metrics of held-out predictions, with intervals that resample codes, not rows.

Every metric is a function of sums per code, so one matrix product gives all resamples at once.
All methods meet the same resamples, which makes their differences paired.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from sklearn.metrics import confusion_matrix_at_thresholds

from hiergraph.core.frames import Floats, Ints
from hiergraph.core.tasks import TASKS, gain, row_loss

BASELINE = "no code"
RARE_BELOW = 20
_COUNT_EDGES = (0, 1, 2, 5, 20, 100)
# Resampling fewer codes than this would give a band a falsely narrow interval.
_FEWEST_CODES = 3
_FEWEST_NEW_CODES = 5
_RESAMPLES = 1000
# More codes than this are resampled in random bundles, which leaves a sum's variance as it is.
_MOST_BUNDLES = 2000
_SCORE_BINS = 200
_CALIBRATION_BINS = 10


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

    Attributes
    ----------
    count : ndarray
        The number of training rows that the row's code had in that split.
    values : dict
        What a method makes of the row's code itself, per unit of exposure.
    rows : ndarray
        Each row's position in the table.
    period : ndarray or None
        Each row's split, where those are later rows.
    """

    y: np.ndarray
    code: Ints
    count: Ints
    unseen: np.ndarray
    predictions: Mapping[tuple[str, str], np.ndarray]
    values: Mapping[str, np.ndarray] = field(default_factory=dict)
    rows: Any = None
    period: Ints | None = None
    sample_weight: Floats | None = None
    exposure: Floats | None = None

    @cached_property
    def weight(self) -> Floats:
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    @cached_property
    def truth(self) -> Floats:
        """``y`` with a column for each column of a prediction."""
        predicted = next(iter(self.predictions.values()))
        return self.y[:, None] if predicted.ndim == 1 else np.eye(predicted.shape[1])[self.y]

    def value(self, method: str) -> Floats:
        return self.values[method].reshape(len(self.y), -1).astype(float)

    def centred(self, columns: Floats, rows: Any) -> Floats:
        """Columns over ``rows``, less their mean in each period. No code earns a drift of all."""
        weight = self.weight[rows]
        period = np.zeros(len(weight), int) if self.period is None else self.period[rows]
        means = [np.bincount(period, weight * column) for column in columns.T]
        return columns - np.transpose(means)[period] / np.bincount(period, weight)[period, None]


class Scores:
    """Every metric of every method, on the data and on 1,000 resamples of the codes.

    Attributes
    ----------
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
        splits = {"seen": seen, "rare": seen & (held_out.count < RARE_BELOW), "unseen": ~seen}
        if held_out.period is not None:
            # Later rows come in their true shares, and may bring too few new codes to resample.
            splits = {"all": seen | ~seen} | {
                split: rows
                for split, rows in splits.items()
                if len(np.unique(held_out.code[rows])) >= _FEWEST_NEW_CODES
            }
        self._losses: dict[tuple[str, str, str], Floats] = {}
        self.sizes: dict[str, tuple[int, int]] = {}
        self._rows: dict[str, Ints] = {}
        for split, rows in splits.items():
            if rows.any():
                self.sizes[split] = int(rows.sum()), len(np.unique(held_out.code[rows]))
                self._rows[split] = np.flatnonzero(rows)
                for pair in held_out.predictions:
                    self._losses[*pair, split] = self._loss(*pair, self._rows[split])

    @cached_property
    def draws(self) -> dict[tuple[str, str, str, str], Floats]:
        """From (method, model, split, metric) to the value, followed by the resampled values."""
        return {
            (*key, metric): draws
            for key in self._losses
            for metric, draws in self._measure(*key).items()
        }

    def table(self) -> pd.DataFrame:
        """One row per method, model, split and metric, with a 95% interval."""
        order = {pair: i for i, pair in enumerate(self.held_out.predictions)}
        keys = sorted(self.draws, key=lambda key: (key[3] == "auc", order[key[:2]]))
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
        first, second = (
            self._gain(name, model, split)
            if metric == "gain"
            else self.draws[name, model, split, metric]
            for name in (method, other)
        )
        return Estimate.of(first - second, confidence)

    def differences(self, reference: str) -> pd.DataFrame:
        """Every other method's gain and AUCs less those of ``reference``, with 95% intervals."""
        records = [
            (method, reference, split, metric, *gap)
            for method, model, split, metric in self.draws
            if model == "xgboost" and method != reference and metric in ("gain", "pr_auc", "auc")
            for gap in [self.difference(method, reference, split, metric=metric)]
        ]
        columns = ["method", "against", "split", "metric", *Estimate._fields]
        return pd.DataFrame(records, columns=columns)

    def residual_covariance(
        self, method: str, other: str, split: str, confidence: float = 0.95
    ) -> Estimate:
        """Whether ``method``'s value predicts the errors of the model on ``other``'s value.

        It is the covariance of ``value - other value`` and ``y - other's prediction``. Trees gain
        or lose a little by luck from any new column; this score has no such luck in it.
        """
        rows, held_out = self._rows[split], self.held_out
        change = (held_out.value(method) - held_out.value(other))[rows]
        predicted = held_out.predictions[other, "xgboost"][rows].reshape(change.shape)
        error = held_out.centred(held_out.truth[rows] - predicted, rows)
        agreement = (held_out.centred(change, rows) * error).sum(axis=1)
        return Estimate.of(self._mean(agreement, rows), confidence)

    def calibration(self, method: str) -> pd.DataFrame:
        """By tenth of the predictions, their mean and the actual one with its 95% interval.

        Means are per unit of exposure. Of several classes, they are about the last.
        """
        held_out, records = self.held_out, []
        exposure = np.ones(len(held_out.y)) if held_out.exposure is None else held_out.exposure
        y = held_out.truth[:, -1]
        predicted = held_out.predictions[method, "xgboost"].reshape(len(y), -1)[:, -1]
        for split in (split for split in ("seen", "unseen") if split in self._rows):
            rate = (predicted / exposure)[rows := self._rows[split]]
            edges = np.quantile(rate, np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS)
            for _, own in pd.Series(rows).groupby(edges.searchsorted(rate)):
                actual, expected, unit = (
                    self._mean(part[own], own) for part in (y, predicted, exposure)
                )
                mean = expected[0] / unit[0]
                records.append((method, split, mean, *Estimate.of(actual / unit), len(own)))
        columns = ["method", "split", "predicted", *Estimate._fields, "rows"]
        return pd.DataFrame(records, columns=columns)

    def gain_by_count(self) -> pd.DataFrame:
        """Each method's gain in bands of the code's number of training rows; 0 is unseen."""
        band = np.digitize(self.held_out.count, _COUNT_EDGES) - 1
        methods = [method for method, used in self.held_out.predictions if used == "xgboost"]
        records = []
        for position in np.unique(band):
            low, *above = _COUNT_EDGES[position : position + 2]
            label = f"{low}+" if not above else f"{low}–{above[0] - 1}" if low > 1 else str(low)
            rows = np.flatnonzero(band == position)
            if len(np.unique(self.held_out.code[rows])) < _FEWEST_CODES:
                continue
            loss = {method: self._loss(method, "xgboost", rows) for method in methods}
            records += [
                (method, label, *Estimate.of(gain(loss[method], loss[BASELINE])), len(rows))
                for method in methods
            ]
        return pd.DataFrame(records, columns=["method", "training rows", *Estimate._fields, "rows"])

    def _measure(self, method: str, model: str, split: str) -> dict[str, Floats]:
        rows = self._rows[split]
        y, predicted = self.held_out.y[rows], self.held_out.predictions[method, model][rows]
        metrics = {
            TASKS[self.task].loss: self._losses[method, model, split],
            "gain": self._gain(method, model, split),
        }
        if self.task == "binary" and y.any():
            metrics |= self._areas(y, predicted, rows)
        if self.task != "multiclass":
            metrics["rmse"] = np.sqrt(self._mean((predicted - y) ** 2, rows))
            metrics["bias"] = self._mean(predicted - y, rows)
        return metrics

    def _gain(self, method: str, model: str, split: str) -> Floats:
        return gain(self._losses[method, model, split], self._losses[BASELINE, model, split])

    def _loss(self, method: str, model: str, rows: Ints) -> Floats:
        predicted = self.held_out.predictions[method, model][rows]
        # The floor keeps a gain defined where the baseline is perfect.
        return self._mean(row_loss(self.task, self.held_out.y[rows], predicted), rows).clip(1e-300)

    def _mean(self, values: Floats, rows: Ints) -> Floats:
        bundle, n, weight = self._bundle[rows], self._weights.shape[1], self.held_out.weight[rows]
        totals, counts = np.bincount(bundle, weight * values, n), np.bincount(bundle, weight, n)
        with np.errstate(invalid="ignore"):
            return (self._weights @ totals) / (self._weights @ counts)

    def _areas(self, y: np.ndarray, predicted: np.ndarray, rows: Ints) -> dict[str, Floats]:
        """Average precision and AUC. Exact on the data; resamples move them as they move bins."""
        weight = self.held_out.weight[rows]
        edges = np.quantile(predicted, np.linspace(0, 1, _SCORE_BINS + 1)[1:-1])
        cells = (self._bundle[rows], len(edges) - edges.searchsorted(predicted))
        shape = (self._weights.shape[1], _SCORE_BINS)
        hits, flagged = (
            self._weights @ coo_array((values, cells), shape).toarray()
            for values in (weight * y, weight)
        )
        weighted = self.held_out.sample_weight is not None
        _, false, _, true, _ = confusion_matrix_at_thresholds(
            y, predicted, sample_weight=weight if weighted else None
        )
        exact = _areas_under(np.diff(true, prepend=0), np.diff(true + false, prepend=0))
        binned = _areas_under(hits, flagged)
        return {
            name: binned[name] - binned[name][0] + area
            for name, area in exact.items()
            if np.isfinite(area)
        }


def _areas_under(hits: Floats, flagged: Floats) -> dict[str, Floats]:
    """From the positives and all rows at each score, highest first, along the last axis."""
    found, misses = hits.cumsum(axis=-1), flagged - hits
    precision = found / flagged.cumsum(axis=-1).clip(1e-300)
    with np.errstate(invalid="ignore"):
        return {
            "pr_auc": (precision * hits).sum(axis=-1) / found[..., -1],
            "auc": ((found - hits / 2) * misses).sum(axis=-1)
            / found[..., -1]
            / misses.sum(axis=-1),
        }
