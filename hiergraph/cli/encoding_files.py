"""Fit an encoder on files, and stream files through one."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from hiergraph import BlendEncoder
from hiergraph.blend.layout import Layout
from hiergraph.cli.console import note
from hiergraph.datasets import TableFile, write_table
from hiergraph.datasets.cells import identifier, literal, trimmed, whole_numbers
from hiergraph.datasets.code_spec import CodeSpec
from hiergraph.datasets.targets import check_inferred_classes, naming_target

# Up to this many rows, reading a file whole is quick, and lets every cell decide the types.
STREAM_ABOVE = 1_000_000
MOST_CELLS = 200_000_000
_SCREENING_ROWS = 100_000
_BATCH_ROWS = 250_000
_ROW, _KEY = "_hiergraph_row", "_hiergraph_key"


def fit_file(
    encoder: BlendEncoder,
    source: TableFile,
    specs: Sequence[CodeSpec],
    roles: dict[str, str],
    predictors: Sequence[str] | None,
    exclude: Sequence[str],
    features: Path | None,
) -> None:
    """Fit ``encoder`` on the rows with a target, and write all rows' ``features`` if asked.

    ``roles`` names the columns for ``y`` and the other arguments of ``fit``.
    """
    codes, target = [name for spec in specs for name in spec.columns], roles["y"]
    if target in codes:
        raise ValueError(f"{target!r} can't be both the target and a code. Name another.")
    texts = [*codes, *filter(None, [roles.get("groups")])]
    reads = encoder.embedder or (encoder.blend == "bayes" and "offset" not in roles)
    if not reads or (predictors is None and set(source.columns) <= {*codes, *roles.values()}):
        predictors = []
    with source.explaining(), naming_target(target):
        _check_varies(source, [target], f"The target {target!r}")
        for spec in specs:
            _check_varies(source, spec.columns, f"The code {spec.column!r}")
        large = source.stored.limit(1, offset=STREAM_ABOVE).fetchall()
        frame = None if large else source.read(texts)
        used: list[str] = []
        leaks: list[str] = []
        if predictors != []:
            n_rows = len(source.stored if frame is None else frame)
            sample = _sample(source, texts, n_rows) if frame is None else frame
            used, leaks = _choose(sample, encoder.task, specs, roles, predictors, exclude)
        encoder.set_params(predictors=used)
        if frame is None and used:
            if n_rows * len(source.columns) > MOST_CELLS:
                raise ValueError(
                    f"Netting out {', '.join(used)} needs the table in memory, and it has more "
                    f"than {MOST_CELLS:,} cells. Pass --predictors none, or --offset COLUMN."
                )
            frame = source.read(texts)
        if frame is None:
            with TemporaryDirectory() as scratch:
                copy = Path(scratch, "rows.parquet")
                values, dropped = _fit_streaming(
                    encoder, source, texts, roles, bool(features), copy
                )
        else:
            values, dropped = _fit_in_memory(encoder, frame, roles, bool(features))
        if encoder.task == "auto" and encoder.task_ == "multiclass":
            check_inferred_classes(target, np.asarray(encoder.classes_).tolist())
        if dropped:
            note(f"Dropped {dropped:,} row(s) from the fit: no {target}.")
        if features:
            names = {name: name for name in source.columns}
            _write(
                encoder, source, names, lambda _, row: values[:, row:], features, values.shape[1]
            )
    # A file to score need not have the columns that were known only after the outcome.
    outcomes = [*leaks, *(name for role, name in roles.items() if role != "groups")]
    _record_source(encoder, source, outcomes)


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
        # A look-up reads the codes alone, so the file need not have the other training columns.
        columns = dict.fromkeys(getattr(encoder, "feature_names_in_", ()), pa.nulls(len(batch)))
        columns |= {ours: batch[theirs] for theirs, ours in names.items()}
        encoded = encoder.transform(pa.table(columns))
        return np.vstack([encoded[name].to_numpy() for name in _outputs(encoder)])

    with source.explaining():
        _write(encoder, source, {theirs: ours for ours, theirs in names.items()}, values, out)


def _record_source(encoder: BlendEncoder, source: TableFile, outcomes: Sequence[str]) -> None:
    """Save which files were fitted on, and which of their columns later tables may lack."""
    needed, layout = set(source.columns) - set(outcomes), encoder.setup_.layout
    layout = replace(layout, optional=[name for name in layout.columns if name not in needed])
    files = [_fingerprint(file) for file in source.files]
    encoder.setup_ = replace(encoder.setup_, layout=layout, files=files)


def _check_varies(source: TableFile, names: Sequence[str], subject: str) -> None:
    """Refuse columns that hold one value or none. The scan stops at a second one."""
    cells = f"nullif(concat_ws('/', {', '.join(map(trimmed, names))}), '')"
    rows = source.stored.select(f"{cells} AS cell").filter("cell IS NOT NULL")
    if not (first := rows.limit(1).fetchall()):
        raise ValueError(f"{subject} is blank in every row. Name another column.")
    if not rows.filter(f"cell <> {literal(first[0][0])}").limit(1).fetchall():
        raise ValueError(
            f"{subject} has one value in every row, {first[0][0]!r}. Name another column."
        )


def _sample(source: TableFile, texts: Sequence[str], n_rows: int) -> pd.DataFrame:
    """Rows from all through the file: its first ones may be of one month, code or outcome."""
    # Drawn by a hash, since a fixed step could keep time with a repeating pattern of rows.
    step = max(n_rows // _SCREENING_ROWS, 1)
    rows = _numbered(source, texts).filter(f"hash({_ROW}) % {step} = 0")
    return whole_numbers(rows.select(f"* EXCLUDE ({_ROW})").df())


def _numbered(source: TableFile, texts: Sequence[str]) -> duckdb.DuckDBPyRelation:
    return source.typed(texts).select(f"*, row_number() OVER () - 1 AS {_ROW}")


def _choose(
    frame: pd.DataFrame,
    task: str,
    specs: Sequence[CodeSpec],
    roles: dict[str, str],
    named: Sequence[str] | None,
    exclude: Sequence[str],
) -> tuple[list[str], list[str]]:
    """The predictors, and the columns that give the target away, which would net out any effect."""
    from hiergraph.evaluation.screening import Outcome, choose_predictors, leak, read_levels

    frame = frame.dropna(subset=roles["y"])
    outcome = Outcome.of(frame[roles["y"]], task)
    codes = [read_levels(frame, spec.column, spec.hierarchy) for spec in specs]
    reserved = [*(name for spec in specs for name in spec.columns), *roles.values()]
    choice = choose_predictors(frame, reserved, named, exclude, codes, outcome)
    for line in choice.notes():
        note(line)
    return choice.used, [name for name in choice.left_out if leak(frame[name], outcome)]


def _outputs(encoder: BlendEncoder) -> list[str]:
    return [name + suffix for name, e in encoder.encodings_.items() for suffix in e.suffixes]


def _fit_in_memory(
    encoder: BlendEncoder, frame: pd.DataFrame, roles: Any, cross: bool
) -> tuple[Any, int]:
    """Every row's values if ``cross``, and the number of rows without a target."""
    blank = frame[roles["y"]].isna().to_numpy()
    labelled = frame[~blank] if blank.any() else frame
    if not cross:
        encoder.fit(labelled, **roles)
        return None, int(blank.sum())
    parts = [encoder.fit_transform(labelled, **roles)]
    parts += [encoder.transform(frame[blank])] if blank.any() else []
    encoded = pd.concat([part[_outputs(encoder)] for part in parts]).sort_index()
    return encoded.to_numpy().T, int(blank.sum())


