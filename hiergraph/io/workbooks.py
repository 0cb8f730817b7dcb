"""The table in a workbook, and the sheet that holds it."""

import re
import warnings
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyRelation as Relation
lazy from openpyxl import load_workbook

from hiergraph.core.names import folded, match_column
from hiergraph.io import grids

_TYPES = {
    **dict.fromkeys(["integer", "floating", "mixed-integer-float"], "DOUBLE"),
    **{"datetime": "TIMESTAMP", "boolean": "BOOLEAN"},
}


def read_workbook(
    connection: duckdb.DuckDBPyConnection, file: Path, having: Sequence[str]
) -> tuple[Relation, dict[str, str]]:
    """A sheet's rows as text, and the SQL type of each column of numbers, dates or booleans."""
    with closing(load_workbook(file, read_only=True, data_only=True)) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        sheet = _cells(
            sheets[_choose(sheets, file, having) if len(sheets) > 1 else next(iter(sheets))]
        )
    if sheet.empty:
        raise ValueError(f"{str(file)!r} is empty.")
    grid = pa.Table.from_pandas(sheet.astype("string"), preserve_index=False)
    with_total = grids.under_header(connection.from_arrow(grid), file)
    rows = grids.without_total(with_total)
    body = sheet.tail(len(with_total)).head(len(rows))
    kinds = (pd.api.types.infer_dtype(cells) for _, cells in body.items())
    return rows, {n: _TYPES[k] for n, k in zip(rows.columns, kinds, strict=True) if k in _TYPES}


def _cells(sheet: Any, n_rows: int | None = None) -> pd.DataFrame:
    """The sheet's filled rows and columns."""
    sheet.reset_dimensions()  # Some programs write wrong ones.
    rows = [dict(enumerate(map(_value, row))) for row in islice(sheet.rows, n_rows)]
    return pd.DataFrame(rows, dtype=object).dropna(how="all").dropna(how="all", axis=1)


def _value(cell: Any) -> Any:
    value = cell.value
    if value is None or cell.data_type == "e" or not str(value).strip():
        return None
    if cell.data_type != "n" or value % 1:
        return value
    # A format such as 000000 is how a sheet shows the zeros of a code that it holds as a number.
    padded = re.fullmatch("0{3,}", cell.number_format or "")
    return f"{int(value):0{len(padded[0])}}" if padded else int(value)


def _choose(sheets: dict[str, Any], file: Path, having: Sequence[str]) -> str:
    """The first sheet whose header has the columns ``having``; without any, the first table."""
    headers = {}
    for name, sheet in sheets.items():
        top = _cells(sheet, grids.HEADER_WITHIN).astype("string").fillna("").values.tolist()
        if top and (row := grids.header_row(top)) < len(top) - 1:
            headers[name] = [cell.strip() for cell in top[row] if cell]
    if not headers:
        return next(iter(sheets))
    absent = {
        name: [column for column in having if folded(column) not in map(folded, header)]
        for name, header in headers.items()
    }
    if not (fitting := [name for name in headers if not absent[name]]):
        nearest = min(headers, key=lambda name: (len(absent[name]), -len(headers[name])))
        try:
            match_column(absent[nearest][0], headers[nearest])
        except ValueError as error:
            raise ValueError(
                f"None of the sheets {list(sheets)} of {file.name!r} has the columns "
                f"{list(having)}. In {nearest!r}: {error}"
            ) from None
    # A cover or a page of notes is one column of text.
    chosen, *others = [name for name in fitting if len(headers[name]) > 1] or fitting
    if others:
        warnings.warn(
            f"Of {file.name!r}, the sheet {chosen!r} is read, and not {others}. To read another, "
            "move it to the front.",
            stacklevel=2,
        )
    return chosen
