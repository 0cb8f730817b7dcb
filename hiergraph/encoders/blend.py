"""`BlendEncoder`, the scikit-learn transformer over the engine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
lazy import networkx as nx

from hiergraph.core import storage
from hiergraph.core.checks import check_choice
from hiergraph.core.frames import Floats, as_list, eager, has_names, require, with_floats, wrap
from hiergraph.core.tasks import TASKS
from hiergraph.core.transformer import FrameTransformer
from hiergraph.encoders import fitting
from hiergraph.serving import engines
from hiergraph.serving.encoding import Encoding
from hiergraph.serving.fitted import Fitted
from hiergraph.serving.sets import SetEncoding
lazy from hiergraph.serving import sql, sql_lookup
lazy from hiergraph.serving.drift import Compared, Drift, NewRows


class BlendEncoder(FrameTransformer, BaseEstimator):
    """Target encoder that shrinks each code's mean towards those of its ancestors.

    A code with many rows keeps its own mean, a rare one leans on its parent, and an unseen one gets
    the value of its nearest ancestor with data. By default the amount of shrinkage is learned for
    each level, and values are adjusted for the frame's other columns.

    Use :meth:`fit_transform` for the training rows. It is cross-fitted, whereas ``fit(X,
    y).transform(X)`` would put each row's own target into its value.

    Read more in the :doc:`user guide </docs/encoding>`.

    Parameters
    ----------
    codes : mapping or list
        From each code column (a name, or a position) to its :class:`Hierarchy`, a
        :class:`KMeansPyramid`, or None for a flat code. A list names flat codes. A column of lists,
        or a :class:`CodeSet`, has several codes a row.
    blend : {"bayes", "sigmoid", "m-estimate"}, default="bayes"
        The rule for λ in ``value = λ * mean + (1 - λ) * parent's value``. "bayes" treats each level
        as a random effect and learns its variance. The others take λ from a node's number of rows.
    task : {"auto", "binary", "multiclass", "regression", "count"}, default="auto"
        The kind of target. "auto" is binary for two values, multiclass for text, count with an
        exposure, and else regression.
    predictors : list of str or int, default=None
        The columns that the Bayes rule adjusts for and the graph reads. None takes the frame's
        other columns, less ids, free text and leaks of the target; ``[]`` takes none.
    net : bool, default=True
        Whether a code's value is net of the predictors, that is, adjusted for them. False leaves
        the predictors to the graph alone, as an ``offset`` does.
    embedder : GraphEmbedder, default=None
        Learns a vector for each code from its rows' predictors. The vectors are covariates in the
        prior, with a learned weight.
    time : str, default=None
        A column of dates, timestamps or numbers such as years. Effects may then move, and are
        served as of the latest time; a training row's value comes from earlier rows only.
    start : int, str or mapping by column, default=None
        The level, by depth or name, that a code is shrunk straight towards. Deeper ancestors are
        skipped. None uses every level.
    output : {"value", "effect"}, default="value"
        "value" is on the target's scale. "effect" is ``link(value) - link(mean)``, for use as an
        offset.
    extras : list of {"se", "count", "level", "ancestors"}, default=()
        More columns: the standard error, the code's training rows, the depth of its deepest node
        with training rows (0 is the root), and the values of its ancestors.
    handle_unknown : {"root", "error"}, default="root"
        Whether a code with no known ancestor gets the root's value or raises a ValueError.
    cv : int, str, splitter or iterable of splits, default=5
        The folds of :meth:`fit_transform`: their number, the name of a fold column, or any
        scikit-learn splitter or list of splits. A splitter is not shown the target.
    hide : float, default=None
        The share of rows that :meth:`fit_transform` encodes as if their code were unseen, so that
        the next model meets such codes. It applies when values are adjusted for predictors. None is
        0.1, or down to 0.02 for a flat code.
    jitter : float, default=None
        The noise that :meth:`fit_transform` adds, in standard errors, when values are adjusted for
        predictors. None is 0, but 0.5 for classes under time-ordered folds.
    midpoint : float, default=25.0
        For the sigmoid rule [1]_, ``λ = 1 / (1 + exp((midpoint - n) / width))``: the number of rows
        ``n`` at which a node's own mean gets half the weight.
    width : float, default=20.0
        For the sigmoid rule: the larger, the more slowly λ rises with ``n``.
    m : float, default=10.0
        For the m-estimate, ``λ = n / (n + m)``.
    random_state : int or None, default=0
        Seeds the folds, ``hide`` and ``jitter``.

    Attributes
    ----------
    task_ : str
        The task that was fitted, with "auto" settled.
    classes_ : ndarray of shape (n_classes,) or None
        The sorted labels; of two, the last is the positive class. None for numbers.
    predictors_ : list of str
        The other columns that were used.
    variances_ : DataFrame
        Under the Bayes rule, each level's variance and then the rows', on the target's scale.
    embedders_ : dict of GraphEmbedder
        The fitted embedder of each code column that has one.
    pyramids_ : dict of KMeansPyramid
        The fitted pyramid of each code column that has one.
    n_features_in_ : int
        The number of columns seen in :meth:`fit`.
    feature_names_in_ : ndarray of shape (n_columns,)
        Their names. Defined only if ``X`` had names.

    See Also
    --------
    BlendClassifier : A whole model of classes, with the same kind of effects.
    BlendRegressor : A whole model of numbers.
    sklearn.preprocessing.TargetEncoder : Shrinks flat codes towards the overall mean.

    References
    ----------
    .. [1] D. Micci-Barreca, "A preprocessing scheme for high-cardinality categorical attributes in
       classification and prediction problems", SIGKDD Explorations 3(1), 2001.

    Examples
    --------
    >>> import pandas as pd
    >>> from hiergraph import BlendEncoder, Hierarchy
    >>> loans = pd.DataFrame({"NAICS": [541511, 541512, 722511, 722511]})
    >>> encoder = BlendEncoder({"NAICS": Hierarchy.naics()}, blend="m-estimate", m=2)
    >>> encoder = encoder.fit(loans, [0, 0, 1, 1])

    An unseen code takes after its siblings. One with no known ancestor gets the overall mean.

    >>> encoder.transform(pd.DataFrame({"NAICS": [541519, 999999]}))
         NAICS
    0  0.03125
    1  0.50000
    """

    def __init__(
        self,
        codes: Any,
        *,
        blend: str = "bayes",
        task: str = "auto",
        predictors: Any = None,
        net: bool = True,
        embedder: Any = None,
        time: str | None = None,
        start: int | str | Mapping[str, int | str] | None = None,
        output: str = "value",
        extras: Any = (),
        handle_unknown: str = "root",
        cv: Any = 5,
        hide: float | None = None,
        jitter: float | None = None,
        midpoint: float = 25.0,
        width: float = 20.0,
        m: float = 10.0,
        random_state: int | None = 0,
    ) -> None:
        self.codes = codes
        self.blend = blend
        self.task = task
        self.predictors = predictors
        self.net = net
        self.embedder = embedder
        self.time = time
        self.start = start
        self.output = output
        self.extras = extras
        self.handle_unknown = handle_unknown
        self.cv = cv
        self.hide = hide
        self.jitter = jitter
        self.midpoint = midpoint
        self.width = width
        self.m = m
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
        key: str | None = None,
    ) -> Self:
        """Learn each code's value from all rows.

        To encode the training rows too, call :meth:`fit_transform` in its place.

        Parameters
        ----------
        X : DataFrame, lazy frame or ndarray of shape (n_rows, n_columns)
            The codes and the other columns: a pandas, Polars or Arrow frame, or an array; or a lazy
            Polars, DuckDB or Spark frame, whose rows stay in their engine.
        y : array-like of shape (n_rows,) or str
            The target, or the name of its column in ``X``.
        sample_weight : array-like of shape (n_rows,) or str, default=None
            Frequencies: a weight of 2 is the row twice. Weights that are plainly amounts or shares
            are scaled to a mean of 1.
        exposure : array-like of shape (n_rows,) or str, default=None
            What ``y`` is a total over, such as years at risk. Values are then per unit of it.
        offset : array-like of shape (n_rows,) or str, default=None
            Another model's predictions, on the link scale. Effects are estimated beside this
            offset, and not beside the predictors.
        groups : array-like of shape (n_rows,) or str, default=None
            As in :meth:`fit_transform`. Here it only keeps that column from being a predictor.
        key : str, default=None
            As in :meth:`fit_transform`. Here it only keeps that column from being a predictor.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        given = {"y": y, "sample_weight": sample_weight, "exposure": exposure, "offset": offset}
        return self._adopt(fitting.fit(self, X, given, groups, key)[0])

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        offset: Any = None,
        groups: Any = None,
        key: str | None = None,
    ) -> Any:
        """Fit, and encode each training row from the rows of the other folds.

        A row's target is in none of the sums behind its value. The level variances and the model of
        the predictors are learned once from all rows, unless ``cv`` holds back more than the test
        fold, as time-ordered folds do. The opening rows, which no split tests, are then
        cross-fitted among themselves, and the Bayes rule's values lie around their mean.

        Parameters
        ----------
        X : DataFrame, lazy frame or ndarray of shape (n_rows, n_columns)
            The codes and the other columns: a pandas, Polars or Arrow frame, or an array; or a lazy
            Polars, DuckDB or Spark frame, whose rows stay in their engine.
        y : array-like of shape (n_rows,) or str
            The target, or the name of its column in ``X``. It is required.
        sample_weight : array-like of shape (n_rows,) or str, default=None
            Frequencies: a weight of 2 is the row twice. Weights that are plainly amounts or shares
            are scaled to a mean of 1.
        exposure : array-like of shape (n_rows,) or str, default=None
            What ``y`` is a total over, such as years at risk. Values are then per unit of it.
        offset : array-like of shape (n_rows,) or str, default=None
            Another model's predictions, on the link scale. Effects are estimated beside this
            offset, and not beside the predictors.
        groups : array-like of shape (n_rows,) or str, default=None
            Rows of one group, such as a customer, stay in one fold.
        key : str, default=None
            An integer column whose hash gives the fold, alike in memory and on every engine.

        Returns
        -------
        DataFrame, lazy frame or ndarray
            As from :meth:`transform`, with cross-fitted values.
        """
        given = {"y": y, "sample_weight": sample_weight, "exposure": exposure, "offset": offset}
        fitted, values, folds = fitting.fit(self, X, given, groups, key, cross=True)
        (frame, restore), order = wrap(X), fitted.layout.outputs(fitted.suffixes)
        if isinstance(frame, nw.LazyFrame):
            result = engines.join_folds(frame, fitted.encodings, values, order, folds)
        else:
            result = with_floats(frame, _by_name(fitted, values), order)
        self._adopt(fitted)
        return restore(result)

    def transform(self, X: Any) -> Any:
        """Look up each row's code.

        An unseen code gets the value of its nearest ancestor with data. A value never depends on
        the other rows of the batch. Do not pass the training rows: their own targets are in their
        values.

        Parameters
        ----------
        X : DataFrame, lazy frame or ndarray of shape (n_rows, n_columns)
            The rows to encode. A lazy frame is scanned now for its distinct codes, and the join is
            left to run later.

        Returns
        -------
        DataFrame, lazy frame or ndarray
            Of the same kind as ``X``. Each code column holds its values, or becomes
            ``{column}_{class}`` for a multiclass target. Ancestor columns are consumed, and other
            columns pass through.
        """
        fitted, (frame, restore) = self._fitted(), wrap(X)
        frame, present = fitted.layout.aligned(frame, has_names(X), self)
        order = fitted.layout.outputs(fitted.suffixes, present)
        if isinstance(frame, nw.LazyFrame):
            strict = self.handle_unknown == "error"
            encodings = fitted.single("A lazy frame", "Collect it, or transform it in batches.")
            return restore(engines.join_codes(frame, encodings, order, strict))
        return restore(with_floats(frame, self._look_up(frame), order))

    def look_up(self, X: Any) -> dict[str, Floats]:
        """Give only the new columns of :meth:`transform`.

        Parameters
        ----------
        X : DataFrame
            It need hold only the codes and their ancestors.

        Returns
        -------
        dict of ndarray of shape (n_rows,)
            The values, by the name of their column.
        """
        frame = eager(X, "look_up")
        require(frame.columns, self.code_columns_)
        return self._look_up(frame)

    def record_source(
        self, files: Sequence[tuple[int, str]], columns: Sequence[str], outcomes: Sequence[str]
    ) -> None:
        """Note which files the training rows came from, as ``hiergraph fit`` does.

        Parameters
        ----------
        files : list of (int, str)
            The size and SHA-256 digest of each file.
        columns : list of str
            All of their columns.
        outcomes : list of str
            Those that are known only with the target. Later tables may lack them.
        """
        optional = [name for name in columns if name in outcomes]
        layout = replace(self._fitted().layout, columns=columns, optional=optional)
        self._adopt(replace(self._fitted(), layout=layout, files=files))

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None, offset: Any = None
    ) -> Self:
        """Add labelled rows to those seen so far.

        If values are not adjusted for predictors, the result is that of one :meth:`fit` on all
        rows. Otherwise the model of the predictors is learned from the first rows and then held
        fixed, so those should be typical. An embedder or a pyramid must have been learned by
        :meth:`fit`; it stays as it is, and describes the new codes.

        Parameters
        ----------
        X : DataFrame, lazy frame or ndarray of shape (n_rows, n_columns)
            The codes and the other columns: a pandas, Polars or Arrow frame, or an array; or a lazy
            Polars, DuckDB or Spark frame, whose rows stay in their engine.
        y : array-like of shape (n_rows,) or str
            The target, or the name of its column in ``X``.
        sample_weight : array-like of shape (n_rows,) or str, default=None
            Frequencies: a weight of 2 is the row twice. Weights that are plainly amounts or shares
            are scaled to a mean of 1.
        exposure : array-like of shape (n_rows,) or str, default=None
            What ``y`` is a total over, such as years at risk. Values are then per unit of it.
        offset : array-like of shape (n_rows,) or str, default=None
            Another model's predictions, on the link scale. Effects are estimated beside this
            offset, and not beside the predictors.

        Returns
        -------
        self : object
            The fitted estimator.

        Examples
        --------
        >>> import pandas as pd
        >>> from hiergraph import BlendEncoder
        >>> sales = pd.DataFrame({"shop": ["a", "b"]})
        >>> encoder = BlendEncoder(["shop"]).fit(sales, [3, 5]).partial_fit(sales, [4, 8])
        >>> encoder.table()[["code", "count", "mean"]][1:]
          code  count  mean
        1    a    2.0   3.5
        2    b    2.0   6.5
        """
        given = {"y": y, "sample_weight": sample_weight, "exposure": exposure, "offset": offset}
        if not hasattr(self, "_state"):
            return self._adopt(fitting.fit(self, X, given, in_parts=True)[0])
        fitted = self._fitted()
        frame, _ = fitted.layout.aligned(wrap(X)[0], has_names(X), self)
        return self._adopt(fitted.added(frame, given, self.task))

    def merge(self, other: BlendEncoder) -> Self:
        """Add the rows that another encoder was fitted on, as :meth:`partial_fit` would.

        Neither encoder may have an embedder or a pyramid, or be adjusted for predictors: fit both
        with ``net=False``, or with an ``offset``.

        Parameters
        ----------
        other : BlendEncoder
            Fitted with the same codes and settings. It does not change.

        Returns
        -------
        self : object
            This encoder, updated.
        """
        return self._adopt(self._fitted().merged(other._fitted(), self.task))

    def observe(self, X: Any) -> Self:
        """Describe new codes to the embedder or the pyramid, from rows without a target.

        Only codes without labelled rows change, and what was last observed for them is replaced.
        With neither an embedder nor a pyramid there is nothing to do.

        Parameters
        ----------
        X : DataFrame, lazy frame or ndarray of shape (n_rows, n_columns)
            The codes and the predictors.

        Returns
        -------
        self : object
            This encoder, updated.
        """
        fitted, (frame, _) = self._fitted(), wrap(X)
        if not (has_names(X) and fitted.layout.named):
            frame, _ = fitted.layout.aligned(frame, False, self)
        return self._adopt(fitted.observed(frame))

    def drift(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, exposure: Any = None
    ) -> Drift:
        """Compare new rows with those of training: their codes and, given ``y``, their outcomes.

        What is expected of a code is its shrunken mean in training, with no adjustment for the
        predictors; with a ``time``, as of the latest one. A column with several codes a row is
        compared only in its shares.

        Parameters
        ----------
        X : DataFrame or ndarray of shape (n_rows, n_columns)
            The new rows.
        y : array-like of shape (n_rows,) or str, default=None
            Their outcomes. It may be blank where none has come in.
        sample_weight : array-like of shape (n_rows,) or str, default=None
            As in :meth:`fit`.
        exposure : array-like of shape (n_rows,) or str, default=None
            As in :meth:`fit`. It is required with ``y`` if training had one, and else refused.

        Returns
        -------
        Drift
            The share of new codes, each level's stability, and the nodes that moved.
        """
        fitted, frame = self._fitted(), eager(X, "drift")
        if not (has_names(X) and fitted.layout.named):
            frame, _ = fitted.layout.aligned(frame, False, self)
        require(frame.columns, self.code_columns_)
        rows = NewRows.read(
            frame, fitted.target, y, sample_weight, exposure, exposed=fitted.has_exposure
        )
        codes = [Compared.of_encoding(e, frame, rows.response) for e in fitted.encodings.values()]
        codes += [Compared.of_code(own.code, frame, None) for own in fitted.sets.values()]
        return Drift.of(codes, rows, TASKS[fitted.target.task])

    def table(self, column: str | None = None) -> pd.DataFrame:
        """Show how each node's value came about.

        Each row adds up as ``value = lambda * net_mean + (1 - lambda) * parent's value``, plus any
        ``adjustment``. A column with several codes a row has the table of
        :meth:`BlendClassifier.table` instead.

        Parameters
        ----------
        column : str, default=None
            A code column. None gives all of them.

        Returns
        -------
        pandas.DataFrame
            One row per node, and per ``class`` of a multiclass target, with parents before their
            children.

            - ``count``, ``exposure``, ``mean``: of all rows at and below the node, as they came.
            - ``net_mean``: what those rows say of the node, adjusted for the other columns.
            - ``lambda``: the weight of ``net_mean`` against the parent's value.
            - ``adjustment``: present only if the graph, the target's range or the sum over classes
              moves a value.
            - ``value``: the encoded value, on the target's scale.

        Examples
        --------
        >>> import pandas as pd
        >>> from hiergraph import BlendEncoder
        >>> sales = pd.DataFrame({"shop": ["a", "a", "a", "b"]})
        >>> encoder = BlendEncoder(["shop"], blend="m-estimate", m=1).fit(sales, [1, 2, 3, 10])
        >>> encoder.table()[["code", "count", "mean", "lambda", "value"]][1:]
          code  count  mean  lambda  value
        1    a    3.0   2.0    0.75    2.5
        2    b    1.0  10.0    0.50    7.0
        """
        chosen = self._fitted().columns.values() if column is None else [self._encoding(column)]
        return pd.concat([encoding.table() for encoding in chosen], ignore_index=True)

    def to_networkx(self, column: str | None = None) -> nx.DiGraph:
        """Give a code column's fitted tree as a graph.

        Parameters
        ----------
        column : str, default=None
            The code column. It may be left out if there is only one.

        Returns
        -------
        networkx.DiGraph
            Edges run from parent to child. Nodes carry the figures of :meth:`table`.
        """
        encoding = self._encoding(column)
        table = encoding.table()
        shown = [name for name in ("count", "mean", "lambda", "value", "effect") if name in table]
        figures = table.groupby("node")[shown]
        by_node = figures.agg(list) if "class" in table else figures.first()
        by_node = by_node.reindex(range(len(encoding.tree)))
        return encoding.tree.to_networkx(by_node.to_dict("list"))

    def to_sql(
        self,
        table: str,
        dialect: str = "duckdb",
        *,
        lookup: str | None = None,
        keep: str | Sequence[str] | None = None,
        keep_codes: bool = False,
    ) -> str:
        """Write one ``SELECT`` that returns what :meth:`transform` does.

        Read more in the :doc:`user guide </docs/sql>`.

        Parameters
        ----------
        table : str
            The table to encode, as SQL names it, with any schema and quotes.
        dialect : {"duckdb", "mariadb", "postgres", "spark", "sqlite"}, default="duckdb"
            The database that will run the query.
        lookup : str, default=None
            A table that holds :meth:`lookup_table`. None writes the values into the query.
        keep : str or list of str, default=None
            Columns that training lacked, such as an id. DuckDB and Spark return them anyway; the
            others can't select all columns but some, and need their names.
        keep_codes : bool, default=False
            Return every column of the table as it is, then the outputs. The one that would have the
            code's name is ``{code}_value``.

        Returns
        -------
        str
            The query.
        """
        layout, kept = self._fitted().layout, None if keep is None else as_list(keep)
        return sql.query(self._for_sql(), layout, table, dialect, lookup, kept, keep_codes)

    def lookup_table(self) -> pd.DataFrame:
        """Give the rows of the table that ``to_sql(..., lookup=name)`` joins.

        Returns
        -------
        pandas.DataFrame
            ``code_column`` and ``code_key``, a path such as ``54 > 541``, name a row. ``value`` is
            the output for its ``code``, and ``unseen_value`` that for an unseen code below it.
        """
        return sql_lookup.lookup_table(self._for_sql())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted encoder to a file, for :func:`hiergraph.load`.

        The write is atomic. The file holds sums by code: no rows, no pickle, and no splitter that
        was given as ``cv``.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        fitted, params = self._fitted(), self.get_params(deep=False)
        del params["codes"], params["embedder"]
        params["extras"] = as_list(self.extras)
        params["predictors"] = None if self.predictors is None else self.predictors_
        # Splitters and generators are Python objects. They play no part in what is served.
        params["cv"] = self.cv if isinstance(self.cv, Integral | str) else None
        params["random_state"] = (
            self.random_state if isinstance(self.random_state, Integral) else None
        )
        storage.write(path, "BlendEncoder", {"params": params, **fitted.to_state()})

    @classmethod
    def from_state(cls, state: storage.State) -> Self:
        """The encoder that :meth:`save` described."""
        fitted = Fitted.from_state(state)
        return cls(**fitted.graph_arguments(), **state["params"])._adopt(fitted)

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
        fitted = self._fitted()
        return np.array(fitted.layout.names_out(fitted.suffixes, input_features), dtype=object)

    @property
    def encodings_(self) -> dict[str, Encoding]:
        return self._fitted().encodings

    @property
    def variances_(self) -> pd.DataFrame:
        return pd.concat(
            [e.variance_table() for e in self._fitted().columns.values()], ignore_index=True
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        return tags

    def _adopt(self, fitted: Fitted) -> Self:
        """Take on a finished fit, so that a failed one leaves the encoder as it was."""
        self._state, target = fitted, fitted.target
        self.task_, self.classes_ = target.task, np.array(target.values) if target.classes else None
        self.predictors_, self.files_ = list(fitted.predictors), list(fitted.files)
        self.embedders_, self.pyramids_ = fitted.embedders, fitted.pyramids
        self.code_columns_ = fitted.code_columns
        self.output_columns_ = {n: [n + s for s in own] for n, own in fitted.suffixes.items()}
        fitted.layout.record(self)
        return self

    def _fitted(self) -> Fitted:
        if not hasattr(self, "_state"):
            raise NotFittedError("This BlendEncoder is not fitted yet. Call fit or fit_transform.")
        return self._state

    def _look_up(self, frame: Any) -> dict[str, Floats]:
        strict = self.handle_unknown == "error"
        values = {name: e.look_up(frame, strict=strict) for name, e in self.encodings_.items()}
        values |= {name: own.look_up(frame, strict) for name, own in self._state.sets.items()}
        return _by_name(self._state, values)

    def _for_sql(self) -> dict[str, Encoding]:
        return self._fitted().single("SQL", "Use transform, or hiergraph apply.")

    def _encoding(self, column: str | None) -> Encoding | SetEncoding:
        encodings = self._fitted().columns
        if column is None and len(encodings) == 1:
            (column,) = encodings
        check_choice(str(column), "column", list(encodings))
        return encodings[str(column)]


def fit_on_repeats(encoder: BlendEncoder, X: Any, y: str, repeats: str) -> None:
    """As ``encoder.fit``, with weights that are known to count rows, however like amounts."""
    given = {"y": y, "sample_weight": repeats, "exposure": None, "offset": None, "unit": 1.0}
    encoder._adopt(fitting.fit(encoder, X, given)[0])


def _by_name(fitted: Fitted, values: Mapping[str, Floats]) -> dict[str, Floats]:
    return {
        name + suffix: column
        for name, columns in values.items()
        for suffix, column in zip(fitted.columns[name].suffixes, columns, strict=True)
    }