def _fit_streaming(
    encoder: BlendEncoder,
    source: TableFile,
    texts: Sequence[str],
    roles: Any,
    cross: bool,
    copy: Path,
) -> tuple[Any, int]:
    """As :func:`_fit_in_memory`. ``copy`` is a scratch file."""
    rows = _numbered(source, texts) if cross else source.typed(texts)
    if not source.is_parquet:
        # A fit scans its rows several times, so text is parsed once, into a compact copy.
        read = {*texts, *roles.values(), _ROW}
        kept = (identifier(n) if n in read else f"NULL AS {identifier(n)}" for n in rows.columns)
        rows.select(", ".join(kept)).write_parquet(str(copy))
        rows = source.connection.read_parquet(str(copy))
    blank = f"{identifier(roles['y'])} IS NULL"
    dropped = len(rows.filter(blank))
    if not cross:
        encoder.fit(rows.filter(f"NOT {blank}"), **roles)
        return None, dropped
    key = f"hash({identifier(roles['groups'])}) >> 1" if "groups" in roles else _ROW
    rows = rows.select(f"*, CAST({key} AS BIGINT) AS {_KEY}")
    labelled = rows.filter(f"NOT {blank}")
    parts = [encoder.fit_transform(labelled, **(roles | {"groups": None}), key=_KEY)]
    parts += [encoder.transform(rows.filter(blank))] if dropped else []
    outputs = _outputs(encoder)
    # A join returns rows in any order. They are put back in place on disk, not sorted in memory.
    with TemporaryFile() as scratch:
        values = np.memmap(scratch, np.float64, "w+", shape=(len(outputs), len(rows)))
    for part in parts:
        for batch in part.select(", ".join(map(identifier, [_ROW, *outputs]))).to_arrow_reader():
            row, *columns = (column.to_numpy() for column in batch.columns)
            values[:, row] = columns
    return values, dropped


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
    rows = source.stored
    if out.suffix.lower() == ".xlsx":
        rows = source.with_sheet_types(text=[*consumed, *renamed])
    reader = rows.limit(n_rows).to_arrow_reader(_BATCH_ROWS)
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
        write_table(duckdb.connect().from_arrow(stream), out)
    except (duckdb.Error, OSError) as error:
        # DuckDB would report our error as its own, with a traceback for its message.
        raise (failures[0] if failures else error) from None


def _fingerprint(file: Path) -> tuple[int, str]:
    with file.open("rb") as content:
        return file.stat().st_size, hashlib.file_digest(content, "sha256").hexdigest()
