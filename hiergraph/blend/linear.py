"""A generalised linear model of the predictors, for the joint fit."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hiergraph.blend.joint import JointFit
from hiergraph.core.frames import Floats, Ints

# In rows' worth of information. It keeps a rare category's coefficient finite.
_RIDGE = 0.01
_MOST_STEPS = 60
_BLOCK = 50_000


@dataclass(frozen=True)
class Linear:
    """Coefficients of standardised numbers, and of flags for categories and for blank numbers.

    Attributes
    ----------
    source, category : ndarray of shape (n_terms,)
        Each term's predictor, and the category that it flags: -1 for a number, -2 for a blank.
    centre, spread : ndarray of shape (n_terms,)
    coefficients : ndarray of shape (n_outputs, n_terms)
    """

    source: Ints
    category: Ints
    centre: Floats
    spread: Floats
    coefficients: Floats

    @classmethod
    def fit(cls, fit: JointFit, X: np.ndarray, n_categories: Ints, tick: Any) -> Self:
        """Take turns with the effects of ``fit`` until its margins stand still."""
        model = cls._standardised(X, n_categories, fit.data.weight)
        design = model.design(X)
        coefficients = np.zeros((*fit.margin.shape[:2], len(design)))
        for _ in range(_MOST_STEPS):
            before = fit.margin[-1].copy()
            fit.sweep()
            slope, curvature = fit.derivatives(fit.margin)
            for output, own in enumerate(coefficients.swapaxes(0, 1)):
                ridge = _RIDGE * curvature[-1, output].mean()
                hessian = _hessian(fit, design, curvature[-1, output], output)
                hessian += (ridge + 1e-12) * np.eye(len(design))
                step = np.linalg.solve(hessian, design @ slope[:, output].T - ridge * own.T).T
                moved = np.abs(step @ design).max(initial=0)
                own += step * fit.share * min(1, 4 * fit.limit / max(moved, 1e-300))
            fit.set_predictors_part(coefficients @ design)
            tick()
            if np.std(fit.margin[-1] - before) < 1e-4:
                break
        fit.sweep()
        return replace(model, coefficients=coefficients[-1])

    def design(self, X: np.ndarray) -> Floats:
        """Shape (n_terms, n_rows). A blank number is its mean."""
        values = X.T[self.source].astype(np.float64)
        for term in np.flatnonzero(self.category != -1):
            flagged = self.category[term]
            values[term] = np.isnan(values[term]) if flagged == -2 else values[term] == flagged
        values -= self.centre[:, None]
        values /= self.spread[:, None]
        return np.nan_to_num(values, copy=False)

    def predict(self, X: np.ndarray) -> Floats:
        """Shape (n_outputs, n_rows)."""
        blocks = np.split(X, range(_BLOCK, len(X), _BLOCK))
        return np.hstack([self.coefficients @ self.design(block) for block in blocks])

    @classmethod
    def _standardised(cls, X: np.ndarray, n_categories: Ints, weight: Floats) -> Self:
        terms = []
        for source, (values, size) in enumerate(zip(X.T, n_categories, strict=True)):
            known = ~np.isnan(values)
            flags = [(category, values == category) for category in range(size)]
            if not size and weight[known].any():
                mean = np.average(values[known].astype(np.float64), weights=weight[known])
                spread = np.sqrt(np.average((values[known] - mean) ** 2, weights=weight[known]))
                terms.append((source, -1, mean, spread or 1.0))
                flags = [] if known.all() else [(-2, ~known)]
            terms += [(source, c, np.average(flag, weights=weight), 1.0) for c, flag in flags]
        source, category, centre, spread = np.reshape(terms, (-1, 4)).T
        return cls(source.astype(int), category.astype(int), centre, spread, np.empty(0))


def _hessian(fit: JointFit, design: Floats, curvature: Floats, output: int) -> Floats:
    """The curvature in the coefficients, given that the next sweep's effects will follow them.

    Without that allowance, a predictor that is nearly constant within a code would creep.
    """
    penalty = np.zeros((len(design), len(design)))
    for term in fit.terms if len(design) else ():
        followed = term.smooth(design, curvature, output)
        design = design - followed
        penalty += (followed * curvature) @ design.T
    return (design * curvature) @ design.T + (penalty + penalty.T) / 2
