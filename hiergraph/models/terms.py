"""Fitted effects as tables by node, and what each row takes from them.

A table has the fits along its first axis. In training a row reads the fit that left it out; a fitted
model keeps only the last, which is on all rows. So both run through the same code.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from hiergraph.blend import prior
from hiergraph.blend.effects import Effects
from hiergraph.blend.joint import JointFit, P
from hiergraph.core.frames import Floats, Ints

# With this many rows a node, no one row shows in the top level's effects on all rows.
_LARGE_NODES = 200


class Reading(NamedTuple):
    """Per row. ``part`` is the term's share of the margin, and ``graph`` what the vectors add."""

    part: Floats
    graph: Floats | float
    variance: Floats
    count: Floats
    features: list[Floats]


@dataclass(frozen=True)
class Term:
    """The effects of a code or an interaction.

    A *cell* is a node or, for a code, the number of nodes plus that above an unknown code.

    Attributes
    ----------
    value, top : ndarray of shape (n_fits, n_outputs, n_nodes)
        The effects down to the node, and down to its top level if a code has several.
    variance, count : ndarray of shape (n_fits, 1, n_cells)
        The value's variance in units of the noise, and the training rows at and below the cell.
    rest, slopes : ndarray of shape (n_fits, n_outputs, n_nodes or d), optional
        Given its vector, a code's value is ``rest + slopes · vector``.
    """

    value: Floats
    variance: Floats
    count: Floats
    raw: Floats
    top: Floats | None = None
    rest: Floats | None = None
    slopes: Floats | None = None

    @classmethod
    def of(cls, fit: JointFit, effects: Effects, vectors: Floats | None, is_code: bool) -> Self:
        tree, count = effects.tree, effects.tree.roll_up(effects.sums(fit.weight > 0))
        # A held-out row counts the other rows of all folds, as a new row does.
        count[:-1] = np.where(count[:-1] > 0, count[-1] - 1, 0)
        variance = effects.variance.mean(axis=1, keepdims=True)
        y = fit.data.y - np.average(fit.data.y, axis=1, weights=fit.data.weight)[:, None]
        raw = tree.roll_up(effects.sums(fit.weight * y)) / (
            tree.roll_up(effects.sums(fit.weight)) + P.get("rp", 1)
        )
        if P.get("raw", 1) == 2:
            raw = tree.roll_up(effects.total) / (tree.roll_up(effects.weight) + 0.1)
        if not is_code:
            leaf = tree.depth == len(tree.levels)
            return cls(effects.value, variance, count * leaf, raw * leaf)
        unknown = variance + tree.below(effects.ratios.mean(axis=0))
        top = rest = slopes = None
        if len(tree.levels) > 1:
            large = len(tree.levels[0].parent) * _LARGE_NODES < len(effects.node)
            source = (
                np.broadcast_to(effects.value[-1], effects.value.shape) if large else effects.value
            )
            top = source[..., tree.ancestry[0].clip(0)]
        if vectors is not None:
            weight, total, ratio = effects.weight, effects.total, effects.ratio
            noise = np.full(len(ratio), fit.noise)
            strength = prior.learn_strength(tree, weight[-1], total[-1], vectors, ratio, noise)
            (plain, _), (rest, slopes) = (
                prior.informed_means(tree, weight, total, vectors, ratio, own)
                for own in (0 * strength, strength)
            )
            rest += effects.value - plain
        cells = (
            np.concatenate([variance, unknown], axis=-1),
            np.concatenate([count, 0 * count], axis=-1),
        )
        return cls(
            effects.value, *cells, np.concatenate([raw, 0 * raw], axis=-1), top, rest, slopes
        )

    def on_all_rows(self) -> Self:
        tables = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(None if table is None else table[-1:].copy() for table in tables))

    def read(self, fit: Any, cell: Ints, vectors: Floats | None = None) -> Reading:
        """``fit`` is each row's, or one for all. ``vectors`` has shape (d, n_rows)."""
        node = cell % self.value.shape[-1]
        part, graph = _at(self.value, fit, node), 0.0
        variance, count = _at(self.variance, fit, cell), _at(self.count, fit, cell)
        features = [part - _at(self.value, fit, 0 * node), count]
        if self.variance.shape[-1] > self.value.shape[-1]:
            features.append(variance)
        if P.get("raw", 1):
            features.append(_at(self.raw, fit, cell))
        if self.top is not None:
            features.append(_at(self.top, fit, node))
        if vectors is not None and self.rest is not None and self.slopes is not None:
            slopes = self.slopes[np.broadcast_to(fit, node.shape)]
            informed = _at(self.rest, fit, node) + np.einsum("rod,dr->or", slopes, vectors)
            graph = np.nan_to_num(informed - part)
            features[0] += graph
            features += [vectors] if P.get("vc", 1) else []
        return Reading(part, graph, variance[0], count[0], features)


def _at(table: Floats, fit: Any, cell: Ints) -> Floats:
    return table[fit, :, cell].T
