"""`EntityEmbedder`: a vector for each code, learned by a network that predicts the target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from hiergraph.core.checks import check_choice
from hiergraph.core.folds import Folds, make_folds
from hiergraph.core.frames import (
    Eager,
    Floats,
    Ints,
    eager,
    generator,
    has_names,
    typed_table,
    with_floats,
    wrap,
)
from hiergraph.core.tasks import ENCODER_TASKS
from hiergraph.core.transformer import FrameTransformer
from hiergraph.encoders.inputs import Inputs
from hiergraph.encoders.network import NetworkModel, Schedule
from hiergraph.hierarchy import Hierarchy
from hiergraph.hierarchy.matching import Matcher
from hiergraph.hierarchy.rows import group_rows
from hiergraph.hierarchy.text import strings
from hiergraph.predictors.matrix import one_hot
from hiergraph.predictors.screen import HARMLESS

_VALIDATION, _MOST_VALIDATED = 0.15, 50_000
_MOST_REPEATS = 100
_SCHEDULE = Schedule(most_rows=800_000, steps=20, patience=2, decay=True)


class EntityEmbedder(FrameTransformer, BaseEstimator):
    """Replace each code by its entity embedding, a vector learned by a neural network.

    A network is trained with the vectors. Its layers are then held fixed and the vectors learned
    again, which :meth:`fit_transform` also does for each fold from the other folds' rows. Use it
    for the training rows: ``fit(X, y).transform(X)`` puts each row's own target into its vector.

    Parameters
    ----------
    codes : str, int or list of them
        The code columns, by name or position. Each becomes ``{column}_0``, ``{column}_1`` and so
        on. Other columns pass through.
    dimensions : int, default=8
        The length of a vector.
    unknown : float, default=0.1
        The share of training rows whose code is hidden. They train the one vector that all unseen
        codes get. Blanks are a code of their own.
    task : {"auto", "binary", "multiclass", "regression", "count"}, default="auto"
        The kind of target. "auto" is binary for two values, multiclass for text, and else
        regression.
    predictors : list of str or int, default=None
        The columns that the network reads beside the codes. None takes the other columns, less
        ids, free text and leaks of the target.
    cv : int, default=5
        The number of folds of :meth:`fit_transform`.
    random_state : int or None, default=0
        Seeds the folds, the network, and the validation rows that decide when to stop: 15% of the
        rows, and at most 50,000.

    Attributes
    ----------
    embeddings_ : dict of DataFrame
        For each code column, the vectors by code. The first row, ``"(unknown)"``, is for the rest.
    task_ : str
        The task that was fitted.
    predictors_ : list of str
        The columns that the network read beside the codes.
    n_features_in_ : int
        The number of columns seen in :meth:`fit`.
    feature_names_in_ : ndarray of shape (n_columns,)
        Their names. Defined only if ``X`` had names.

    See Also
    --------
    BlendEncoder : One value for each code, which can use a hierarchy. It is much quicker.
    GraphEmbedder : Vectors that are learned without a target, also for unseen codes.

    References
    ----------
    .. [1] C. Guo and F. Berkhahn, "Entity embeddings of categorical variables", arXiv:1604.06737,
       2016.

    Examples
    --------
    >>> import pandas as pd
    >>> from hiergraph import EntityEmbedder
    >>> shops = pd.DataFrame({"shop": ["a", "b"] * 20})
    >>> embedder = EntityEmbedder("shop", dimensions=2)
    >>> embedder.fit_transform(shops, [0, 1] * 20).columns.tolist()
    ['shop_0', 'shop_1']
    >>> embedder.embeddings_["shop"].index.tolist()
    ['(unknown)', 'a', 'b']
    """

    def __init__(
        self,
        codes: Any,
        dimensions: int = 8,
        *,
        unknown: float = 0.1,
        task: str = "auto",
        predictors: Any = None,
        cv: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.codes = codes
        self.dimensions = dimensions
        self.unknown = unknown
        self.task = task
        self.predictors = predictors
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn each code's vector.

        Parameters
        ----------
        X : DataFrame or ndarray of shape (n_rows, n_columns)
            The training rows.
        y : array-like of shape (n_rows,) or str
            The target, or the name of its column.
        sample_weight : array-like of shape (n_rows,) or str, default=None
            How often to repeat each row. Weights must be whole, with a mean of at most 100.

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
        """Fit, and give each training row vectors learned from the rows of the other folds.

        The network's layers and the choice of when to stop are shared by all rows.

        Parameters
        ----------
        X : DataFrame or ndarray of shape (n_rows, n_columns)
            The training rows.
        y : array-like of shape (n_rows,) or str
            The target, or the name of its column. It is required.
        sample_weight : array-like of shape (n_rows,) or str, default=None
            How often to repeat each row. Weights must be whole, with a mean of at most 100.
        groups : array-like of shape (n_rows,) or str, default=None
            Rows of one group stay in one fold.

        Returns
        -------
        DataFrame or ndarray
            As from :meth:`transform`, with cross-fitted vectors.
        """
        if not isinstance(self.cv, Integral):
            raise ValueError(f"cv is a number of folds here, not {self.cv!r}.")
        frame = eager(X, "EntityEmbedder")
        plan = make_folds(frame, X, self.cv, groups, None, generator(self.random_state))
        assert isinstance(plan, Folds)
        learn = self._fit(X, y, sample_weight, groups)
        nodes = [matcher.nodes(frame) for matcher in self._matchers.values()]
        vectors = np.empty((len(nodes), len(frame), self.dimensions))
        for fold in np.unique(plan.of_row):
            inside = plan.of_row == fold
            for own, table, node in zip(vectors, learn(~inside), nodes, strict=True):
                own[inside] = table[node[inside]]
        return self._output(X, frame, frame.columns, vectors)

    def transform(self, X: Any) -> Any:
        """Look each row's vectors up.

        Do not pass the training rows: their own targets are in their vectors.

        Parameters
        ----------
        X : DataFrame or ndarray of shape (n_rows, n_columns)
            Rows with the columns of training.

        Returns
        -------
        DataFrame or ndarray
            Of the same kind as ``X``, with ``dimensions`` columns in place of each code. An unseen
            code gets the ``"(unknown)"`` vector.
        """
        check_is_fitted(self)
        frame, present = self._layout.aligned(eager(X, "EntityEmbedder"), has_names(X), self)
        vectors = [
            table.to_numpy()[self._matchers[name].nodes(frame)]
            for name, table in self.embeddings_.items()
        ]
        return self._output(X, frame, present, vectors)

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
        return np.array(self._layout.names_out(self._suffixes(), input_features), dtype=object)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None
    ) -> Callable[[Any], list[Floats]]:
        """Fit, and return a function from a mask of rows to the vectors learned from them."""
        check_choice(self.task, "task", ENCODER_TASKS)
        if isinstance(self.codes, Mapping) and any(self.codes.values()):
            raise TypeError(f"EntityEmbedder uses no hierarchy. Pass codes={list(self.codes)}.")
        given = eager(X, "EntityEmbedder")
        read = Inputs.read(
            X, self.codes, self.task, {"y": y, "sample_weight": sample_weight}, groups
        )
        codes, target = list(read.sources), read.response.target
        source = _repeated_rows(read.response.weighted(np.ones(len(given))))
        frame, values = given[source], read.response.numbers[source]
        if not codes or len(frame) < 2 or self.dimensions < 1 or not 0 <= self.unknown < 1:
            raise ValueError(
                "EntityEmbedder needs a code column, two rows, a dimension and 0 <= unknown < 1. "
                f"It has {codes}, {len(frame)}, {self.dimensions} and {self.unknown}."
            )
        grouped = {name: group_rows(frame, name, Hierarchy()) for name in codes}
        nodes = [rows.node for rows in grouped.values()]
        predictors = read.predictors(self.predictors, y, HARMLESS)
        rng = generator(self.random_state)
        inputs = np.column_stack([one_hot(typed_table(frame)[predictors]), *nodes])
        n_tuning = np.clip(int(_VALIDATION * len(inputs)), 1, _MOST_VALIDATED)
        tuning, train = np.split(rng.permutation(len(inputs)), [n_tuning])
        validation = inputs[tuning], values[tuning]
        network = NetworkModel(
            target.task,
            len(target.classes),
            int(rng.integers(2**31)),
            n_codes=[len(rows.tree) - 1 for rows in grouped.values()],
            dimensions=self.dimensions,
            unknown=self.unknown,
            schedule=_SCHEDULE,
        )
        # The layers have few weights. Only the vectors of rare codes need every row.
        some = train[: _SCHEDULE.most_rows]
        network.fit(inputs[some], values[some], validation)

        def learn(allowed: Any) -> list[Floats]:
            if not len(rows := train[allowed[source[train]]]):
                raise ValueError("One fold holds all training rows. Give more rows or groups.")
            return network.vectors(inputs[rows], values[rows], validation)

        self.embeddings_ = {
            name: pd.DataFrame(table, ["(unknown)", *strings(rows.tree.labels)[1:]]).add_prefix("_")
            for (name, rows), table in zip(
                grouped.items(), learn(np.ones(len(given), bool)), strict=True
            )
        }
        self._matchers = {name: Matcher.of(rows) for name, rows in grouped.items()}
        self._layout = replace(read.layout, optional=read.roles)
        self._layout.record(self)
        self.task_, self.predictors_ = target.task, predictors
        return learn

    def _output(self, X: Any, frame: Eager, present: Sequence[str], vectors: Any) -> Any:
        new = {
            name + suffix: values
            for (name, suffixes), own in zip(self._suffixes().items(), vectors, strict=True)
            for suffix, values in zip(suffixes, own.T, strict=True)
        }
        return wrap(X)[1](with_floats(frame, new, self._layout.outputs(self._suffixes(), present)))

    def _suffixes(self) -> dict[str, list[str]]:
        return {name: list(vectors) for name, vectors in self.embeddings_.items()}


def _repeated_rows(weight: Floats) -> Ints:
    if (weight % 1).any() or weight.sum() > _MOST_REPEATS * len(weight):
        raise ValueError(
            f"EntityEmbedder repeats rows by sample_weight, so it takes whole numbers with a mean "
            f"of at most {_MOST_REPEATS}. Rescale and round them."
        )
    return np.repeat(np.arange(len(weight)), weight.astype(np.int64))
