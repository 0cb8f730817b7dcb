"""Code vectors as covariates in the Bayes rule's prior.

A code's mean is its node's value plus ``slopes · vector``. The slopes have a normal prior whose
variance is learned, and is zero when the vectors explain nothing that the tree does not.
"""

import numpy as np

from hiergraph.blend import bayes
from hiergraph.core.frames import Floats
from hiergraph.hierarchy import Tree


def learn_strength(
    tree: Tree, weights: Floats, totals: Floats, vectors: Floats, ratio: Floats, noise: Floats
) -> Floats:
    """Per output, the prior variance of the slopes (over the noise) of highest likelihood.

    The sums and ``ratio`` have shape (n_outputs, n_nodes). ``vectors`` has shape (d, n_nodes) and
    is NaN for a node without one.
    """
    strengths = np.zeros(len(noise))
    for output in np.flatnonzero(noise > 0):
        xx, xy = _products(tree, weights[output], totals[output], ratio[output], vectors)
        size, axes = np.linalg.eigh(xx)
        if size[-1] > 1e-9:
            grid = np.concatenate([[0], np.logspace(-2, 8, 101) / size[-1]])[:, None]
            size, pull = grid * size.clip(0), grid * (xy @ axes) ** 2 / noise[output]
            strengths[output] = grid[(np.log1p(size) - pull / (1 + size)).sum(axis=1).argmin(), 0]
    return strengths


def informed_means(
    tree: Tree, weight: Floats, total: Floats, vectors: Floats, ratio: Floats, strength: Floats
) -> tuple[Floats, Floats]:
    """The nodes' posterior means less their vectors' part, and the slopes that give that part.

    The sums, ``ratio`` and the means have shape (n_folds, n_outputs, n_nodes).
    """
    slopes, ratio = np.zeros((*total.shape[:2], len(vectors))), np.broadcast_to(ratio, total.shape)
    for at in np.ndindex(total.shape[:2]):
        xx, xy = _products(tree, weight[at], total[at], ratio[at], vectors)
        scale = strength[at[1]]
        slopes[at] = np.linalg.solve(scale * xx + np.eye(len(xy)), scale * xy)
    rest = bayes.upward(tree, weight, total - weight * (slopes @ np.nan_to_num(vectors)), ratio)
    return bayes.downward(tree, rest, ratio).mean, slopes


def _products(
    tree: Tree, weight: Floats, total: Floats, ratio: Floats, vectors: Floats
) -> tuple[Floats, Floats]:
    """The normal equations of the nodes' means on their vectors."""
    mean = (total - weight * (total.sum() / weight.sum())) / weight.clip(1e-300)
    evidence = bayes.upward(tree, weight, total, ratio)
    products = bayes.gram(tree, weight, evidence, ratio, np.vstack([np.nan_to_num(vectors), mean]))
    return products[:-1, :-1], products[:-1, -1]
