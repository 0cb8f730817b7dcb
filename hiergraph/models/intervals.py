"""Prediction intervals from the quantiles of held-out errors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hiergraph.core.frames import Floats
from hiergraph.core.tasks import Task

_LEVELS = np.linspace(0, 1, 1001)
# Known codes and new ones are measured apart if each has this many held-out rows.
_ENOUGH = 300


@dataclass(frozen=True)
class Intervals:
    """An error has the scale ``sqrt(variance(mean) * (1 + ratio * uncertainty))``.

    The uncertainty is the variance of the row's effects, over the noise of such a row.
    ``quantiles`` are those of known codes' scaled errors. New codes' are ``widening`` times those.
    """

    ratio: float
    quantiles: Floats
    widening: float

    @classmethod
    def fit(
        cls, task: Task, y: Floats, mean: Floats, variance: Floats, new: Any, weight: Floats
    ) -> Self:
        """From the training rows' held-out ``mean``, and the ``variance`` of their effects."""

        def deviance(ratio: float) -> float:
            scale = _scale(task, mean, variance, ratio)
            # That of a Laplace distribution, which a few wild errors can't sway.
            return (
                np.log(np.abs(y - mean) / scale @ weight + 1e-300) * weight.sum()
                + np.log(scale) @ weight
            )

        ratio = min(2.0 ** np.arange(5), key=deviance)
        errors = (y - mean) / _scale(task, mean, variance, ratio)

        def quantiles(values: Floats, rows: Any, levels: Any) -> Any:
            rows = rows if np.count_nonzero(weight[rows]) >= _ENOUGH else slice(None)
            return np.quantile(values[rows], levels, weights=weight[rows], method="inverted_cdf")

        known, unknown = (quantiles(np.abs(errors), rows, 0.9) for rows in (~new, new))
        widening = 1.0
        if known and new.any() and not new.all():
            # Whatever a few held-out codes show, a new code's interval is the wider one.
            relative = _scale(task, mean, variance, ratio) / _scale(task, mean, 0 * variance, ratio)
            least = np.median(relative[~new]) / np.median(relative[new])
            widening = max(unknown / known, least**0.5)
        return cls(float(ratio), quantiles(errors, ~new, _LEVELS), float(widening))

    def bounds(
        self, task: Task, mean: Floats, variance: Floats, new: Any, coverage: float
    ) -> Floats:
        """Shape (n_rows, 2)."""
        tails = [(1 - coverage) / 2, (1 + coverage) / 2]
        ends = np.interp(tails, _LEVELS, self.quantiles)
        scale = _scale(task, mean, variance, self.ratio) * np.where(new, self.widening, 1)
        return (mean[:, None] + ends * scale[:, None]).clip(*task.bounds)


def _scale(task: Task, mean: Floats, variance: Floats, ratio: float) -> Floats:
    # The mean moves with the margin by 1 under the identity link, and by itself under the log.
    moved = variance * (mean**2 if task.power else 1)
    return np.sqrt(task.variance(mean) + ratio * moved).clip(1e-100)
