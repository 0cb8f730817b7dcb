"""Find the columns that would spoil a fit or a verdict: ids, the code's relatives, and leaks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.core.frames import Ints, examples
from hiergraph.core.losses import row_loss
from hiergraph.core.predictors import MOST_CATEGORIES, determines, is_quantity, usable_predictors
from hiergraph.core.target import TASKS, Target, read_target
from hiergraph.datasets import match_column
from hiergraph.datasets.targets import check_inferred_classes, naming_target
from hiergraph.hierarchy import Hierarchy, Tree
from hiergraph.hierarchy.rows import group_rows

# The share of the loss that one column must remove, alone, to look like a leak. For a class, 0.35
# is an AUC of about 0.9.
_LEAK = {"binary": 0.35, "multiclass": 0.6, "regression": 0.9, "count": 0.8}
_BINS = 64
_WRITTEN_DATE = r"\d\d?[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d\d(?:\d\d)?(?: \d\d?:.*)?"
_determines = partial(determines, strays=0.01)


class Outcome(NamedTuple):
    """A target as numbers, or as positions among its sorted classes."""

    target: Target
    y: np.ndarray

    @classmethod
    def of(cls, column: pd.Series, task: str) -> Outcome:
        name = str(column.name)
        if task not in TASKS:
            raise ValueError(f"The task is one of {examples(TASKS)}, not {task!r}.")
        with naming_target(name):
            target, y = read_target(column.to_numpy(), task, None)
        if not target.classes:
            return cls(target, np.asarray(y, np.float64))
        if task == "auto" and target.task == "multiclass":
            check_inferred_classes(name, target.classes)
        return cls(target, pd.factorize(np.asarray(y), sort=True)[0])


def row_levels(tree: Tree, node: Ints) -> list[Ints]:
    """Each row's node on every level, the code itself last. A short path repeats its end."""
    lineage = np.maximum.accumulate(tree.lineage(np.arange(len(tree))))
    return [level[node] for level in lineage]


def read_levels(frame: pd.DataFrame, code: str, hierarchy: Hierarchy | None) -> list[Ints]:
    """The :func:`row_levels` of a column of codes."""
    rows = group_rows(nw.from_native(frame), code, hierarchy or Hierarchy())
    return row_levels(rows.tree, rows.node)


@dataclass
class Choice:
    """The predictors; the columns set aside; and those kept, as named, despite a doubt."""

    used: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    suspects: dict[str, str] = field(default_factory=dict)

    def notes(self) -> list[str]:
        notes = [f"Predictors: {', '.join(self.used) or 'none'}."]
        for reason in dict.fromkeys(self.left_out.values()):
            names = ", ".join(name for name, why in self.left_out.items() if why == reason)
            notes.append(f"Left out {names}: {reason}.")
        return notes + [
            f"Check {name}, kept as asked: {why}." for name, why in self.suspects.items()
        ]


def choose_predictors(
    frame: pd.DataFrame,
    reserved: Sequence[str],
    named: Sequence[str] | None,
    exclude: Sequence[str],
    codes: Sequence[list[Ints]],
    outcome: Outcome | None,
) -> Choice:
    """The ``named`` columns, or else all but the ``reserved``, the unusable and the doubtful.

    ``codes`` holds the :func:`row_levels` of each code column.
    """

    def doubt(column: pd.Series) -> str | None:
        relations = (_relation_to_code(column, levels) for levels in codes)
        return next(filter(None, relations), None) or (leak(column, outcome) if outcome else None)

    excluded = [match_column(name, frame.columns) for name in exclude]
    given = [name for name in frame.columns if name not in reserved] if named is None else named
    choice = Choice()
    for name in dict.fromkeys(match_column(name, frame.columns) for name in given):
        if name in reserved:
            raise ValueError(f"{name!r} is the target or a code. Take it out of the predictors.")
        column = frame[name]
        if name in excluded:
            reason: str | None = "excluded by name"
        elif named is None:
            reason = _id_or_text(column) or doubt(column) or _too_few_or_many(column)
        else:
            reason = doubt(column)
        if reason and (named is None or name in excluded):
            choice.left_out[name] = reason
        else:
            choice.used.append(name)
            choice.suspects |= {name: reason} if reason else {}
    return choice


def _relation_to_code(column: pd.Series, levels: list[Ints]) -> str | None:
    """Why ``column`` would hand the code to the no-code model, if it would.

    A property of the code that cuts across the tree, such as a brand, is a fair predictor.
    """
    values, _ = pd.factorize(column, use_na_sentinel=False)
    code = levels[-1]
    measured = pd.api.types.is_float_dtype(column) and (column.dropna() % 1 != 0).any()
    if measured:
        return None
    if _determines(code, values):
        nested = (_determines(level, values) or _determines(values, level) for level in levels)
        return "an ancestor or another name of the code" if all(nested) else None
    if values.max() < len(values) / 2 and _determines(values, code):
        return "a finer form of the code"
    return None


def leak(column: pd.Series, outcome: Outcome) -> str | None:
    """Why ``column`` looks like a leak: binned, it alone predicts the target on other rows."""
    task, y = outcome.target.task, outcome.y
    if pd.api.types.infer_dtype(column) == "mixed":
        column = column.astype(str)  # lists and dicts can't be counted
    if is_quantity(column) and column.nunique() > _BINS:
        column = np.ceil(column.rank(pct=True) * _BINS)
    values, _ = pd.factorize(column, use_na_sentinel=False)
    if outcome.target.classes:
        # Log loss needs only the chance of a row's own class, however many classes there are.
        pairs, _ = pd.factorize(values * (y.max() + 1) + y)
        loss, mean, sums = "binary", np.bincount(y)[y] / len(y), np.bincount(pairs)[pairs]
        y = np.ones(len(y))
    else:
        loss, mean, sums = task, np.full(len(y), y.mean()), np.bincount(values, y)[values]
    # The mean of the other rows with that value, and of one more row at the overall mean.
    others = (sums - y + mean) / np.bincount(values)[values]
    baseline = row_loss(loss, y, mean).mean()
    removed = 1 - row_loss(loss, y, others).mean() / baseline if baseline else 0
    if removed < _LEAK[task]:
        return None
    return f"looks like a leak of the target: alone, it removes {removed:.0%} of the loss"


def _id_or_text(column: pd.Series) -> str | None:
    usable = usable_predictors(nw.from_native(column.to_frame("column")), ["column"])
    return None if usable else _as_dates(column) or "an id or free text"


def _as_dates(column: pd.Series) -> str | None:
    """A better reason for leaving text out, if it is dates that the reader could not be sure of."""
    dates = column.dropna().head(100).astype(str).str.fullmatch(_WRITTEN_DATE)
    return "dates as text; write them as 2024-01-31 to use them" if dates.mean() > 0.9 else None


def _too_few_or_many(column: pd.Series) -> str | None:
    distinct = column.nunique(dropna=False)
    if distinct < 2:
        return "the same in every row"
    if distinct > MOST_CATEGORIES and not is_quantity(column):
        return _as_dates(column) or f"text with over {MOST_CATEGORIES} values, too many to one-hot"
    return None
