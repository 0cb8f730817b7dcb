"""Bring a lazy frame's rows to Python without holding them all: a sample, or a batch at a time."""

import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import narwhals as nw
import pyarrow as pa
lazy import duckdb

from hiergraph.core.frames import Eager, Lazy, collected, examples, names_of

type Compute = Callable[[Eager], Mapping[str, Any]]

_BATCH_ROWS = 500_000
_MOST_CELLS = 50_000_000


def is_lazy(X: Any) -> bool:
    return isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame)


def sampled(frame: Lazy, size: int) -> tuple[Eager, bool]:
    """About ``size`` rows from all through ``frame``, the same each time; and whether that is all.

    A very wide frame gives fewer.
    """
    size = min(size, _MOST_CELLS // len(names_of(frame)))
    n_rows = collected(frame.select(n=nw.len())).item()
    if n_rows <= size:
        return collected(frame), True
    # By a hash of the row's number: a fixed step could keep time with a pattern of the rows.
    native, engine, most = frame.to_native(), frame.implementation, size * 2**64 // n_rows
    if engine.is_polars():
        row = nw.get_native_namespace(frame).col("_hiergraph_row")
        native = native.with_row_index("_hiergraph_row").filter(row.hash() < most).drop(row)
    elif engine.is_duckdb():
        numbered = native.select("*, row_number() OVER () AS _hiergraph_row")
        native = numbered.filter(f"hash(_hiergraph_row) < {most}")
        native = native.select("* EXCLUDE (_hiergraph_row)")
    else:
        native = native.sample(fraction=size / n_rows, seed=0)
    return collected(nw.from_native(native)), False


def with_computed(frame: Lazy, compute: Compute, keep: Sequence[str]) -> Lazy:
    """The columns in ``keep``, and then those that ``compute`` gives for each batch of rows.

    Nothing runs until the result is read, but for a trial on no rows that finds the new types.
    """

    def extended(batch: Any) -> Any:
        rows = nw.from_native(batch)
        new = nw.from_dict(dict(compute(rows)), backend=rows.implementation)
        if taken := {name.lower() for name in keep} & {name.lower() for name in new.columns}:
            raise ValueError(f"The output would have {examples(taken)} twice. Rename it in X.")
        return nw.concat([rows.select(keep), new], how="horizontal").to_native()

    native, engine = frame.to_native(), frame.implementation
    schema = extended(collected(frame.head(0)).to_native()).schema
    if engine.is_polars():
        return nw.from_native(native.map_batches(extended, schema=schema, streamable=True))
    if engine.is_duckdb():
        # The relation's own connection is busy while it streams.
        return nw.from_native(duckdb.connect().from_arrow(_Stream(native, extended, schema)))
    return nw.from_native(_on_spark(native, extended, schema, keep))


class _Stream:
    """A DuckDB relation's rows through a function, as an Arrow stream that can be read again."""

    def __init__(self, rows: Any, function: Callable[[Any], Any], schema: pa.Schema) -> None:
        self.rows, self.function, self.schema = rows, function, schema

    def __arrow_c_schema__(self) -> Any:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        def batches() -> Any:
            for batch in self.rows.to_arrow_reader(_BATCH_ROWS):
                yield from self.function(pa.table(batch)).cast(self.schema).to_batches()

        return pa.RecordBatchReader.from_batches(self.schema, batches()).__arrow_c_stream__()


def _on_spark(
    rows: Any, function: Callable[[Any], Any], schema: pa.Schema, keep: Sequence[str]
) -> Any:
    from pyspark.sql.pandas.types import from_arrow_schema
    from pyspark.sql.types import StructType

    names = rows.columns

    def batches(given: Any) -> Any:
        for batch in given:
            yield from function(pa.table(batch).rename_columns(names)).to_batches()

    new = from_arrow_schema(schema).fields[len(keep) :]
    context = getattr(rows.sparkSession, "_sc", None)
    if context and context.master.startswith("local") and "PYSPARK_PYTHON" not in os.environ:
        # Spark would start the first python3 on the path, which need not have this package.
        context.pythonExec = sys.executable
    with warnings.catch_warnings():
        # It checks the version of pandas, which Arrow batches never pass through.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        # And it would read a name with a dot as a field.
        plain = rows.toDF(*(f"_{i}" for i in range(len(names))))
        return plain.mapInArrow(batches, StructType([*(rows.schema[name] for name in keep), *new]))
