"""The table in a file of delimited text."""

import atexit
import codecs
import glob
import re
import shutil
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyRelation as Relation

from hiergraph.io import grids
from hiergraph.io.cells import literal

# DuckDB gives each thread several megabytes, so a smaller file gains nothing from a second one.
_PARALLEL_ABOVE = 8_000_000
_TAIL_BYTES = 100_000
_BLOCK_BYTES = 1 << 20
_ORDINARY_BYTES = bytes(set(range(256)) - set(b'"\r\n'))


def read_delimited(
    connection: duckdb.DuckDBPyConnection, file: Path, encoding: str
) -> tuple[Relation, str]:
    """The file's rows as text, lazily, and its separator."""
    name = file
    if codecs.lookup(encoding).name != "utf-8":
        file = _as_utf8(file, encoding)
    source = (
        f"{literal(glob.escape(str(file)))}, header=false, "
        "all_varchar=true, quote='\"', escape='\"', comment='', hive_partitioning=false"
    )
    width, separator = _sniff(connection, source)
    columns = {f"c{i}": "VARCHAR" for i in range(width)}
    # Left to itself DuckDB drops any first rows that differ in width from the later ones.
    scan = (
        f"FROM read_csv({source}, sep={literal(separator)}, columns={columns}, "
        f"auto_detect=false, null_padding=true, allow_quoted_nulls={width > 1}"
    )
    rows = grids.under_header(connection.sql(f"{scan}, parallel=false)"), name)
    plain = file.suffix.lower() not in (".gz", ".zst")
    # Threads can't pad short rows if cells hold line breaks, nor count the rows above a header.
    if plain and file.stat().st_size > _PARALLEL_ABOVE and not _has_broken_cells(file):
        quick = grids.named(grids.filled_rows(connection.sql(f"{scan}, skip=1)")), rows.columns)
        if (
            quick.limit(grids.HEADER_WITHIN).fetchall()
            == rows.limit(grids.HEADER_WITHIN).fetchall()
        ):
            rows = quick
    if not plain or _may_end_in_total(file):
        rows = grids.without_total(rows)
    return rows, separator


def _as_utf8(file: Path, encoding: str) -> Path:
    """A copy that DuckDB can read. It lasts as long as the process, as a lazy relation may."""
    scratch = TemporaryDirectory()
    atexit.register(scratch.cleanup)
    copy = Path(scratch.name, "utf-8.csv")
    with pa.input_stream(file) as content, copy.open("wb") as out:
        shutil.copyfileobj(pa.transcoding_input_stream(content, encoding, "utf-8"), out)
    return copy


def _sniff(connection: duckdb.DuckDBPyConnection, source: str) -> tuple[int, str]:
    """The number of columns, and the separator."""
    # A strict look gets past titles, and a lenient one past stray lines among the rows.
    looks: list[tuple[int, str]] = []
    for lenient in (True, False):
        sniff = f"sniff_csv({source}, ignore_errors={lenient})"
        with suppress(duckdb.InvalidInputException) if looks else nullcontext():
            looks += connection.sql(f"SELECT len(Columns), Delimiter FROM {sniff}").fetchall()
    return max(looks, key=lambda look: look[0])


def _has_broken_cells(file: Path) -> bool:
    """Whether a line has an odd number of quotes, as where a cell goes on in the next one."""
    with file.open("rb") as content:
        for block in iter(partial(content.read, _BLOCK_BYTES), b""):
            lines = block + content.readline()
            if b'"' in lines and b'"' in lines.translate(None, _ORDINARY_BYTES).replace(b'""', b""):
                return True
    return False


def _may_end_in_total(file: Path) -> bool:
    """A look at the last bytes spares most files the scan for a row of sums."""
    with file.open("rb") as content:
        content.seek(max(file.stat().st_size - _TAIL_BYTES, 0))
        return bool(re.search(rf'[\r\n][" ]*{grids.TOTAL}'.encode(), content.read().lower()))
