"""Fit inside DuckDB, on files that may be larger than memory."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from duckdb import DuckDBPyRelation as Relation

from hiergraph.core.frames import Floats
from hiergraph.encoders.blend import BlendEncoder, fit_on_repeats
from hiergraph.io.cells import identifier, whole_numbers
from hiergraph.io.reading import TableFile
from hiergraph.predictors.copies import row_hashes
from hiergraph.predictors.matrix import Matrix

_SEARCHED_ROWS = 100_000
_PEEK_ROWS, _FEW_VALUES = 10_000, 50
_ROW, _KEY, _REPEATS = "_hiergraph_row", "_hiergraph_key", "_hiergraph_repeats"


def sample(source: TableFile, texts: Sequence[str], n_rows: int) -> pd.DataFrame:
    """About ``n_rows`` from all through the file, whose first may be of one month or outcome."""
    # Drawn by a hash, since a fixed step could keep time with a repeating pattern of rows.
    step = max(source.n_rows // n_rows, 1)
    rows = _numbered(source, texts).filter(f"hash({_ROW}) % {step} = 0")
    return whole_numbers(rows.select(f"* EXCLUDE ({_ROW})").df())


def fit(
    encoder: BlendEncoder, source: TableFile, texts: Sequence[str], roles: dict[str, Any]
) -> int:
    """Fit on the rows with a target, and return the number of the others."""
    rows, target = source.typed(texts), identifier(roles["y"])
    # A code has few different rows if the target is a class, and a weight counts as repeats.
    counted = (
        list(roles) == ["y"]
        and not encoder.predictors
        and len(rows.select(target).limit(_PEEK_ROWS).distinct()) <= _FEW_VALUES
    )
    with compact_copy(source, rows, _read_by(encoder, texts, roles), counted) as rows:
        labelled = rows.filter(f"{target} IS NOT NULL")
        if counted:
            fit_on_repeats(encoder, labelled, roles["y"], _REPEATS)
        else:
            encoder.fit(labelled, **roles)
        unlabelled = rows.filter(f"{target} IS NULL").sum(_REPEATS if counted else "1")
        return int(unlabelled.fetchall()[0][0] or 0)


def cross_fit(
    encoder: BlendEncoder, source: TableFile, texts: Sequence[str], roles: dict[str, Any]
) -> tuple[dict[str, Floats], int]:
    """As :func:`fit`, but first return the new columns for all rows, mapped from disk."""
    blank = f"{identifier(roles['y'])} IS NULL"
    columns = [*_read_by(encoder, texts, roles), _ROW]
    with compact_copy(source, _numbered(source, texts), columns) as rows:
        n_unlabelled = len(rows.filter(blank))
        together = [roles["groups"]] if "groups" in roles else _copied(rows, texts, encoder)
        key = f"{_hash(together)} >> 1" if together else _ROW
        rows = rows.select(f"*, CAST({key} AS BIGINT) AS {_KEY}")
        labelled = rows.filter(f"NOT {blank}")
        parts = [encoder.fit_transform(labelled, **(roles | {"groups": None}), key=_KEY)]
        parts += [encoder.transform(rows.filter(blank))] if n_unlabelled else []
        names = [name for own in encoder.output_columns_.values() for name in own]
        # A join returns rows in any order. They are put in place on disk, not sorted in memory.
        with TemporaryFile() as scratch:
            values = np.memmap(scratch, np.float64, "w+", shape=(len(names), len(rows)))
        for part in parts:
            for batch in part.select(", ".join(map(identifier, [_ROW, *names]))).to_arrow_reader():
                row, *columns = (column.to_numpy() for column in batch.columns)
                values[:, row] = columns
    return dict(zip(names, values, strict=True)), n_unlabelled


def _copied(rows: Relation, codes: Sequence[str], encoder: BlendEncoder) -> list[str]:
    """The columns that show a row's copies, which must share a fold; none if it has none."""
    if not (predictors := list(encoder.predictors)):
        return []
    columns, step = [*codes, *predictors], max(len(rows) // _SEARCHED_ROWS, 1)
    # Drawn by their content, a row's copies come with it, however long the file is.
    drawn = rows.select(f"{_hash(columns)} AS own").filter(f"own % {step} = 0")
    if not drawn.aggregate("count(*) > count(DISTINCT own)").fetchall()[0][0]:
        return []
    table = rows.filter(f"hash({_ROW}) % {step} = 0").df()
    frame = nw.from_native(table)
    nodes = [pd.factorize(table[name])[0] for name in codes]
    alike_by_chance = row_hashes(Matrix.fit(frame, predictors).read(frame), nodes) is None
    return [] if alike_by_chance else columns


def _hash(columns: Sequence[str]) -> str:
    return f"hash({', '.join(map(identifier, columns))})"


def _read_by(encoder: BlendEncoder, texts: Sequence[str], roles: dict[str, Any]) -> list[str]:
    return [*texts, *roles.values(), *encoder.predictors]


def _numbered(source: TableFile, texts: Sequence[str]) -> Relation:
    return source.typed(texts).select(f"*, row_number() OVER () - 1 AS {_ROW}")


@contextmanager
def compact_copy(
    source: TableFile, rows: Relation, columns: Collection[str] = (), counted: bool = False
) -> Iterator[Relation]:
    """A fit scans its rows several times, so the ``columns`` it reads are parsed once, to Parquet.

    If they are ``counted``, equal rows become one, with their number in ``_REPEATS``.
    """
    kept = ", ".join(map(identifier, dict.fromkeys(columns or rows.columns)))
    if source.is_parquet and not counted:
        yield rows.select(kept)
        return
    rows = rows.aggregate(f"{kept}, count(*) AS {_REPEATS}", kept) if counted else rows.select(kept)
    with TemporaryDirectory() as scratch:
        copy = str(Path(scratch, "rows.parquet"))
        rows.write_parquet(copy)
        yield source.connection.read_parquet(copy)
