"""Splits that hold out whole codes, or later rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hiergraph.core.frames import Ints

# Where the test periods start, in shares of the rows.
_ORIGINS = (0.7, 0.8, 0.9)


class Split(NamedTuple):
    """Row positions. ``unseen`` holds the test rows whose codes are kept from training."""

    train: Ints
    validation: Ints
    seen: Ints
    unseen: Ints

    @property
    def test(self) -> Ints:
        """The seen test rows, then the unseen ones."""
        return np.concatenate([self.seen, self.unseen])

    @property
    def is_unseen(self) -> np.ndarray:
        """Which of the ``test`` rows are unseen."""
        return np.repeat([False, True], [len(self.seen), len(self.unseen)])


def code_folds(
    codes: Any,
    n_folds: int = 5,
    *,
    test: float = 0.2,
    validation: float = 0.0,
    first: Ints | None = None,
    random_state: int | None = 0,
) -> list[Split]:
    """Divide the distinct codes at random into folds, and hold out each fold in turn.

    Of the other codes' rows, a random share ``test`` is the seen test, a share ``validation`` is
    for tuning, and the rest train. No target is consulted. A row goes with its ``first`` copy.

    >>> [len(split.unseen) for split in code_folds(list("aabbcc"), 3)]
    [2, 2, 2]
    """
    index, distinct = pd.factorize(pd.Series(codes), sort=True, use_na_sentinel=False)
    if not 2 <= n_folds <= len(distinct):
        raise ValueError(
            f"Can't divide {len(distinct)} distinct code(s) into {n_folds} folds. "
            "There must be at least two folds, and a code for each."
        )
    rng = np.random.default_rng(random_state)
    fold = (rng.permutation(len(distinct)) % n_folds)[index]
    first = np.arange(len(fold)) if first is None else first
    splits = []
    for held_out in range(n_folds):
        rest = rng.permutation(np.flatnonzero(fold != held_out))
        cuts = np.round(len(rest) * np.cumsum([test, validation])).astype(int)
        seen, tuning, train = (np.flatnonzero(np.isin(first, p)) for p in np.split(rest, cuts))
        splits.append(Split(train, tuning, seen, np.flatnonzero(fold == held_out)))
    return splits


def later_rows(time: Ints, code: Ints, first: Ints | None = None) -> list[Split]:
    """Test on each of the last three tenths of the rows, and train on all before; latest first.

    ``time`` is each row's rank among the distinct times. Rows of one time stay together, so few
    times give fewer splits. A row that has a copy in training, by ``first``, is not tested.

    >>> [split.unseen.tolist() for split in later_rows(np.array([0, 0, 1]), np.array([5, 6, 7]))]
    [[2]]
    """
    before = np.cumsum(np.bincount(time))[:-1] / len(time)
    starts = sorted({1 + int(np.abs(before - origin).argmin()) for origin in _ORIGINS})
    splits = []
    for start, end in zip(starts, [*starts[1:], len(before) + 1], strict=True):
        train, tested = np.flatnonzero(time < start), (start <= time) & (time < end)
        if first is not None:
            tested &= ~np.isin(first, first[train])
        known = np.isin(code, code[train])
        if tested.any():
            seen, unseen = np.flatnonzero(tested & known), np.flatnonzero(tested & ~known)
            splits.append(Split(train, train[:0], seen, unseen))
    return splits[::-1]
