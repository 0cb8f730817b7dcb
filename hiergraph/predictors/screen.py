"""The one screen of predictors: it finds ids, the code's relatives, and leaks of the target."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.core.distinct import factorize
from hiergraph.core.frames import (
    Eager,
    Ints,
    Lazy,
    as_list,
    column_names,
    examples,
    float_column,
    is_number,
    is_text,
    names_of,
    sample_rows,
    typed,
)
from hiergraph.core.names import match_column
from hiergraph.core.response import Response
from hiergraph.core.tasks import row_loss
from hiergraph.hierarchy import Hierarchy
from hiergraph.hierarchy.rows import group_rows
from hiergraph.predictors.matrix import MOST_CATEGORIES, with_dates

_SAMPLE = 20_000
# Below this many rows, neither distinct values nor a good prediction is a sign of anything.
_FEW_ROWS = 30
# The share of the loss that one column must remove, alone, to look like a leak; for other tasks,
# 0.8. For a class, 0.35 is an AUC of about 0.9.
_LEAK = {"binary": 0.35, "multiclass": 0.6, "regression": 0.9}
_BINS = 64
_WRITTEN_DATE = r"\d\d?[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d\d(?:\d\d)?(?: \d\d?:.*)?"


class Reason(StrEnum):
    """Why a column may be no predictor."""

    EXCLUDED = "excluded by name"
    ID = "an id or free text"
    DATES = "dates as text; write them as 2024-01-31 to use them"
    TARGET = "the target under another name, which is a leak"
    TITLE = "an ancestor or another name of the code"
    ANCESTOR = "an ancestor of the code"
    FINER = "a finer form of the code"
    OUTCOME = "looks like a leak of the target, since it is filled in for one outcome only"
    LEAK = "looks like a leak of the target, which it predicts alone"
    CONSTANT = "the same in every row"
    MANY = f"text with over {MOST_CATEGORIES} values, too many to one-hot"


# These would spoil a comparison with a model that has no code, but do a fit no harm.
HARMLESS = (Reason.ANCESTOR, Reason.CONSTANT, Reason.MANY)
# A model may use a code's relatives. It keeps a column that predicts the target alone, with a
# warning: an honest predictor can be as strong.
KEPT_BY_MODELS = (Reason.ANCESTOR, Reason.FINER, Reason.LEAK, Reason.MANY)
LEAKS = (Reason.OUTCOME, Reason.LEAK)
_DOUBTS = (Reason.TARGET, Reason.TITLE, Reason.ANCESTOR, Reason.FINER, *LEAKS)


@dataclass
class Choice:
    """The predictors; the columns left out; and those used despite a doubt."""

    used: list[str] = field(default_factory=list)
    left_out: dict[str, Reason] = field(default_factory=dict)
    suspects: dict[str, Reason] = field(default_factory=dict)

    @property
    def leaks(self) -> list[str]:
        """The columns left out that give the target away."""
        return [n for n, why in self.left_out.items() if why in (Reason.TARGET, *LEAKS)]

    def notes(self, on_leaks: str = "") -> list[str]:
        notes = [f"Predictors: {', '.join(self.used) or 'none'}."]
        for reason in dict.fromkeys(self.left_out.values()):
            names = ", ".join(name for name, why in self.left_out.items() if why == reason)
            notes.append(f"Left out {names}: {reason}." + on_leaks * (reason in LEAKS))
        return notes + [
            f"Check {name}, which is kept: {why}." for name, why in self.suspects.items()
        ]


def choose_predictors(
    frame: Eager,
    codes: Mapping[str, Hierarchy],
    response: Response | None,
    *,
    reserved: Iterable[str] = (),
    named: Any = None,
    exclude: Any = (),
    keep: Collection[Reason] = (),
) -> Choice:
    """The ``named`` columns, or else all but the ``reserved``, the codes and the doubtful.

    A column is used despite the reasons in ``keep``. Large frames are judged on a sample of rows.
    """
    own = [name for code, hierarchy in codes.items() for name in (*hierarchy.columns, code)]
    columns, barred = names_of(frame), [*own, *reserved]
    exclude, names = ([match_column(str(n), columns) for n in as_list(g)] for g in (exclude, named))
    if named is None:
        names = [name for name in columns if name not in barred]
    else:
        names = named_predictors(frame, names, barred)
    choice = Choice()
    if not names:
        return choice
    frame = frame.select(list(dict.fromkeys([*names, *own])))
    sample = frame[rows := sample_rows(len(frame), _SAMPLE)]
    grouped = (group_rows(sample, name, hierarchy) for name, hierarchy in codes.items())
    levels = [code.tree.ancestry[:, code.node] for code in grouped]
    response = response and response.take(rows)
    for name in names:
        found = list(_reasons(frame[name], with_dates(typed(sample[name])), levels, response))
        against = [Reason.EXCLUDED] if name in exclude else []
        against += [why for why in found if why not in keep and named is None]
        if against:
            choice.left_out[name] = against[0]
        else:
            choice.used.append(name)
            if doubts := [why for why in found if why in _DOUBTS]:
                choice.suspects[name] = Reason.LEAK if Reason.LEAK in doubts else doubts[0]
    return choice


def named_predictors(frame: Eager | Lazy, given: Any, barred: Iterable[Any]) -> list[str]:
    """The columns that the user chose, or an error if one is ``barred`` or of no usable type."""
    names = list(dict.fromkeys(column_names(given, names_of(frame))))
    if clash := [name for name in barred if isinstance(name, str) and name in names]:
        raise ValueError(
            f"Column {examples(clash)} is the target or a code, so it is no predictor."
        )
    schema = frame.select(names).collect_schema() if names else {}
    if odd := [name for name, kind in schema.items() if not (is_number(kind) or is_text(kind))]:
        raise ValueError(f"Predictor {examples(odd)} holds neither numbers, dates nor labels.")
    return names


def loss_removed(values: Ints, response: Response) -> float:
    """The share of the loss that knowing a row's value removes, learned from other rows."""
    task, y = response.target.task, response.numbers
    if response.target.classes:
        # Log loss needs only the chance of a row's own class, however many classes there are.
        y = pd.factorize(y)[0]
        pairs = pd.factorize(values * (y.max() + 1) + y)[0]
        task, mean, sums = "binary", np.bincount(y)[y] / len(y), np.bincount(pairs)[pairs]
        y = np.ones(len(y))
    else:
        mean, sums = np.full(len(y), y.mean()), np.bincount(values, y)[values]
    # The mean of the other rows with that value, and of one more row at the overall mean.
    others = (sums - y + mean) / np.bincount(values)[values]
    baseline = row_loss(task, y, mean).mean()
    return 1 - row_loss(task, y, others).mean() / baseline if baseline else 0


