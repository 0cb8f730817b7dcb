"""What `BlendClassifier` and `BlendRegressor` share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from hiergraph.core import storage
from hiergraph.core.batches import Compute, is_lazy, with_computed
from hiergraph.core.checks import check_choice
from hiergraph.core.frames import (
    Eager,
    Floats,
    eager,
    has_names,
    names_of,
    numbers,
    paired,
    with_floats,
    wrap,
)
from hiergraph.core.progress import progress_bar
from hiergraph.core.tasks import TASKS
from hiergraph.encoders.inputs import Inputs
from hiergraph.models import fitting
from hiergraph.models.fitted import FittedModel, Scored
lazy from hiergraph.serving.drift import Compared, Drift, Expected, NewRows


class BlendModel(BaseEstimator):
    """A model of the predictors and the effects of every code, fitted together."""

    base: str
    predictors: Any
    progress: bool
    random_state: Any

    def explain(self, X: Any, *, exposure: Any = None, offset: Any = None) -> Any:
        """Each row's margin, on the link scale, as a frame of parts that add up to it.

        The columns are ``(baseline)``, ``(predictors)``, each level of each code, its graph, each
        interaction, ``(uncertainty)``, ``(second stage)`` and ``(offset)``, which includes
        log(exposure); those that the model lacks are absent. A level below the deepest that
        training knew is 0. With several classes, each column comes once for each, as
        ``{column}_{class}``, and a class's add up to its margin in the softmax. A lazy frame
        comes back with these columns after its own.
        """
        parts = partial(self._parts, exposure=exposure, offset=offset)
        if is_lazy(X):
            return self._lazily(X, parts, exposure, offset)
        return with_floats(eager(X, "explain"), columns := parts(X), list(columns))

    def table(self, code: str | None = None) -> pd.DataFrame:
        """One row per node of a code column, parents before their children.

        ``count``, ``exposure``, ``actual`` and ``expected`` are sums over the training rows at and
        below the node; ``expected`` is what the first stage gives them without this code's effects.
        ``credibility`` is the weight of those rows against the node's parent. ``effect`` is on the
        link scale and includes the ancestors'; ``lower`` and ``upper`` are its 95% interval. With
        several classes there is one such row per ``class``.
        """
        fitted = self._fitted()
        if not fitted.codes:
            raise ValueError("This model has no code column, so it has no table of effects.")
        codes = {own.column: own for own in fitted.codes}
        name = next(iter(codes)) if code is None and len(codes) == 1 else str(code)
        check_choice(name, "code", list(codes))
        return codes[name].table(fitted.target.classes if self.task_ == "multiclass" else ())

    def drift(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        offset: Any = None,
    ) -> Drift:
        """Compare new rows with those of training: their codes and, given ``y``, their outcomes.

        ``y`` may be blank where no outcome has come in. What is expected is the prediction.
        """
        fitted, task, expected = self._fitted(), TASKS[self.task_], None
        if not fitted.codes:
            raise ValueError("This model has no code column, so it has no nodes to compare.")
        frame = self._frame(eager(X, "drift").to_native() if has_names(X) else X)
        rows = NewRows.read(frame, fitted.target, y, sample_weight, None)
        if rows.response is not None:
            batches = list(self._scores(X, exposure, offset))
            mean = task.inverse(np.hstack([margin for margin, _ in batches]))
            doubt = np.hstack([scored.variance for _, scored in batches]) * fitted.noise
            slope = fitted.scale if task.power == 0 else mean if task.power else task.variance(mean)
            expected = Expected(mean, task.variance(mean), slope * np.sqrt(doubt) + 0 * mean)
        return Drift.of([Compared.of_code(c, frame, expected) for c in fitted.codes], rows, task)

    def observe(self, X: Any) -> Self:
        """Let unlabelled rows describe their codes to the embedder or the pyramid.

        Only codes without labelled rows change, and what was last observed for them is replaced.
        """
        return self._adopt(self._fitted().observed(self._frame(X)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model, atomically and with no pickle, for :func:`hiergraph.load`."""
        fitted, params = self._fitted(), self.get_params(deep=False)
        del params["codes"], params["embedder"]
        params["predictors"] = None if self.predictors is None else self.predictors_
        params["random_state"] = (
            self.random_state if isinstance(self.random_state, Integral) else None
        )
        storage.write(path, type(self).__name__, {"params": params, "model": fitted.to_state()})

    @classmethod
    def from_state(cls, state: storage.State) -> Self:
        """The model that :meth:`save` described."""
        fitted = FittedModel.from_state(state["model"])
        codes = {code.column: code.argument for code in fitted.codes}
        embedder = next((clone(code.embedder) for code in fitted.codes if code.embedder), None)
        return cls(codes=codes, embedder=embedder, **state["params"])._adopt(fitted)

    def record_source(self, files: Sequence[tuple[int, str]]) -> None:
        """Note the size and SHA-256 digest of the ``files`` that the rows came from."""
        self._adopt(replace(self._fitted(), files=files))

    @property
    def variances_(self) -> pd.DataFrame:
        return self._fitted().variance_table()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(self, inputs: Inputs, given: dict[str, Any], groups: Any) -> Self:
        check_choice(self.base, "base", ("trees", "linear"))
        with progress_bar(self.progress) as tick:
            return self._adopt(fitting.fit(self, inputs, given, groups, tick))

    def _adopt(self, fitted: FittedModel) -> Self:
        """Take on a finished fit, so that a failed one leaves the model as it was."""
        self._state, self.task_, self.files_ = fitted, fitted.target.task, list(fitted.files)
        self.predictors_ = [c.name for c in fitted.matrix.columns if c.fixed is None]
        self.code_columns_ = [name for code in fitted.codes for name in code.columns]
        self.matrix_, self.given_ = fitted.matrix, fitted.given
        self.interactions_ = list(dict.fromkeys(fitted.interaction_names))
        fitted.layout.record(self)
        return self

    def _fitted(self) -> FittedModel:
        if not hasattr(self, "_state"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit.")
        return self._state

    def _frame(self, X: Any) -> Any:
        return self._fitted().layout.aligned(wrap(X)[0], has_names(X), self)[0]

    def _lazily(self, X: Any, compute: Compute, *given: Any) -> Any:
        """The lazy frame ``X`` with new columns. ``given`` are its exposure and offset."""
        if any(np.ndim(values) for values in given):
            raise TypeError("A lazy frame has no row order, so name the column of each argument.")
        return with_computed(frame := self._frame(X), compute, names_of(frame)).to_native()

    def _with_columns(self, X: Any, method: Any, names: Sequence[str], **given: Any) -> Any:
        """The lazy frame ``X`` with the columns of what ``method`` returns for each batch."""

        def compute(rows: Eager) -> dict[str, Any]:
            columns = method(rows.to_native(), **given).reshape(len(rows), len(names)).T
            return dict(zip(names, columns, strict=True))

        return self._lazily(X, compute, *given.values())

    def _parts(self, X: Any, exposure: Any, offset: Any) -> dict[str, Floats]:
        fitted, frame = self._fitted(), self._frame(X)
        offsets = self._offset(frame, exposure, offset)
        batches = [fitted.parts(*batch) for batch in fitted.batches(frame, offsets)]
        parts = {name: np.hstack([batch[name] for batch in batches]) for name in batches[0]}
        if fitted.given:
            parts["(offset)"] = offsets[None]
        return {
            name + suffix: part[output]
            for output, suffix in enumerate(fitted.target.suffixes)
            for name, part in parts.items()
        }

    def _scores(self, X: Any, exposure: Any, offset: Any) -> Iterator[tuple[Floats, Scored]]:
        """For each batch of rows, its margins, and how they came about."""
        fitted, frame = self._fitted(), self._frame(X)
        for batch, own in fitted.batches(frame, self._offset(frame, exposure, offset)):
            scored = fitted.score(batch, own)
            yield fitted.shift + fitted.scale * (fitted.intercept + scored.margin) + own, scored

    def _means(self, X: Any, exposure: Any, offset: Any) -> Floats:
        margins = np.hstack([margin for margin, _ in self._scores(X, exposure, offset)])
        return TASKS[self.task_].inverse(margins)

    def _offset(self, frame: Eager, exposure: Any, offset: Any) -> Floats:
        """Each row's offset plus log(exposure). Columns that training named are read again."""
        trained, total = self._fitted().given, np.zeros(len(frame))
        for role, values in {"exposure": exposure, "offset": offset}.items():
            if values is not None and role not in trained:
                raise ValueError(f"The model was fitted without {role}=, so it takes none now.")
            values = trained.get(role) if values is None else values
            if values is None and role == "offset" and role in trained:
                raise ValueError(
                    "The model was fitted with an offset. Pass these rows' as offset=."
                )
            if values is not None:
                if np.isscalar(values) and not isinstance(values, str):
                    values = np.full(len(frame), values)
                values = numbers(paired(frame, values, role), role, nonnegative=role == "exposure")
                total += values if role == "offset" else TASKS[self.task_].link(values)
        return total
