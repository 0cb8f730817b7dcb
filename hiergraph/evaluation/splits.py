"""Splits that hold out whole codes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hiergraph.core.frames import Ints


class Split(NamedTuple):
    """Row positions. ``unseen`` holds all rows of the held-out codes; the rest share the others."""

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
    random_state: int | None = 0,
) -> list[Split]:
    """Divide the distinct codes at random into folds, and hold out each fold in turn.

    Of the other codes' rows, a random share ``test`` is the seen test, a share ``validation`` is
    for tuning, and the rest train. No target is consulted.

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
    splits = []
    for held_out in range(n_folds):
        rest = rng.permutation(np.flatnonzero(fold != held_out))
        cuts = np.round(len(rest) * np.cumsum([test, validation])).astype(int)
        seen, tuning, train = map(np.sort, np.split(rest, cuts))
        splits.append(Split(train, tuning, seen, np.flatnonzero(fold == held_out)))
    return splits
