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
    """Replace each code by its target's mean, blended with those of its ancestors.

    Use :meth:`fit_transform` for the training rows. ``fit(X, y).transform(X)`` would put each
    row's own target into its value.

    Parameters
    ----------
    codes : mapping
        From each code column (a name, or a position) to its :class:`Hierarchy`, a
        :class:`KMeansPyramid`, or None for a flat code. A column of lists, or a :class:`CodeSet`,
        has several codes a row.
    blend : {"bayes", "sigmoid", "m-estimate"}
        ``value = λ * mean + (1 - λ) * parent's value``. The Bayes rule learns each level's variance
        and derives λ; the others take it from a node's number of rows ``n``.
    task : {"auto", "binary", "multiclass", "regression", "count"}
        "auto" is binary for two values, multiclass for text, count with an exposure, and else
        regression.
    predictors : list of columns, optional
        What the Bayes rule nets out and the graph reads. By default the frame's other columns,
        less ids and free text; ``[]`` for none.
    net : bool
        False leaves the predictors to the graph alone. A supplied offset does the same.
    embedder : GraphEmbedder, optional
        Its vectors inform each code's prior, with a learned weight.
    time : str, optional
        A column of dates, timestamps or numbers such as years. Effects may then move, and are
        served as of the latest time; a training row's value comes from earlier rows only.
    start : int, str or mapping by column, optional
        The level, by depth or name, that a code blends straight into. Deeper ancestors are skipped.
    output : {"value", "effect"}
        "effect" is ``link(value) - link(mean)``, for use as an offset.
    extras : list of {"se", "count", "level", "ancestors"}
        More columns: the standard error, the code's training rows, the depth of its deepest node
        with training rows (0 is the root), and the values of its ancestors.
    handle_unknown : {"root", "error"}
        What becomes of a code with no known ancestor.
    cv : int, str or splitter
        A number of folds, the name of a fold column, or any scikit-learn splitter or list of
        splits. A splitter is not shown the target.
    hide, jitter : float
        In :meth:`fit_transform`, when predictors are netted out: the share of codes that are
        treated as new, and the noise added to values, in standard errors. By default the share is
        0.1, or down to 0.02 for a flat code; and there is no noise, but for classes under
        time-ordered folds.
    midpoint, width : float
        Sigmoid rule: ``λ = 1 / (1 + exp((midpoint - n) / width))`` (Micci-Barreca, 2001).
    m : float
        M-estimate: ``λ = n / (n + m)``.
    random_state : int or None
        Seeds the folds, ``hide`` and ``jitter``.

    Attributes
    ----------
    task_ : str
    classes_ : ndarray or None
        Sorted. For a binary target the last is the positive class.
    predictors_ : list of str
    variances_ : DataFrame
        Under the Bayes rule, each level's variance and then the rows', on the target's scale.
    embedders_, pyramids_ : dict
        The fitted embedder and pyramid of each code column that has one.

    Examples
    --------
    >>> import pandas as pd
    >>> from hiergraph import Hierarchy
    >>> loans = pd.DataFrame({"NAICS": [541511, 541512, 722511, 722511]})
    >>> encoder = BlendEncoder({"NAICS": Hierarchy.naics()}, blend="m-estimate", m=2)
    >>> encoder = encoder.fit(loans, [0, 0, 1, 1])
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

        Parameters
        ----------
        X : frame or array
            pandas, Polars, Arrow or NumPy in memory; or a lazy Polars, DuckDB or Spark frame,
            whose rows stay in their engine.
        y, sample_weight, exposure, offset : array-like of shape (n_rows,), or a column's name
            Weights are frequencies: 2 is the row twice. Values are per unit of exposure. The offset
            is on the link scale, and takes the place of the predictors in netting.
        groups, key
            As in :meth:`fit_transform`. Here they only keep those columns from being predictors.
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
        """Fit, and encode each row from sums that leave out its fold.

        A row's target is in none of the sums behind its value. The level variances and the model
        of the predictors are learned once from all rows, unless ``cv`` holds back more than the
        test fold, as time-ordered folds do. The opening rows, which no split tests, are
        then cross-fitted among themselves, and the Bayes rule's values lie around their mean.

        Parameters
        ----------
        X, y, sample_weight, exposure, offset
            As in :meth:`fit`.
        groups : array-like or a column's name, optional
            Rows of one group, such as a customer, stay in one fold.
        key : str, optional
            An integer column whose hash gives the fold, alike in memory and on every engine.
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
        """Look each row's code up. A value never depends on the other rows of the batch.

        An unseen code gets the value of its nearest ancestor with data. Do not pass the training
        rows: their own targets are in their values. A lazy frame is scanned now for its distinct
        codes, and the join is left to run later.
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
        """The new columns of :meth:`transform`, from a frame that need only hold the codes."""
        frame = eager(X, "look_up")
        require(frame.columns, self.code_columns_)
        return self._look_up(frame)

    def record_source(
        self, files: Sequence[tuple[int, str]], columns: Sequence[str], outcomes: Sequence[str]
    ) -> None:
        """Note the ``files`` that the rows came from, and all of their ``columns``.

        Later tables may lack the ``outcomes``, which are known only with the target.
        """
        optional = [name for name in columns if name in outcomes]
        layout = replace(self._fitted().layout, columns=columns, optional=optional)
        self._adopt(replace(self._fitted(), layout=layout, files=files))

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None, offset: Any = None
    ) -> Self:
        """Add labelled rows. With no netting, the result is that of one :meth:`fit` on all rows.

        The model of the predictors is learned from the first rows and then held fixed, so those
        should be typical. An embedder or a pyramid must have been learned by :meth:`fit`; it stays
        as it is, and describes the new codes.
        """
        given = {"y": y, "sample_weight": sample_weight, "exposure": exposure, "offset": offset}
        if not hasattr(self, "_state"):
            return self._adopt(fitting.fit(self, X, given, in_parts=True)[0])
        fitted = self._fitted()
        frame, _ = fitted.layout.aligned(wrap(X)[0], has_names(X), self)
        return self._adopt(fitted.added(frame, given, self.task))

    def merge(self, other: BlendEncoder) -> Self:
        """Add the rows that ``other`` was fitted on, as :meth:`partial_fit` would.

        This encoder changes and is returned; ``other`` does not change.
        """
        return self._adopt(self._fitted().merged(other._fitted(), self.task))

    def observe(self, X: Any) -> Self:
        """Let unlabelled rows describe their codes to the embedder or the pyramid.

        Only codes without labelled rows change, and what was last observed for them is replaced.
        With neither an embedder nor a pyramid there is nothing to do.
        """
        fitted, (frame, _) = self._fitted(), wrap(X)
        if not (has_names(X) and fitted.layout.named):
            frame, _ = fitted.layout.aligned(frame, False, self)
        return self._adopt(fitted.observed(frame))

    def drift(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, exposure: Any = None
    ) -> Drift:
        """Compare new rows with those of training: their codes and, given ``y``, their outcomes.

        ``y`` may be blank where no outcome has come in. What is expected of a code is its blended
        mean in training, with no netting.
        """
        fitted, frame = self._fitted(), eager(X, "drift")
        if not (has_names(X) and fitted.layout.named):
            frame, _ = fitted.layout.aligned(frame, False, self)
        require(frame.columns, self.code_columns_)
        rows = NewRows.read(frame, fitted.target, y, sample_weight, exposure)
        codes = [Compared.of_encoding(e, frame, rows.response) for e in fitted.encodings.values()]
        codes += [Compared.of_code(own.code, frame, None) for own in fitted.sets.values()]
        return Drift.of(codes, rows, TASKS[fitted.target.task])

    def table(self, column: str | None = None) -> pd.DataFrame:
        """One row per node, parents before their children, for one code column or for all.

        ``count``, ``exposure`` and ``mean`` are those of all rows at and below the node, as they
        came. ``value = lambda * net_mean + (1 - lambda) * parent's value + adjustment``, where
        ``net_mean`` is what those rows say of the node net of the other columns. ``adjustment`` is
        there only if the graph, the target's range or the sum over classes moves a value. A
        multiclass target has one such row per ``class``. A column with several codes a row has the
        table of :meth:`BlendClassifier.table`.
        """
        chosen = self._fitted().columns.values() if column is None else [self._encoding(column)]
        return pd.concat([encoding.table() for encoding in chosen], ignore_index=True)

    def to_networkx(self, column: str | None = None) -> nx.DiGraph:
        """A code column's tree, with the figures of :meth:`table` as node attributes."""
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
        """One ``SELECT`` on ``table`` that returns what :meth:`transform` does.

        Parameters
        ----------
        table : str
            As SQL names it, with any schema and quotes.
        dialect : {"duckdb", "mariadb", "postgres", "spark", "sqlite"}
        lookup : str, optional
            A table that holds :meth:`lookup_table`. By default the values are in the query.
        keep : list of str, optional
            Columns that training lacked, such as an id. DuckDB and Spark return them anyway;
            the others can't select all columns but some, and need their names.
        keep_codes : bool
            Return every column of the table as it is, then the outputs. The one that would have
            the code's name is ``{code}_value``.
        """
        layout, kept = self._fitted().layout, None if keep is None else as_list(keep)
        return sql.query(self._for_sql(), layout, table, dialect, lookup, kept, keep_codes)

    def lookup_table(self) -> pd.DataFrame:
        """The rows of the table that ``to_sql(..., lookup=name)`` joins.

        ``code_column`` and ``code_key``, a path such as ``54 > 541``, name a row. ``value`` is the
        output for its ``code``, and ``unseen_value`` that for an unseen code below it.
        """
        return sql_lookup.lookup_table(self._for_sql())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted encoder, atomically, for :func:`hiergraph.load`. No rows are saved."""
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
        """The names of the columns that :meth:`transform` returns."""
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


def _by_name(fitted: Fitted, values: Mapping[str, Floats]) -> dict[str, Floats]:
    return {
        name + suffix: column
        for name, columns in values.items()
        for suffix, column in zip(fitted.columns[name].suffixes, columns, strict=True)
    }
