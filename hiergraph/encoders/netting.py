"""Sum a code's rows net of the other columns: the predictors, and the other codes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hiergraph.blend.blender import Settings
from hiergraph.blend.joint import Data
from hiergraph.blend.netting import PredictorModel, against_rest, other_codes
from hiergraph.blend.rules import Rule
from hiergraph.blend.sums import NodeSums
from hiergraph.core.folds import Folds
from hiergraph.core.frames import Eager, Floats, Ints, Lazy, sample_rows
from hiergraph.core.response import Response
from hiergraph.core.tasks import TASKS
from hiergraph.hierarchy.rows import MAX_CELLS, Rows
from hiergraph.predictors.matrix import Matrix
from hiergraph.serving.codes import Code
from hiergraph.serving.encoding import Encoding
from hiergraph.serving.netting import Netting, OtherCode, Summed

_SAMPLE = 30_000
# Beyond this share of rows or codes that end up below zero, subtracting is wrong.
_MOST_NEGATIVE = 0.1
# The mean square over the squared mean, of amounts whose standard deviation is thrice their mean.
_SKEWED = 10


@dataclass(frozen=True)
class Table:
    """Rows in memory, all or a sample, with the predictors to net out as ``X``."""

    frame: Eager
    codes: Mapping[str, Code]
    matrix: Matrix
    X: np.ndarray


def fit_netting(table: Table, response: Response, output: str, nets_codes: bool) -> Netting:
    """Fit the model of the predictors, if there are any, to a sample of the rows.

    An amount that is never negative is netted by a factor where subtracting does not suit it; an
    effect keeps its own link.
    """
    task, X = response.target.task, table.X
    if not X.shape[1]:
        return Netting(task, table.matrix, None, nets_codes)
    rows = np.arange(len(X)) if response.weight is None else np.flatnonzero(response.weight)
    rows = rows[sample_rows(len(rows), _SAMPLE)]
    sample = winsorised(response.take(rows))
    nodes = [code.coded.take(rows) for code in table.codes.values()]

    def fit(task: str) -> PredictorModel:
        # The next model adds, so it could not put back what a trend took as a factor.
        data, trend = Data.of(TASKS[task], sample, nodes), task == response.target.task
        return PredictorModel.fit(data, X[rows], table.matrix.n_categories, trend=trend)

    model = fit(task)
    has_sets = any(code.entries for code in nodes)
    if task == "regression" and output == "value" and response.extent[0] >= 0 and not has_sets:
        (margin,) = model.predict(X[rows])
        if _multiplies(sample, margin, [code.node for code in nodes]):
            model = fit(task := "count")
    return Netting(task, table.matrix, model, nets_codes)


def with_margins(netting: Netting, table: Table, response: Response) -> Response:
    return response.updated(offsets=netting.model.predict(table.X)) if netting.model else response


def in_memory(
    netting: Netting, table: Table, response: Response, folds: Folds | None
) -> dict[str, Summed]:
    """Each code's net sums: of all rows, and out of fold."""
    n_fits = folds.size + 1 if folds else 1
    for code in table.codes.values():
        code.rows.check_room(n_fits, len(response.target.suffixes))
    response = with_margins(netting, table, response)
    given = np.array(0.0 if response.offsets is None else response.offsets)
    margins: Iterable[Floats] = [given[None]] * len(table.codes)
    if netting.codes:
        nodes = [code.coded for code in table.codes.values()]
        data = Data.of(TASKS[netting.task], winsorised(response), nodes)
        left_out = folds if folds and folds.times is None else None
        if data.y.size * (n_fits if left_out else 1) > MAX_CELLS:
            raise ValueError(
                f"Netting codes out of one another takes rows × classes × folds, and the limit is "
                f"{MAX_CELLS:,}. Use fewer folds, or pass net=False."
            )
        margins = (given + others for others in other_codes(data, left_out))
    sums = {}
    for (name, code), margin in zip(table.codes.items(), margins, strict=True):
        if code.entries:
            continue
        offsets = [against_rest(own) for own in margin]
        own = response.updated(offsets=offsets[-1]) if netting.codes else response
        sums[name] = netting.gather(code.rows, own, offsets, folds)
    return sums


def on_engine(
    netting: Netting,
    sample: Table,
    frame: Lazy,
    codes: Mapping[str, Rows],
    response: Response,
    folds: Folds | None,
) -> dict[str, Summed]:
    """The same in one scan a code. The other codes' effects start as the sample's."""
    others, sums = {}, {}

    def learn(rows: Rows, whole: NodeSums, out_of_fold: NodeSums | None) -> None:
        encoding = Encoding.fit(
            rows.column, rows.hierarchy, rows.spellings, whole, Settings(Rule()), None
        )
        others[rows.column] = OtherCode.of(encoding, out_of_fold)

    if netting.codes:
        own = folds and Folds(sample.frame.select(f=folds.of_row)["f"].to_numpy(), folds.size)
        for name, summed in in_memory(netting, sample, response.on(sample.frame), own).items():
            learn(sample.codes[name].rows, *summed)
    for name in sorted(codes, key=lambda name: len(sample.codes[name].rows.tree)):
        rest = [other for column, other in others.items() if column != name]
        sums[name] = netting.sums(frame, codes[name], response, rest, folds)
        if netting.codes:
            learn(codes[name], *sums[name])
    return {name: sums[name] for name in codes}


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


def winsorised(rows: Response) -> Response:
    """Cut far beyond the outer hundredths, so that a wild row can't bend the model."""
    if rows.target.classes:
        return rows
    low, high = np.quantile(rows.y, [0.01, 0.99], weights=rows.weight, method="inverted_cdf")
    reach = 10 * (high - low)
    return replace(rows, y=rows.y.clip(low - reach, high + reach)) if reach else rows
