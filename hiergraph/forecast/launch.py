"""Products with no history. Each borrows one: a level from its codes, and its relatives' shape."""

import warnings
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from hiergraph.core.frames import Floats
from hiergraph.forecast.features import Features
from hiergraph.forecast.history import History
from hiergraph.forecast.layout import Layout
from hiergraph.forecast.scaling import row_means, without_spikes
from hiergraph.forecast.windows import Inputs
lazy from hiergraph.models.estimators import BlendRegressor

# A node with this many series counts half as much in a shape as one with very many.
_HALF_TRUSTED = 3
_FEWEST_FOR_A_MODEL = 5


class Launch(NamedTuple):
    """Borrowed histories, and the standard deviations of their levels and of a step about them."""

    y: Floats  # (n_new, steps)
    level_deviation: Floats
    noise: Floats

    @classmethod
    def of(cls, known: History, new: History, features: Features, layout: Layout) -> Self:
        """For the series of ``new``, from the ``known`` ones, which all end at the origin."""
        y = np.full((len(known.ids), known.lengths.max()), np.nan)
        y[known.series, known.steps - known.end[0]] = known.y
        recent = without_spikes(y, layout.spikes)[:, -layout.input_size :]
        blank = np.isnan(recent).all(axis=1, keepdims=True)
        levels = np.where(blank, row_means(y), row_means(recent))[:, 0]
        # A few series with more returns than sales do not make sales a quantity that adds.
        multiplies = levels.clip(0).sum() > -100 * levels.clip(max=0).sum()
        levels = levels.clip(0) if multiplies else levels
        level, deviation = _levels(known.static, levels, new.static, features, multiplies)

        theirs, own = (_membership(each.inputs["static"], features) for each in (known, new))
        shared = np.flatnonzero((own.sum(axis=0) > 0) & (theirs.sum(axis=0) > 0))
        theirs, own = theirs[:, shared].T, own[:, shared]
        size = levels[:, None] if multiplies else np.ones((len(y), 1))
        mass = theirs @ (size * ~np.isnan(y))
        moves = theirs @ np.nan_to_num(y - levels[:, None]) / np.where(mass > 0, mass, np.inf)
        counts = theirs @ (1.0 * ~np.isnan(y))
        trust = counts / (counts + _HALF_TRUSTED) * (mass > 0)
        # The root's shape, that of all series, is for a product with no nearer relatives.
        trust[0] /= 20
        with np.errstate(invalid="ignore"):
            shape = own @ (moves * trust) / (own @ trust)
        shape[:, -1] = np.nan_to_num(shape[:, -1])
        scale = level if multiplies else np.ones(len(level))
        dispersion = row_means(np.diff(recent) ** 2).sum() / 2 / size.sum()
        borrowed = level[:, None] + scale[:, None] * shape
        return cls(borrowed.clip(0 if multiplies else None), deviation, np.sqrt(dispersion * scale))

    def lend(self, new: History, future: Inputs | None, horizon: int) -> History:
        """``new`` with these histories. Its known inputs were as they will be over the horizon."""
        n_new, size = self.y.shape
        rows = (horizon * np.arange(n_new)[:, None] + np.arange(-size, 0) % horizon).ravel()
        last = (new.lengths.cumsum() - 1).repeat(size)
        inputs = {
            **new.inputs,
            "past": new.inputs["past"].take(last),
            "future": future.take(rows) if future else new.inputs["future"].take(last),
        }
        return replace(new, y=self.y.ravel(), lengths=np.full(n_new, size), inputs=inputs)


def _levels(
    known: pd.DataFrame, levels: Floats, new: pd.DataFrame, features: Features, multiplies: bool
) -> tuple[Floats, Floats]:
    """The level that each row of ``new`` may expect, and its standard deviation."""
    if not features.columns or len(levels) < _FEWEST_FOR_A_MODEL or not np.ptp(levels):
        deviation = levels.std(ddof=1) if len(levels) > 1 else abs(levels[0])
        return np.full(len(new), levels.mean()), np.full(len(new), deviation)
    model = BlendRegressor(
        {category.name: category.hierarchy for category in features.categories},
        task="count" if multiplies else "regression",
        predictors=[number.name for number in features.numbers],
        progress=False,
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        # Whatever there is to say of these columns was said when the forecaster read them.
        model.fit(known.reset_index(drop=True), levels)
        new = new.reset_index(drop=True)
        low, high = model.predict_interval(new, 0.8).T
        return model.predict(new), (high - low) / (2 * ndtri(0.9))


def _membership(static: Inputs, features: Features) -> sparse.csr_array:
    """Shape (n_series, n_nodes): 1 for the root, and for every node on each code's path."""
    n_series, offset = len(static.nodes), 0
    nodes = [np.zeros((1, n_series), np.int64)]
    for category, own in zip(features.categories, static.nodes.T, strict=True):
        lineage = category.tree.lineage(own)
        nodes.append(np.where(lineage > 0, lineage + offset, -1))
        offset += len(category.tree)
    table = np.vstack(nodes)
    places = np.nonzero(table >= 0)[1], table[table >= 0]
    return sparse.csr_array((np.ones(len(places[0])), places), (n_series, offset + 1))
