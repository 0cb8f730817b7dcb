"""The Bayes rule: nested random effects, solved exactly by one pass up the tree and one down.

A node's value is its parent's plus a normal effect of variance ``ratio * noise``; a row is its
node's value plus noise of variance ``noise / weight``; the root has a flat prior. All arrays run
over the nodes along their last axis, and ``weight`` and ``total`` are sums over a node's own rows.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hiergraph.core.frames import Floats
from hiergraph.hierarchy import Tree

# Keeps the passes accurate when a code fixes its target exactly, and the noise tends to zero.
_MAX_RATIO = 1e6
_MAX_STEPS = 100


class Evidence(NamedTuple):
    """What the rows at and below each node say of it.

    ``precision`` and ``information`` are those of a normal likelihood, in units of the noise. A
    node passes the share ``keep = 1 / (1 + ratio * precision)`` of both to its parent.
    """

    precision: Floats
    information: Floats
    keep: Floats


class Posterior(NamedTuple):
    """Per node: the mean, its variance in units of the noise, and λ, its credibility."""

    mean: Floats
    variance: Floats
    credibility: Floats


def upward(tree: Tree, weight: Floats, total: Floats, ratio: Floats) -> Evidence:
    """Gather the evidence from the leaves to the root."""
    state = np.array([weight, total])
    keep = np.ones(weight.shape)
    for level in reversed(tree.levels):
        below = state[..., level.nodes]
        share = keep[..., level.nodes] = 1 / (1 + ratio[..., level.nodes] * below[0])
        level.add_to_parents(state, below * share)
    return Evidence(state[0], state[1], keep)


def downward(tree: Tree, evidence: Evidence, ratio: Floats) -> Posterior:
    """``mean = λ * information / precision + (1 - λ) * parent's mean``, with ``λ = 1 - keep``."""
    precision, information, keep = evidence
    variance = ratio * keep
    variance[..., 0] = 1 / np.maximum(precision[..., 0], 1e-300)
    mean = variance * information
    for level in tree.levels:
        share = keep[..., level.nodes]
        mean[..., level.nodes] += share * mean.take(level.parent, axis=-1)
        variance[..., level.nodes] += share * share * variance.take(level.parent, axis=-1)
    credibility = 1 - keep
    credibility[..., 0] = 1
    return Posterior(mean, variance, credibility)


def gram(tree: Tree, weight: Floats, evidence: Evidence, ratio: Floats, x: Floats) -> Floats:
    """Inner products of the rows of ``x`` under the model, once the tree has taken its part.

    ``x`` has shape (m, n_nodes) and is constant over a node's own rows. The result is ``x P x'``,
    where ``P`` is the projection of restricted maximum likelihood.
    """
    information = weight * x
    products = information @ x.T
    for level in reversed(tree.levels):
        level.add_to_parents(information, information[:, level.nodes] * evidence.keep[level.nodes])
    explained = ratio * evidence.keep
    explained[0] = 1 / evidence.precision[0]
    return products - (information * explained) @ information.T


def restricted_deviance(evidence: Evidence, residual: float, rows: float) -> float:
    """-2 log likelihood, up to a constant, given the ``residual`` sum of squares."""
    precision, _, keep = evidence
    return (rows - 1) * np.log(residual) - np.log(keep).sum() + np.log(precision[0])


def level_scores(
    tree: Tree, evidence: Evidence, ratio: Floats, active: Floats | float = 1.0
) -> tuple[Floats, Floats, Floats]:
    """Each node's pull away from its parent; per level, its sum of squares and what chance gives.

    The restricted likelihood's slope in a level's ratio is ``seen / noise - expected``.
    """
    first = [level.nodes.start for level in tree.levels]
    mean, variance, _ = downward(tree, evidence, ratio)
    keep = evidence.keep * active
    passed = evidence.precision * keep
    pull = evidence.information * keep - passed * mean.take(tree.parent, axis=-1)
    pull[..., 0] = 0
    seen, expected, most = (
        np.add.reduceat(terms, first, axis=-1)
        for terms in (pull * pull, passed - passed**2 * variance.take(tree.parent, axis=-1), passed)
    )
    # A level with a single node can't be told from the root.
    return pull, seen, expected * (expected > 1e-9 * most)


