"""Pull in a regression's wild rows: one would swamp the squared errors of all others."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from hiergraph.blend.joint import Coded
from hiergraph.core.checks import PACKAGE
from hiergraph.core.frames import Floats, Term, examples
from hiergraph.core.response import Response

# In units of reach: a row is wild beyond the first, and is pulled in to the second.
_WILD, _OUTLYING = 30, 2
_FEWEST_ROWS = 100
# So many rows of a node must agree before they are believed.
_WITNESSES = 3


@dataclass(frozen=True)
class Bounds:
    """Where ``y`` less its offset lies: its median, and the ``reach`` of all rows but a few.

    ``by_node`` has, for each code, the same two figures in shape (2, n_nodes). They are NaN
    unless most rows of the node, or of an ancestor, are outlying.
    """

    median: float
    reach: float
    by_node: Sequence[Floats] = ()

    @classmethod
    def of(cls, response: Response) -> Self | None:
        """None for another task, or for too few rows to judge by."""
        if response.target.task != "regression":
            return None
        median = np.median(net := _net(response))
        if len(distance := np.abs(net[net != median] - median)) < _FEWEST_ROWS:
            return None
        few = max(5, len(distance) // 500)
        return cls(float(median), float(np.partition(distance, -few)[-few]))

    def is_outlying(self, response: Response) -> Term:
        """For rows in memory or on an engine."""
        return (_net(response) - self.median) ** 2 > (_OUTLYING * self.reach) ** 2

    def with_codes(
        self, response: Response, codes: Sequence[Coded], counts: Sequence[Floats]
    ) -> Self:
        """With the nodes that lie far out by right.

        ``response`` and ``codes`` need hold only the outlying rows. ``counts`` has each node's
        number of rows among all.
        """
        net, outlying, by_node = _net(response), self.is_outlying(response), []
        for code, count in zip(codes, counts, strict=True):
            row, node = _entries(code, outlying)
            own, size = np.full((2, len(code.tree)), np.nan), code.tree.roll_up(count)
            for ancestor in code.tree.ancestry if len(row) else ():
                for side in (net[row] < self.median, net[row] > self.median):
                    found = self._of_nodes(net[row[side]], ancestor[node[side]], size)[:, ancestor]
                    own = np.where(np.isnan(found), own, found)
            by_node.append(own)
        return replace(self, by_node=by_node)

    def tamed(self, response: Response, codes: Sequence[Coded]) -> Response:
        """With the rows pulled in that are wild both among all rows and within their codes."""
        net = _net(response)
        if not (wild := np.abs(net - self.median) > _WILD * self.reach).any():
            return response
        median, reach = np.full(len(net), self.median), np.full(len(net), self.reach)
        for code, own in zip(codes, self.by_node, strict=True):
            row, node = _entries(code, wild)
            distance = np.abs(net[row] - own[0, node]) / own[1, node]
            nearer = np.flatnonzero(distance < np.abs(net - median)[row] / reach[row])
            # Of a row's several codes, the nearest is written last.
            nearer = nearer[np.argsort(-distance[nearer])]
            median[row[nearer]], reach[row[nearer]] = own[:, node[nearer]]
        away = net - median
        excess = away - np.sign(away) * _OUTLYING * reach
        return replace(response, y=response.y - np.where(np.abs(away) > _WILD * reach, excess, 0))

    def _of_nodes(self, net: Floats, node: Any, size: Floats) -> Floats:
        """The median and the reach of the nodes that have most of their ``size`` rows here."""
        rows = pd.Series(net).groupby(node)
        distance = (net - rows.transform("median")).abs()
        reach = distance.groupby(node).median().clip(lower=self.reach)
        own, n_rows = np.full((2, len(size)), np.nan), np.bincount(node, minlength=len(size))
        own[:, reach.index] = rows.median(), reach
        return np.where((n_rows >= _WITNESSES) & (2 * n_rows > size), own, np.nan)


def warn_of_changes(given: Response, tamed: Response) -> None:
    if (wild := given.y != tamed.y).any():
        warnings.warn(
            f"y is far from all other rows in {wild.sum()} row(s), with {examples(given.y[wild])}. "
            f"The fit takes that as {examples(tamed.y[wild].round(3))}. If y is a skewed amount, "
            "pass task='gamma' or task='tweedie'.",
            skip_file_prefixes=PACKAGE,
        )


def _net(response: Response) -> Term:
    return response.y - response.offsets[0] if response.offsets else response.y


def _entries(code: Coded, chosen: Any) -> tuple[Any, Any]:
    """The row and the node of each code that the ``chosen`` rows have."""
    row = code.entries.row if code.entries else np.arange(len(code.node))
    return row[kept := chosen[row]], code.node[kept]
