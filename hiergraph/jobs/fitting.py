"""Fit an encoder on files: in memory, or in DuckDB if they are large."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np
import pandas as pd
from duckdb import DuckDBPyRelation as Relation

from hiergraph import BlendEncoder
from hiergraph.cli.console import note
from hiergraph.datasets import TableFile
from hiergraph.datasets.targets import check_inferred_classes, naming_target
from hiergraph.io.cells import identifier, literal, trimmed, whole_numbers
from hiergraph.io.code_spec import CodeSpec
from hiergraph.jobs.applying import fingerprint, output_names, write_encoded
lazy from hiergraph.predictors.screen import Outcome, choose_predictors, leak, read_levels

# Up to this many rows, reading a file whole is quick, and lets every cell decide the types.
STREAM_ABOVE = 1_000_000
MOST_CELLS = 200_000_000
_SCREENING_ROWS = 100_000
_PEEK_ROWS, _FEW_VALUES = 10_000, 50
_ROW, _KEY, _REPEATS = "_hiergraph_row", "_hiergraph_key", "_hiergraph_repeats"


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
    with source.explaining():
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
        with naming_target(target), TemporaryDirectory() as scratch:
            copy = Path(scratch, "rows.parquet")
            if frame is not None:
                values, dropped = _fit_in_memory(encoder, frame, roles, bool(features))
            elif features:
                values, dropped = _cross_fit_streaming(encoder, source, texts, roles, copy)
            else:
                dropped = _fit_streaming(encoder, source, texts, roles, copy)
        if encoder.task == "auto" and encoder.task_ == "multiclass":
            check_inferred_classes(target, np.asarray(encoder.classes_).tolist())
        if dropped:
            note(f"Dropped {dropped:,} row(s) from the fit: no {target}.")
        if features:
            names = {name: name for name in source.columns}
            write_encoded(encoder, source, names, lambda _, row: values[:, row:], features)
    # A file to score need not have the columns that were known only after the outcome.
    outcomes = [*leaks, *(name for role, name in roles.items() if role != "groups")]
    _record_source(encoder, source, outcomes)


def _record_source(encoder: BlendEncoder, source: TableFile, outcomes: Sequence[str]) -> None:
    """Save which files were fitted on, and which of their columns later tables may lack."""
    optional = [name for name in source.columns if name in outcomes]
    layout = replace(encoder.setup_.layout, columns=source.columns, optional=optional)
    files = [fingerprint(file) for file in source.files]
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


def _numbered(source: TableFile, texts: Sequence[str]) -> Relation:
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
    frame = frame.dropna(subset=roles["y"])
    outcome = Outcome.of(frame[roles["y"]], task)
    codes = [read_levels(frame, spec.column, spec.hierarchy) for spec in specs]
    reserved = [*(name for spec in specs for name in spec.columns), *roles.values()]
    choice = choose_predictors(frame, reserved, named, exclude, codes, outcome)
    for line in choice.notes():
        note(line)
    return choice.used, [name for name in choice.left_out if leak(frame[name], outcome)]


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
    encoded = pd.concat([part[output_names(encoder)] for part in parts]).sort_index()
    return encoded.to_numpy().T, int(blank.sum())


def _parsed_once(
    source: TableFile, rows: Relation, read: Collection[str], copy: Path, counted: bool = False
) -> Relation:
    """A fit scans its rows several times, so the columns it will ``read`` go to a compact ``copy``.

    If they are ``counted``, equal rows become one, with their number in ``_REPEATS``.
    """
    kept = ", ".join(
        identifier(n) if n in read else f"NULL AS {identifier(n)}" for n in rows.columns
    )
    if counted:
        rows = rows.aggregate(f"{kept}, count(*) AS {_REPEATS}", ", ".join(map(identifier, read)))
    elif source.is_parquet:
        return rows
    else:
        rows = rows.select(kept)
    rows.write_parquet(str(copy))
    return source.connection.read_parquet(str(copy))


def _fit_streaming(
    encoder: BlendEncoder, source: TableFile, texts: Sequence[str], roles: Any, copy: Path
) -> int:
    """The number of rows without a target. ``copy`` is a scratch file."""
    rows, target = source.typed(texts), identifier(roles["y"])
    # A code has few different rows if the target is a class, and a weight counts as repeats.
    counted = (
        list(roles) == ["y"]
        and len(rows.select(target).limit(_PEEK_ROWS).distinct()) <= _FEW_VALUES
    )
    rows = _parsed_once(source, rows, [*texts, *roles.values()], copy, counted)
    weights = {"sample_weight": _REPEATS} if counted else {}
    encoder.fit(rows.filter(f"{target} IS NOT NULL"), **roles, **weights)
    blank = rows.filter(f"{target} IS NULL").sum(_REPEATS if counted else "1")
    return int(blank.fetchall()[0][0] or 0)


def _cross_fit_streaming(
    encoder: BlendEncoder, source: TableFile, texts: Sequence[str], roles: Any, copy: Path
) -> tuple[Any, int]:
    """Every row's values, and the number of rows without a target."""
    rows = _parsed_once(source, _numbered(source, texts), [*texts, *roles.values(), _ROW], copy)
    blank = f"{identifier(roles['y'])} IS NULL"
    dropped = len(rows.filter(blank))
    key = f"hash({identifier(roles['groups'])}) >> 1" if "groups" in roles else _ROW
    rows = rows.select(f"*, CAST({key} AS BIGINT) AS {_KEY}")
    labelled = rows.filter(f"NOT {blank}")
    parts = [encoder.fit_transform(labelled, **(roles | {"groups": None}), key=_KEY)]
    parts += [encoder.transform(rows.filter(blank))] if dropped else []
    outputs = output_names(encoder)
    # A join returns rows in any order. They are put back in place on disk, not sorted in memory.
    with TemporaryFile() as scratch:
        values = np.memmap(scratch, np.float64, "w+", shape=(len(outputs), len(rows)))
    for part in parts:
        for batch in part.select(", ".join(map(identifier, [_ROW, *outputs]))).to_arrow_reader():
            row, *columns = (column.to_numpy() for column in batch.columns)
            values[:, row] = columns
    return values, dropped
