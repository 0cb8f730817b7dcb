"""`BlendClassifier` and `BlendRegressor`."""

from dataclasses import replace
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import column_or_1d

from hiergraph.core.batches import is_lazy
from hiergraph.core.checks import check_choice
from hiergraph.core.distinct import decoded
from hiergraph.core.frames import Floats, examples, paired, wrap
from hiergraph.core.response import check_offset, read_response
from hiergraph.core.target import Target, check_labels, read_target
from hiergraph.core.tasks import CLASSIFICATION, TASKS
from hiergraph.encoders.inputs import Inputs
from hiergraph.models.base import BlendModel
from hiergraph.models.fitted import FittedModel


class BlendClassifier(ClassifierMixin, BlendModel):
    """Boosted trees and the effects of every code, down its hierarchy, fitted together.

    A rare code leans on its ancestors, and a new one gets the effects of those that training knew.
    No setting needs tuning: the variances, the number of trees and the interactions are learned on
    held-out rows. A prediction never depends on the other rows of its batch.

    Parameters
    ----------
    codes : mapping or list
        From each code column (a name, or a position) to its :class:`Hierarchy`, a
        :class:`KMeansPyramid`, or None for a flat code.
    task : {"auto", "binary", "multiclass"}, default="auto"
        "auto" goes by the number of classes, and refuses labels that differ only in case or spaces.
    base : {"trees", "linear"}, default="trees"
        "linear" is a generalised linear mixed model, with no interactions and no second stage.
    predictors : list of columns, optional
        By default the frame's other columns, less ids, free text and constants.
    embedder : GraphEmbedder, optional
        Its vectors inform rare codes, and new ones once :meth:`observe` has seen their rows.
    time : str, optional
        A column of dates, timestamps or numbers such as years. Later rows then stop the boosting,
        effects may move, and every prediction is as of the latest training time.
    positive : label, optional
        Of two classes, the one that :meth:`explain` and :meth:`table` speak of; else the last.
    progress : bool, default=True
        Show a bar, in a terminal or a notebook, once a fit has taken three seconds.
    random_state : int or None, default=0
        Seeds the folds and the trees.

    Attributes
    ----------
    classes_ : ndarray
        Sorted, as the columns of :meth:`predict_proba` are.
    positive_ : label or None
    task_ : str
    predictors_, interactions_ : list of str
    variances_ : DataFrame
        Each level's variance, on the link scale.

    Examples
    --------
    >>> from hiergraph import Hierarchy
    >>> from hiergraph.datasets import simulate_loans
    >>> loans = simulate_loans(2000, 100)
    >>> model = BlendClassifier({"NAICS": Hierarchy.naics()}).fit(loans.X, loans.y)
    >>> model.predict_proba(loans.X[:3]).shape
    (3, 2)
    """

    def __init__(
        self,
        codes: Any = (),
        *,
        task: str = "auto",
        base: str = "trees",
        predictors: Any = None,
        embedder: Any = None,
        time: str | None = None,
        positive: Any = None,
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.codes = codes
        self.task = task
        self.base = base
        self.predictors = predictors
        self.embedder = embedder
        self.time = time
        self.positive = positive
        self.progress = progress
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
    ) -> Self:
        """Learn from a pandas, Polars or Arrow frame, an array, or a lazy frame of any size.

        Of a large lazy frame, a sample gives the trees and the interactions, and all rows give the
        codes' effects.

        Parameters
        ----------
        y, sample_weight, offset, groups : array-like of shape (n_rows,), or a column's name
            The offset is in log-odds, for two classes. Rows of one group, such as a customer, are
            held out together, so that the model is fitted for new groups.
        """
        check_choice(self.task, "task", ("auto", *CLASSIFICATION))
        given = {"y": _flat(y), "sample_weight": sample_weight, "offset": offset}
        inputs = Inputs.read(
            X, self.codes, self._task(X, given["y"]), given, groups, time=self.time
        )
        target = inputs.response.target
        if len(labels := target.values or ()) < 2:
            raise ValueError(
                f"y has one class only, {examples(labels)}, so there is nothing to learn."
            )
        if self.positive is not None:
            if target.task != "binary" or self.positive not in labels:
                raise ValueError(
                    f"positive names one of two classes, and y has {examples(labels)}, not "
                    f"{self.positive!r}."
                )
            target = Target(
                "binary", tuple(sorted(labels, key=lambda label: label == self.positive))
            )
        return self._fit(
            replace(inputs, response=replace(inputs.response, target=target)), given, groups
        )

    def predict_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """Shape (n_rows, n_classes). An offset that training read from a column is read again.

        A lazy frame comes back with a column ``probability_{class}`` for each class.
        """
        if is_lazy(X):
            names = [f"probability_{label}" for label in self.classes_]
            return self._with_columns(X, self.predict_proba, names, offset=offset)
        chances = self._means(X, None, offset)
        if self.task_ == "binary":
            both = np.vstack([1 - chances, chances])
            chances = both if self.positive_ == self.classes_[-1] else both[::-1]
        return chances.T

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The likeliest class of each row. A lazy frame comes back with it as ``prediction``."""
        if is_lazy(X):
            return self._with_columns(X, self.predict, ["prediction"], offset=offset)
        likeliest = self.predict_proba(X, offset=offset).argmax(axis=1)
        return self.classes_[likeliest]

    def _task(self, X: Any, y: Any) -> str:
        frame, _ = wrap(X)
        if isinstance(frame, nw.LazyFrame):
            labels = read_response(frame, "multiclass", y).target.classes
        elif y is None or not len(frame):
            return "binary"
        else:
            values = paired(frame, y, "y")
            if values.dtype.kind == "f" and np.nansum(
                np.abs(np.modf(np.asarray(values, float))[0])
            ):
                raise ValueError(
                    "Unknown label type: y is continuous. Use BlendRegressor for numbers."
                )
            labels = read_target(values, "multiclass", None)[0].classes
        if self.task != "auto":
            return self.task
        if len(labels) <= 2:
            return "binary"
        check_labels(labels)
        return "multiclass"

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        if np.asarray(y).dtype.kind in "OS":
            y = decoded(np.asarray(y, object))
        return super().score(X, y, sample_weight)

    def _adopt(self, fitted: FittedModel) -> Self:
        self.classes_ = np.array(sorted(fitted.target.values or ()))
        self.positive_ = fitted.target.classes[0] if fitted.target.task == "binary" else None
        return super()._adopt(fitted)


class BlendRegressor(RegressorMixin, BlendModel):
    """Boosted trees and the effects of every code, fitted together, for a target of numbers.

    Parameters
    ----------
    codes, base, predictors, embedder, time, progress, random_state
        As in :class:`BlendClassifier`.
    task : {"auto", "regression", "count", "gamma", "tweedie"}, default="auto"
        Squared error; or, with a log link, a variance in proportion to the mean, to its square, or
        to its power 1.5. "auto" is count with an exposure, and else regression.

    Attributes
    ----------
    task_ : str
    predictors_, interactions_ : list of str
    variances_ : DataFrame
        Each level's variance on the link scale and, for a regression, the rows'.

    Examples
    --------
    >>> import pandas as pd
    >>> sales = pd.DataFrame({"shop": ["a", "b"] * 50, "units": [10.0, 20.0] * 50})
    >>> BlendRegressor(["shop"]).fit(sales, "units").predict(sales[:2]).round()
    array([10., 20.])
    """

    def __init__(
        self,
        codes: Any = (),
        *,
        task: str = "auto",
        base: str = "trees",
        predictors: Any = None,
        embedder: Any = None,
        time: str | None = None,
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.codes = codes
        self.task = task
        self.base = base
        self.predictors = predictors
        self.embedder = embedder
        self.time = time
        self.progress = progress
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn from a pandas, Polars or Arrow frame, an array, or a lazy frame of any size.

        Of a large lazy frame, a sample gives the trees and the interactions, and all rows give the
        codes' effects.

        Parameters
        ----------
        y, sample_weight, exposure, offset, groups : array-like, or a column's name
            ``y`` is the total over the row's exposure, not a rate. The offset is on the link scale.
            Rows of one group are held out together.
        """
        check_choice(self.task, "task", ("auto", *(t for t in TASKS if t not in CLASSIFICATION)))
        given = {
            "y": _flat(y),
            "sample_weight": sample_weight,
            "exposure": exposure,
            "offset": offset,
        }
        task = self.task if self.task != "auto" else "regression" if exposure is None else "count"
        inputs = Inputs.read(X, self.codes, task, given, groups, time=self.time)
        if offset is not None and task == "regression":
            check_offset(inputs.sample.response, self.task)
        return self._fit(inputs, given, groups)

    def predict(self, X: Any, *, exposure: Any = None, offset: Any = None) -> Floats:
        """Each row's mean.

        ``exposure`` and ``offset`` are arrays, numbers or columns' names. Those that training read
        from columns are read again; without any exposure, the mean is per unit of it. A lazy frame
        comes back with the mean as ``prediction``.
        """
        if is_lazy(X):
            given = {"exposure": exposure, "offset": offset}
            return self._with_columns(X, self.predict, ["prediction"], **given)
        return self._means(X, exposure, offset)[0]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None, offset: Any = None
    ) -> float:
        """R² of :meth:`predict`, for totals over each row's exposure."""
        if exposure is None and self._fitted().given.get("exposure", "") is None:
            raise ValueError(
                "y is a total over each row's exposure. Pass that as exposure=; or, in "
                "cross-validation, keep it in X and give fit its column's name."
            )
        predicted = self.predict(X, exposure=exposure, offset=offset)
        return float(r2_score(y, predicted, sample_weight=sample_weight))

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, exposure: Any = None, offset: Any = None
    ) -> Floats:
        """Shape (n_rows, 2): bounds that hold a row's target with this chance.

        They come from the training rows' held-out errors, and are wider for rare and new codes.
        A lazy frame comes back with them as ``lower`` and ``upper``.
        """
        if is_lazy(X):
            given = {"coverage": coverage, "exposure": exposure, "offset": offset}
            return self._with_columns(X, self.predict_interval, ["lower", "upper"], **given)
        if not 0 < coverage < 1:
            raise ValueError(
                f"coverage is a chance between 0 and 1, such as 0.9, not {coverage!r}."
            )
        fitted, bounds = self._fitted(), []
        assert fitted.intervals is not None
        task = TASKS[self.task_]
        for margin, scored in self._scores(X, exposure, offset):
            mean = task.inverse((margin[0] - fitted.shift) / fitted.scale)
            own = fitted.intervals.bounds(
                task, mean, scored.variance, scored.new.any(axis=0), coverage
            )
            bounds.append(
                own * np.exp(fitted.shift) if task.power else fitted.shift + fitted.scale * own
            )
        return np.vstack(bounds)


def _flat(y: Any) -> Any:
    """A column vector as scikit-learn takes it: flattened, with a warning."""
    return column_or_1d(y, warn=True) if isinstance(y, np.ndarray) and y.ndim == 2 else y
