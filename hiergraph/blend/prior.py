"""Code vectors as covariates in the Bayes rule's prior.

A code's mean is its node's value plus ``slopes · vector``. The slopes have a normal prior whose
variance is learned, and is zero when the vectors explain nothing that the tree does not.
"""

import numpy as np

from hiergraph.blend import bayes
from hiergraph.blend.ledger import Ledger
from hiergraph.core.frames import Floats
from hiergraph.hierarchy import Tree


def learn_strength(ledger: Ledger, vectors: Floats, ratio: Floats, noise: Floats) -> Floats:
    """Per output, the prior variance of the slopes (over the noise) of highest likelihood.

    ``vectors`` has shape (d, n_nodes) and is NaN for a node without one.
    """
    (weights,), (totals,) = ledger.family.net(ledger.sums)
    strengths = np.zeros(len(noise))
    for output in np.flatnonzero(noise > 0):
        xx, xy = _products(ledger.tree, weights[output], totals[output], ratio[output], vectors)
        size, axes = np.linalg.eigh(xx)
        if size[-1] > 1e-9:
            grid = np.concatenate([[0], np.logspace(-2, 8, 101) / size[-1]])[:, None]
            size, pull = grid * size.clip(0), grid * (xy @ axes) ** 2 / noise[output]
            strengths[output] = grid[(np.log1p(size) - pull / (1 + size)).sum(axis=1).argmin(), 0]
    return strengths


def informed_means(ledger: Ledger, vectors: Floats, ratio: Floats, strength: Floats) -> Floats:
    """Shape (n_folds, n_outputs, n_nodes): the posterior mean of each node that has a vector."""
    tree, (weight, total) = ledger.tree, ledger.family.net(ledger.sums)
    slopes = np.zeros((*total.shape[:2], len(vectors)))
    for fold, output in np.ndindex(total.shape[:2]):
        xx, xy = _products(tree, weight[fold, output], total[fold, output], ratio[output], vectors)
        scale = strength[output]
        slopes[fold, output] = np.linalg.solve(scale * xx + np.eye(len(xy)), scale * xy)
    explained = slopes @ np.nan_to_num(vectors)
    rest = bayes.upward(tree, weight, total - weight * explained, ratio)
    return bayes.downward(tree, rest, ratio).mean + explained


def _products(
    tree: Tree, weight: Floats, total: Floats, ratio: Floats, vectors: Floats
) -> tuple[Floats, Floats]:
    """The normal equations of the nodes' means on their vectors."""
    mean = (total - weight * (total.sum() / weight.sum())) / weight.clip(1e-300)
    evidence = bayes.upward(tree, weight, total, ratio)
    products = bayes.gram(tree, weight, evidence, ratio, np.vstack([np.nan_to_num(vectors), mean]))
    return products[:-1, :-1], products[:-1, -1]
