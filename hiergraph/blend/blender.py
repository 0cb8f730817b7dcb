"""From a code's sums to its output columns, by node: the rule, the graph's prior and the extras."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hiergraph.blend import prior
from hiergraph.blend.rules import Blend, Rule, Variances
from hiergraph.blend.sums import NodeSums
from hiergraph.core.frames import Floats

OUTPUTS = ("value", "effect")
EXTRAS = ("se", "count", "level", "ancestors")


@dataclass(frozen=True)
class Settings:
    """A code column's rule and outputs.

    With a ``centre``, one for each output, values lie around it in place of the rows' mean.
    """

    rule: Rule
    output: str = "value"
    extras: Sequence[str] = ()
    centre: Sequence[float] | None = None


@dataclass(frozen=True)
class Blender:
    """What is learned once from all rows, and then turns any fold's sums into columns.

    Attributes
    ----------
    vectors : ndarray of shape (d, n_nodes), optional
        The graph's vectors; NaN for a node without rows of its own.
    strength : ndarray of shape (n_outputs,), optional
        The learned weight of the vectors in the prior.
    """

    settings: Settings
    level_names: Sequence[str]
    variances: Variances | None
    vectors: Floats | None
    strength: Floats | None

    @classmethod
    def fit(
        cls, settings: Settings, level_names: Sequence[str], sums: NodeSums, vectors: Floats | None
    ) -> Self:
        """``sums`` has one fold."""
        rule, strength = settings.rule, None
        sums = rule.prepared(sums)
        variances = rule.learn(sums)
        if vectors is not None and variances is not None:
            (weight,), (total,) = sums.family.net(sums.sums)
            ratio = rule.node_ratios(sums, variances)
            strength = prior.learn_strength(
                sums.tree, weight, total, vectors, ratio, variances.noise
            )
        return cls(settings, level_names, variances, vectors, strength)

    def blend(self, sums: NodeSums) -> tuple[Blend, Floats]:
        """The tree's own blend of each fold of ``sums``, and the values given the vectors."""
        sums = self.settings.rule.prepared(sums)
        blend = self.settings.rule.apply(sums, self.variances)
        if self.vectors is None or blend.ratio is None or self.strength is None:
            return blend, blend.value
        weight, total = sums.family.net(sums.sums)
        rest, slopes = prior.informed_means(
            sums.tree, weight, total, self.vectors, blend.ratio, self.strength
        )
        informed = sums.family.near(blend.value, rest + slopes @ np.nan_to_num(self.vectors))
        return blend, np.where(np.isnan(self.vectors[0]), blend.value, informed)

    def finds_no_effect(self, sums: NodeSums) -> bool:
        """Whether the level variances are as chance gives, and no code or vector stands out."""
        rule, variances = self.settings.rule, self.variances
        if variances is None or np.any(self.strength):
            return False
        sums = rule.prepared(sums)
        # Chance gives each output about 1, and seldom 6 more in all.
        if rule.support(sums, variances) >= len(variances.noise) + 6:
            return False
        ratio: Any = rule.apply(sums, variances).ratio
        return not (ratio > rule.node_ratios(sums, variances)).any()

    def served(self, sums: NodeSums, values: Floats) -> Floats:
        """Blended ``values`` as the output gives them: effects, or means in the target's range."""
        family, link = sums.family, sums.family.task.link
        mean = family.raw(sums.sums).mean
        if self.settings.output == "effect":
            return link(values) - link(mean)
        if (centre := self.settings.centre) is not None:
            values = family.task.inverse(
                link(values) - link(mean) + link(np.array(centre)[:, None])
            )
        return sums.in_range(values)

    def columns(
        self, sums: NodeSums, blend: Blend, value: Floats, *, known: bool = True
    ) -> dict[str, Floats]:
        """The output columns by suffix, each of shape (n_folds, n_nodes).

        They are for the nodes' own codes if ``known``, and else for unknown codes below them.
        """
        tree, extras = sums.tree, self.settings.extras

        def by_class(values: Floats, suffix: str = "") -> dict[str, Floats]:
            return {name + suffix: values[:, i] for i, name in enumerate(sums.target.suffixes)}

        columns = by_class(self.served(sums, value))
        if "ancestors" in extras:
            for name, row in zip(self.level_names, tree.ancestry[:-1], strict=False):
                above = self.served(sums, blend.value[..., row.clip(0)])
                columns |= by_class(above, "_" + name.replace(" ", "_"))
        if "se" in extras:
            columns |= by_class(self.standard_errors(sums, blend, value, known), "_se")
        if "count" in extras:
            columns["_count"] = tree.roll_up(sums.count) * known
        if "level" in extras:
            count = tree.roll_up(sums.count)
            matched = columns["_level"] = np.zeros_like(count)
            for level in tree.levels:
                matched[:, level.nodes] = matched[:, level.parent] + (count[:, level.nodes] > 0)
        return columns

    def standard_errors(
        self, sums: NodeSums, blend: Blend, value: Floats, known: bool = True
    ) -> Floats:
        """Those of the outputs, shaped like ``value``."""
        assert self.variances is not None and blend.variance is not None
        task, variance = sums.family.task, blend.variance
        if not known:
            variance = (
                variance + sums.tree.below(self.variances.ratios) * self.variances.noise[:, None]
            )
        if self.settings.rule.robust:
            # As under a beta or a gamma prior, whose posterior mean is this same blend.
            variance = variance * task.variance(value) / task.variance(value[..., :1]).clip(1e-300)
        if self.settings.output == "value":
            if self.settings.centre is None:
                return np.sqrt(variance)
            # Around another centre, the same effect moves the value by another amount.
            slope = task.variance(self.served(sums, value)) / task.variance(value).clip(1e-300)
            return np.sqrt(variance) * slope
        slope = value if sums.target.task == "multiclass" else task.variance(value)
        return np.sqrt(variance) / slope.clip(1e-12)
