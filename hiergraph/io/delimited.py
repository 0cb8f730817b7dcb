"""The table in a file of delimited text."""

import atexit
import codecs
import glob
import re
import shutil
from functools import partial
from itertools import dropwhile
from pathlib import Path
from statistics import multimode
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
        f"{literal(glob.escape(str(file)))}, header=false, null_padding=true, "
        "all_varchar=true, quote='\"', escape='\"', comment='', hive_partitioning=false"
    )
    sniff = f"SELECT Delimiter, len(Columns) FROM sniff_csv({source})"
    ((separator, widest),) = connection.sql(sniff).fetchall()

    def scan(width: int, options: str) -> Relation:
        # Left to itself DuckDB drops any first rows that differ in width from the later ones.
        columns = {f"c{i}": "VARCHAR" for i in range(width)}
        return connection.sql(
            f"FROM read_csv({source}, auto_detect=false, sep={literal(separator)}, "
            f"columns={columns}, allow_quoted_nulls={width > 1}, {options})"
        )

    # With a line break as its mark for NULL, DuckDB keeps blank cells apart from padding.
    width = _table_width(scan(widest, "parallel=false, nullstr='\n'"))
    if width == 1:
        separator = ","  # A bar or a semicolon in some cells of a lone column is their text.
    rows = grids.under_header(scan(width, "parallel=false"), name)
    compressed = file.suffix.lower() in (".gz", ".zst")
    # Threads can't pad short rows if cells hold line breaks, nor count the rows above a header.
    if not compressed and file.stat().st_size > _PARALLEL_ABOVE and not _has_multiline_cells(file):
        parallel = grids.named(grids.filled_rows(scan(width, "skip=1")), rows.columns)
        top = grids.HEADER_WITHIN
        if parallel.limit(top).fetchall() == rows.limit(top).fetchall():
            rows = parallel
    if compressed or _may_end_in_total(file):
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


def _table_width(padded: Relation) -> int:
    """The number of cells in the first row or, if that is a narrower title, in most rows."""
    widths = [len(row) - row.count(None) for row in padded.limit(grids.HEADER_WITHIN).fetchall()]
    below_titles = dropwhile(lambda width: width == 1, widths)
    return max([*widths[:1], min(multimode(below_titles), default=1)])


def _has_multiline_cells(file: Path) -> bool:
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
