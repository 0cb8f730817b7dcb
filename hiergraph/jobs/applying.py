"""Stream a file through a fitted encoder."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import narwhals as nw
import numpy as np
import pyarrow as pa

from hiergraph import BlendEncoder
from hiergraph.core.columns import ColumnLayout
from hiergraph.datasets import TableFile, write_table

_BATCH_ROWS = 250_000


def apply_file(encoder: BlendEncoder, source: TableFile, out: Path, observe: bool) -> None:
    """Write ``source`` with its codes encoded."""
    sizes = {size for size, _ in encoder.setup_.files}
    for file in source.files:
        if file.stat().st_size in sizes and fingerprint(file) in encoder.setup_.files:
            raise ValueError(
                f"The encoder was fitted on {file.name!r}, so each value would hold its row's own "
                "target: a leak. Get the training rows' values from `hiergraph fit --features OUT`."
            )
    encodings = encoder.encodings_
    codes = [name for column, e in encodings.items() for name in (*e.hierarchy.columns, column)]
    names = {source.column(name): name for name in codes}
    if observe:
        read = names | {source.column(name): name for name in encoder.predictors_}
        rows = nw.from_native(source.typed(names)).select(list(read)).rename(read)
        with source.explaining():
            encoder.observe(rows.to_native())

    def values(batch: pa.Table, _: int) -> Any:
        # A look-up reads the codes alone, so the file need not have the other training columns.
        columns = dict.fromkeys(getattr(encoder, "feature_names_in_", ()), pa.nulls(len(batch)))
        columns |= {ours: batch[theirs] for theirs, ours in names.items()}
        encoded = encoder.transform(pa.table(columns))
        return np.vstack([encoded[name].to_numpy() for name in output_names(encoder)])

    with source.explaining():
        write_encoded(
            encoder, source, {theirs: ours for ours, theirs in names.items()}, values, out
        )


def output_names(encoder: BlendEncoder) -> list[str]:
    """The columns that take the place of the codes."""
    return [name + suffix for name, e in encoder.encodings_.items() for suffix in e.suffixes]


def write_encoded(
    encoder: BlendEncoder,
    source: TableFile,
    spelt: dict[str, str],
    values: Callable[[pa.Table, int], Any],
    out: Path,
) -> None:
    """Stream the file's rows to ``out``, with ``values(batch, first row)`` for its code columns.

    ``spelt`` gives the file's spelling of each of the encoder's columns.
    """
    encodings, outputs = encoder.encodings_, output_names(encoder)
    suffixes = {name: encoding.suffixes for name, encoding in encodings.items()}
    consumed = [spelt[name] for e in encodings.values() for name in e.hierarchy.columns]
    renamed = {spelt[name]: name for name in encodings}
    order = ColumnLayout([renamed.get(c, c) for c in source.columns], consumed, (), True).outputs(
        suffixes
    )
    rows = source.with_codes([*consumed, *renamed], sheet_types=out.suffix.lower() == ".xlsx")
    reader = rows.to_arrow_reader(_BATCH_ROWS)
    kinds = {field.name: field.type for field in reader.schema} | dict.fromkeys(
        outputs, pa.float64()
    )
    schema = pa.schema([(name, kinds[name]) for name in order])
    failures: list[Exception] = []

    def batches() -> Iterator[pa.RecordBatch]:
        row = 0
        try:
            for batch in reader:
                new = values(pa.Table.from_batches([batch]), row)[:, : len(batch)]
                columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                columns |= dict(zip(outputs, new, strict=True))
                yield pa.record_batch([columns[name] for name in order], schema)
                row += len(batch)
        except Exception as error:
            failures.append(error)
            raise

    try:
        stream = pa.RecordBatchReader.from_batches(schema, batches())
        # Several threads would keep rows in memory to write them in order.
        write_table(duckdb.connect(config={"threads": 1}).from_arrow(stream), out)
    except (duckdb.Error, OSError) as error:
        # DuckDB would report our error as its own, with a traceback for its message.
        raise (failures[0] if failures else error) from None


def fingerprint(file: Path) -> tuple[int, str]:
    """The size and digest by which a training file is known again."""
    with file.open("rb") as content:
        return file.stat().st_size, hashlib.file_digest(content, "sha256").hexdigest()
