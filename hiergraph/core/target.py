"""What kind of target ``y`` is, and its classes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hiergraph.core.distinct import check_decoded, decoded
from hiergraph.core.frames import MISSING, Floats, examples, numbers
from hiergraph.core.tasks import CLASSIFICATION, TASKS

MAX_CLASSES = 200


@dataclass(frozen=True)
class Target:
    """A task, and the sorted values of ``y``: its classes, or None for more than two numbers."""

    task: str
    values: tuple[Any, ...] | None

    @classmethod
    def settle(cls, task: str, values: Iterable[Any] | None) -> Target:
        """The target whose distinct values these are; None stands for many numbers."""
        found = None if values is None else tuple(sorted(set(values)))
        text = bool(found and isinstance(found[0], str))
        if task == "auto" and found:
            two = len(found) == 2 or found in ((0,), (1,))
            task = "binary" if two else "multiclass" if text else "regression"
            if task == "multiclass":
                check_labels(found)
        if task not in CLASSIFICATION:
            few = found if found and len(found) <= 2 else None
            return cls("regression" if task == "auto" else task, few)
        limit = 2 if task == "binary" else MAX_CLASSES
        if found is None or len(found) > limit:
            shown = f" ({examples(found)})" if found else ""
            raise ValueError(
                f"y has more than {limit} distinct values{shown}, the limit of a {task} target. "
                "Merge some classes, or pass numbers with task='regression'."
            )
        return cls(task, found)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Target:
        return cls(state["task"], state["values"] and tuple(state["values"]))

    def join(self, other: Target, task: str) -> Target:
        """The target of both sets of rows together."""
        if self.values is None or other.values is None:
            values = None
        else:
            values = (*self.values, *other.values)
        if len({isinstance((t.values or [0])[0], str) for t in (self, other)}) > 1:
            raise ValueError("y is text in some rows and numbers in others. Use one or the other.")
        return Target.settle(task, values)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The classes that get an output: the positive one, all of them, or none for numbers."""
        if self.values is None or self.task not in CLASSIFICATION:
            return ()
        if self.task == "multiclass":
            return self.values
        return (1,) if self.values == (0,) else self.values[-1:]

    @property
    def suffixes(self) -> list[str]:
        """What each output adds to its code column's name."""
        return [f"_{c}" for c in self.classes] if self.task == "multiclass" else [""]


def read_target(values: Any, task: str, weight: Floats | None) -> tuple[Target, Any]:
    """The target, and ``y`` as an array of numbers or, for text, a categorical."""
    kind = pd.api.types.infer_dtype(values) if values.dtype.kind not in "biuf" else "number"
    if kind == "categorical":
        kind = values.categories.inferred_type
    if kind == "bytes":
        index, labels = pd.factorize(np.asarray(values, object), use_na_sentinel=False)
        check_decoded(labels := decoded(labels), "y")
        values, kind = labels[index], "string"
    if kind == "string" and task in ("auto", *CLASSIFICATION):
        y = pd.Categorical(values)
        blank = [label for label in y.categories if not label.strip()]
        if missing := int((y.isna() | y.isin(blank)).sum()):
            raise ValueError(f"y is missing in {missing} row(s). Correct or drop those rows.")
        return Target.settle(task, (y if weight is None else y[weight > 0]).unique().tolist()), y
    nonnegative = is_nonnegative(task)
    exact = isinstance(values, np.ndarray) and values.dtype.kind in "biu"
    if exact and not (nonnegative and values.min() < 0):
        y = values
    else:
        y = numbers(values, "y", nonnegative=nonnegative)
    counted = y if weight is None else y[weight > 0]
    if task == "multiclass":
        found = pd.unique(counted).tolist()
    else:
        low, high = counted.min(), counted.max()
        few = (exact and int(high) - int(low) <= 1) or ((counted == low) | (counted == high)).all()
        found = [low.item(), high.item()] if few else None
    return Target.settle(task, None if found is None else map(plain_number, found)), y


def is_nonnegative(task: str) -> bool:
    """Whether the task's link is the log of a number."""
    return task in TASKS and bool(TASKS[task].power)


def check_labels(labels: Iterable[Any], subject: str = "y", *, written: bool = False) -> None:
    """Refuse labels that are several classes only because some are written oddly.

    Labels ``written`` in a file's cells may also be marks for a blank, or strays among numbers.
    """
    found = pd.Series(labels, dtype="str")
    bare = found.str.replace(r"\s", "", regex=True).str.casefold()
    doubts = {"differ only in case or spaces": bare.duplicated(keep=False)}
    if written:
        number = pd.to_numeric(bare, errors="coerce").notna()
        # "None" is an ordinary class beside "Mild" and "Severe".
        doubts["may stand for a missing value"] = bare.isin(MISSING) & (bare != "none")
        doubts["are words among numbers"] = ~number & (number.sum() > 1)
    for doubt, odd in doubts.items():
        if odd.any():
            raise ValueError(
                f"{subject} has labels that {doubt}: {examples(found[odd])}. Correct them or, if "
                "each is a class, give the task as multiclass."
            )


def plain_number(value: Any) -> Any:
    """``3.0`` as ``3``, so that a class has one name however its column was typed."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
