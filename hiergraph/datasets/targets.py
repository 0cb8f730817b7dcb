"""Checks on a target column that is known by its name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from hiergraph.core.frames import examples
from hiergraph.io.cells import MISSING


@contextmanager
def naming_target(name: str) -> Iterator[None]:
    """Tell, in any error of the block, which column is the ``y`` that it may speak of."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"With the target {name!r} as y: {error}") from error


def check_inferred_classes(name: str, classes: Sequence[Any]) -> None:
    """Refuse labels that make a multiclass target only because some cells are written oddly."""
    labels = pd.Series(classes, dtype="str")
    bare = labels.str.replace(r"\s", "", regex=True).str.casefold()
    number = pd.to_numeric(bare, errors="coerce").notna()
    doubts = {
        # "None" is an ordinary class beside "Mild" and "Severe".
        "may stand for a missing value": bare.isin(MISSING) & (bare != "none"),
        "are words among numbers": ~number & (number.sum() > 1),
    }
    for doubt, odd in doubts.items():
        if odd.any():
            raise ValueError(
                f"The target {name!r} has labels that {doubt}: {examples(labels[odd])}. Correct "
                "or empty those cells or, if each is a class, give the task as multiclass."
            )
