"""The three rules that turn sums into values."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hiergraph.blend import bayes, outliers
from hiergraph.blend.sums import NodeSums
from hiergraph.core.frames import Floats
from hiergraph.hierarchy import Tree

BLENDS = ("bayes", "sigmoid", "m-estimate")


class Variances(NamedTuple):
    """What the Bayes rule learns from all rows: shapes (n_outputs, n_levels) and (n_outputs,)."""

    ratios: Floats
    noise: Floats


class Blend(NamedTuple):
    """Shape (n_folds, n_outputs, n_nodes): λ, and the sums whose mean λ multiplies.

    The Bayes rule also gives the value's ``variance``, and the ``ratio`` that each node had.
    """

    value: Floats
    credibility: Floats
    weight: Floats
    total: Floats
    variance: Floats | None = None
    ratio: Floats | None = None


@dataclass(frozen=True)
class Rule:
    """A blend and its settings. Ancestors deeper than level ``start`` are skipped.

    A ``robust`` Bayes rule allows for outlying rows and codes, and for noise that follows the mean.
    """

    blend: str = "bayes"
    midpoint: float = 25.0
    width: float = 20.0
    m: float = 10.0
    start: int | None = None
    robust: bool = field(default=True, compare=False)

    def prepared(self, sums: NodeSums) -> NodeSums:
        """The sums that the other methods take."""
        return outliers.capped(sums) if self.robust and self.blend == "bayes" else sums

    def active(self, sums: NodeSums) -> Floats:
        """1 for each node that takes part in the blend, 0 for a skipped ancestor."""
        tree = sums.tree
        if self.start is None:
            return np.ones(len(tree))
        is_code = np.bincount(tree.parent[1:], minlength=len(tree)) == 0
        is_code |= sums.sums["count"].any(axis=(0, 1))
        return 1.0 * (is_code | (tree.depth <= self.start))

    def learn(self, sums: NodeSums) -> Variances | None:
        """The level variances of sums with one fold."""
        if self.blend != "bayes":
            return None
        (weight,), (total,) = sums.family.net(sums.sums)
        active = self.active(sums)
        outputs = zip(weight, total, *sums.family.scatter(sums.sums, sums.spread), strict=True)
        learned = [bayes.learn_variances(sums.tree, *output, active) for output in outputs]
        return Variances(*map(np.array, zip(*learned, strict=True)))

    def support(self, sums: NodeSums, variances: Variances) -> float:
        """Twice the log of the likelihood ratio of these variances to none, over all outputs."""
        (weights,), (totals,) = sums.family.net(sums.sums)
        spreads, rows = sums.family.scatter(sums.sums, sums.spread)
        ratios, support = self.node_ratios(sums, variances), 0.0
        for i in np.flatnonzero(variances.noise > 0):
            none, own = (
                bayes.upward(sums.tree, weights[i], totals[i], r)
                for r in (0 * ratios[i], ratios[i])
            )
            support += bayes.restricted_deviance(none, spreads[i], rows[i])
            support -= bayes.restricted_deviance(own, variances.noise[i] * (rows[i] - 1), rows[i])
        return support

    def node_ratios(self, sums: NodeSums, variances: Variances) -> Floats:
        """Shape (n_outputs, n_nodes): each node's variance over the noise."""
        return variances.ratios.take(sums.tree.depth - 1, axis=1) * self.active(sums)

    def apply(self, sums: NodeSums, variances: Variances | None) -> Blend:
        """``value = λ * mean + (1 - λ) * parent's value``, with λ = 0 for a node without rows."""
        tree, (weight, total) = sums.tree, sums.family.net(sums.sums)
        if variances is not None:
            return self._bayes(sums, weight, total, variances)
        count = tree.roll_up(sums.sums["count"])
        if self.blend == "sigmoid":
            credibility = expit((count - self.midpoint) / self.width)
        else:
            credibility = _m_estimate(count, self.m)
        blend = _blend_down(tree, weight, total, credibility * self.active(sums))
        return blend._replace(value=sums.family.valid(blend.value))

    def _bayes(self, sums: NodeSums, weight: Floats, total: Floats, variances: Variances) -> Blend:
        tree, family = sums.tree, sums.family
        ratio, noise = self.node_ratios(sums, variances), variances.noise[:, None]
        evidence = bayes.upward(tree, weight, total, ratio)
        posterior = bayes.downward(tree, evidence, ratio)
        if self.robust:
            keep = outliers.eased(sums, evidence, posterior.mean, noise)
            if (moved := (keep < evidence.keep) & (self.active(sums) > 0)).any():
                ratio = np.where(moved, (1 / keep - 1) / evidence.precision.clip(1e-300), ratio)
                evidence = bayes.upward(tree, weight, total, ratio)
                posterior = bayes.downward(tree, evidence, ratio)
        value = family.valid(posterior.mean)
        return Blend(value, posterior.credibility, *evidence[:2], posterior.variance * noise, ratio)


def shrink(tree: Tree, weight: Floats, total: Floats, m: float) -> Floats:
    """The m-estimate of any means, from sums over each node's own rows along the last axis.

    It is NaN throughout for a mean that no row has.
    """
    count = tree.roll_up(weight)
    value = _blend_down(tree, weight, total, _m_estimate(count, m)).value
    return np.where(count[..., :1] > 0, value, np.nan)


def _m_estimate(count: Floats, m: float) -> Floats:
    return count / (count + m).clip(1e-300)


def _blend_down(tree: Tree, weight: Floats, total: Floats, credibility: Floats) -> Blend:
    weight, total = tree.roll_up(weight), tree.roll_up(total)
    credibility = credibility * (weight > 0)
    credibility[..., 0] = 1
    value = credibility * total / weight.clip(1e-300)
    for level in tree.levels:
        value[..., level.nodes] += (1 - credibility[..., level.nodes]) * value.take(
            level.parent, -1
        )
    return Blend(value, credibility, weight, total)
