"""The one reader of CSV files, Parquet files and workbooks."""

import glob
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from os import PathLike
from pathlib import Path
from zipfile import BadZipFile

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyRelation as Relation

from hiergraph.datasets.cells import (
    conversion,
    find_formats,
    identifier,
    literal,
    trimmed,
    whole_numbers,
)
from hiergraph.datasets.names import match_column

_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm")
_TEXT = (".csv", ".tsv", ".txt", ".gz")
_ENCODINGS = ("utf-8", "utf-16", "latin-1")
_SHEET_TYPES = {
    **dict.fromkeys(["integer", "floating", "mixed-integer-float"], "DOUBLE"),
    **{"datetime": "TIMESTAMP", "boolean": "BOOLEAN"},
}
_UNREADABLE = (duckdb.InvalidInputException, duckdb.IOException, pa.ArrowInvalid, BadZipFile)
_HEADER_WITHIN = 50
_TYPING_ROWS = 50_000


class TableFile:
    """A table in a file, or in a folder of files with the same columns, read lazily.

    The separator and the header row are found in the file, and empty rows are skipped. CSV and
    Parquet stream through DuckDB and may be larger than memory; a workbook's first sheet is loaded.

    Parameters
    ----------
    path : path
        A ``.parquet`` or ``.xlsx`` file, delimited text under any other name, or a folder.
    decimal : {".", ","}, optional
        The decimal mark. Needed only where the file leaves it open, as with ``1.234`` alone.
    encoding : {"utf-8", "utf-16", "latin-1"}, default="utf-8"

    Attributes
    ----------
    files : list of Path
    columns : list of str
        The header, without outer spaces.
    stored : DuckDBPyRelation
        The rows as the file holds them: text, or Parquet's own types.
    connection : DuckDBPyConnection
        The connection that the relations belong to.
    """

    def __init__(
        self, path: str | PathLike[str], *, decimal: str | None = None, encoding: str = "utf-8"
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
        if encoding.lower() not in _ENCODINGS:
            raise ValueError(
                f"The encoding is one of {', '.join(_ENCODINGS)}, not {encoding!r}. "
                "Save the file as UTF-8."
            )
        self.path, self.decimal, self.encoding = Path(path), decimal, encoding
        self.files = _list_files(self.path)
        self.connection = duckdb.connect()
        self.connection.execute("SET enable_progress_bar = false")
        self.is_parquet = self.files[0].suffix.lower() in _PARQUET
        self._semicolons = False
        self._sheet_types: dict[str, str] = {}
        with self.explaining():
            self.stored = self._open()
            if not self.stored.limit(1).fetchall():
                raise ValueError(f"{str(self.path)!r} has a header but no rows.")
        self.columns: list[str] = self.stored.columns

    def column(self, name: str) -> str:
        """The file's spelling of ``name``, which may differ by case and outer spaces."""
        return match_column(name, self.columns)

    def cells(self) -> Relation:
        """Every cell as text without outer spaces; a blank is NULL."""
        return _select(self.stored, {name: trimmed(name) for name in self.columns})

    def typed(self, text: Iterable[str] = ()) -> Relation:
        """The table with numbers as DOUBLE and ISO dates as TIMESTAMP; ``text`` columns stay text.

        Types are judged on the first 50,000 rows. A later cell that does not fit its column is an
        error when it is reached.
        """
        with self.explaining():
            first = self.stored.limit(_TYPING_ROWS).to_arrow_table()
            return _select(self.stored, self._conversions(first, text))

    def with_sheet_types(self, text: Iterable[str] = ()) -> Relation:
        """``stored``, but a workbook's numbers, dates and booleans are such, except in ``text``."""
        sql = {name: identifier(name) for name in self.columns}
        for name in self._sheet_types.keys() - set(text):
            sql[name] = f"CAST({identifier(name)} AS {self._sheet_types[name]})"
        return _select(self.stored, sql)

    def read(self, text: Iterable[str] = (), columns: Iterable[str] | None = None) -> pd.DataFrame:
        """The table, or some ``columns``, in memory. Types are judged on all rows."""
        names = self.columns if columns is None else dict.fromkeys(map(self.column, columns))
        with self.explaining():
            rows = self._without_total(", ".join(map(identifier, names)))
            typed = _select(self.connection.from_arrow(rows), self._conversions(rows, text))
            return whole_numbers(typed.to_arrow_table().to_pandas(date_as_object=False))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn the errors of reading this file, lazy ones too, into a one-line ValueError."""
        try:
            yield
        except _UNREADABLE as error:
            cause = re.split(r"Possible (?:fixes|Solution)|The search space", str(error))[0]
            cause = " ".join(cause.removeprefix("Invalid Input Error:").split())[:400]
            if "unicode" in cause.lower():
                cause = "it is not UTF-8. Save it as UTF-8, or give --encoding latin-1 or utf-16."
            elif "sniffing" in cause:
                cause = "it has mixed line ends or an unclosed quote. Save it again as CSV."
            raise ValueError(f"Can't read {str(self.path)!r}: {cause}") from error

    def _open(self) -> Relation:
        if self.is_parquet:
            self._check_same_columns([pq.read_schema(file).names for file in self.files])
            paths = [glob.escape(str(file)) for file in self.files]
            # Without union_by_name, every file is cast to the types of the first: 1.6 becomes 2.
            rows = self.connection.read_parquet(
                paths, hive_partitioning=self.path.is_dir(), union_by_name=True
            )
            return _named(rows, rows.columns)
        parts = [self._open_sheet(file) for file in self.files]
        self._check_same_columns([part.columns for part in parts])
        if len(parts) == 1:
            return parts[0]
        # As one statement: a chain of Relation.union would pass DuckDB's limit on nesting.
        order = ", ".join(map(identifier, parts[0].columns))
        selects = (f"SELECT {order} FROM ({part.sql_query()})" for part in parts)
        return self.connection.sql(" UNION ALL ".join(selects))

    def _check_same_columns(self, headers: list[list[str]]) -> None:
        for file, header in zip(self.files, headers, strict=True):
            if odd := sorted(set(headers[0]) ^ set(header)):
                raise ValueError(
                    f"{file.name!r} and {self.files[0].name!r} differ in the columns {odd}. "
                    "Keep only files with the same columns in the folder."
                )

    def _open_sheet(self, file: Path) -> Relation:
        """The rows under the header of a workbook or of delimited text."""
        if file.suffix.lower() not in _WORKBOOKS:
            return _under_header(self._read_delimited(file), file)
        sheet = pd.read_excel(file, header=None, dtype=object, na_filter=False, engine="openpyxl")
        if sheet.empty:
            raise ValueError(f"The first sheet of {str(file)!r} is empty.")
        sheet = sheet.mask(sheet.map(lambda cell: cell == "")).dropna(how="all")
        grid = pa.Table.from_pandas(sheet.astype("string"), preserve_index=False)
        rows = _under_header(self.connection.from_arrow(grid), file)
        for name, (_, cells) in zip(rows.columns, sheet.tail(len(rows)).items(), strict=True):
            if kind := _SHEET_TYPES.get(pd.api.types.infer_dtype(cells)):
                self._sheet_types[name] = kind
        return rows

    def _read_delimited(self, file: Path) -> Relation:
        """All lines as rows of text, titles and header included."""
        source = (
            f"{literal(glob.escape(str(file)))}, encoding={literal(self.encoding)}, header=false, "
            "all_varchar=true, quote='\"', escape='\"', comment='', hive_partitioning=false"
        )
        # A strict look gets past titles, and a lenient one past stray lines among the rows.
        looks: list[tuple[int, str]] = []
        for lenient in (True, False):
            sniff = f"sniff_csv({source}, ignore_errors={lenient})"
            with suppress(duckdb.InvalidInputException) if looks else nullcontext():
                looks += self.connection.sql(
                    f"SELECT len(Columns), Delimiter FROM {sniff}"
                ).fetchall()
        width, separator = max(looks, key=lambda look: look[0])
        self._semicolons |= separator == ";"
        columns = {f"c{i}": "VARCHAR" for i in range(width)}
        # Left to itself DuckDB drops any first rows that differ in width from the later ones.
        # It pads them only on one thread, since cells may hold line breaks.
        return self.connection.sql(
            f"FROM read_csv({source}, sep={literal(separator)}, columns={columns}, "
            f"auto_detect=false, null_padding=true, parallel=false, allow_quoted_nulls={width > 1})"
        )

    def _without_total(self, columns: str) -> pa.Table:
        """Some columns, less a spreadsheet's closing row of sums: "Total", with gaps."""
        if self.is_parquet:
            return self.stored.select(columns).to_arrow_table()
        first, *others = map(trimmed, self.columns)
        gaps = " OR ".join(f"{cell} IS NULL" for cell in others) or "false"
        total = f"regexp_full_match(lower({first}), '(grand )?totals?:?') AND ({gaps})"
        rows = self.stored.select(f"CASE WHEN {total} THEN {first} END, {columns}").to_arrow_table()
        if label := rows.column(0)[-1].as_py():
            warnings.warn(f"The last row, {label!r}, is left out as a row of sums.", stacklevel=3)
            rows = rows.slice(0, len(rows) - 1)
        return rows.remove_column(0)

    def _conversions(self, rows: pa.Table, text: Iterable[str]) -> dict[str, str]:
        codes = {self.column(name) for name in text}
        sample = self.connection.from_arrow(rows)
        types = dict(zip(sample.columns, map(str, sample.types), strict=True))
        texts = [name for name, kind in types.items() if kind == "VARCHAR" or name in codes]
        distinct = {name: _distinct(sample, name) for name in texts}
        # A file that stores numbers as numbers means its strings of digits as labels.
        declared = set(types.values()) != {"VARCHAR"}
        open_to_typing = {
            name: cells
            for name, cells in distinct.items()
            if name not in codes and not (declared and cells.str.isdigit().all())
        }
        formats = find_formats(open_to_typing, self.decimal, doubt=self._semicolons)
        sql = {}
        for name, kind in types.items():
            if name in formats:
                sql[name] = conversion(name, formats[name])
            elif name in codes and distinct[name].str.fullmatch(r"\d+\.0").all():
                # Whole-number codes that a blank turned into floats before they were saved.
                sql[name] = rf"regexp_replace({trimmed(name)}, '\.0$', '')"
            elif name in distinct and kind not in ("DOUBLE", "FLOAT"):
                sql[name] = trimmed(name)
            elif kind.startswith("DECIMAL"):
                sql[name] = f"CAST({identifier(name)} AS DOUBLE)"
            else:
                sql[name] = identifier(name)
        return sql


def read_table(
    path: str | PathLike[str],
    text: Iterable[str] = (),
    *,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a CSV file, a Parquet file, a workbook or a folder of them into memory.

    A column becomes numeric when every cell is a number (``"$60,000.00 "`` and ``1.234,5`` are)
    or a mark such as ``NA``. The columns named in ``text`` stay text, so that codes keep their
    zeros. See :class:`TableFile` for the other arguments.
    """
    return TableFile(path, decimal=decimal, encoding=encoding).read(text)


def _list_files(path: Path) -> list[Path]:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    if not path.is_dir():
        if path.stat().st_size == 0:
            raise ValueError(f"{str(path)!r} is empty.")
        if path.suffix.lower() in (".xls", ".ods", ".zip"):
            raise ValueError(f"Can't read {str(path)!r}. Save its table as .csv or .xlsx.")
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and file.suffix.lower() in _PARQUET + _TEXT
        and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
    ]
    if len({file.suffix.lower() in _PARQUET for file in files}) != 1:
        raise ValueError(f"The folder {str(path)!r} must hold either CSV or Parquet files.")
    return files


def _under_header(grid: Relation, file: Path) -> Relation:
    """The filled rows below the header, under its names."""
    filled = f"coalesce({', '.join(map(trimmed, grid.columns))}) IS NOT NULL"
    if len(grid.columns) == 1:
        # In a lone column, "" is how a blank cell is told from an empty line.
        filled += f" OR {identifier(grid.columns[0])} = ''"
    grid = grid.filter(filled)
    top = [[(c or "").strip() for c in row] for row in grid.limit(_HEADER_WITHIN).fetchall()]
    if not top:
        raise ValueError(f"{str(file)!r} is empty.")
    header = _header_row(top)
    return _named(grid.limit(2**62, offset=header + 1), top[header])


def _header_row(top: list[list[str]]) -> int:
    """The first row that is more than half as full as the fullest; titles are narrower."""
    # The first cell counts as filled: pandas leaves the name of its index blank.
    filled = [1 + sum(map(bool, row[1:])) for row in top]
    return next(i for i, count in enumerate(filled) if count > max(filled) / 2)


def _named(rows: Relation, header: list[str]) -> Relation:
    names = [name.strip() or f"column{i + 1}" for i, name in enumerate(header)]
    folded = [name.lower() for name in names]
    if repeated := [name for name in names if folded.count(name.lower()) > 1]:
        raise ValueError(f"The header repeats the names {repeated}. Give each column its own.")
    return _select(rows, dict(zip(names, map(identifier, rows.columns), strict=True)))


def _select(rows: Relation, sql: dict[str, str]) -> Relation:
    return rows.select(", ".join(f"{value} AS {identifier(name)}" for name, value in sql.items()))


def _distinct(rows: Relation, name: str) -> pd.Series:
    cells = rows.select(identifier(name)).distinct().select(trimmed(name)).to_arrow_table()
    return cells.column(0).drop_null().sort().to_pandas().astype("str")
