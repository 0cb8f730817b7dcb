"""Sum a code's rows net of the other columns: the predictors, and the other codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hiergraph.blend import netting
from hiergraph.blend.boosting import FoldTrees
from hiergraph.blend.joint import Data, P
from hiergraph.blend.sums import NodeSums
from hiergraph.core.folds import Folds, from_hash
from hiergraph.core.frames import Floats, sample_rows
from hiergraph.core.response import Response
from hiergraph.core.tasks import TASKS
from hiergraph.hierarchy.rows import MAX_CELLS, Rows
from hiergraph.predictors.matrix import Matrix

_SAMPLE = P.get("ns", 30_000)
_FOLDS = P.get("nf", 2)


@dataclass(frozen=True)
class PredictorModel:
    """What the predictors alone say of a row, as margins of ``task``."""

    task: str
    trees: FoldTrees | None
    intercept: Floats
    scale: float

    @classmethod
    def fit(
        cls, task: str, X: np.ndarray, matrix: Matrix, response: Response, codes: Sequence[Rows]
    ) -> Self:
        """From a sample of the rows, with a target of numbers winsorised."""
        rows = np.arange(len(X)) if response.weight is None else np.flatnonzero(response.weight)
        rows = rows[sample_rows(len(rows), _SAMPLE)]
        response = response.take(rows)
        if not response.target.classes:
            response = replace(response, y=_winsorised(response.y, response.weight))
        data = Data.of(TASKS[task], response, [(code.tree, code.node[rows]) for code in codes])
        tree, node = max(data.codes, key=lambda code: len(code[0]))
        hashes = pd.util.hash_array(np.array(tree.keys, object), categorize=False)[node]
        if P.get("rowf"):
            hashes = pd.util.hash_array(rows)
        folds = from_hash(hashes, _FOLDS, np.random.default_rng(0))
        trees = netting.fit_trees(data, X[rows], matrix.n_categories, folds)
        return cls(task, trees, data.shift + data.scale * data.intercept, data.scale)

    def predict(self, X: np.ndarray) -> Floats:
        """Shape (n_outputs, n_rows)."""
        part = np.zeros(len(X)) if self.trees is None else self.trees.predict(X)
        return self.intercept + self.scale * part


def link_task(response: Response, output: str) -> str:
    """The task whose link nets the response.

    Skewed amounts that are never negative are multiplied by the other columns, as counts are, and
    subtracting would send small ones below zero. An effect that is to be an offset keeps its link.
    """
    task, y = response.target.task, response.y
    if task != "regression" or output == "effect" or response.offsets is not None:
        return task
    rows = sample_rows(len(y), _SAMPLE)
    weight = None if response.weight is None else response.weight[rows]
    y = _winsorised(y[rows], weight)
    mean = np.average(y, weights=weight)
    skewed = np.average((y - mean) ** 2, weights=weight) > mean**2
    return "count" if skewed and response.extent[0] >= 0 else task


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


def _winsorised(y: Floats, weight: Floats | None) -> Floats:
    """Cut at ten times the distance from the median to the outer thousandths."""
    low, middle, high = np.quantile(y, [0.001, 0.5, 0.999], weights=weight, method="inverted_cdf")
    reach = 3 * (high - low)
    return y.clip(low - reach, high + reach) if reach else y
