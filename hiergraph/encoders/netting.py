"""Sum a code's rows net of the other columns: the predictors, and the other codes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hiergraph.blend import netting
from hiergraph.blend.joint import Data
from hiergraph.blend.sums import NodeSums
from hiergraph.core.folds import Folds
from hiergraph.core.frames import Floats, Ints, sample_rows
from hiergraph.core.response import Response
from hiergraph.core.tasks import TASKS
from hiergraph.hierarchy.rows import MAX_CELLS, Rows

_SAMPLE = 30_000
# Beyond this share of rows or codes that end up below zero, subtracting is wrong.
_MOST_NEGATIVE = 0.1
# The mean square over the squared mean, of amounts whose standard deviation is thrice their mean.
_SKEWED = 10


def predictor_margins(
    X: np.ndarray, n_categories: Ints, response: Response, codes: Sequence[Rows], output: str
) -> tuple[str, Floats]:
    """The task whose link nets the predictors out, and each row's margins on that scale.

    The model is fitted to a sample of the rows. An amount that is never negative is netted by a
    factor where subtracting does not suit it; an effect keeps its own link.
    """
    rows = np.arange(len(X)) if response.weight is None else np.flatnonzero(response.weight)
    rows = rows[sample_rows(len(rows), _SAMPLE)]
    sample, task = response.take(rows), response.target.task
    if not sample.target.classes:
        sample = replace(sample, y=_winsorised(sample.y, sample.weight))
    nodes = [code.tree.pruned(code.node[rows]) for code in codes]

    def fit(task: str) -> netting.PredictorModel:
        # The next model adds, so it could not put back what a trend took as a factor.
        data, trend = Data.of(TASKS[task], sample, nodes), task == response.target.task
        return netting.PredictorModel.fit(data, X[rows], n_categories, trend=trend)

    model = fit(task)
    if task == "regression" and output == "value" and response.extent[0] >= 0:
        (margin,) = model.predict(X[rows])
        if _multiplies(sample, margin, [node for _, node in nodes]):
            model = fit(task := "count")
    return task, model.predict(X)


def net_sums(
    task: str, response: Response, codes: Mapping[str, Rows], folds: Folds | None
) -> dict[str, tuple[NodeSums, NodeSums | None]]:
    """Each code's sums net of the offsets and of the other codes: of all rows, and out of fold."""
    data = Data.of(TASKS[task], response, [(rows.tree, rows.node) for rows in codes.values()])
    n_folds = folds.size if folds else 0
    if data.y.size * (n_folds + 1) > MAX_CELLS:
        raise ValueError(
            f"Netting codes out of one another takes rows × classes × folds, and the limit is "
            f"{MAX_CELLS:,}. Use fewer folds, or pass net=False."
        )
    given = 0.0 if response.offsets is None else np.array(response.offsets)
    weights = [response.weighted(1.0 * (folds.of_row != k)) for k in range(n_folds) if folds]
    result = {}
    for (name, rows), others in zip(codes.items(), netting.other_codes(data, folds), strict=True):
        origin = response.updated(offsets=given + others[-1]).origin
        *parts, whole = (
            NodeSums.gather(
                rows,
                replace(
                    response,
                    weight=weight,
                    offsets=netting.against_rest(given + own),
                    origin=origin,
                ),
                factors=task != response.target.task,
            )
            for weight, own in zip([*weights, response.weight], others, strict=True)
        )
        stacked = {n: np.concatenate([part.sums[n] for part in parts]) for n in whole.sums if parts}
        result[name] = whole, replace(whole, sums=stacked) if parts else None
    return result


def _multiplies(amounts: Response, margin: Floats, codes: Sequence[Ints]) -> bool:
    """Whether the amounts are very skewed, or subtracting ``margin`` sends many below zero."""
    mean = partial(np.average, weights=amounts.weight)
    net = amounts.weighted(amounts.y - margin + mean(margin))
    below = []
    for node in codes:
        negative = np.bincount(node, net) < 0
        below += [mean(negative[node]), negative[np.unique(node)].mean()]
    skewed = mean(amounts.y**2) > _SKEWED * mean(amounts.y) ** 2
    return bool(skewed or max(below) > _MOST_NEGATIVE)


def _winsorised(y: Floats, weight: Floats | None) -> Floats:
    """Cut far beyond the outer hundredths, so that a wild row can't bend the model."""
    low, high = np.quantile(y, [0.01, 0.99], weights=weight, method="inverted_cdf")
    reach = 10 * (high - low)
    return y.clip(low - reach, high + reach) if reach else y
