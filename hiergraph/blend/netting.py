"""The encoder's use of the joint fit: what a code's effect is net of, on the link scale."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logit, softmax

from hiergraph.blend.boosting import Boosting, FoldTrees
from hiergraph.blend.joint import Data, JointFit, P
from hiergraph.core.folds import Folds
from hiergraph.core.frames import Floats, Ints

_TREES = {
    "max_depth": P.get("nd", 4),
    "eta": P.get("ne", 0.3),
    "min_child_weight": 20,
    "reg_lambda": 10,
    "max_bin": 64,
}
_SWEEPS = 6


def fit_trees(data: Data, X: np.ndarray, n_categories: Ints, folds: Folds) -> FoldTrees | None:
    """Small trees of the predictors, grown in turns with the codes' effects."""
    fit = JointFit(data, folds.of_row, folds.size)
    if P.get("lin"):
        from hiergraph.blend.linear import Linear

        return Linear.fit(fit, X, n_categories, lambda: None)
    shape = (folds.size, len(data.y))
    trees = Boosting(X, n_categories > 0, data.weight, shape, data.tree_settings(_TREES))
    if P.get("ef"):
        fit.sweep(times=2)
    fit.boost(trees, P.get("nr", 20), P.get("np", 9), turn=P.get("nt", 5), tick=lambda: None)
    return trees.fitted()


def other_codes(data: Data, folds: Folds | None) -> Iterator[Floats]:
    """For each code, the sum of the other codes' effects: shape (n_folds + 1, n_outputs, n_rows).

    Each fold's are fitted without it, or a row's target would reach its value through them.
    """
    fit = JointFit(data, *(folds or (np.full(len(data.weight), -1), 0)))
    fit.sweep(times=_SWEEPS)
    effects = fit.margin - data.offset
    for term in fit.terms:
        yield data.scale * (effects - term.value.take(term.node, axis=-1))


def against_rest(margin: Floats) -> Floats:
    """A softmax's margins as the log-odds of each class against the others."""
    return logit(softmax(margin, axis=0)) if len(margin) > 1 else margin
