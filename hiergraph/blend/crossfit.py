"""The training rows' values, each from sums that leave out its fold."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from hiergraph.blend.blender import Blender
from hiergraph.blend.sums import NodeSums
from hiergraph.core.frames import Floats, Ints
from hiergraph.hierarchy.tree import path_keys

# A code with more of the rows than this is no example of a new code.
_LARGEST_HIDDEN = 0.05
# Rows are spread over this many choices of hidden codes. With one, a model would learn how new
# codes behave from the luck of a few.
_DRAWS = 8


@dataclass(frozen=True)
class CrossFit:
    """A code column's outputs by fold and node. ``others`` has each fold's sums without it.

    Attributes
    ----------
    hide : float
        The share of codes that are treated as new, so that the next model meets new codes.
    jitter : float
        Noise added to values, in standard errors.
    constant : ndarray or None
        One value for every row, if the code shows no effect: trees would fit its noise.
    by_row : bool
        Whether rows of one code and fold may differ in being hidden.
    """

    blender: Blender
    others: NodeSums
    rng: np.random.Generator
    hide: float = 0.0
    jitter: float = 0.0
    constant: Floats | None = None
    by_row: bool = True

    def __post_init__(self) -> None:
        if not self.others.count.any(axis=-1).all():
            raise ValueError(
                "Cross-fitting needs rows in at least two folds, and one fold holds them all "
                "(one sample, one group or one fold label). Give more of them, or call fit."
            )

    def at(self, cells: Ints) -> Floats:
        """Shape (n_columns, len(cells)), for positions among the flattened folds and nodes."""
        draws = [self.others]
        if self.hide:
            draws = [self._with_hidden_codes() for _ in range(_DRAWS if self.by_row else 1)]
        values, errors = (np.hstack(part) for part in zip(*map(self._table, draws), strict=True))
        if len(draws) > 1:
            cells = cells + self.others.count.size * self.rng.integers(_DRAWS, size=len(cells))
        values = values.take(cells, axis=1)
        if len(errors):
            own, sums = values[: len(errors)], self.others
            moved = own + self.jitter * errors.take(cells, axis=1) * self.rng.normal(size=own.shape)
            own[:] = sums.in_range(sums.family.near(own, moved))
        return values

    def _with_hidden_codes(self) -> NodeSums:
        sums, count = self.others.sums, self.others.sums["count"]
        shown = count > _LARGEST_HIDDEN * count.sum(axis=-1, keepdims=True)
        chance = self.rng.random(count.shape)
        if not self.by_row:
            # An engine finds the nodes in any order.
            rank = pc.rank(path_keys(self.others.tree.paths())).to_numpy()
            chance[..., 1:] = chance[..., rank]
        shown |= chance >= self.hide
        shown |= ~(count * shown).any(axis=-1, keepdims=True)
        return replace(self.others, sums={name: own * shown for name, own in sums.items()})

    def _table(self, sums: NodeSums) -> tuple[Floats, Floats]:
        """The outputs by cell, and the standard errors of those that get jitter."""
        blend, value = self.blender.blend(sums)
        as_value = self.blender.settings.output == "value"
        if self.constant is not None:
            mean = self.constant if as_value else sums.family.raw(sums.sums).mean
            value = np.broadcast_to(mean, value.shape)
            blend = blend._replace(value=value)
        columns = self.blender.columns(sums, blend, value).values()
        errors = np.empty((0, sums.count.size))
        if self.jitter and as_value and self.constant is None:
            known = self.blender.standard_errors(sums, blend, value) * (sums.sums["count"] > 0)
            errors = known.swapaxes(0, 1).reshape(value.shape[1], -1)
        return np.array([column.ravel() for column in columns]), errors