def determines(groups: Ints, values: Ints, strays: float = 0.01) -> bool:
    """Whether ``values`` is constant within ``groups``, but for a share of what chance gives."""
    sizes = np.bincount(groups)
    n_groups = np.count_nonzero(sizes)
    by_chance = (len(values) - n_groups) * (1 - np.bincount(values).max() / len(values))
    # Agreeing with one row of its group is quicker to check than with the commonest value.
    example = np.empty(len(sizes), values.dtype)
    example[groups] = values
    if by_chance < 5 or np.count_nonzero(example[groups] != values) > 0.5 * by_chance:
        return False
    width = int(values.max()) + 1
    pairs, sizes = np.unique(groups.astype(np.int64) * width + values, return_counts=True)
    commonest = np.maximum.reduceat(sizes, np.unique(pairs // width, return_index=True)[1])
    return bool(len(values) - commonest.sum() <= strays * by_chance)


def _reasons(
    whole: nw.Series[Any], column: nw.Series[Any], codes: Sequence[Ints], response: Response | None
) -> Iterator[Reason]:
    """What speaks against ``column``, a sample of ``whole``; the gravest first."""
    text = is_text(column.dtype)
    try:
        if not (text or is_number(column.dtype)):
            raise TypeError
        values, distinct = factorize(column)
    except TypeError:  # lists or dicts, also in a column of objects
        yield Reason.ID
        return
    numbers = None if text else float_column(column)
    many = len(column) >= _FEW_ROWS
    if response and _is_target(values, numbers, response):
        yield Reason.TARGET
    dates = text and len(distinct) > MOST_CATEGORIES and _written_dates(column)
    unique = many and len(distinct) > len(column) * (0.5 if text else 0.99)
    if unique and (text or (column.dtype.is_integer() and _counts_rows(typed(whole)))):
        yield Reason.DATES if dates else Reason.ID
    if many and (numbers is None or not np.nansum(numbers % 1)):
        yield from (why for levels in codes if (why := _relation(values, levels)))
    if many and response:
        if len(distinct) > 10 and _marks_an_outcome(
            values == np.bincount(values).argmax(), response
        ):
            yield Reason.OUTCOME
        if numbers is not None and len(distinct) > _BINS:
            edges = np.nanquantile(numbers, np.arange(1, _BINS) / _BINS, method="inverted_cdf")
            values = np.where(np.isnan(numbers), _BINS, edges.searchsorted(numbers))
        if loss_removed(values.astype(np.int64), response) >= _LEAK.get(response.target.task, 0.8):
            yield Reason.LEAK
    if len(distinct) < 2 and whole.n_unique() < 2:
        yield Reason.CONSTANT
    if text and len(distinct) > MOST_CATEGORIES:
        yield Reason.DATES if dates else Reason.MANY


def _relation(values: Ints, levels: Ints) -> Reason | None:
    """How a column would hand the code to a model, if it would.

    A property of the code that cuts across the tree, such as a brand, is a fair predictor.
    """
    code, n_values = levels[-1], values.max() + 1
    if n_values >= max(np.count_nonzero(np.bincount(code)) / 2, 3) and determines(
        code, values, 0.05
    ):
        return Reason.TITLE
    if determines(code, values):
        nested = (determines(level, values) or determines(values, level) for level in levels)
        return Reason.ANCESTOR if all(nested) else None
    return Reason.FINER if n_values < len(values) / 2 and determines(values, code) else None


def _is_target(values: Ints, numbers: Any, response: Response) -> bool:
    if not response.target.classes:
        return numbers is not None and np.array_equal(numbers, response.y)
    # Classes may be spelt otherwise, so compare how the rows are grouped.
    if not 0 < values.max() < len(response.target.values or ()):
        return False
    return np.array_equal(pd.factorize(values)[0], pd.factorize(response.y)[0])


def _marks_an_outcome(blank: Any, response: Response) -> bool:
    """Whether a column's commonest value, such as 0 or a blank, goes with one class or with 0."""
    y = response.numbers
    marked = y == (np.bincount(y[blank].clip(0)).argmax() if response.target.classes else 0)
    return min(blank.std(), marked.std()) > 0 and np.corrcoef(blank, marked)[0, 1] > 0.85


def _counts_rows(column: nw.Series[Any]) -> bool:
    """Whether integers are distinct, and closer together than amounts could be by chance."""
    column = column.drop_nulls()
    close = float(column.max()) - float(column.min()) < 20 * len(column)
    return close and column.n_unique() > 0.99 * len(column)


def _written_dates(column: nw.Series[Any]) -> bool:
    cells = column.drop_nulls().head(100).to_pandas().astype(str)
    return cells.str.fullmatch(_WRITTEN_DATE).mean() > 0.9
