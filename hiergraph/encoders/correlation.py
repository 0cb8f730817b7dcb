"""`CorrelationEncoder`: the numbers for categories that correlate best with a target."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
lazy from scipy.optimize import dual_annealing

from hiergraph.blend.rules import shrink
from hiergraph.core.checks import check_choice
from hiergraph.core.columns import ColumnLayout
from hiergraph.core.folds import Folds, make_folds
from hiergraph.core.frames import (
    Eager,
    Floats,
    column_names,
    eager,
    examples,
    generator,
    has_names,
    is_text,
    with_floats,
    wrap,
)
from hiergraph.core.response import read_response
from hiergraph.core.transformer import FrameTransformer
from hiergraph.hierarchy import Hierarchy, Tree
from hiergraph.hierarchy.matching import Matcher
from hiergraph.hierarchy.rows import Rows, group_rows

SOLVERS = ("exact", "annealing")
# Each annealing step tries every category in turn, and each try costs one pass over them.
MAX_ANNEALED = 1000


class CorrelationEncoder(FrameTransformer, BaseEstimator):
    """Give each category the value in [0, 1] that maximises Pearson's correlation with ``y``.

    By the Cauchy–Schwarz inequality, no function of the category correlates better with the target
    than its mean, so the optimum is the category means rescaled to [0, 1]. The sign is chosen
    positive. An unseen category gets the overall mean on that scale; blanks are a category.

    Use :meth:`fit_transform` for the training rows. Means are not shrunk, so rare categories are
    noisy.

    Parameters
    ----------
    columns : list of str or int, default=None
        The columns to encode; others pass through. None takes the text and categorical columns, or
        all if there are none.
    solver : {"exact", "annealing"}, default="exact"
        The closed form, or a search for the same optimum by :func:`scipy.optimize.dual_annealing`,
        which takes up to 1,000 categories.
    balanced : bool, default=False
        Weigh every category equally, whatever its rows. The best values stay the same; this changes
        ``correlations_`` and what an unseen category gets.
    cv : int, str, splitter or iterable of splits, default=5
        The folds of :meth:`fit_transform`: their number, the name of a fold column, or any
        scikit-learn splitter or list of splits.
    max_iter : int, default=1000
        The most steps of annealing.
    random_state : int or None, default=0
        Seeds the folds and the annealing.

    Attributes
    ----------
    encodings_ : dict of dict
        The value of each category, by column.
    correlations_ : dict of float
        The correlation reached on the training rows, by column. New rows will give less.
    n_features_in_ : int
        The number of columns seen in :meth:`fit`.
    feature_names_in_ : ndarray of shape (n_columns,)
        Their names. Defined only if ``X`` had names.

    See Also
    --------
    BlendEncoder : Shrinks the means of rare categories, and can use a hierarchy.

    Examples
    --------
    >>> import pandas as pd
    >>> from hiergraph import CorrelationEncoder
    >>> shipments = pd.DataFrame({"mode": ["sea", "road", "air", "air"]})
    >>> CorrelationEncoder().fit(shipments, [1, 3, 8, 10]).encodings_
    {'mode': {'sea': 0.0, 'road': 0.25, 'air': 1.0}}
    """

    def __init__(
        self,
        columns: Any = None,
        *,
        solver: str = "exact",
        balanced: bool = False,
        cv: Any = 5,
        max_iter: int = 1000,
        random_state: int | None = 0,
    ) -> None:
        self.columns = columns
        self.solver = solver
        self.balanced = balanced
        self.cv = cv
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn each category's value from all rows.

        Parameters
        ----------
        X : DataFrame or ndarray of shape (n_rows, n_columns)
            The training rows.
        y : array-like of shape (n_rows,) or str
            Numbers or two labels, or the name of their column.
        sample_weight : array-like of shape (n_rows,) or str, default=None
            Frequencies: a weight of 2 is the row twice.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._fit(X, y, sample_weight)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> Any:
        """Fit, and encode each training row from the rows of the other folds.

        All folds share the two ends of the scale, learned from all rows, and are clipped to them.
        If ``cv`` holds back more than the test fold, as time-ordered folds do, each split has its
        own scale, and rows that no split tests get 0.5.

        Parameters
        ----------
        X : DataFrame or ndarray of shape (n_rows, n_columns)
            The training rows.
        y : array-like of shape (n_rows,) or str
            Numbers or two labels, or the name of their column. It is required.
        sample_weight : array-like of shape (n_rows,) or str, default=None
            Frequencies: a weight of 2 is the row twice.
        groups : array-like of shape (n_rows,) or str, default=None
            Rows of one group stay in one fold.

        Returns
        -------
        DataFrame or ndarray
            As from :meth:`transform`, with cross-fitted values.
        """
        grouped, terms = self._fit(X, y, sample_weight, groups)
        frame, restore = _read(X)
        plan = make_folds(frame, X, self.cv, groups, None, generator(self.random_state))
        new = {}
        for name, rows in grouped.items():
            if isinstance(plan, Folds):
                sums = rows.sum(terms, plan)
                others = sums.sum(axis=1, keepdims=True) - sums
                means = np.array([self._solve(rows.tree, *own) for own in others.swapaxes(0, 1)])
                new[name] = _rescaled(means, self._means[name]).take(rows.cells(plan))
                continue
            new[name] = np.full(len(rows.node), 0.5)
            for train, test in plan:
                used = np.bincount(train, minlength=len(rows.node))
                means = self._solve(rows.tree, *rows.sum(term * used for term in terms)[:, 0])
                new[name][test] = _rescaled(means, means)[rows.node[test]]
        return restore(with_floats(frame, new, list(self._layout.columns)))

    def transform(self, X: Any) -> Any:
        """Look up each row's categories.

        Do not pass the training rows: their own targets are in their values.

        Parameters
        ----------
        X : DataFrame or ndarray of shape (n_rows, n_columns)
            The rows to encode.

        Returns
        -------
        DataFrame or ndarray
            Of the same kind as ``X``, with each encoded column under its own name.
        """
        check_is_fitted(self)
        frame, restore = _read(X)
        frame, present = self._layout.aligned(frame, has_names(X), self)
        new = {
            name: values.take(self._matchers[name].nodes(frame))
            for name, values in self._values.items()
        }
        return restore(with_floats(frame, new, self._layout.outputs({}, present)))

    @property
    def encodings_(self) -> dict[str, dict[str, float]]:
        return {
            name: dict(
                zip(
                    matcher.tree.labels[1:].to_pylist(),
                    self._values[name][1:].tolist(),
                    strict=True,
                )
            )
            for name, matcher in self._matchers.items()
        }

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that :meth:`transform` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input's column names; by default those seen in :meth:`fit`.

        Returns
        -------
        ndarray of str
            One name for each output column.
        """
        check_is_fitted(self)
        return np.array(self._layout.names_out({}, input_features), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        return tags

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None
    ) -> tuple[dict[str, Rows], list[Floats]]:
        """Each column's rows by category, and each row's weight and weighted target."""
        check_choice(self.solver, "solver", SOLVERS)
        frame, _ = _read(X)
        response = read_response(frame, "auto", y, sample_weight=sample_weight)
        if response.target.task == "multiclass":
            raise ValueError(
                f"y is not a number, nor two labels: {examples(response.target.classes)}."
            )
        target, weight = response.outputs[0], response.weighted(np.ones(len(frame)))
        roles = [name for name in (y, sample_weight, groups, self.cv) if isinstance(name, str)]
        kinds = {name: kind for name, kind in frame.schema.items() if name not in roles}
        texts = [name for name, kind in kinds.items() if is_text(kind)] or list(kinds)
        names = texts if self.columns is None else column_names(self.columns, frame.columns)
        # Measured from one of its own values, a constant target is exactly zero.
        target = target - target[weight.argmax()]
        terms = [weight, weight * target]
        grouped = {name: group_rows(frame, name, Hierarchy()) for name in names}
        means, matchers, correlations = {}, {}, {}
        for name, rows in grouped.items():
            count, total, square = rows.sum([*terms, terms[1] * target])[:, 0]
            if self.solver == "annealing" and len(count) - 1 > MAX_ANNEALED:
                raise ValueError(
                    f"Column {name!r} has {len(count) - 1:,} categories, and annealing takes at "
                    f"most {MAX_ANNEALED:,}. Use solver='exact', which finds the same optimum."
                )
            means[name] = self._solve(rows.tree, count, total)
            matchers[name] = Matcher(name, Hierarchy(), rows.spellings, rows.tree, count > 0)
            sums = self._weighed(count, total, square)
            correlations[name] = correlation(means[name], *sums)
        self._means, self._matchers, self.correlations_ = means, matchers, correlations
        self._values = {name: _rescaled(own, own) for name, own in means.items()}
        self._layout = ColumnLayout(frame.columns, (), roles, has_names(X))
        self._layout.record(self)
        return grouped, terms

    def _weighed(self, count: Floats, *sums: Floats) -> list[Floats]:
        scale = np.where(count > 0, count, 1) if self.balanced else 1
        return [own / scale for own in (count, *sums)]

    def _solve(self, tree: Tree, count: Floats, total: Floats) -> Floats:
        """Each node's best value, on the target's scale. One without rows takes the root's."""
        weight, total = self._weighed(count, total)
        if self.solver == "annealing" and np.count_nonzero(seen := weight > 0) > 1:
            total[seen] = weight[seen] * _anneal(
                weight[seen], total[seen], self.max_iter, self.random_state
            )
        return shrink(tree, weight, total, 0)


