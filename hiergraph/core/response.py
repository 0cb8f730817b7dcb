"""The one reader of a target, with its weights, exposure and offset, in memory or on an engine."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.core.frames import (
    Eager,
    Floats,
    Lazy,
    Term,
    bad_rows,
    collected,
    is_text,
    numbers,
    paired,
    require,
)
from hiergraph.core.lazy import column_of, compared_exactly
from hiergraph.core.target import MAX_CLASSES, Target, is_nonnegative, plain_number, read_target
from hiergraph.core.tasks import CLASSIFICATION
from hiergraph.core.weights import weight_unit

_PEEK = 10_000
# No margin on the log scale is larger.
_LARGEST_LOG = 30


@dataclass(frozen=True)
class Response:
    """The rows' target and what goes with it, as arrays or as an engine's expressions.

    Attributes
    ----------
    weight : term or None
        Frequencies: the given weights over ``unit``.
    offsets : sequence of terms or None
        One per output, on the link scale.
    extent : (float, float)
        The least and the greatest ``y``.
    origin : float
        Any typical value of ``y`` less its offset. A regression's squares are taken about it, so
        that a large mean costs no precision.
    """

    target: Target
    y: Term
    weight: Term = None
    exposure: Term = None
    offsets: Any = None
    unit: float = 1.0
    extent: tuple[float, float] = (-np.inf, np.inf)
    origin: float = 0.0

    def weighted(self, term: Term) -> Term:
        return term if self.weight is None else self.weight * term

    @property
    def numbers(self) -> Any:
        """``y`` in memory as floats, or as each row's position among the sorted classes."""
        if not self.target.classes:
            return self.y
        index, found = pd.factorize(self.y)
        position = {label: i for i, label in enumerate(self.target.values or ())}
        return np.array([position.get(label, -1) for label in found.tolist()])[index]

    @property
    def outputs(self) -> Floats:
        """Shape (n_outputs, n_rows): ``y`` in memory, or a flag for each class with an output."""
        return np.array([self.y == c for c in self.target.classes] or [self.y], np.float64)

    def take(self, rows: Any) -> Response:
        """Some of the rows in memory."""
        weight, exposure = (None if a is None else a[rows] for a in (self.weight, self.exposure))
        offsets = self.offsets and [offset[rows] for offset in self.offsets]
        return replace(self, y=self.y[rows], weight=weight, exposure=exposure, offsets=offsets)

    def named(self) -> tuple[dict[str, Term], Response]:
        """An engine's expressions by new names, and the response that reads columns so named."""
        terms = {f"_hiergraph_{role}": term for role, term in self._terms().items()}
        return terms, self._with_terms({r: nw.col(f"_hiergraph_{r}") for r in self._terms()})

    def on(self, frame: Eager) -> Response:
        """An engine's expressions, worked out on some of its rows in memory."""
        table = frame.select(**self._terms())
        return self._with_terms({role: table[role].to_numpy() for role in table.columns})

    def updated(self, **changes: Any) -> Response:
        """These rows in memory with ``changes``, and the origin and extent that then suit them."""
        new = replace(self, **changes)
        if new.target.classes:
            return new
        counted = new.y if new.weight is None else new.y[new.weight > 0]
        new = replace(new, extent=(float(counted.min()), float(counted.max())), origin=0.0)
        if new.target.task != "regression":
            return new
        residual = new.y if new.offsets is None else new.y - new.offsets[0]
        return replace(new, origin=float(np.average(residual, weights=new.weight)))

    def _terms(self) -> dict[str, Term]:
        offset = self.offsets and self.offsets[0]
        terms = {"y": self.y, "weight": self.weight, "exposure": self.exposure, "offset": offset}
        return {role: term for role, term in terms.items() if term is not None}

    def _with_terms(self, terms: dict[str, Term]) -> Response:
        return replace(self, offsets=[terms.pop("offset")] if self.offsets else None, **terms)


def read_response(
    frame: Eager | Lazy, task: str, y: Any, *, unit: float | None = None, **given: Any
) -> Response:
    """``given`` may hold ``sample_weight``, ``exposure`` and ``offset``: arrays or columns' names.

    ``unit`` is the weight of one row, if earlier rows have settled it.
    """
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None. "
            "Pass its values, or the name of its column."
        )
    given = {"y": y} | {role: values for role, values in given.items() if values is not None}
    if "exposure" in given and task != "auto" and not is_nonnegative(task):
        raise ValueError(
            f"Exposure divides a count or an amount, and the task is {task!r}. Pass "
            "task='count', which takes any y from zero up, or pass an offset instead."
        )
    reader = _on_engine if isinstance(frame, nw.LazyFrame) else _in_memory
    try:
        response, first = reader(
            frame, "count" if "exposure" in given and task == "auto" else task, given
        )
        if response.offsets is not None:
            check_offset(first, task)
    except ValueError as error:
        if isinstance(y, str):
            raise ValueError(f"With the target {y!r} as y: {error}") from None
        raise
    if response.weight is None:
        return response
    unit = unit or weight_unit(frame, given["y"], given["sample_weight"])
    return response if unit == 1 else replace(response, weight=response.weight / unit, unit=unit)


def _in_memory(frame: Any, task: str, given: dict[str, Any]) -> tuple[Response, Response]:
    side = {
        role: numbers(paired(frame, values, role), role, nonnegative=role != "offset")
        for role, values in given.items()
        if role != "y"
    }
    weight, exposure, offset = map(side.get, ("sample_weight", "exposure", "offset"))
    _check_size(len(frame), weight is None or weight.any())
    target, y = read_target(paired(frame, given["y"], "y"), task, weight)
    if exposure is not None:
        _check_exposure(int(((exposure == 0) & (y > 0)).sum()))
    _check_gamma(task, task == "gamma" and not y.all())
    y = y if target.classes else np.asarray(y, np.float64)
    response = Response(target, y, weight, exposure, None if offset is None else [offset]).updated()
    return response, response


