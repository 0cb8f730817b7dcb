"""`BlendEncoder`, the scikit-learn transformer over the engine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
lazy import networkx as nx

from hiergraph.blend import folds
from hiergraph.blend.training import CrossFit
from hiergraph.core import storage
from hiergraph.core.frames import (
    Eager,
    Floats,
    eager,
    generator,
    has_names,
    require,
    with_floats,
    wrap,
)
from hiergraph.encoders import preparing, saving, settings
from hiergraph.encoders.preparing import Setup
from hiergraph.hierarchy.rows import Folds, group_rows
from hiergraph.serving import engines
from hiergraph.serving.encoding import Encoding
lazy from hiergraph.serving import sql


class BlendEncoder(TransformerMixin, BaseEstimator):
    """Replace each code by its target's mean, blended with those of its ancestors.

    Use :meth:`fit_transform` for the training rows. ``fit(X, y).transform(X)`` would put each
    row's own target into its value.

    Parameters
    ----------
    codes : mapping
        From each code column (a name, or a position) to its :class:`Hierarchy`, a
        :class:`KMeansPyramid`, or None for a flat code.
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
        treated as new, and the noise added to values, in standard errors.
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
        start: int | str | Mapping[str, int | str] | None = None,
        output: str = "value",
        extras: Any = (),
        handle_unknown: str = "root",
        cv: Any = 5,
        hide: float = 0.1,
        jitter: float = 0.5,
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
        setup, batch = preparing.first_batch(self, X, wrap(X)[0], given, [groups, key])
        return self._adopt(setup, batch.fit(batch.ledgers()))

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
        test fold, as time-ordered folds do. Rows that no split tests get a zero effect on no mean:
        0.5, 0, 1 or ``1 / n_classes`` for a binary, regression, count or multiclass target.

        Parameters
        ----------
        X, y, sample_weight, exposure, offset
            As in :meth:`fit`.
        groups : array-like or a column's name, optional
            Rows of one group, such as a customer, stay in one fold.
        key : str, optional
            An integer column whose hash gives the fold, alike in memory and on every engine.
        """
        frame, restore = wrap(X)
        given = {"y": y, "sample_weight": sample_weight, "exposure": exposure, "offset": offset}
        setup, batch = preparing.first_batch(self, X, frame, given, [groups, key])
        rng = generator(self.random_state)
        plan = folds.plan(frame, X, self.cv, groups, key, rng)
        ledgers = batch.ledgers(plan if isinstance(plan, Folds) else None)
        encodings = batch.fit(ledgers)
        order = setup.layout.outputs({name: e.suffixes for name, e in encodings.items()})
        if not isinstance(plan, Folds):
            result = _assemble(frame, encodings, batch.refit_by_split(plan, encodings), order)
        else:
            noise = (self.hide, self.jitter) if batch.netted else (0.0, 0.0)
            fits = {n: CrossFit(e, ledgers[n], rng, *noise) for n, e in encodings.items()}
            if isinstance(frame, nw.LazyFrame):
                values = {n: partial(_of_fold, encodings[n], fit) for n, fit in fits.items()}
                result = engines.join_values(frame, encodings, values, order, plan)
            else:
                arrays = {n: fit.at(batch.codes[n].rows.cells(plan)) for n, fit in fits.items()}
                result = _assemble(frame, encodings, arrays, order)
        self._adopt(setup, encodings)
        return restore(result)

    def transform(self, X: Any) -> Any:
        """Look each row's code up. A value never depends on the other rows of the batch.

        An unseen code gets the value of its nearest ancestor with data. Do not pass the training
        rows: their own targets are in their values. A lazy frame is scanned now for its distinct
        codes, and the join is left to run later.
        """
        encodings, layout = self._fitted(), self.setup_.layout
        frame, restore = wrap(X)
        frame, present = layout.aligned(frame, has_names(X), self)
        order = layout.outputs({name: e.suffixes for name, e in encodings.items()}, present)
        strict = self.handle_unknown == "error"
        if isinstance(frame, nw.LazyFrame):
            values = {name: partial(_of_groups, e, strict) for name, e in encodings.items()}
            return restore(engines.join_values(frame, encodings, values, order))
        arrays = {name: e.look_up(frame, strict=strict) for name, e in encodings.items()}
        return restore(_assemble(frame, encodings, arrays, order))

    def look_up(self, X: Any) -> dict[str, Floats]:
        """The new columns of :meth:`transform`, from a frame that need only hold the codes."""
        frame, strict = eager(X, "look_up"), self.handle_unknown == "error"
        require(frame.columns, self.code_columns_)
        return {
            name + suffix: values
            for name, e in self._fitted().items()
            for suffix, values in zip(e.suffixes, e.look_up(frame, strict=strict), strict=True)
        }

    @property
    def code_columns_(self) -> list[str]:
        """The columns of codes and of their ancestors."""
        return [n for name, e in self._fitted().items() for n in (*e.hierarchy.columns, name)]

    @property
    def output_columns_(self) -> dict[str, list[str]]:
        """The new columns that take the place of each code column."""
        return {name: [name + end for end in e.suffixes] for name, e in self._fitted().items()}

    @property
    def files_(self) -> list[tuple[int, str]]:
        """The size and SHA-256 digest of each training file, if the rows came from files."""
        return list(self.setup_.files)

    def record_source(
        self, files: Sequence[tuple[int, str]], columns: Sequence[str], outcomes: Sequence[str]
    ) -> None:
        """Note the ``files`` that the rows came from, and all of their ``columns``.

        Later tables may lack the ``outcomes``, which are known only with the target.
        """
        optional = [name for name in columns if name in outcomes]
        layout = replace(self.setup_.layout, columns=columns, optional=optional)
        self._adopt(replace(self.setup_, layout=layout, files=files), self._fitted())

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None, offset: Any = None
    ) -> Self:
        """Add labelled rows. The result is that of one :meth:`fit` on all rows, in any order.

        Netting out predictors can't be done in parts. An embedder or a pyramid must have been
        learned by :meth:`fit`; it stays as it is, and describes the new codes.
        """
        given = {"y": y, "sample_weight": sample_weight, "exposure": exposure, "offset": offset}
        if not hasattr(self, "encodings_"):
            setup, batch = preparing.first_batch(self, X, wrap(X)[0], given, [], in_parts=True)
            return self._adopt(setup, batch.fit(batch.ledgers()))
        setup, batch = preparing.next_batch(self, self.setup_, X, given)
        ledgers, encodings = batch.ledgers(), {}
        for name, code in batch.codes.items():
            before = replace(self.encodings_[name], hierarchy=code.hierarchy)
            encodings[name] = before.added(
                ledgers[name], code.rows.spellings, code.vectors, self.task
            )
        return self._adopt(setup, encodings)

    def merge(self, other: BlendEncoder) -> Self:
        """Add the rows that ``other`` was fitted on, as :meth:`partial_fit` would.

        This encoder changes and is returned; ``other`` does not change.
        """
        ours, theirs = self._fitted(), other._fitted()
        for encoder in (self, other):
            settings.check_mergeable(
                encoder.setup_.netted, bool(encoder.embedders_ or encoder.pyramids_)
            )
        mine, yours = (
            {n: (e.hierarchy, e.recipe) for n, e in side.items()} for side in (ours, theirs)
        )
        if mine != yours:
            raise ValueError(
                f"Encoders merge only with the same code columns, hierarchies and blend settings. "
                f"One has {mine}, the other {yours}."
            )
        merged = {
            n: ours[n].added(e.ledger, e.spellings, None, self.task) for n, e in theirs.items()
        }
        return self._adopt(self.setup_, merged)

    def observe(self, X: Any) -> Self:
        """Let unlabelled rows describe their codes to the embedder or the pyramid.

        Only codes without labelled rows change, and what was last observed for them is replaced.
        With neither an embedder nor a pyramid there is nothing to do.
        """
        encodings, setup = dict(self._fitted()), self.setup_
        frame, _ = wrap(X)
        if not (has_names(X) and setup.layout.named):
            frame, _ = setup.layout.aligned(frame, False, self)
        setup = setup.with_placed(frame, encodings)
        for name, pyramid in setup.pyramids.items():
            encodings[name] = replace(encodings[name], hierarchy=pyramid.hierarchy_)
        for name, embedder in setup.embedders.items():
            rows = group_rows(frame, name, encodings[name].hierarchy, encodings[name].spellings)
            vectors = embedder.node_vectors(frame, rows)
            encodings[name] = encodings[name].observed(rows.tree, vectors)
        return self._adopt(setup, encodings)

    def table(self, column: str | None = None) -> pd.DataFrame:
        """One row per node, parents before their children, for one code column or for all.

        ``count`` and ``mean`` are those of all rows at and below the node, as they came. ``lambda``
        is the trust in the node's own rows against its parent, and ``value`` the result. A
        multiclass target has one such row per ``class``.
        """
        chosen = self._fitted().values() if column is None else [self._encoding(column)]
        return pd.concat([encoding.table() for encoding in chosen], ignore_index=True)

    def to_networkx(self, column: str | None = None) -> nx.DiGraph:
        """A code column's tree, with the figures of :meth:`table` as node attributes."""
        encoding = self._encoding(column)
        table = encoding.table()
        figures = table.groupby("node")[["count", "mean", "lambda", "value"]]
        by_node = figures.agg(list) if "class" in table else figures.first()
        by_node = by_node.reindex(range(len(encoding.tree)))
        return encoding.tree.to_networkx(by_node.to_dict("list"))

    def to_sql(self, table: str, dialect: str = "duckdb", *, lookup: str | None = None) -> str:
        """One ``SELECT`` on ``table`` that returns what :meth:`transform` does.

        The values are written into the query, unless ``lookup`` names a table that holds
        :meth:`lookup_table`. ``dialect`` is one of sqlglot's.
        """
        return sql.query(self._fitted(), self.setup_.layout, table, dialect, lookup)

    def lookup_table(self) -> pd.DataFrame:
        """The rows of the table that ``to_sql(..., lookup=name)`` joins."""
        return sql.lookup_table(self._fitted())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted encoder, atomically, for :func:`hiergraph.load`. No rows are saved."""
        storage.write(path, "BlendEncoder", saving.to_state(self, self._fitted(), self.setup_))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that :meth:`transform` returns."""
        suffixes = {name: encoding.suffixes for name, encoding in self._fitted().items()}
        return np.array(self.setup_.layout.names_out(suffixes, input_features), dtype=object)

    @property
    def variances_(self) -> pd.DataFrame:
        return pd.concat([e.variance_table() for e in self._fitted().values()], ignore_index=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        return tags

    def _adopt(self, setup: Setup, encodings: dict[str, Encoding]) -> Self:
        """Take on a finished fit, so that a failed one leaves the encoder as it was."""
        target = next(iter(encodings.values())).ledger.target
        self.setup_, self.encodings_ = setup, encodings
        self.task_ = target.task
        self.classes_ = np.array(target.values) if target.classes else None
        self.predictors_ = list(setup.predictors)
        self.embedders_, self.pyramids_ = setup.embedders, setup.pyramids
        setup.layout.record(self)
        return self

    def _fitted(self) -> dict[str, Encoding]:
        if not hasattr(self, "encodings_"):
            raise NotFittedError("This BlendEncoder is not fitted yet. Call fit or fit_transform.")
        return self.encodings_

    def _encoding(self, column: str | None) -> Encoding:
        encodings = self._fitted()
        if column is None and len(encodings) == 1:
            (column,) = encodings
        if str(column) not in encodings:
            raise ValueError(f"column must be one of {list(encodings)}, not {column!r}.")
        return encodings[str(column)]


def _assemble(
    frame: Any, encodings: Mapping[str, Encoding], arrays: Mapping[str, Floats], order: list[str]
) -> Any:
    new = {
        name + suffix: values
        for name, columns in arrays.items()
        for suffix, values in zip(encodings[name].suffixes, columns, strict=True)
    }
    return with_floats(frame, new, order)


def _of_groups(encoding: Encoding, strict: bool, groups: Eager) -> Floats:
    return encoding.look_up(groups, strict=strict, repeats=groups[engines.ROWS].to_numpy())


def _of_fold(encoding: Encoding, fit: CrossFit, groups: Eager) -> Floats:
    nodes = encoding.matcher.match(groups, strict=False)
    if nodes.max() >= len(encoding.tree):
        raise ValueError("The lazy frame gave other codes on a second scan. Persist it first.")
    return fit.at(groups[engines.FOLD].to_numpy().astype(np.int64) * len(encoding.tree) + nodes)
