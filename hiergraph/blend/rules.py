"""The three rules that turn a ledger's sums into values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hiergraph.blend import bayes
from hiergraph.blend.ledger import Ledger
from hiergraph.core.frames import Floats
from hiergraph.hierarchy import Tree

BLENDS = ("bayes", "sigmoid", "m-estimate")


class Variances(NamedTuple):
    """What the Bayes rule learns from all rows: shapes (n_outputs, n_levels) and (n_outputs,)."""

    ratios: Floats
    noise: Floats


class Blend(NamedTuple):
    """Shape (n_folds, n_outputs, n_nodes): value, λ and, under the Bayes rule, variance."""

    value: Floats
    trust: Floats
    variance: Floats | None = None


@dataclass(frozen=True)
class Rule:
    """A blend and its settings. Ancestors deeper than level ``start`` are skipped."""

    blend: str = "bayes"
    midpoint: float = 25.0
    width: float = 20.0
    m: float = 10.0
    start: int | None = None

    def active(self, ledger: Ledger) -> Floats:
        """1 for each node that takes part in the blend, 0 for a skipped ancestor."""
        tree = ledger.tree
        if self.start is None:
            return np.ones(len(tree))
        is_code = np.bincount(tree.parent[1:], minlength=len(tree)) == 0
        is_code |= ledger.sums["count"].any(axis=(0, 1))
        return 1.0 * (is_code | (tree.depth <= self.start))

    def learn(self, ledger: Ledger) -> Variances | None:
        """The level variances of a ledger of one fold."""
        if self.blend != "bayes":
            return None
        (weight,), (total,) = ledger.family.net(ledger.sums)
        active = self.active(ledger)
        outputs = zip(
            weight, total, *ledger.family.scatter(ledger.sums, ledger.spread), strict=True
        )
        learned = [bayes.learn_variances(ledger.tree, *output, active) for output in outputs]
        return Variances(*map(np.array, zip(*learned, strict=True)))

    def support(self, ledger: Ledger, variances: Variances) -> float:
        """Twice the log of the likelihood ratio of these variances to none, over all outputs."""
        (weights,), (totals,) = ledger.family.net(ledger.sums)
        spreads, rows = ledger.family.scatter(ledger.sums, ledger.spread)
        ratios, support = self.node_ratios(ledger, variances), 0.0
        for i in np.flatnonzero(variances.noise > 0):
            none, own = (
                bayes.upward(ledger.tree, weights[i], totals[i], r)
                for r in (0 * ratios[i], ratios[i])
            )
            support += bayes.restricted_deviance(none, spreads[i], rows[i])
            support -= bayes.restricted_deviance(own, variances.noise[i] * (rows[i] - 1), rows[i])
        return support

    def node_ratios(self, ledger: Ledger, variances: Variances) -> Floats:
        """Shape (n_outputs, n_nodes): each node's variance over the noise."""
        return variances.ratios.take(ledger.tree.depth - 1, axis=1) * self.active(ledger)

    def apply(self, ledger: Ledger, variances: Variances | None) -> Blend:
        """``value = λ * mean + (1 - λ) * parent's value``, with λ = 0 for a node without rows."""
        tree, (weight, total) = ledger.tree, ledger.family.net(ledger.sums)
        if variances is not None:
            ratio = self.node_ratios(ledger, variances)
            mean, variance, trust = bayes.downward(
                tree, bayes.upward(tree, weight, total, ratio), ratio
            )
            return Blend(ledger.family.valid(mean), trust, variance * variances.noise[:, None])
        count = tree.roll_up(ledger.sums["count"])
        if self.blend == "sigmoid":
            trust = expit((count - self.midpoint) / self.width)
        else:
            trust = _m_estimate(count, self.m)
        value, trust = _blend_down(tree, weight, total, trust * self.active(ledger))
        return Blend(ledger.family.valid(value), trust)


def shrink(tree: Tree, weight: Floats, total: Floats, m: float) -> Floats:
    """The m-estimate of any means, from sums over each node's own rows along the last axis.

    It is NaN throughout for a mean that no row has.
    """
    count = tree.roll_up(weight)
    value, _ = _blend_down(tree, weight, total, _m_estimate(count, m))
    return np.where(count[..., :1] > 0, value, np.nan)


def _m_estimate(count: Floats, m: float) -> Floats:
    return count / (count + m).clip(1e-300)


def _blend_down(tree: Tree, weight: Floats, total: Floats, trust: Floats) -> tuple[Floats, Floats]:
    weight, total = tree.roll_up(weight), tree.roll_up(total)
    trust = trust * (weight > 0)
    trust[..., 0] = 1
    value = trust * total / weight.clip(1e-300)
    for level in tree.levels:
        value[..., level.nodes] += (1 - trust[..., level.nodes]) * value.take(level.parent, -1)
    return value, trust
