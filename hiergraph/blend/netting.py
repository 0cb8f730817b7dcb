"""The encoder's use of the joint fit: what a code's effect is net of, on the link scale."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logit, softmax

from hiergraph.blend.boosting import Boosting, FoldTrees
from hiergraph.blend.joint import Data, JointFit
from hiergraph.blend.linear import Linear
from hiergraph.core.folds import Folds
from hiergraph.core.frames import Floats, Ints
from hiergraph.core.storage import State

_TREES = {
    "max_depth": 4,
    "eta": 0.3,
    "min_child_weight": 20,
    "reg_lambda": 10,
    "max_bin": 64,
}
_ROUNDS, _TURN = 20, 5
_SWEEPS = 6
# In the trend no code counts for more of the rows than this, or its effect would set the slopes.
_LARGEST_SHARE = 0.05


@dataclass(frozen=True)
class PredictorModel:
    """What the predictors alone say of a row: a linear trend, and trees for what it misses.

    The trend is fitted with no code, so the next model can always put back what it takes. The trees
    start after the effects, so that a predictor which nearly names a code has nothing to take.
    """

    intercept: Floats
    scale: float
    linear: Linear
    reach: tuple[float, float]
    trees: FoldTrees | None

    @classmethod
    def fit(cls, data: Data, X: np.ndarray, n_categories: Ints, *, trend: bool) -> Self:
        node = max(data.codes, key=lambda code: len(code.tree)).main
        share = np.bincount(node, data.weight)[node] / data.weight.sum()
        weight = data.weight / np.maximum(share / _LARGEST_SHARE, 1)
        pooled = JointFit(replace(data, codes=[], weight=weight))
        linear = Linear.fit(pooled, X, n_categories, steps=4 * trend)
        reach = pooled.predictors_part.min(), pooled.predictors_part.max()
        fit = JointFit(replace(data, offset=data.offset + pooled.predictors_part[0]), n_folds=1)
        trees = Boosting(
            X, n_categories > 0, data.weight, (1, len(data.y)), data.tree_settings(_TREES)
        )
        fit.sweep(times=_SWEEPS if data.task.power else 2)
        while trees.rounds < _ROUNDS:
            fit.grow(trees, _TURN)
            fit.sweep()
        # The codes' common level belongs here too, if the margins are to be chances.
        level = fit.intercept + sum((t.at(t.value[-1]) - t.effect())[:, :1] for t in fit.terms)
        return cls(data.shift + data.scale * level, data.scale, linear, reach, trees.fitted())

    def predict(self, X: np.ndarray) -> Floats:
        """Shape (n_outputs, n_rows): margins for the target as it was given."""
        part = self.linear.predict(X).clip(*self.reach)
        return self.intercept + self.scale * (part + self.trees.predict(X) if self.trees else part)

    def to_state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State) -> Self:
        linear, trees = Linear(**state["linear"]), state["trees"] and FoldTrees(**state["trees"])
        return cls(state["intercept"], state["scale"], linear, tuple(state["reach"]), trees)


def other_codes(data: Data, folds: Folds | None) -> Iterator[Floats]:
    """For each code, the sum of the other codes' effects: shape (n_folds + 1, n_outputs, n_rows).

    Each fold's are fitted without it, or a row's target would reach its value through them.
    """
    fit = JointFit(data, *(folds or ())[:2])
    # Coarse codes go first: they would be slow to win back what a finer one had taken.
    fit.sweep(terms := sorted(fit.terms, key=lambda term: len(term.tree)), _SWEEPS)
    effects = data.shift + data.scale * (fit.margin - data.offset)
    for term in fit.terms:
        # The intercept counts as the coarsest code's, so that the effects add up to the margin.
        level = (data.shift + data.scale * fit.intercept) * (term is terms[0])
        yield effects - level - data.scale * term.at(term.value)


def against_rest(margin: Floats) -> Floats:
    """A softmax's margins as the log-odds of each class against the others."""
    return logit(softmax(margin, axis=0)) if len(margin) > 1 else margin
