"""Which rows are kept from which in cross-fitting. Nothing here looks at the target."""

import warnings
from numbers import Integral
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.core.frames import (
    Eager,
    Ints,
    Lazy,
    Term,
    collected,
    examples,
    names_of,
    paired,
    require,
)
from hiergraph.core.lazy import column_of, compared_exactly

MAX_FOLDS = 1000
_PRIME = 2**31 - 1
_LEAST = 1 - 2**63


class Folds(NamedTuple):
    """Each row's fold, from 0 to ``size - 1``. With ``times``, they are periods."""

    of_row: Term
    size: int
    times: Any = None


def make_folds(
    frame: Eager | Lazy,
    X: Any,
    cv: Any,
    groups: Any,
    key: str | None,
    rng: np.random.Generator,
    hashes: Any = None,
) -> Folds | list[tuple[Ints, Ints]]:
    """The folds that ``cv``, ``groups`` and ``key`` ask for; or pairs of training and test rows.

    Rows with equal ``hashes`` share a fold, where that is left to chance.
    """
    counted = isinstance(cv, Integral)
    if cv is None or (counted and not 2 <= cv <= MAX_FOLDS) or isinstance(cv, float):
        raise ValueError(
            f"cv must be a number of folds from 2 to {MAX_FOLDS}, a fold column or a splitter, not "
            f"{cv!r}. A splitter is not saved with an encoder: set it again after loading."
        )
    if (key is not None and not counted) or (groups is not None and (key or isinstance(cv, str))):
        raise ValueError("Folds come from one of key=, groups= and a fold column. Pass only one.")
    if isinstance(cv, str):
        return from_column(frame, cv)
    if key is not None:
        return from_key(frame, key, cv, rng)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(
            "A lazy frame has no row order, so its folds come from a column. Pass an integer id "
            "(of the row, or of its group) as key=, or name a fold column in cv=."
        )
    if counted and groups is None and hashes is not None:
        return from_hash(hashes, cv, rng)
    groups = None if groups is None else paired(frame, groups, "groups")
    return (
        at_random(len(frame), cv, rng, groups)
        if counted
        else from_splitter(cv, X, len(frame), groups)
    )


def at_random(n_rows: int, n_folds: int, rng: np.random.Generator, groups: Any = None) -> Folds:
    """Rows, or whole groups of them, dealt evenly and at random."""
    if groups is not None:
        index, distinct = pd.factorize(groups, sort=True, use_na_sentinel=False)
        return Folds((rng.permutation(len(distinct)) % n_folds)[index], n_folds)
    # One long deal, repeated: shuffling millions of rows would cost as much as the whole fit.
    deal = rng.permutation(min(n_rows, 65_521)) % n_folds
    return Folds(np.resize(deal.astype(np.min_scalar_type(n_folds)), n_rows), n_folds)


def from_hash(hashes: Any, n_folds: int, rng: np.random.Generator) -> Folds:
    """Folds from each row's 64-bit hash, so that equal rows share one."""
    mixed = hashes * np.uint64(rng.integers(2**62) * 2 + 1) >> np.uint64(40)
    return Folds((mixed * np.uint64(n_folds) >> np.uint64(24)).astype(np.int16), n_folds)


def from_key(frame: Eager | Lazy, key: str, n_folds: int, rng: np.random.Generator) -> Folds:
    """Folds from a hash of an integer column, in arithmetic that every engine does alike."""
    schema = frame.collect_schema()
    require(list(schema), [key])
    kind = schema[key]
    if not (kind.is_integer() or (isinstance(kind, nw.Decimal) and kind.scale == 0)):
        raise TypeError(
            f"The key column {key!r} holds {kind}, and engines hash only integers alike. "
            "Add a fold column with your engine's own hash and name it in cv=, or, in memory, "
            "pass the column as groups=."
        )
    a, b = rng.integers(2**20, _PRIME, size=2).tolist()
    rest: Any
    if isinstance(frame, nw.LazyFrame):
        ids = column_of(frame, key)
        if kind.is_integer() and kind not in (nw.UInt64, nw.Int128, nw.UInt128):
            # The least 64-bit integer has no absolute value of its own type.
            ids = ids.cast(nw.Int64).fill_null(0).clip(_LEAST)
        rest = (ids.abs() % _PRIME).cast(nw.Int64).fill_null(0)
    else:
        rest = _remainders(frame[key])
    mixed = (rest * a + b) % _PRIME
    return Folds(mixed * mixed % _PRIME % n_folds, n_folds)


