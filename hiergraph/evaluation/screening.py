"""Find the columns that would make a verdict wrong: ids, the code's relatives, and leaks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.datasets import match_column
from hiergraph.evaluation.protocol import MOST_CATEGORIES, is_quantity, row_loss
from hiergraph.frames import Ints
from hiergraph.predictors import determines, usable_predictors

# The share of the loss that one column must remove, alone, to look like a leak. For a class, 0.35
# is an AUC of about 0.9.
_LEAK = {"binary": 0.35, "multiclass": 0.6, "regression": 0.9, "count": 0.8}
_BINS = 64
_determines = partial(determines, strays=0.01)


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
    doubt: Callable[[pd.Series], str | None] = lambda column: None,
) -> Choice:
    """The ``named`` columns, or else all but the ``reserved``, the unusable and the doubtful."""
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


def relation_to_code(column: pd.Series, levels: list[Ints]) -> str | None:
    """Why ``column`` would hand the code to the no-code model, if it would.

    ``levels`` numbers each row's node on every level, the code itself last. A property of the
    code that cuts across the tree, such as a brand, is a fair predictor.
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


def leak(column: pd.Series, y: np.ndarray, task: str, n_classes: int) -> str | None:
    """Why ``column`` looks like a leak: binned, it alone predicts the target on other rows."""
    if is_quantity(column) and column.nunique() > _BINS:
        column = np.ceil(column.rank(pct=True) * _BINS)
    values, distinct = pd.factorize(column, use_na_sentinel=False)
    targets = np.eye(n_classes)[y] if task == "multiclass" else y[:, None].astype(float)
    mean = targets.mean(axis=0)
    sums = np.column_stack([np.bincount(values, target, len(distinct)) for target in targets.T])
    # The mean of the other rows with that value, and of one more row at the overall mean.
    others = (sums[values] - targets + mean) / np.bincount(values)[values, None]
    losses = [
        row_loss(task, y, predicted if task == "multiclass" else predicted[:, 0]).mean()
        for predicted in (others, np.broadcast_to(mean, targets.shape))
    ]
    removed = 1 - losses[0] / losses[1]
    if removed < _LEAK[task]:
        return None
    return f"looks like a leak of the target: alone, it removes {removed:.0%} of the loss"


def _id_or_text(column: pd.Series) -> str | None:
    usable = usable_predictors(nw.from_native(column.to_frame("column")), ["column"])
    return None if usable else "an id or free text"


def _too_few_or_many(column: pd.Series) -> str | None:
    distinct = column.nunique(dropna=False)
    if distinct < 2:
        return "the same in every row"
    if distinct > MOST_CATEGORIES and not is_quantity(column):
        return f"text with over {MOST_CATEGORIES} values, too many to one-hot"
    return None
