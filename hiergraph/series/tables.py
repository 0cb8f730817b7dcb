"""Long frames in, and blocks of features out."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from hiergraph.core.frames import Eager, examples


def read_frame(frame: Any, columns: Sequence[str], what: str = "The panel") -> nw.DataFrame:
    """A frame with at least one row and these columns."""
    table = nw.from_native(frame, eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        raise TypeError(
            f"{what} must be a pandas, Polars or Arrow frame with columns {list(columns)}, not "
            f"{type(frame).__name__}. Collect a lazy frame first."
        )
    present = table.columns
    if absent := [name for name in columns if name not in present]:
        raise ValueError(
            f"{what} has no column {absent[0]!r}; it has {present[:20]}. Rename the column "
            "meant, or reset the index if it is there."
        )
    if not len(table):
        raise ValueError(f"{what} has no rows.")
    return table


def with_features(table: Eager, names: Sequence[str], values: np.ndarray) -> Eager:
    """``table`` and a new column for each row of ``values``, of shape (len(names), len(table))."""
    if taken := sorted(set(names).intersection(table.columns)):
        raise ValueError(f"The output would have {examples(taken)} twice. Rename those columns.")
    native = table.to_native()
    if isinstance(native, pd.DataFrame):
        # One block: pandas is slow to take many columns one at a time.
        block = pd.DataFrame(values.T, index=native.index, columns=list(names), copy=False)
        return nw.from_native(pd.concat([native, block], axis=1))
    columns = dict(zip(names, values, strict=True))
    return nw.concat([table, nw.from_dict(columns, backend=table.implementation)], how="horizontal")
