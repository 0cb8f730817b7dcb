"""The table in a workbook, and the sheet that holds it."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyRelation as Relation

from hiergraph.datasets import grids
from hiergraph.datasets.names import folded, match_column

_TYPES = {
    **dict.fromkeys(["integer", "floating", "mixed-integer-float"], "DOUBLE"),
    **{"datetime": "TIMESTAMP", "boolean": "BOOLEAN"},
}


def read_workbook(
    connection: duckdb.DuckDBPyConnection, file: Path, having: Sequence[str]
) -> tuple[Relation, dict[str, str]]:
    """A sheet's rows as text, and the SQL type of each column of numbers, dates or booleans."""
    with pd.ExcelFile(file, engine="openpyxl") as book:
        names = book.sheet_names
        sheet = _cells(book, names[0] if len(names) == 1 else _choose(book, file, having))
    if sheet.empty:
        raise ValueError(f"{str(file)!r} is empty.")
    grid = pa.Table.from_pandas(sheet.astype("string"), preserve_index=False)
    with_total = grids.under_header(connection.from_arrow(grid), file)
    rows = grids.without_total(with_total)
    body = sheet.tail(len(with_total)).head(len(rows))
    kinds = (pd.api.types.infer_dtype(cells) for _, cells in body.items())
    return rows, {n: _TYPES[k] for n, k in zip(rows.columns, kinds, strict=True) if k in _TYPES}


def _cells(book: pd.ExcelFile, name: str, n_rows: int | None = None) -> pd.DataFrame:
    sheet = pd.read_excel(book, name, header=None, dtype=object, na_filter=False, nrows=n_rows)
    return sheet.mask(sheet.map(lambda cell: not str(cell).strip())).dropna(how="all")


def _choose(book: pd.ExcelFile, file: Path, having: Sequence[str]) -> str:
    """The first sheet whose header has the columns ``having``; without any, the first table."""
    headers = {}
    for name in book.sheet_names:
        top = _cells(book, name, grids.HEADER_WITHIN).astype("string").fillna("").values.tolist()
        if top and (row := grids.header_row(top)) < len(top) - 1:
            headers[name] = [cell.strip() for cell in top[row] if cell]
    if not headers:
        return book.sheet_names[0]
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
                f"None of the sheets {book.sheet_names} of {file.name!r} has the columns "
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
