"""Any table as row features of one scale: ranks for numbers, flags for categories."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import narwhals as nw
import numpy as np

from hiergraph.core.frames import (
    Eager,
    Floats,
    Lazy,
    Term,
    as_number,
    collected,
    float_column,
    is_number,
    typed,
)
from hiergraph.core.lazy import column_of, compared_exactly
from hiergraph.hierarchy.text import SPACES
from hiergraph.predictors.matrix import commonest, labels

_LEVELS = np.linspace(0, 1, 17)
_MOST_CATEGORIES = 24


@dataclass(frozen=True)
class Ranked:
    """A number as its approximate rank, from -1/2 to 1/2. A blank counts as the middle rank.

    Blanks get no flag of their own: flags crowd the numbers out of the vectors' few dimensions.
    """

    column: str
    knots: list[float]
    ranks: list[float]

    @classmethod
    def fit(cls, frame: Eager | Lazy, column: str, weight: Term) -> Ranked:
        if isinstance(frame, nw.LazyFrame):
            asked = {
                str(i): nw.col("x").quantile(q, "linear") for i, q in enumerate(_LEVELS.tolist())
            }
            found = collected(frame.select(x=_finite(frame, column)).select(**asked)).row(0)
            quantiles = np.array([q for q in found if q is not None])
        else:
            quantiles = _quantiles(float_column(frame[column]), weight)
        # Tied quantiles are one knot, at the middle of their ranks.
        knots, index = np.unique(quantiles if len(quantiles) else 0 * _LEVELS, return_inverse=True)
        ranks = np.bincount(index, _LEVELS) / np.bincount(index) - 0.5
        return cls(column, knots.tolist(), ranks.tolist())

    def terms(self, frame: Eager | Lazy) -> Iterator[Term]:
        knots, ranks = self.knots, self.ranks
        if len(knots) == 1:
            # Training had one value or none, so the column says nothing, whatever it now holds.
            yield _constant(frame, self.column, ranks[0])
        elif isinstance(frame, nw.LazyFrame):
            x = _finite(frame, self.column)
            rank = x * 0.0 + ranks[0]
            for (low, high), (below, above) in zip(pairwise(knots), pairwise(ranks), strict=True):
                rank += (x.clip(low, high) - low) * ((above - below) / (high - low))
            yield nw.when(x.is_null()).then(0.0).otherwise(rank)
        else:
            numbers = float_column(frame[self.column])
            scaled = np.interp(numbers, knots, ranks)
            scaled[np.isnan(numbers)] = 0
            yield scaled


@dataclass(frozen=True)
class Flagged:
    """One flag for each of the commonest categories; a blank is the category ``""``."""

    column: str
    categories: list[str]

    @classmethod
    def fit(cls, frame: Eager | Lazy, column: str, weight: Term) -> Flagged:
        if isinstance(frame, nw.LazyFrame):
            counts = (
                compared_exactly(frame)
                .select(x=_label(frame, column))
                .group_by("x")
                .agg(n=nw.len())
            )
            found = collected(
                counts.sort("n", "x", descending=[True, False]).head(_MOST_CATEGORIES)
            )
            return cls(column, found["x"].to_list())
        return cls(column, commonest(frame[column], weight, _MOST_CATEGORIES))

    def terms(self, frame: Eager | Lazy) -> Iterator[Term]:
        if self.categories == [""]:
            yield _constant(frame, self.column, 1.0)
        elif isinstance(frame, nw.LazyFrame):
            label = _label(frame, self.column)
            yield from ((label == c).cast(nw.Float64) for c in self.categories)
        else:
            index, texts = labels(frame[self.column])
            yield from (
                (np.array(texts, object) == category)[index] for category in self.categories
            )


type Scaler = Ranked | Flagged


def fit_scalers(frame: Eager | Lazy, columns: Sequence[str], weight: Term) -> list[Scaler]:
    """How to turn each column into features."""
    if isinstance(frame, nw.LazyFrame):
        schema = dict(frame.collect_schema())
    else:
        schema = {name: typed(frame[name]).dtype for name in columns}
    return [(Ranked if is_number(schema[c]) else Flagged).fit(frame, c, weight) for c in columns]


def _quantiles(numbers: Floats, weight: Floats | None) -> Floats:
    """Linear quantiles, as if each row stood there as often as its weight."""
    kept = ~np.isnan(numbers) if weight is None else ~np.isnan(numbers) & (weight > 0)
    if not kept.any():
        return np.empty(0)
    if weight is None:
        # Sorting first is quicker than NumPy's own selection of so many quantiles.
        return np.quantile(np.sort(numbers[kept]), _LEVELS, overwrite_input=True)
    # NumPy takes weights only without interpolation, which would differ from repeating the rows.
    order = np.flatnonzero(kept)[np.argsort(numbers[kept])]
    # Weights below 1 are shares, not repeats; only their proportions can matter.
    repeats = weight[order] / weight[order].min(initial=1)
    place = _LEVELS * (repeats.sum() - 1)
    around = np.cumsum(repeats).searchsorted([np.floor(place), np.ceil(place)], "right")
    low, high = numbers[order.take(around, mode="clip")]
    return low + (high - low) * (place % 1)


def _constant(frame: Eager | Lazy, column: str, value: float) -> Term:
    if isinstance(frame, nw.LazyFrame):
        # A literal alone would be summed once a group, not once a row.
        return column_of(frame, column).is_null().cast(nw.Float64) * 0.0 + value
    return np.full(len(frame), value)


def _finite(frame: Lazy, column: str) -> nw.Expr:
    x = as_number(column_of(frame, column), frame.collect_schema()[column])
    return nw.when(x.is_finite()).then(x)


def _label(frame: Lazy, column: str) -> nw.Expr:
    return column_of(frame, column).cast(nw.String).str.strip_chars(SPACES).fill_null("")
