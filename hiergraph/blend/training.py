"""From one batch of labelled rows to encodings, and to those rows' cross-fitted values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hiergraph.blend.folds import Splits
from hiergraph.blend.labels import Labels
from hiergraph.blend.ledger import Ledger
from hiergraph.blend.netting import fit_offsets
from hiergraph.core.frames import Floats, Ints
from hiergraph.hierarchy import Hierarchy
from hiergraph.hierarchy.matching import check_hierarchy
from hiergraph.hierarchy.rows import Folds, Rows
from hiergraph.serving.encoding import Encoding, Recipe

# A code with more of the rows than this is no example of a new code.
_LARGEST_HIDDEN = 0.05
# Rows are spread over this many choices of hidden codes. With one, a model would learn how new
# codes behave from the luck of a few.
_DRAWS = 8
# With fewer rows than this, finding no effect says little.
_ROWS_TO_JUDGE = 500
_NO_ROWS = (
    "Cross-fitting needs rows in at least two folds, and one fold holds them all "
    "(one sample, one group or one fold label). Give more of them, or call fit."
)


@dataclass(frozen=True)
class CodeColumn:
    """A code column of the batch, grouped, with its graph vectors if there are any."""

    hierarchy: Hierarchy
    rows: Rows
    recipe: Recipe
    vectors: Floats | None = None


@dataclass(frozen=True)
class Batch:
    """``netted`` names the predictors to net out."""

    frame: Any
    labels: Labels
    codes: Mapping[str, CodeColumn]
    netted: Sequence[str]

    def ledgers(self, folds: Folds | None = None) -> dict[str, Ledger]:
        labels, rows = self.labels, {name: code.rows for name, code in self.codes.items()}
        if self.netted:
            for grouped in rows.values():
                grouped.check_room(folds.size if folds else 1, len(labels.target.suffixes))
            offsets = fit_offsets(self.frame, self.netted, labels, list(rows.values()))
            labels = replace(labels, offsets=offsets).centred()
        return {name: Ledger.gather(grouped, labels, folds) for name, grouped in rows.items()}

    def fit(self, ledgers: Mapping[str, Ledger]) -> dict[str, Encoding]:
        for name, ledger in ledgers.items():
            count = ledger.sums["count"].sum(axis=(0, 1))
            check_hierarchy(name, self.codes[name].hierarchy, ledger.tree, count)
        return {
            name: Encoding(
                name, c.hierarchy, c.rows.spellings, c.recipe, ledgers[name].whole(), c.vectors
            ).learned()
            for name, c in self.codes.items()
        }

    def refit_by_split(
        self, splits: Splits, encodings: Mapping[str, Encoding]
    ) -> dict[str, Floats]:
        """Cross-fitted columns when training rows are not simply all the others, as in time.

        Everything that sees a target is learned anew from each split's training rows.
        """
        size = len(self.frame)
        values = {
            name: np.repeat(_without_past(encoding)[:, None], size, axis=1)
            for name, encoding in encodings.items()
        }
        for train, test in splits:
            weight = self.labels.weighted(np.bincount(train, minlength=size).astype(np.float64))
            if weight.any():
                past = replace(self, labels=replace(self.labels, weight=weight).centred())
                for name, fitted in past.fit(past.ledgers()).items():
                    values[name][:, test] = fitted.lookup[:, 0, self.codes[name].rows.node[test]]
        return values


class CrossFit:
    """A code column's outputs by fold and node, each fold's from the other folds' sums.

    Two things make these values better lessons for a model that also sees other columns. ``hide``
    is the share of codes that are treated as new, so that the model meets new codes. ``jitter``
    adds noise, in standard errors, so that it can't tell codes and folds apart by their exact
    values and learn those by heart. With ``jitter``, a code that shows no effect gets one value
    throughout, since trees would fit its noise however small that is.
    """

    def __init__(
        self,
        encoding: Encoding,
        ledger: Ledger,
        rng: np.random.Generator,
        hide: float,
        jitter: float,
    ) -> None:
        self.others = ledger.out_of_fold()
        if not self.others.sums["count"].any(axis=-1).all():
            raise ValueError(_NO_ROWS)
        self.encoding, self.rng, self.hide, self.jitter = encoding, rng, hide, jitter
        self.idle = bool(jitter) and _shows_no_effect(encoding)

    def at(self, cells: Ints) -> Floats:
        """Shape (n_columns, len(cells)), for positions among the flattened folds and nodes."""
        if not self.hide:
            return self._from(self.others, cells)
        values = np.empty((len(self.encoding.suffixes), len(cells)))
        draw = self.rng.integers(_DRAWS, size=len(cells), dtype=np.int8)
        for number in range(_DRAWS):
            rows = np.flatnonzero(draw == number)
            values[:, rows] = self._from(self._with_hidden_codes(), cells[rows])
        return values

    def _with_hidden_codes(self) -> Ledger:
        sums, count = self.others.sums, self.others.sums["count"]
        shown = count > _LARGEST_HIDDEN * count.sum(axis=-1, keepdims=True)
        shown |= self.rng.random(count.shape) >= self.hide
        shown |= ~(count * shown).any(axis=-1, keepdims=True)
        return replace(self.others, sums={name: own * shown for name, own in sums.items()})

    def _from(self, ledger: Ledger, cells: Ints) -> Floats:
        blend, value = self.encoding.blend(ledger)
        as_value = self.encoding.recipe.output == "value"
        if self.idle:
            # The mean of all rows is the same for each, so it tells none of them its target.
            mean = ledger.family.raw((self.encoding.ledger if as_value else ledger).sums).mean
            value = np.broadcast_to(mean, value.shape)
            blend = blend._replace(value=value)
        columns = self.encoding.columns(ledger, blend, value).values()
        values = np.array([column.ravel() for column in columns]).take(cells, axis=1)
        if self.jitter and as_value and not self.idle and blend.variance is not None:
            spread = self.jitter * np.sqrt(blend.variance) * (ledger.sums["count"] > 0)
            spread = spread.swapaxes(0, 1).reshape(spread.shape[1], -1).take(cells, axis=1)
            own = values[: len(spread)]
            own[:] = ledger.family.near(own, own + spread * self.rng.standard_normal(own.shape))
        return values


def _shows_no_effect(encoding: Encoding) -> bool:
    """Whether the level variances are such as chance gives, and the graph has no weight."""
    ledger, variances = encoding.ledger, encoding.variances
    if (
        variances is None
        or np.any(encoding.strength)
        or ledger.sums["count"].sum() < _ROWS_TO_JUDGE
    ):
        return False
    # Chance gives each output about 1, and seldom 6 more in all.
    return encoding.recipe.rule.support(ledger, variances) < len(variances.noise) + 6


def _without_past(encoding: Encoding) -> Floats:
    """The outputs for rows that no split tests: a zero effect, on no mean, from no rows."""
    n_outputs, extras = len(encoding.ledger.target.suffixes), encoding.recipe.extras
    value = encoding.ledger.family.neutral(n_outputs) * (encoding.recipe.output == "value")
    # Values come first, and then the columns that describe them.
    n_last = n_outputs * ("se" in extras) + ("count" in extras) + ("level" in extras)
    return np.repeat([value, 0.0], [len(encoding.suffixes) - n_last, n_last])
