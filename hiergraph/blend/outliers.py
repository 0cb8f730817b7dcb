"""Two allowances for what a normal model can't bear. On tame data neither changes anything.

Both read only a fold's own sums, so cross-fitting and merging work as before.
"""

from dataclasses import replace

import numpy as np

from hiergraph.blend.bayes import Evidence
from hiergraph.blend.sums import NodeSums
from hiergraph.core.frames import Floats

# A row is wild beyond 10 standard deviations, and a code beyond 4.
_WILD_ROW, _WILD_CODE = 10**2, 4**2
# A mean with this squared t-statistic rests on more than a row or two. One that rests on under a
# hundredth of its rows needs the second figure.
_SUPPORTED, _SUPPORTED_BY_SPIKES = 5, 30


def capped(sums: NodeSums) -> NodeSums:
    """The sums of a target of numbers, as if its few wild rows had been winsorised.

    One such row would swell the noise, and so flatten every other code. A node is pulled towards
    the centre if its squares are far above those of most nodes, and of any whose mean is supported.
    """
    if "square" not in sums.sums:
        return sums
    weight, total = (part[:, 0] for part in sums.family.squared(sums.sums))
    count, mean = sums.count, total / weight.clip(1e-300)
    overall = total.sum(axis=1) / weight.sum(axis=1).clip(1e-300)
    squares = sums.squares_about(overall[:, None, None])[:, 0]
    typical = squares.sum(axis=1, keepdims=True) / count.sum(axis=1, keepdims=True).clip(1e-300)
    if not (squares > typical * (count + _WILD_ROW)).any():
        return sums
    new = {name: own.copy() for name, own in sums.sums.items()}
    for fold, (n, inside) in enumerate(zip(count, within(sums)[:, 0], strict=True)):
        if np.count_nonzero(varied := (n > 1) & (inside > 0)) < 3:
            continue
        centre = np.median(mean[fold, varied])
        between = weight[fold] * (mean[fold] - centre) ** 2
        size = (inside + between) / n.clip(1e-300)
        tame = size[varied & (size <= _WILD_ROW**2 * np.median(size[varied]))]
        usual = np.quantile(tame, 0.9, method="lower")
        needed = np.where(100 * between > inside, _SUPPORTED, _SUPPORTED_BY_SPIKES)
        supported = size[(n - 1) * between > needed * inside].max(initial=0)
        limit = n * max(3 * usual, 10 * supported) + _WILD_ROW * usual
        wild = np.flatnonzero(inside + between > limit)
        scale = np.sqrt(limit[wild] / (inside + between)[wild])
        moved = centre + (mean[fold, wild] - centre) * scale
        for name in {"total", "residual"} & new.keys():
            new[name][fold, 0, wild] += weight[fold, wild] * (moved - mean[fold, wild])
        about_origin = weight[fold, wild] * (moved - sums.origin) ** 2
        scatter = np.minimum(inside[wild] * scale**2, (n[wild] + _WILD_ROW) * usual)
        new["square"][fold, 0, wild] = scatter + about_origin
    return replace(sums, sums=new)


def eased(sums: NodeSums, evidence: Evidence, mean: Floats, noise: Floats) -> Floats:
    """The share of its parent's value that each node keeps under a prior with heavy tails.

    A node whose rows set it ``z > 4`` standard deviations from its parent's ``mean`` keeps only
    ``16 / z²`` of the usual share. ``z²`` is a likelihood ratio, so one rare event is no surprise.
    """
    (precision, information, keep), task = evidence, sums.family.task
    parent = mean.take(sums.tree.parent, axis=-1)
    pull = information - precision * parent
    far = pull * pull * keep > _WILD_CODE / 2 * noise * precision
    far[..., 0] = False
    if not far.any():
        return keep
    own, parent = (information[far] / precision[far]).clip(*task.bounds), parent[far]
    scale = task.variance(mean[..., :1]) / noise.clip(1e-300)
    z2 = (precision * keep * scale)[far] * task.deviance(own, parent)
    if "square" in sums.sums:
        # Numbers have tails of their own, so the node's rows must also agree among themselves.
        weight = sums.family.squared(sums.sums).weight[far]
        between = weight * (own - parent) ** 2 / within(sums)[far].clip(1e-100)
        z2 = np.minimum(z2, (sums.sums["count"][far] - 1) * np.log1p(between.clip(max=100)))
    keep = keep.copy()
    keep[far] *= _WILD_CODE / z2.clip(_WILD_CODE)
    return keep


def within(sums: NodeSums) -> Floats:
    """Each node's sum of squares about its own mean."""
    weight, total = sums.family.squared(sums.sums)
    squares = sums.sums["square"]
    about_mean = squares - (total - sums.origin * weight) ** 2 / weight.clip(1e-300)
    return np.where(about_mean > 1e-13 * squares, about_mean, 0)
