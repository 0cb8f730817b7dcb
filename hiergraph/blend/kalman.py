"""Effects that move as random walks: from sums by period to what they say of the latest one.

Arrays have shape (n_periods, n_nodes). A ``rate`` is a walk's variance over the whole span of time,
in units of the noise. Each level's is learned by its likelihood, and is 0 unless that is clear.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hiergraph.core.frames import Floats, Ints, sample_rows
from hiergraph.core.tasks import Task
from hiergraph.hierarchy import Tree

# Twice the log-likelihood that a rate must gain. Chance gives that about once in a hundred.
_CLEAR = 6
_RATES = np.logspace(-1, 4, 21)
_TESTED_NODES = 3000
_SWEEPS = 3


class Present(NamedTuple):
    """The nodes' sums for the latest period, and how far ancestors' effects were from it."""

    weight: Floats
    total: Floats
    past: Floats


def present(
    tree: Tree, weight: Floats, total: Floats, times: Floats, noise: float, task: Task
) -> Present | None:
    """None if nothing moves. ``task`` has the link on which a change of the overall mean adds."""
    used = weight.any(axis=1)
    if used.sum() < 2 or not noise > 0:
        return None
    weight, total, times = weight[used], total[used], times[used]
    gaps = np.diff(times, prepend=times[0]) / np.ptp(times)
    # The overall mean first. Where it was low, the same effects showed as smaller differences.
    past = _paths(weight, total, gaps, noise, [np.zeros(len(tree), np.int64)])
    if past.any():
        mean = np.sum(total - weight * past) / weight.sum() + past[:, :1]
        overall: Any = np.average(mean, weights=weight.sum(axis=1, keepdims=True))
        low, high = (0.9 * bound + 0.1 * overall for bound in task.bounds)
        mean = mean.clip(low, high)
        relative = task.variance(mean) / task.variance(mean[-1])
        weight, total = weight * relative, total + weight * (relative * mean[-1] - mean)
        noise *= (task.variance(mean[-1]) / task.variance(overall)).item()
    above = _paths(weight, total, gaps, noise, list(_walking_levels(tree, weight.any(axis=0))))
    total = total - weight * above
    rate = _learn_rate(weight, total, gaps, noise)
    if not (rate or past.any() or above.any()):
        return None
    *_, (precision, information) = _filtered(weight, total, rate * gaps)
    every = np.zeros((len(used), len(tree)))
    every[used] = past + above
    return Present(precision + weight[-1], information + total[-1], every)


def _walking_levels(tree: Tree, is_code: Any) -> Iterator[Ints]:
    """Each node's ancestor on the levels that are few enough to be told from their neighbours."""
    above = 1
    for nodes in tree.ancestry:
        if 2 * above <= (size := len(np.unique(nodes[is_code]))) <= is_code.sum() / 3:
            above = size
            yield np.unique(nodes, return_inverse=True)[1]


def _paths(weight: Floats, total: Floats, gaps: Floats, noise: float, levels: list[Ints]) -> Floats:
    """The sum of the walks of each node's groups, less their ends, given each node's own mean."""
    paths = np.zeros((len(levels), *weight.shape))
    for _ in range(_SWEEPS):
        for path, group in zip(paths, levels, strict=True):
            rest = total - weight * paths.sum(axis=0)
            own = rest.sum(axis=0) / weight.sum(axis=0).clip(1e-300)
            w, t = (
                np.array([np.bincount(group, row) for row in sums])
                for sums in (weight, rest + weight * (path - own))
            )
            steps = _learn_rate(w, t, gaps, noise) * gaps
            before = np.array(list(_filtered(w, t, steps)))
            after = np.array(list(_filtered(w[::-1], t[::-1], np.roll(steps[::-1], 1))))[::-1]
            precision, information = (before + after).swapaxes(0, 1)
            mean = (t + information) / (w + precision).clip(1e-300)
            path[:] = (mean - mean[-1])[:, group] * steps.any()
        if not paths.any():
            break
    return paths.sum(axis=0)


def _learn_rate(weight: Floats, total: Floats, gaps: Floats, noise: float) -> float:
    nodes = np.flatnonzero(np.count_nonzero(weight, axis=0) > 1)
    if not len(nodes):
        return 0.0
    nodes = nodes[sample_rows(len(nodes), _TESTED_NODES)]
    weight, total = weight[:, nodes], total[:, nodes]
    rates = np.append(0, _RATES / weight.sum(axis=0).mean())
    deviance = np.zeros(len(rates))
    earlier = _filtered(weight, total, np.outer(gaps, rates)[..., None])
    for w, t, (precision, information) in zip(weight, total, earlier, strict=True):
        both = ((w > 0) & (precision[0] > 0)).nonzero()[0]
        w, spread = w[both], 1 / precision.take(both, axis=1)
        surprise, variance = t[both] / w - information.take(both, axis=1) * spread, 1 / w + spread
        deviance += (surprise**2 / variance).sum(axis=1) / noise + np.log(variance).sum(axis=1)
    return float(rates[deviance.argmin()]) if deviance[0] - deviance.min() > _CLEAR else 0.0


def _filtered(weight: Floats, total: Floats, steps: Floats) -> Iterator[tuple[Floats, Floats]]:
    """For each period, the precision and the information that the earlier ones give of it."""
    precision = information = 0 * weight[0]
    for w, t, step in zip(weight, total, steps, strict=True):
        keep = 1 / (1 + step * precision)
        yield (precision := keep * precision), (information := keep * information)
        precision, information = precision + w, information + t
