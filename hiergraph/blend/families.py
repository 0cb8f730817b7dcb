"""How numbers, counts and classes differ: what is summed, and the scale of an effect.

Every family reduces its sums to a weight and a total per node, whose ratio is the node's mean on
the target's scale. With an offset, that mean is what the node would show on average rows.

Sums have shape (n_folds, n_outputs or 1, n_nodes).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import narwhals as nw
import numpy as np

from hiergraph.core.frames import Floats, Term
from hiergraph.core.response import Response
from hiergraph.core.tasks import TASKS, Task

type Sums = dict[str, Floats]


class Working(NamedTuple):
    weight: Floats
    total: Floats

    @property
    def mean(self) -> Floats:
        """The mean of all rows, with the node axis kept."""
        return _ratio(self.total, self.weight)


class Family(ABC):
    """What the encoder sums for a task, and how it nets an offset out of those sums."""

    task: Task

    @abstractmethod
    def terms(self, rows: Response) -> Iterator[tuple[str, Term]]:
        """What to sum; a name comes once per output."""

    @abstractmethod
    def net(self, sums: Sums) -> Working:
        """Weight and total net of the offset; the mean of all rows is still the raw one."""

    @abstractmethod
    def excess(self, sums: Sums) -> Floats:
        """How far all rows together lie above their offsets, on the link scale."""

    @abstractmethod
    def scatter(self, sums: Sums, spread: float) -> tuple[Floats, Floats]:
        """Per output, the net sum of squares and its number of rows.

        Both include a few imaginary rows. Without them, a handful of ties among few repeated
        codes would look like proof that there is no noise.
        """

    def raw(self, sums: Sums) -> Working:
        """Weight and total with no offset applied. A ``weight`` is what is left after drift."""
        weight = sums.get("weight", sums.get("exposure", sums["count"]))
        return Working(np.broadcast_to(weight, sums["total"].shape), sums["total"])

    def squared(self, sums: Sums) -> Working:
        """The weight and total of the quantity whose squares are summed."""
        weight = sums.get("expected", self.raw(sums).weight)
        return Working(weight, sums.get("residual", sums["total"]))

    def valid(self, value: Floats) -> Floats:
        """Blended means, with any rounding past the bounds undone."""
        return value.clip(*self.task.bounds)

    def near(self, value: Floats, moved: Floats) -> Floats:
        """``moved``, kept from going more than 3/4 of the way from ``value`` to a bound."""
        low, high = self.task.bounds
        return self.valid(np.clip(moved, (value + 3 * low) / 4, (value + 3 * high) / 4))


class Regression(Family):
    """Identity link. Net of an offset, the mean is that of ``y - offset``, moved to that of y."""

    task = TASKS["regression"]

    def terms(self, rows: Response) -> Iterator[tuple[str, Term]]:
        yield "total", rows.weighted(rows.y)
        residual = rows.y
        if rows.offsets is not None:
            residual = rows.y - rows.offsets[0]
            yield "residual", rows.weighted(residual)
        yield "square", rows.weighted((residual - rows.origin) ** 2)

    def net(self, sums: Sums) -> Working:
        if "residual" not in sums:
            return self.raw(sums)
        shift = _ratio(sums["total"] - sums["residual"], sums["count"])
        return Working(sums["count"], sums["residual"] + shift * sums["count"])

    def excess(self, sums: Sums) -> Floats:
        return self.squared(sums).mean

    def scatter(self, sums: Sums, spread: float) -> tuple[Floats, Floats]:
        rows = sums["count"].sum()
        return np.array([spread * (1 + 0.1 / rows)]), np.array([rows + 0.1])


class Count(Family):
    """Log link. The mean is observed over expected, times the overall rate per unit of exposure."""

    task = TASKS["count"]

    def terms(self, rows: Response) -> Iterator[tuple[str, Term]]:
        yield "total", rows.weighted(rows.y)
        expected = 1.0
        if rows.exposure is not None:
            expected = rows.exposure
            yield "exposure", rows.weighted(expected)
        if rows.offsets is not None:
            expected = expected * _exp(rows.offsets[0])
            yield "expected", rows.weighted(expected)
        yield "square", rows.weighted(rows.y**2 / (expected + 1e-300))

    def net(self, sums: Sums) -> Working:
        expected = self.squared(sums).weight
        return Working(expected * _ratio(self.raw(sums).weight, expected), sums["total"])

    def excess(self, sums: Sums) -> Floats:
        return self.task.link(self.squared(sums).mean)

    def scatter(self, sums: Sums, spread: float) -> tuple[Floats, Floats]:
        raw, rows = self.raw(sums), sums["count"].sum()
        spread *= _ratio(self.squared(sums).weight, raw.weight).item()
        # A Poisson count's variance is its mean; amounts in small units must not be swamped.
        noise = min(raw.mean.item(), spread / rows)
        return np.array([spread + 10 * noise]), np.array([rows + 10])


class Binary(Family):
    """Logit link.

    If the offset gives a row the chance p, then ``Σ y (1 - p) / Σ (1 - y) p`` estimates the
    node's odds ratio (as in Mantel and Haenszel, 1959). So netting only reweights the rows, the
    mean stays within [0, 1], and a constant offset gives the plain mean.
    """

    task = TASKS["binary"]

    def terms(self, rows: Response) -> Iterator[tuple[str, Term]]:
        for output, label in enumerate(rows.target.classes):
            y = rows.y == label
            y = y.cast(nw.Int32) if isinstance(y, nw.Expr) else y
            yield "total", rows.weighted(y)
            if rows.offsets is not None:
                chance = 1 / (1 + _exp(rows.offsets[output].clip(-30, 30) * -1))
                yield "surplus", rows.weighted(y * (1 - chance))
                yield "shortfall", rows.weighted((1 - y) * chance)

    def net(self, sums: Sums) -> Working:
        raw = self.raw(sums)
        if "surplus" not in sums:
            return raw
        surplus, shortfall, zeros = sums["surplus"], sums["shortfall"], raw.weight - raw.total
        positive = surplus * _ratio(raw.total, surplus)
        negative = shortfall * _ratio(zeros, shortfall)
        # Rows that the offset predicts well say less about their code: this is 1 - Tjur's R².
        worth = _ratio(surplus, raw.total) + _ratio(shortfall, zeros)
        return Working((positive + negative) * worth, positive * worth)

    def excess(self, sums: Sums) -> Floats:
        return np.log(_ratio(sums["surplus"], sums["shortfall"]).clip(1e-12, 1e12))

    def scatter(self, sums: Sums, spread: float) -> tuple[Floats, Floats]:
        net = self.net(sums)
        rows, mean = net.weight.sum(axis=-1).ravel() + 10, net.mean.ravel()
        return rows * mean * (1 - mean), rows


class Multiclass(Binary):
    """Each class against the rest, scaled to sum to one; effects add to a softmax's margins."""

    task = TASKS["multiclass"]

    def excess(self, sums: Sums) -> Floats:
        return 0 * super().excess(sums)

    def valid(self, value: Floats) -> Floats:
        value = value.clip(1e-12, 1)
        return value / value.sum(axis=-2, keepdims=True)


_FAMILIES: dict[str, Family] = {
    "regression": Regression(),
    "count": Count(),
    "binary": Binary(),
    "multiclass": Multiclass(),
}


def family_of(task: str, factors: bool) -> Family:
    """With ``factors``, the other columns multiply a regression's target, as they do a count."""
    return _FAMILIES["count" if factors else task]


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """The ratio of two sums over all nodes, and 0 for 0 / 0."""
    return top.sum(axis=-1, keepdims=True) / bottom.sum(axis=-1, keepdims=True).clip(1e-300)


def _exp(term: Term) -> Term:
    return term.exp() if isinstance(term, nw.Expr) else np.exp(term)
