"""The columns that go with the target: a row's weight, its exposure and its time."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.core.frames import Floats, Ints, numbers
from hiergraph.core.names import match_column
from hiergraph.core.weights import is_tally
from hiergraph.predictors.clock import read_times

_MOST_SPELT_OUT = 1_000_000


class Roles(NamedTuple):
    """Each role's column, if it has one."""

    weight: str | None = None
    exposure: str | None = None
    time: str | None = None

    @property
    def columns(self) -> list[str]:
        return [name for name in self if name is not None]

    def matched(self, columns: Iterable[str], taken: Iterable[str]) -> Roles:
        """In the table's own spelling. ``taken`` are the target and the codes."""
        roles = Roles(*(None if n is None else match_column(str(n), columns) for n in self))
        for role, name in roles._asdict().items():
            if name in taken:
                raise ValueError(f"{name!r} is the target or a code, so it can't be the {role}.")
        if len(set(roles.columns)) < len(roles.columns):
            raise ValueError(
                f"The weight, the exposure and the time need a column each, not {roles.columns}."
            )
        return roles


def amounts(frame: pd.DataFrame, name: str | None, role: str) -> Floats | None:
    """A column of weights or exposures as numbers from zero up."""
    if name is None:
        return None
    return numbers(frame[name], f"The {role} {name!r}", nonnegative=True)


def ranked_times(column: pd.Series) -> tuple[Ints, pd.Series]:
    """Each row's position among the sorted, distinct times, and those times."""
    frame = nw.from_native(column.to_frame())
    times = read_times(frame, str(column.name))[0]
    _, example, rank = np.unique(times, return_index=True, return_inverse=True)
    return rank, column.iloc[example]


def spelt_out(frame: pd.DataFrame, target: str, weight: str) -> tuple[Any, str]:
    """A table of counts with a row for each case, and a note; else the table as it is.

    Left whole, a cell's positives could train and its negatives test, and every code would harm.
    """
    counts = frame[weight].to_numpy(np.float64)
    if (counts % 1).any() or not is_tally(nw.from_native(frame), target, weight):
        return frame, ""
    note = f"This is a table of counts: {weight} gives {counts.sum():,.0f} cases, a row each here."
    if counts.sum() > _MOST_SPELT_OUT:
        share = _MOST_SPELT_OUT / counts.sum()
        counts = np.random.default_rng(0).binomial(counts.astype(np.int64), share)
        note += f" A random {counts.sum():,} of them are used."
    cases = frame.loc[frame.index.repeat(counts)].reset_index(drop=True)
    return cases.assign(**{weight: 1.0}), note