def _on_engine(frame: Any, task: str, given: dict[str, Any]) -> tuple[Response, Response]:
    """The response as expressions, and its first rows in memory."""
    for role, name in given.items():
        if not isinstance(name, str):
            raise TypeError(f"A lazy frame has no row order, so {role} must name a column of it.")
    schema = (frame := compared_exactly(frame)).collect_schema()
    require(list(schema), given.values())
    kind = schema[given["y"]]
    text = (is_text(kind) or kind == nw.Binary) and task in ("auto", *CLASSIFICATION)
    columns = {role: column_of(frame, name).cast(nw.Float64) for role, name in given.items()}
    if text:
        columns["y"] = column_of(frame, given["y"]).cast(nw.String)
    y, weight, exposure, offset = map(columns.get, ("y", "sample_weight", "exposure", "offset"))
    assert y is not None
    signed = {"offset"} if is_nonnegative(task) else {"offset", "y"}
    counts = y if weight is None else nw.when(weight > 0).then(y)
    checks = {"rows": nw.len(), "low": counts.min(), "high": counts.max()}
    for role, column in columns.items():
        if text and role == "y":
            good = column.str.strip_chars() != ""
        else:
            good = column.is_finite() if role in signed else column.is_finite() & (column >= 0)
        checks[role] = good.cast(nw.Int32).sum()
    if exposure is not None:
        checks["unexposed"] = ((exposure == 0) & (y > 0)).cast(nw.Int32).sum()
    (found,) = collected(frame.select(**checks)).rows(named=True)
    for role in columns:
        if bad := found["rows"] - int(found[role] or 0):
            raise bad_rows(role, bad, [], nonnegative=role not in signed)
    _check_size(found["rows"], found["low"] is not None)
    _check_gamma(task, found["low"] == 0)
    _check_exposure(int(found.get("unexposed", 0)))

    counted = frame if weight is None else frame.filter(weight > 0)
    first = collected(counted.select(**columns).head(_PEEK))
    values: Any = set(first["y"].to_list())
    whole = schema[given["y"]].is_integer() or schema[given["y"]] == nw.Boolean
    if whole and found["high"] - found["low"] <= 1:
        values = {found["low"], found["high"]}
    elif len(values) <= (limit := MAX_CLASSES if text or task == "multiclass" else 2):
        # Only when the first rows show few values is it cheap to ask for all of them.
        values = collected(counted.select(y=y).unique().head(limit + 1))["y"].to_list()
    target = Target.settle(task, map(plain_number, values))
    rows = {role: first[role].to_numpy() for role in columns}
    offsets: Any = None if offset is None else [rows["offset"]]
    sample = Response(target, rows["y"], None, rows.get("exposure"), offsets).updated()
    extent = sample.extent if target.classes else (found["low"], found["high"])
    offsets = None if offset is None else [offset]
    return Response(target, y, weight, exposure, offsets, 1.0, extent, sample.origin), sample


def _check_size(n_rows: int, weighted: Any) -> None:
    if not n_rows:
        raise ValueError("X has no rows (0 sample(s)), so there is nothing to fit.")
    if not weighted:
        raise ValueError("Every sample_weight is zero. At least one row needs a positive weight.")


def _check_gamma(task: str, has_zeros: bool) -> None:
    if task == "gamma" and has_zeros:
        raise ValueError(
            "y is zero in some rows, and a gamma target is above zero. Drop those rows, or pass "
            "task='tweedie'."
        )


def _check_exposure(n_rows: int) -> None:
    if n_rows:
        raise ValueError(
            f"exposure is zero in {n_rows} row(s) where y is not. Correct or drop those rows."
        )


def check_offset(rows: Response, asked: str) -> None:
    """Refuse an offset that could mean two things. ``asked`` is the task as it was given."""
    task, y, (offset,) = rows.target.task, rows.y, rows.offsets
    if task == "multiclass":
        raise ValueError("One offset a row can't serve a multiclass y. Leave offset out.")
    if is_nonnegative(task) and np.ptp(offset) > 2 * _LARGEST_LOG:
        raise ValueError(
            f"The offset is a logarithm here, and runs from {offset.min():g} to {offset.max():g}. "
            "Pass its logarithm, or pass it as exposure=."
        )
    if asked == "auto" and task == "regression":
        if y.min() >= 0 and not (y % 1).any() and np.abs(offset).max() < _LARGEST_LOG:
            raise ValueError(
                "y holds whole numbers from zero up, so the offset could be on the log scale or on "
                "y's own. Pass task='count' for the first, or task='regression' for the second."
            )
    elif rows.exposure is not None and y.any():
        exposed = rows.exposure > 0
        y, offset, time = y[exposed], offset[exposed], np.log(rows.exposure[exposed])
        follows = np.cov(offset, time, ddof=0)[0, 1] > 0.5 * time.var() > 1e-12
        # The Poisson log-likelihood that exposure adds to the offset, each at its best intercept.
        added = y @ time - y.sum() * (
            np.logaddexp.reduce(offset + time) - np.logaddexp.reduce(offset)
        )
        if follows and added < 0:
            raise ValueError(
                "The offset seems to hold log(exposure) already, as a GLM's margin does, so "
                "exposure= would count it twice. Pass offset - log(exposure) as the offset."
            )
