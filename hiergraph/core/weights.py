"""Tell weights that count repeats of a row from those that are amounts or shares."""

from typing import Any

import narwhals as nw
import numpy as np

from hiergraph.core.distinct import factorize
from hiergraph.core.frames import Eager, Lazy, collected, is_number, is_text, paired
from hiergraph.core.lazy import column_of, compared_exactly

_LARGE_MEAN = 20


def weight_unit(frame: Eager | Lazy, y: Any, sample_weight: Any) -> float:
    """The weight of one row: 1 for frequencies, and otherwise the mean weight.

    Taken as repeats, a loan of 60,000 dollars would be as many loans, and nothing would be shrunk.
    Fractions are no frequencies, unless their mean is near 1 already. Nor are whole numbers that
    are large and seldom 1 or 2, unless the rows are laid out as a table of counts.
    """
    weight = nw.col("weight").cast(nw.Float64)
    if isinstance(frame, nw.LazyFrame):
        weights: Any = frame.select(weight=column_of(frame, sample_weight))
    else:
        given = np.asarray(paired(frame, sample_weight, "sample_weight"), np.float64)
        weights = nw.from_dict({"weight": given}, backend="pyarrow").lazy()
    figures = weights.filter(weight > 0).select(
        mean=weight.mean(),
        fractions=(weight != weight.round()).cast(nw.Int32).max(),
        small=(weight <= 2).cast(nw.Float64).mean(),
    )
    mean, fractions, small = collected(figures).row(0)
    if fractions:
        return 1.0 if 0.5 <= mean <= 3 else mean
    amounts = mean > _LARGE_MEAN and small < 0.1 and not is_tally(frame, y, sample_weight)
    return mean if amounts else 1.0


def is_tally(frame: Any, y: Any, sample_weight: Any) -> bool:
    """Whether no row is repeated, and some differ only in a target that has few values."""
    roles = [name for name in (y, sample_weight) if isinstance(name, str)]
    schema = frame.collect_schema()
    keys = [
        n for n, kind in schema.items() if n not in roles and (is_number(kind) or is_text(kind))
    ]
    if isinstance(frame, nw.LazyFrame):
        read = {f"_{i}": column_of(frame, name) for i, name in enumerate(keys)}
        rows, keys = compared_exactly(frame).select(**read, _y=column_of(frame, y)), list(read)
    else:
        target = np.unique(np.asarray(paired(frame, y, "y")), return_inverse=True)[1]
        columns = {name: factorize(frame[name])[0] for name in keys}
        # The target or the weights may also stand in the frame, though given as arrays.
        for given in (target, np.asarray(paired(frame, sample_weight, "sample_weight"))):
            same = np.unique(given, return_index=True, return_inverse=True)
            keys = [n for n in keys if not _same_groups(columns[n], *same[1:])] or keys
        rows = nw.from_dict(
            {n: columns[n] for n in keys} | {"_y": target}, backend="pyarrow"
        ).lazy()
    cells = rows.group_by(keys).agg(_n=nw.len(), _values=nw.col("_y").n_unique())
    n_rows, n_distinct, n_cells = collected(
        cells.select(nw.col("_n", "_values").sum(), _cells=nw.len())
    ).row(0)
    n_values = collected(rows.select(nw.col("_y").n_unique())).item()
    return n_rows == n_distinct > max(1.02 * n_cells, 2 * n_values - 1)


def _same_groups(index: Any, example: Any, group: Any) -> bool:
    return index.max() == group.max() and np.array_equal(index[example][group], index)
