"""A code's sums by period. They add as any sums do, and give those of the latest time."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hiergraph.blend import kalman, outliers
from hiergraph.blend.sums import NodeSums
from hiergraph.core.frames import Floats, Ints
from hiergraph.core.periods import MOST_PERIODS
from hiergraph.core.target import Target


@dataclass(frozen=True)
class History:
    """``sums`` has a fold for each of the ``times``, which are in order."""

    sums: NodeSums
    times: Floats

    def present(self) -> NodeSums:
        """The sums that say of the latest period what all periods do; theirs, if nothing moves."""
        whole, family = self.sums.whole(), self.sums.family
        tame = outliers.capped(self.sums)
        (weight, total), noise = family.net(tame.sums), self._noise(tame)
        found = [
            kalman.present(whole.tree, weight[:, k], total[:, k], self.times, own, family.task)
            for k, own in enumerate(noise)
        ]
        if not any(found):
            return whole
        weight, total = (np.array(sums[0]) for sums in family.net(whole.sums))
        for output, moved in enumerate(found):
            if moved:
                weight[output], total[output] = moved.weight, moved.total
        mean = (total / weight.clip(1e-300)).clip(*family.task.bounds)
        sums: dict[str, Floats] = {
            name: whole.sums[name] for name in ("count", "exposure") if name in whole.sums
        }
        sums |= {"weight": weight[None], "total": (weight * mean)[None]}
        origin = float(np.average(mean, weights=weight)) * (whole.target.task == "regression")
        if "square" in whole.sums:
            # Such that the rule finds the noise that the filter had.
            within = noise * (sums["count"] - 1).clip(0)
            sums["square"] = within + weight * (mean - origin) ** 2
        return replace(whole, sums=sums, origin=origin)

    def add(self, other: History, task: str) -> tuple[History, Ints, Ints]:
        """As :meth:`NodeSums.add`. Of too many periods, the closest for their age are joined."""
        times = np.union1d(self.times, other.times)
        first, second = (
            own._regrouped(times.searchsorted(own.times), times) for own in (self, other)
        )
        sums, old, new = first.sums.add(second.sums, task)
        joined = History(sums, times)
        if (extra := len(times) - MOST_PERIODS) > 0:
            closest = np.argsort(np.diff(times) / (times[-1] - times[:-1]) ** 0.5)[:extra]
            period = np.cumsum(~np.isin(np.arange(len(times)), closest + 1)) - 1
            rows = sums.count.sum(axis=1) + 1e-9
            joined = joined._regrouped(
                period, np.bincount(period, rows * times) / np.bincount(period, rows)
            )
        return joined, old, new

    def to_state(self) -> dict[str, Any]:
        return {"sums": self.sums.to_state(), "times": self.times}

    @classmethod
    def from_state(cls, state: dict[str, Any], target: Target) -> Self:
        return cls(NodeSums.from_state(state["sums"], target), state["times"])

    def _regrouped(self, period: Ints, times: Floats) -> History:
        sums = {
            name: np.zeros((len(times), *own.shape[1:])) for name, own in self.sums.sums.items()
        }
        for name, own in sums.items():
            np.add.at(own, period, self.sums.sums[name])
        return History(replace(self.sums, sums=sums), times)

    @staticmethod
    def _noise(sums: NodeSums) -> Floats:
        """By output, a row's variance: about its own period's mean, where there are rows enough."""
        whole = sums.whole()
        if "square" not in sums.sums:
            return np.divide(*whole.family.scatter(whole.sums, 0))
        own = sums if (sums.count - 1).clip(0).sum() >= 100 else whole
        noise = outliers.within(own).sum() / (own.count - 1).clip(0).sum().clip(1e-300)
        squared, raw = (
            part.weight.sum() for part in (own.family.squared(own.sums), own.family.raw(own.sums))
        )
        return np.array([noise * squared / raw])