def correlation(values: Floats, weight: Floats, total: Floats, square: Floats) -> float:
    """Pearson's r of the rows' targets and their categories' values; 0 if either is constant.

    ``weight``, ``total`` and ``square`` are each category's sums of w, w·y and w·y².
    """
    values = values - weight @ values / weight.sum()
    spread = (weight @ values**2) * (square.sum() - total.sum() ** 2 / weight.sum())
    return float(total @ values / np.sqrt(spread)) if spread > 0 else 0.0


def _anneal(weight: Floats, total: Floats, max_iter: int, random_state: Any) -> Floats:
    """Search [0, 1] for the best values, then regress the target on them to fix sign and scale."""
    # The spread within categories only scales the objective, so it is left out.
    square = total**2 / weight
    values = dual_annealing(
        lambda values: -abs(correlation(values, weight, total, square)),
        [(0, 1)] * len(weight),
        maxiter=max_iter,
        rng=generator(random_state),
    ).x
    values -= weight @ values / weight.sum()
    return total.sum() / weight.sum() + values * (total @ values) / (weight @ values**2)


def _rescaled(means: Floats, reference: Floats) -> Floats:
    """``means`` on the scale that runs from the least of ``reference`` to the greatest."""
    low, high = reference.min(), reference.max()
    if not high - low > 1e-12 * max(abs(low), abs(high)):
        return np.full(means.shape, 0.5)
    return np.nan_to_num((means - low) / (high - low), nan=0.5).clip(0, 1)


def _read(X: Any) -> tuple[Eager, Any]:
    frame, restore = wrap(X)
    return eager(frame, "CorrelationEncoder"), restore
