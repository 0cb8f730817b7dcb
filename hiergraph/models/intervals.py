"""Prediction intervals from the quantiles of held-out errors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hiergraph.core.frames import Floats
from hiergraph.core.tasks import Task

_LEVELS = np.linspace(0, 1, 1001)
# New codes get quantiles of their own if this many held-out rows had one.
_ENOUGH = 300


@dataclass(frozen=True)
class Intervals:
    """An error has the scale ``sqrt(variance(mean) * (1 + ratio * uncertainty))``.

    The uncertainty is the variance of the row's effects, over the noise of such a row.
    ``quantiles`` has shape (2, n_levels): of the scaled errors of known codes, and of new ones.
    """

    ratio: float
    quantiles: Floats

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

        ratio = min(2.0 ** np.arange(-2, 5), key=deviance)
        errors = (y - mean) / _scale(task, mean, variance, ratio)
        groups = [
            own if np.count_nonzero(weight[own]) >= _ENOUGH else slice(None) for own in (~new, new)
        ]
        quantiles = [
            np.quantile(errors[g], _LEVELS, weights=weight[g], method="inverted_cdf")
            for g in groups
        ]
        return cls(float(ratio), np.array(quantiles))

    def bounds(
        self, task: Task, mean: Floats, variance: Floats, new: Any, coverage: float
    ) -> Floats:
        """Shape (n_rows, 2)."""
        tails = [(1 - coverage) / 2, (1 + coverage) / 2]
        ends = np.array([np.interp(tails, _LEVELS, own) for own in self.quantiles])[1 * new]
        scale = _scale(task, mean, variance, self.ratio)
        return (mean[:, None] + ends * scale[:, None]).clip(*task.bounds)


def _scale(task: Task, mean: Floats, variance: Floats, ratio: float) -> Floats:
    # The mean moves with the margin by 1 under the identity link, and by itself under the log.
    moved = variance * (mean**2 if task.power else 1)
    return np.sqrt(task.variance(mean) + ratio * moved).clip(1e-100)
