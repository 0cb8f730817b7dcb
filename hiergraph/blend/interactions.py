"""An interaction is one more tree: a level of a code, and under it the levels of another column.

A number is a hierarchy of halves, quarters, eighths and so on. A *factor* is any such column as an
integer array of shape (n_levels, n_rows), in which a level's label fixes those above it.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from hiergraph.blend.joint import JointFit
from hiergraph.core.frames import Floats, Ints, sample_rows
from hiergraph.hierarchy import Tree

_DEEPEST = 6
_TESTED_ROWS = 100_000


@dataclass(frozen=True)
class Halving:
    """A predictor as a factor. With no ``quantiles`` it is one level of categories.

    ``shift`` moves the cuts by that share of the rows.
    """

    column: int
    quantiles: Floats | None
    depth: int = 1
    shift: float = 0.0

    @classmethod
    def fit(cls, X: np.ndarray, column: int, categorical: bool) -> Self:
        known = X[~np.isnan(X[:, column]), column]
        if categorical or not len(known):
            return cls(column, None)
        quantiles = np.quantile(known, (np.arange(256) + 0.5) / 256, method="inverted_cdf")
        distinct = len(np.unique(quantiles))
        return cls(
            column, quantiles, min(_DEEPEST, int(np.ceil(np.log2(distinct)))) * (distinct > 3)
        )

    def factor(self, X: np.ndarray) -> Ints:
        values = X[:, self.column]
        if self.quantiles is None:
            return np.nan_to_num(values + 1).astype(np.int64)[None]
        # As in a tree, a value past the ends is the last one known: next year is as this one.
        values = values.clip(self.quantiles[0], self.quantiles[-1])
        rank = self.quantiles.searchsorted(values) + self.quantiles.searchsorted(values, "right")
        rank = np.where(np.isnan(values), 1024, np.minimum(rank, 511) + int(512 * self.shift))
        shifts = np.arange(8, 8 - self.depth, -1) if self.depth else np.zeros(1)
        return rank.astype(np.int16) >> shifts.astype(np.int16)[:, None]


@dataclass(frozen=True)
class Cross:
    """The nodes of an interaction's tree, each known by its level, its code and its label."""

    keys: Ints
    nodes: Ints
    width: int

    @classmethod
    def build(cls, code: Ints, factor: Ints) -> tuple[Self, Tree, Ints]:
        """Also the tree, and each row's node."""
        width = int(factor.max()) + 2
        node, codes = pd.factorize(code, sort=True)
        parents, keys, start = [np.array([-1]), np.zeros(len(codes), np.int64)], [], 1
        for level, labels in enumerate(factor):
            node, pairs = pd.factorize(node * width + labels, sort=True)
            above, label = np.divmod(pairs, width)
            codes = codes[above]
            keys.append(_keys(codes, level, label, width))
            parents.append(start + above)
            start += len(parents[-2])
        every = np.concatenate(keys)
        order = np.argsort(every)
        tree = Tree(np.concatenate(parents), None)
        return cls(every[order], order + 1 + len(parents[1]), width), tree, start + node

    def locate(self, code: Ints, factor: Ints) -> Ints:
        """Each row's deepest known node, or the root. An unknown code or label is -1."""
        labels = np.where((factor < 0) | (factor >= self.width), np.int64(self.width - 1), factor)
        keys = _keys(code, np.arange(len(factor))[:, None], labels, self.width)
        at = self.keys[:-1].searchsorted(keys)
        return np.where(self.keys[at] == keys, self.nodes[at], 0).max(axis=0)


def _keys(code: Ints, level: Any, label: Ints, width: int) -> Ints:
    return (code.astype(np.int64) * 64 + level) * width + label


def clustering(cell: Ints, residual: Floats) -> float:
    """A z-score for whether different rows of one cell have alike residuals, over all outputs."""
    products = variance = 0.0
    for own in residual:
        square = own * own
        total, squares = np.bincount(cell, own), np.bincount(cell, square)
        products += total @ total - square.sum()
        variance += 2 * (squares @ squares - square @ square)
    return products / np.sqrt(max(variance, 1e-12))


class Search[Key]:
    """Candidate interactions, each a code's level and a factor, tested on held-out residuals."""

    def __init__(self, candidates: Mapping[Key, tuple[Ints, Ints]], rows: Ints) -> None:
        self.rows = rows = rows[sample_rows(len(rows), _TESTED_ROWS)]
        # About one candidate passes by chance. Its variances then come out near zero.
        self.threshold = -ndtri(min(1.5 / max(len(candidates), 1), 0.3))
        self.cells = {
            key: [
                pd.factorize(code[rows] * np.int64(labels.max() + 1) + labels[rows])[0].astype(
                    np.int32
                )
                for labels in (factor if len(factor) <= 2 else factor[[1, -1]])
            ]
            for key, (code, factor) in candidates.items()
        }

    def discard(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self.cells.pop(key, None)

    def best(self, fit: JointFit, most: int) -> Iterator[tuple[Key, float]]:
        """Up to ``most`` candidates and their scores. The caller fits each before the next comes.

        Each is tested again first, since an earlier one may have covered it.
        """
        keys = list(self.cells)
        heap: list[tuple[float, int, int]] = [(-np.inf, -1, i) for i in range(len(keys))]
        for turn in range(most):
            margin = fit.held_out(fit.margin)[:, self.rows]
            residual = fit.data.task.derivatives(fit.data.y[:, self.rows], margin)[0]
            residual *= fit.data.weight[self.rows]
            while heap and heap[0][1] < turn:
                i = heapq.heappop(heap)[2]
                cells = self.cells.get(keys[i])
                score = max(clustering(cell, residual) for cell in cells) if cells else -np.inf
                if score > self.threshold:
                    heapq.heappush(heap, (-score, turn, i))
            if not heap:
                return
            score, _, i = heapq.heappop(heap)
            del self.cells[keys[i]]
            yield keys[i], -score
