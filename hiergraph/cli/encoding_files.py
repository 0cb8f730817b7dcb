"""Fit an encoder on files, and stream files through one."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from hiergraph import BlendEncoder
from hiergraph.blend.layout import Layout
from hiergraph.blend.target import read_target
from hiergraph.cli.console import note
from hiergraph.datasets import TableFile, write_table
from hiergraph.datasets.cells import identifier

# Up to this many rows, reading a file whole is quick, and lets every cell decide the types.
STREAM_ABOVE = 1_000_000
MOST_CELLS = 200_000_000
_SCREENING_ROWS = 100_000
_BATCH_ROWS = 250_000
_ROW, _KEY = "_hiergraph_row", "_hiergraph_key"


def fit_file(
    encoder: BlendEncoder,
    source: TableFile,
    codes: Sequence[str],
    roles: dict[str, str],
    predictors: Sequence[str] | None,
    exclude: Sequence[str],
    features: Path | None,
) -> None:
    """Fit ``encoder``, and write the cross-fitted ``features`` if asked.

    ``roles`` names the columns for ``y`` and the other arguments of ``fit``.
    """
    texts = [*codes, *filter(None, [roles.get("groups")])]
    with source.explaining():
        large = _has_more_rows(source, STREAM_ABOVE)
        frame = source.typed(texts).limit(_SCREENING_ROWS).df() if large else source.read(texts)
        if frame[roles["y"]].nunique() == 1 and not large:
            raise ValueError(f"The target {roles['y']!r} has one value in every row. Name another.")
        reads = encoder.embedder or (encoder.blend == "bayes" and "offset" not in roles)
        used, outcomes = _choose(
            frame, encoder.task, codes, roles, predictors if reads else [], exclude
        )
        encoder.set_params(predictors=used)
        if large and not used:
            values = _fit_streaming(encoder, source, texts, roles, bool(features))
        else:
            if large and _has_more_rows(source, MOST_CELLS // len(source.columns)):
                raise ValueError(
                    f"Netting out {', '.join(used)} needs the table in memory, and it has more "
                    f"than {MOST_CELLS:,} cells. Pass --predictors none, or --offset COLUMN."
                )
            frame = source.read(texts) if large else frame
            values = _fit_in_memory(encoder, frame, roles, bool(features))
        if values is not None and features:
            names = {name: name for name in source.columns}
            _write(
                encoder, source, names, lambda _, row: values[:, row:], features, values.shape[1]
            )
    # A file to score need not have the columns that were known only after the outcome.
    outcomes += [name for role, name in roles.items() if role != "groups"]
    needed = [name for name in source.columns if name not in outcomes]
    layout = encoder.setup_.layout
    layout = replace(layout, optional=[name for name in layout.columns if name not in needed])
    files = [_fingerprint(file) for file in source.files]
    encoder.setup_ = replace(encoder.setup_, layout=layout, files=files)


def apply_file(encoder: BlendEncoder, source: TableFile, out: Path, observe: bool) -> None:
    """Write ``source`` with its codes encoded."""
    sizes = {size for size, _ in encoder.setup_.files}
    for file in source.files:
        if file.stat().st_size in sizes and _fingerprint(file) in encoder.setup_.files:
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
        frame = nw.from_native(batch.select(list(names)).rename_columns(list(names.values())))
        strict = encoder.handle_unknown == "error"
        return np.vstack([e.look_up(frame, strict=strict) for e in encoder.encodings_.values()])

    with source.explaining():
        _write(encoder, source, {theirs: ours for ours, theirs in names.items()}, values, out)


def _choose(
    frame: pd.DataFrame,
    task: str,
    codes: Sequence[str],
    roles: dict[str, str],
    named: Sequence[str] | None,
    exclude: Sequence[str],
) -> tuple[list[str], list[str]]:
    """The predictors, and the columns that give the target away, which would net out any effect."""
    reserved = [*codes, *roles.values()]
    if named == [] or (named is None and set(frame) <= set(reserved)):
        return [], []
    from hiergraph.evaluation import screening

    target, y = read_target(frame[roles["y"]].to_numpy(), task, None)
    y = pd.factorize(np.asarray(y), sort=True)[0] if target.classes else y
    levels = [pd.factorize(frame[name], use_na_sentinel=False)[0] for name in codes]

    leak = partial(screening.leak, y=y, task=target.task, n_classes=len(target.values or ()))

    def doubt(column: pd.Series) -> str | None:
        return screening.relation_to_code(column, levels) or leak(column)

    choice = screening.choose_predictors(frame, reserved, named, exclude, doubt)
    for line in choice.notes():
        note(line)
    return choice.used, [name for name in choice.left_out if leak(frame[name])]


def _outputs(encoder: BlendEncoder) -> list[str]:
    return [name + suffix for name, e in encoder.encodings_.items() for suffix in e.suffixes]


def _fit_in_memory(encoder: BlendEncoder, frame: pd.DataFrame, roles: Any, cross: bool) -> Any:
    if not cross:
        encoder.fit(frame, **roles)
        return None
    return encoder.fit_transform(frame, **roles)[_outputs(encoder)].to_numpy().T


def _fit_streaming(
    encoder: BlendEncoder, source: TableFile, texts: Sequence[str], roles: Any, cross: bool
) -> Any:
    rows = source.typed(texts)
    if not cross:
        encoder.fit(rows, **roles)
        return None
    rows = rows.select(f"*, row_number() OVER () - 1 AS {_ROW}")
    key = f"hash({identifier(roles['groups'])}) >> 1" if "groups" in roles else _ROW
    rows = rows.select(f"*, CAST({key} AS BIGINT) AS {_KEY}")
    encoded = encoder.fit_transform(rows, **(roles | {"groups": None}), key=_KEY)
    outputs = _outputs(encoder)
    # A join returns rows in any order. They are put back in place on disk, not sorted in memory.
    with TemporaryFile() as scratch:
        values = np.memmap(scratch, np.float64, "w+", shape=(len(outputs), len(source.stored)))
    for batch in encoded.select(", ".join(map(identifier, [_ROW, *outputs]))).to_arrow_reader():
        row, *columns = (column.to_numpy() for column in batch.columns)
        values[:, row] = columns
    return values


def _write(
    encoder: BlendEncoder,
    source: TableFile,
    spelt: dict[str, str],
    values: Callable[[pa.Table, int], Any],
    out: Path,
    n_rows: int = 2**62,
) -> None:
    """Stream the file's rows to ``out``, with ``values(batch, first row)`` for its code columns.

    ``spelt`` gives the file's spelling of each of the encoder's columns.
    """
    encodings, outputs = encoder.encodings_, _outputs(encoder)
    suffixes = {name: encoding.suffixes for name, encoding in encodings.items()}
    consumed = [spelt[name] for e in encodings.values() for name in e.hierarchy.columns]
    renamed = {spelt[name]: name for name in encodings}
    order = Layout([renamed.get(c, c) for c in source.columns], consumed, (), True).outputs(
        suffixes
    )
    reader = source.stored.limit(n_rows).to_arrow_reader(_BATCH_ROWS)
    kinds = {field.name: field.type for field in reader.schema} | dict.fromkeys(
        outputs, pa.float64()
    )
    schema = pa.schema([(name, kinds[name]) for name in order])
    failures = []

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
        write_table(duckdb.connect().from_arrow(stream), out)
    except (duckdb.Error, OSError) as error:
        # DuckDB would report our error as its own, with a traceback for its message.
        raise (failures[0] if failures else error) from None


def _has_more_rows(source: TableFile, limit: int) -> bool:
    return bool(source.stored.limit(1, offset=limit).fetchall())


def _fingerprint(file: Path) -> tuple[int, str]:
    with file.open("rb") as content:
        return file.stat().st_size, hashlib.file_digest(content, "sha256").hexdigest()