def learn_variances(
    tree: Tree, weight: Floats, total: Floats, spread: float, rows: float, active: Floats
) -> tuple[Floats, float]:
    """Each level's variance ratio, and the noise, that maximise the restricted likelihood.

    ``spread`` is the weighted sum of squares of all rows about their mean, and ``rows`` their
    number. A node where ``active`` is 0 has no effect of its own. The noise is profiled out, and
    the ratios follow Newton steps on the average information (Gilmour, Thompson and Cullis, 1995).
    """
    n_levels, size = len(tree.levels), weight.sum()
    if rows <= 1 or spread <= 0:
        return np.zeros(n_levels), 0.0
    total = total - weight * (total.sum() / size)

    def fit(ratios: Floats) -> tuple[float, float, Floats, Evidence]:
        ratio = ratios[tree.depth - 1] * active
        evidence = precision, information, keep = upward(tree, weight, total, ratio)
        explained = (information * keep * ratio)[1:] @ information[1:]
        explained += information[0] ** 2 / precision[0]
        residual = max(float(spread - explained), spread * 1e-12)
        return restricted_deviance(evidence, residual, rows), residual, ratio, evidence

    ratios = np.full(n_levels, _first_guess(weight, total, spread, rows) / n_levels)
    deviance, residual, ratio, evidence = fit(ratios)
    for _ in range(_MAX_STEPS):
        pull, seen, expected = level_scores(tree, evidence, ratio, active)
        identified = expected > 0
        slope = seen * (rows - 1) / residual - expected
        free = identified & ((ratios > 0) | (slope > 0)) & ((ratios < _MAX_RATIO) | (slope < 0))
        ratios = ratios * identified
        if not free.any():
            break
        curvature = gram(tree, weight, evidence, ratio, _inherited(tree, pull))
        curvature -= np.outer(seen, seen) / residual
        step = _newton_step(curvature, slope, seen, expected, free, ratios)
        if step @ slope < 1e-3:
            break
        for _ in range(30):
            trial = np.clip(ratios + step, 0, _MAX_RATIO)
            if (result := fit(trial))[0] < deviance:
                break
            step /= 3
        else:
            break
        ratios, (deviance, residual, ratio, evidence) = trial, result
    else:
        warnings.warn("The level variances did not converge.", ConvergenceWarning, stacklevel=2)
    return ratios, residual / (rows - 1)


def _first_guess(weight: Floats, total: Floats, spread: float, rows: float) -> float:
    """The variance ratio of the codes as one flat level, by the method of moments."""
    used = weight > 0
    weight, total = weight[used], total[used]
    between, size = (total * total / weight).sum(), weight.sum()
    noise = spread / rows
    if rows > len(weight) + 1:
        noise = max((spread - between) / (rows - len(weight)), noise / _MAX_RATIO)
    scale = max(size - weight @ weight / size, size * 1e-9)
    return max(between / noise - len(weight) + 1, 1) / scale


def _inherited(tree: Tree, pull: Floats) -> Floats:
    """Shape (n_levels, n_nodes): the pull on each node's ancestor of each level."""
    inherited = np.zeros((len(tree.levels), len(tree)))
    for row, level in enumerate(tree.levels):
        inherited[:row, level.nodes] = inherited[:row].take(level.parent, axis=1)
        inherited[row, level.nodes] = pull[level.nodes]
    return inherited


def _newton_step(
    curvature: Floats, slope: Floats, seen: Floats, expected: Floats, free: Any, ratios: Floats
) -> Floats:
    # Scaled to the expected information, the step is right in one go for a balanced level,
    # however far off the start is.
    scale = np.sqrt(np.abs(expected) / np.maximum(seen, 1e-300))
    curvature = curvature * scale * scale[:, None]
    # The ridge settles levels that the data can't tell apart, such as chains of only children.
    np.fill_diagonal(curvature, np.abs(curvature.diagonal()) * (1 + 1e-6) + 1e-100)
    step = np.zeros(len(slope))
    while free.any():
        step[free] = 0
        step[free] = np.linalg.solve(curvature[free][:, free], (slope - curvature @ step)[free])
        # A ratio that is pushed below zero stops there, and the others step again without it.
        stopped = free & (ratios + step < 0) & ((slope < 0) | (ratios == 0))
        if not stopped.any():
            break
        step[stopped], free = -ratios[stopped], free & ~stopped
    return step