def _remainders(ids: nw.Series[Any]) -> Ints:
    """In memory, ``abs(ids) % _PRIME`` with a blank as 0. Floats would round large ids."""
    if ids.dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        return np.array([0 if pd.isna(i) else abs(int(i)) % _PRIME for i in ids.to_list()])
    values = ids.to_arrow().fill_null(0).to_numpy()
    if values.dtype != np.uint64:
        values = np.abs(values.astype(np.int64).clip(_LEAST))
    return (values % _PRIME).astype(np.int64)


def from_column(frame: Eager | Lazy, column: str) -> Folds:
    """One fold per value of a column."""
    require(names_of(frame), [column])
    distinct = (
        compared_exactly(frame).select(fold=column_of(frame, column)).unique().head(MAX_FOLDS + 1)
    )
    found = (collected(distinct) if isinstance(distinct, nw.LazyFrame) else distinct)["fold"]
    if found.null_count() or len(found) > MAX_FOLDS:
        raise ValueError(
            f"The fold column {column!r} must have no blanks and at most {MAX_FOLDS} values; "
            f"it has {examples(found.to_list())}. Pass a column of ids as key= or groups=."
        )
    labels = sorted(found.to_list())
    fold = column_of(frame, column).replace_strict(
        labels, range(len(labels)), default=0, return_dtype=nw.Int32
    )
    if isinstance(frame, nw.LazyFrame):
        return Folds(fold, len(labels))
    return Folds(frame.select(fold=fold)["fold"].to_numpy(), len(labels))


def from_splitter(cv: Any, X: Any, n_rows: int, groups: Any) -> Folds | list[tuple[Ints, Ints]]:
    """Folds if each split trains on all other rows; otherwise the splits as they are."""
    if hasattr(cv, "split"):
        # A stratified splitter gets one class, since folds that follow y would carry it.
        cv = cv.split(X, np.zeros(n_rows, np.int8), groups)
    everyone = np.arange(n_rows)
    splits = [(everyone[train], everyone[test]) for train, test in cv]
    fold, complete = np.full(n_rows, -1), True
    for number, (train, test) in enumerate(splits):
        if (repeats := np.count_nonzero(fold[test] >= 0)) > 0:
            raise ValueError(
                f"The test folds of cv overlap in {repeats} row(s), so those rows would have "
                "several values. Use a splitter that tests a row once, such as KFold."
            )
        fold[test] = number
        if (fold[train] == number).any():
            raise ValueError(f"Split {number} of cv trains on its own test rows, which would leak.")
        if groups is not None and pd.Index(groups[test]).isin(groups[train]).any():
            raise ValueError(
                f"Split {number} of cv has a group on both sides, which would leak. "
                "Use a splitter that keeps groups together, such as GroupKFold."
            )
        complete &= np.count_nonzero(np.bincount(train)) == len(train) == n_rows - len(test)
    if not splits:
        raise ValueError("cv gave no splits. If it is a generator that was used up, pass a list.")
    if complete and n_rows < 5 * len(splits) and len(splits) > 20:
        warnings.warn(
            f"cv has {len(splits)} folds of very few rows. Leaving out so little lets a model work "
            "a row's target out from how far its value dips. Use about five folds.",
            stacklevel=2,
        )
    return Folds(fold, len(splits)) if complete and fold.min() >= 0 else splits
