"""Stream rows through a function of a batch, into a file."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyRelation as Relation

from hiergraph.io.writing import write_table

_BATCH_ROWS = 250_000


def write_mapped(rows: Relation, function: Callable[[pa.Table, int], pa.Table], out: Path) -> None:
    """Write ``function(batch, number of its first row)`` for every batch of ``rows``, in order.

    There must be a row, and all results must have the same columns and types.
    """
    failures: list[Exception] = []

    def results() -> Iterator[pa.RecordBatch]:
        start = 0
        try:
            for batch in rows.to_arrow_reader(_BATCH_ROWS):
                yield from function(pa.table(batch), start).to_batches()
                start += len(batch)
        except Exception as error:
            failures.append(error)
            raise

    batches = results()
    first = next(batches)
    stream = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
    try:
        # Several threads would keep rows in memory to write them in order.
        write_table(duckdb.connect(config={"threads": 1}).from_arrow(stream), out)
    except (duckdb.Error, OSError) as error:
        # DuckDB would report our error as its own, with a traceback for its message.
        raise (failures[0] if failures else error) from None
