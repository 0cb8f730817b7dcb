"""Read and check the target, weights, exposure and offset, in memory or on an engine."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np

from hiergraph.core.frames import Eager, Lazy, bad_rows, is_text, numbers, paired, require
from hiergraph.core.target import MAX_CLASSES, Target, plain_number, read_target
from hiergraph.hierarchy.rows import Term, collected

_PEEK = 10_000


@dataclass(frozen=True)
class Labels:
    """The rows' target and what goes with it, as arrays or as an engine's expressions.

    ``offsets`` has one entry per output. ``origin`` is any typical value of ``y`` less its offset:
    a regression's squares are taken about it, so that a large mean costs no precision.
    """

    target: Target
    y: Term
    weight: Term = None
    exposure: Term = None
    offsets: Any = None
    origin: float = 0.0

    def weighted(self, term: Term) -> Term:
        return term if self.weight is None else self.weight * term

    def centred(self) -> Labels:
        """These rows, which are in memory, with their own mean as the origin."""
        if self.target.task != "regression":
            return self
        residual = self.y if self.offsets is None else self.y - self.offsets[0]
        return replace(self, origin=np.average(residual, weights=self.weight))


def read_labels(frame: Eager | Lazy, task: str, **given: Any) -> Labels:
    """``given`` holds ``y``, ``sample_weight``, ``exposure`` and ``offset``: arrays or names."""
    if given["y"] is None:
        raise ValueError(
            "BlendEncoder requires y to be passed, but the target y is None. "
            "Pass its values, or the name of its column."
        )
    given = {role: values for role, values in given.items() if values is not None}
    if "exposure" in given:
        if task not in ("auto", "count"):
            raise ValueError(
                f"Exposure divides a count or an amount, and the task is {task!r}. Pass "
                "task='count', which takes any y from zero up, or pass an offset instead."
            )
        task = "count"
    reader = _on_engine if isinstance(frame, nw.LazyFrame) else _in_memory
    labels = reader(frame, task, given)
    if labels.offsets is not None and labels.target.task == "multiclass":
        raise ValueError("One offset a row can't serve a multiclass y. Leave offset out.")
    return labels


def _in_memory(frame: Any, task: str, given: dict[str, Any]) -> Labels:
    _check_size(len(frame))
    y = paired(frame, given.pop("y"), "y")
    side = {
        role: numbers(paired(frame, values, role), role, nonnegative=role != "offset")
        for role, values in given.items()
    }
    weight, exposure, offset = map(side.get, ("sample_weight", "exposure", "offset"))
    if weight is not None:
        _check_weight(weight.sum(), np.count_nonzero(weight), np.count_nonzero(weight % 1))
    target, y = read_target(y, task, weight)
    if exposure is not None:
        _check_exposure(int(((exposure == 0) & (y > 0)).sum()))
    y = y if target.classes else np.asarray(y, np.float64)
    labels = Labels(target, y, weight, exposure, None if offset is None else [offset])
    return labels.centred()


def _on_engine(frame: Any, task: str, given: dict[str, Any]) -> Labels:
    for role, name in given.items():
        if not isinstance(name, str):
            raise TypeError(f"A lazy frame has no row order, so {role} must name a column of it.")
    schema = frame.collect_schema()
    require(list(schema), given.values())
    text = is_text(schema[given["y"]]) and task not in ("regression", "count")
    columns = {role: nw.col(name).cast(nw.Float64) for role, name in given.items()}
    if text:
        columns["y"] = nw.col(given["y"]).cast(nw.String)
    y, weight, exposure, offset = map(columns.get, ("y", "sample_weight", "exposure", "offset"))
    assert y is not None
    signed = {"offset"} | ({"y"} if task != "count" else set())
    checks = {"rows": nw.len(), "low": y.min(), "high": y.max()}
    for role, column in columns.items():
        if text and role == "y":
            good = column.str.strip_chars() != ""
        else:
            good = column.is_finite() if role in signed else column.is_finite() & (column >= 0)
        checks[role] = good.cast(nw.Int32).sum()
    if weight is not None:
        checks["weight"] = weight.sum()
        checks["weighted"] = (weight > 0).cast(nw.Int32).sum()
        checks["fractions"] = (weight != weight.round()).cast(nw.Int32).sum()
    if exposure is not None:
        checks["unexposed"] = ((exposure == 0) & (y > 0)).cast(nw.Int32).sum()
    (found,) = collected(frame.select(**checks)).rows(named=True)
    _check_size(found["rows"])
    for role in columns:
        if bad := found["rows"] - int(found[role] or 0):
            raise bad_rows(role, bad, [], nonnegative=role not in signed)
    if weight is not None:
        _check_weight(found["weight"], int(found["weighted"]), int(found["fractions"]))
    _check_exposure(int(found.get("unexposed", 0)))

    counted = frame if weight is None else frame.filter(weight > 0)
    first = collected(counted.select(**columns).head(_PEEK))
    values: Any = set(first["y"].to_list())
    whole = schema[given["y"]].is_integer() or schema[given["y"]] == nw.Boolean
    if weight is None and whole and found["high"] - found["low"] <= 1:
        values = {found["low"], found["high"]}
    elif len(values) <= (limit := MAX_CLASSES if text or task == "multiclass" else 2):
        # Only when the first rows show few values is it cheap to ask for all of them.
        values = collected(counted.select(y=y).unique().head(limit + 1))["y"].to_list()
    target = Target.settle(task, map(plain_number, values))
    origin = 0.0
    if target.task == "regression":
        origin = float((first["y"] - (0.0 if offset is None else first["offset"])).mean())
    return Labels(target, y, weight, exposure, None if offset is None else [offset], origin)


def _check_size(n_rows: int) -> None:
    if not n_rows:
        raise ValueError("X has no rows (0 sample(s)), so there is nothing to fit.")


def _check_weight(total: float, n_rows: Any, n_fractions: Any) -> None:
    if not total:
        raise ValueError("Every sample_weight is zero. At least one row needs a positive weight.")
    if n_fractions and not 0.5 <= (mean := total / n_rows) <= 3:
        warnings.warn(
            f"sample_weight counts repeats of a row, so a mean weight of {mean:.3g} makes every "
            f"code look {'rarer' if mean < 1 else 'better known'} than it is. For relative weights "
            "pass w / w.mean(); for money or time at risk pass exposure=.",
            stacklevel=2,
        )


def _check_exposure(n_rows: int) -> None:
    if n_rows:
        raise ValueError(
            f"exposure is zero in {n_rows} row(s) where y is not. Correct or drop those rows."
        )
