"""The one writer of tables."""

from os import PathLike
from pathlib import Path

import duckdb
import pandas as pd
from duckdb import DuckDBPyRelation as Relation

from hiergraph.outputs import staged_file

_SHEET_ROWS = 1_048_575


def write_table(table: pd.DataFrame | Relation, path: str | PathLike[str]) -> None:
    """Write a frame, without its index, or stream a DuckDB relation to a file.

    The name's ending picks the format: ``.csv``, ``.tsv``, ``.parquet`` or ``.xlsx``. Text is
    written as it is; in a workbook it is marked as text, so ``=1+1`` is no formula and ``007``
    keeps its zeros. A failure leaves an earlier file as it was.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise ValueError(f"Can't write {str(path)!r}: end it in .csv, .tsv, .parquet or .xlsx.")
    with staged_file(path) as scratch:
        rows = duckdb.connect().from_df(table) if isinstance(table, pd.DataFrame) else table
        if suffix == ".parquet":
            rows.write_parquet(str(scratch))
        elif suffix == ".xlsx":
            _write_workbook(rows.limit(_SHEET_ROWS + 1).df(), scratch)
        else:
            rows.write_csv(str(scratch), sep="\t" if suffix == ".tsv" else ",", header=True)


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    if len(frame) > _SHEET_ROWS:
        raise ValueError(f"A sheet holds {_SHEET_ROWS:,} rows. Write a .csv or .parquet file.")
    with pd.ExcelWriter(path, engine="openpyxl") as workbook:
        frame.to_excel(workbook, index=False)
        for row in workbook.book.active.iter_rows():
            for cell in row:
                if isinstance(cell.value, str):
                    cell.data_type = "s"
