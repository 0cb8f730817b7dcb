"""Add encoded columns to a lazy frame. Its distinct codes come to Python; its rows do not."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from hiergraph.blend.crossfit import CrossFit
from hiergraph.core.folds import Folds
from hiergraph.core.frames import Eager, Floats, Lazy, collected
from hiergraph.serving.encoding import Encoding

ROWS, FOLD = "_hiergraph_rows", "_hiergraph_fold"


def join_codes(
    frame: Lazy, encodings: Mapping[str, Encoding], order: Sequence[str], strict: bool
) -> Lazy:
    """``frame`` with each code's outputs, in the columns of ``order``."""

    def values(name: str, groups: Eager) -> Floats:
        return encodings[name].look_up(groups, strict=strict, repeats=groups[ROWS].to_numpy())

    return _join(frame, encodings, values, order)


def join_folds(
    frame: Lazy,
    encodings: Mapping[str, Encoding],
    crossed: Mapping[str, CrossFit],
    order: Sequence[str],
    folds: Folds | None,
) -> Lazy:
    """The training ``frame`` with each code's out-of-fold outputs."""

    def values(name: str, groups: Eager) -> Floats:
        nodes, size = encodings[name].matcher.match(groups, strict=False), len(encodings[name].tree)
        if nodes.max() >= size:
            raise ValueError("The lazy frame gave other codes on a second scan. Persist it first.")
        return crossed[name].at(groups[FOLD].to_numpy().astype(np.int64) * size + nodes)

    return _join(frame, encodings, values, order, folds)


def _join(
    frame: Lazy,
    encodings: Mapping[str, Encoding],
    values: Callable[[str, Eager], Floats],
    order: Sequence[str],
    folds: Folds | None = None,
) -> Lazy:
    """``values`` gives a column's outputs for its distinct codes, with their ROWS and FOLD."""
    frame = result = frame.with_columns(folds.of_row.alias(FOLD)) if folds else frame
    outputs: dict[str, str] = {}
    for name, encoding in encodings.items():
        keys = [*encoding.hierarchy.columns, name, *([FOLD] if folds else [])]
        # As text with no nulls, since engines do not join a null to a null.
        texts = {f"{ROWS}_{i}": nw.col(k).cast(nw.String).fill_null("") for i, k in enumerate(keys)}
        groups = collected(frame.group_by(keys).agg(nw.len().alias(ROWS)).with_columns(**texts))
        columns = {text: pa.array(groups[text].to_numpy(), pa.string()) for text in texts}
        for suffix, column in zip(encoding.suffixes, values(name, groups), strict=True):
            outputs[name + suffix] = alias = f"_hiergraph_{len(outputs)}"
            columns[alias] = pa.array(column)
        table = nw.from_native(pa.table(columns)).unique(list(texts)).to_native()
        result = _left_join(result.with_columns(**texts), table, list(texts)).drop(*texts)
    return result.select(nw.col(outputs.get(name, name)).alias(name) for name in order)


def _left_join(frame: Lazy, table: pa.Table, on: list[str]) -> Lazy:
    native, engine = frame.to_native(), frame.implementation
    other: Any
    if engine.is_polars():
        other = nw.from_arrow(table, backend="polars").lazy().to_native()
        return nw.from_native(native.join(other, on, how="left", maintain_order="left"))
    if engine.is_duckdb():
        # DuckDB finds `table` among this function's variables, on the relation's own connection.
        other = native.query("_hiergraph", 'SELECT * FROM "table"')
    elif engine.is_pyspark() or engine.is_pyspark_connect():
        other = native.sparkSession.createDataFrame(table)
    else:
        raise TypeError(
            f"Lazy frames of {engine} are not supported. Use Polars, DuckDB or Spark, or collect."
        )
    return frame.join(nw.from_native(other), on=on, how="left")
