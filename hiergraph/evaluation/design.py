"""Which splits an evaluation runs, and how to say so."""

from typing import NamedTuple

import numpy as np

from hiergraph.core.target import plain_number
from hiergraph.evaluation.problem import Problem
from hiergraph.evaluation.roles import ranked_times
from hiergraph.evaluation.splits import Split, code_folds, later_rows
from hiergraph.series.times import show

# The study's split is repeated until the repeats together span this many rows.
_STUDY_ROWS = 400_000
_FEWEST_ROWS = 10
_FEWEST_CODES = 5


class Design(NamedTuple):
    """The splits, sentences that describe them, and notes on the rows."""

    splits: list[Split]
    text: str
    notes: list[str]


def plan(problem: Problem, study: bool, wanted: int | None, seed: int) -> Design:
    """Later rows if there is a time, and else folds of codes; the first ``wanted`` of them."""
    copies, timed = problem.copies, problem.roles.time is not None
    # Rows that look alike by chance are split as the study published, or by their own times.
    first = copies.first if copies.certain or not (study or timed) else None
    if timed:
        design = _by_time(problem, wanted, first)
    else:
        design = _by_code(problem, study, wanted, first, seed)
    if first is not None and copies.n_rows:
        design.notes.append(
            f"{copies.n_rows:,} row(s) are copies, and stay on their original's side of a split."
        )
    return design


def _by_code(
    problem: Problem, study: bool, wanted: int | None, first: np.ndarray | None, seed: int
) -> Design:
    n_folds = min(10 if study else 5, len(problem.codes))
    if wanted is None:
        wanted = min(n_folds, -(-_STUDY_ROWS // len(problem.y))) if study else n_folds
    _check_count(wanted, n_folds, "folds")
    test, validation = (0.15, 0.15) if study else (0.2, 0.0)
    codes = problem.names[problem.node]
    splits = code_folds(
        codes, n_folds, test=test, validation=validation, first=first, random_state=seed
    )[:wanted]
    if min(len(split.train) for split in splits) < _FEWEST_ROWS:
        raise ValueError(
            f"Holding out the code {problem.codes['rows'].idxmax()!r} of {problem.code!r} leaves "
            f"under {_FEWEST_ROWS} rows to train on. Add rows of other codes."
        )
    verb = "is" if wanted == 1 else "are each"
    held = "each is" if wanted == n_folds else f"{wanted} of them {verb}"
    shares = "70% train, 15% tune and 15%" if study else "80% train and 20%"
    text = (
        f"The codes are divided into {n_folds} folds, and {held} held out once as the unseen "
        f"test. Of the other rows, {shares} are the seen test."
    )
    return Design(splits, text, [])


def _by_time(problem: Problem, wanted: int | None, first: np.ndarray | None) -> Design:
    name = problem.roles.time
    time, distinct = ranked_times(problem.X[name])

    def shown(rank: int | np.integer) -> str:
        return show(plain_number(distinct.iloc[rank]))

    if len(distinct) < 2:
        raise ValueError(f"The time {name!r} is {shown(0)} in every row, so none is later.")
    if not (splits := later_rows(time, problem.node, first)):
        raise ValueError(f"The later rows by {name!r} are all copies of earlier ones. Drop them.")
    if wanted is not None:
        _check_count(wanted, len(splits), "test periods")
    splits = splits[:wanted]
    train, tested = splits[-1].train, np.concatenate([split.test for split in splits])
    start, n_codes = shown(time[tested].min()), len(np.unique(problem.node[tested]))
    if len(train) < _FEWEST_ROWS or n_codes < _FEWEST_CODES:
        raise ValueError(
            f"By {name!r}, {len(train)} row(s) lie before {start}, and {n_codes} code(s) of "
            f"{problem.code!r} from then on. It takes {_FEWEST_ROWS} rows to train on, and "
            f"{_FEWEST_CODES} codes to test."
        )
    if np.ptp(problem.y[train]) == 0:
        raise ValueError(
            f"Before {name} {start}, {problem.target!r} is the same in every row, so there is "
            "nothing to learn from."
        )
    new = np.concatenate([split.unseen for split in splits])
    text = (
        f"The test rows are those from {name} {start} to {shown(time[tested].max())}, in "
        f"{len(splits)} period(s). Each is predicted from all rows before it, and codes that those "
        "lack are the unseen ones."
    )
    note = (
        f"Of {len(tested):,} later rows, {len(new):,} have a new code; "
        f"there are {len(np.unique(problem.node[new])):,} such code(s)."
    )
    return Design(splits, text, [note])


def _check_count(wanted: int, most: int, what: str) -> None:
    if not 1 <= wanted <= most:
        raise ValueError(f"splits must be from 1 to {most}, the number of {what}, not {wanted}.")
