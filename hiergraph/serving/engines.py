"""Add encoded columns to a lazy frame. Its distinct codes come to Python; its rows do not."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from hiergraph.blend.crossfit import CrossFit
from hiergraph.core.folds import Folds
from hiergraph.core.frames import Eager, Floats, Lazy, collected, names_of
from hiergraph.core.lazy import column_of, compared_exactly, is_spark
from hiergraph.hierarchy.text import distinct_text
from hiergraph.serving.encoding import Encoding

ROWS, FOLD = "_hiergraph_rows", "_hiergraph_fold"
_CHANGED = "Rows changed. Persist them first."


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
    # The work is done on copies under plain names. The others pass through as they are.
    names = names_of(frame)
    alias = {name: f"_hiergraph_{i}" for i, name in enumerate(names)}
    frame = frame.with_columns(column_of(frame, name).alias(alias[name]) for name in names)
    frame = compared_exactly(frame, names)
    read = {n: alias[n] + "_key" for c, e in encodings.items() for n in (*e.hierarchy.columns, c)}
    fold = {FOLD: folds.of_row} if folds else {}
    copies = {key: column_of(frame, name) for name, key in read.items()}
    frame = result = frame.select(*alias.values(), **copies, **fold)
    for number, (name, encoding) in enumerate(encodings.items()):
        own = {read[n]: n for n in (*encoding.hierarchy.columns, name)}
        for key in (key for key in own if frame.collect_schema()[key] == nw.Binary):
            # An engine's own error about bytes that are no text would not name the column.
            distinct_text(collected(frame.select(key).unique())[key].alias(own[key]))
        # As text with no nulls, since engines do not join a null to a null.
        texts = {f"{key}_text": nw.col(key).cast(nw.String).fill_null("") for key in (*own, *fold)}
        query = frame.group_by(*own, *fold).agg(nw.len().alias(ROWS)).with_columns(**texts)
        groups = collected(query)
        if folds and not number:
            _check_repeatable(groups, collected(query), [*texts, ROWS])
        columns = {text: pa.array(groups[text].to_numpy(), pa.string()) for text in texts}
        outputs = values(name, groups.rename(own))
        for i, (suffix, column) in enumerate(zip(encoding.suffixes, outputs, strict=True)):
            alias[name + suffix] = f"_hiergraph_{number}_{i}"
            columns[alias[name + suffix]] = pa.array(column)
        table = nw.from_native(pa.table(columns)).unique(list(texts)).to_native()
        result = _left_join(result.with_columns(**texts), table, list(texts)).drop(*texts)
        result = result.with_columns(_or_error(alias[name + s]) for s in encoding.suffixes)
    return result.select(nw.col(alias[name]).alias(name) for name in order)


def _check_repeatable(first: Eager, second: Eager, keys: list[str]) -> None:
    """Folds that are drawn anew on each scan would put a row's target into its own value."""
    one, other = (groups.select(keys).sort(keys).to_arrow() for groups in (first, second))
    if one != other:
        raise ValueError(
            "The lazy frame gave other rows or folds on a second scan, as with random() or a "
            "sample. Store it as a table first, or pass a stable id as key=."
        )


def _or_error(name: str) -> nw.Expr:
    """The column, which fails as it is read if a row has found no value."""
    # A cast that shows its text is the one way to raise that all engines have.
    message = nw.when(nw.col(name).is_null()).then(nw.lit(_CHANGED))
    return nw.coalesce(nw.col(name), message.cast(nw.Float64)).alias(name)


def _left_join(frame: Lazy, table: pa.Table, on: list[str]) -> Lazy:
    native, engine = frame.to_native(), frame.implementation
    other: Any
    if engine.is_polars():
        other = nw.from_arrow(table, backend="polars").lazy().to_native()
        return nw.from_native(native.join(other, on, how="left", maintain_order="left"))
    if engine.is_duckdb():
        # DuckDB finds `table` among this function's variables, on the relation's own connection.
        other = native.query("_hiergraph", 'SELECT * FROM "table"')
    elif is_spark(frame):
        other = native.sparkSession.createDataFrame(table)
    else:
        raise TypeError(
            f"Lazy frames of {engine} are not supported. Use Polars, DuckDB or Spark, or collect."
        )
    return frame.join(nw.from_native(other), on=on, how="left")
