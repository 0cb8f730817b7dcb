"""Short histories borrow their statistics from the other series of their category."""

import numpy as np

from hiergraph.blend.rules import shrink
from hiergraph.core.frames import Floats, Ints
from hiergraph.hierarchy import Tree
from hiergraph.series.seasons import Seasons
from hiergraph.series.statistics import BOOKKEEPING, level_names, names

_LENT = slice(0, -len(BOOKKEEPING))


def category_profiles(
    profiles: Floats, tree: Tree, nodes: Ints, seasons: Seasons, min_history: float
) -> Floats:
    """What each node lends: shape (n_nodes, 46).

    The first 45 columns are the statistics, averaged over the node's series by length and
    blended down the tree by the m-estimate with ``m = min_history / 4``. The last is Bühlmann's
    constant, ``variance within series / variance between their means``, at most ``min_history``.
    """
    column = names(seasons).index
    mean, std = profiles[:, column("mean")], profiles[:, column("std")]
    values = np.vstack([profiles[:, _LENT].T, std**2, mean**2])
    weight = ~np.isnan(values) * profiles[:, column("length")]
    cell = (np.arange(len(values))[:, None] * len(tree) + nodes).ravel()
    terms = (weight, weight * np.nan_to_num(values))
    sums = [np.bincount(cell, term.ravel(), len(values) * len(tree)) for term in terms]
    weight, total = np.array(sums, np.float64).reshape(2, len(values), len(tree))
    with np.errstate(all="ignore"):
        *lent, within, square = shrink(tree, weight, total, min_history / 4)
        between = np.maximum(square - lent[column("mean")] ** 2, 0)
        return np.column_stack([*lent, np.fmin(within / between, min_history)])


def borrow(profiles: Floats, categories: Floats, seasons: Seasons, min_history: float) -> Floats:
    """``λ·own + (1 − λ)·category``, where ``λ = n / (n + m·max(0, 1 − n / min_history))``.

    ``categories`` has a row of :func:`category_profiles` for each profile, and ``n`` is its
    length. For shapes ``m`` is ``min_history``, so λ rises in a straight line to 1. For levels it
    is Bühlmann's constant, so that a slow seller among fast ones keeps its own scale after a few
    periods. An undefined statistic is the category's.
    """
    own, lent = profiles[:, _LENT], categories[:, :-1]
    n = profiles[:, [names(seasons).index("length")]]
    is_level = np.isin(names(seasons)[_LENT], level_names(seasons))
    prior = np.where(is_level, categories[:, -1:], min_history) * np.maximum(1 - n / min_history, 0)
    pull = prior / np.maximum(n + prior, 1) * np.nan_to_num(lent - own)
    blended = profiles.copy()
    blended[:, _LENT] = np.where(np.isnan(own), lent, own + pull)
    return blended
