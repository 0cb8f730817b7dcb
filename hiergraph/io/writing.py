"""The one writer of tables."""

import warnings
from os import PathLike
from pathlib import Path

import duckdb
import pandas as pd
from duckdb import DuckDBPyRelation as Relation
lazy from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from hiergraph.core.outputs import TABLES, staged_file

_SHEET_ROWS = 1_048_575


def write_table(table: pd.DataFrame | Relation, path: str | PathLike[str]) -> None:
    """Write a frame, without its index, or stream a DuckDB relation to a file.

    Text is written as it is; in a workbook it is marked as text, so ``=1+1`` is no formula and
    ``007`` keeps its zeros. Delimited text has no such mark, so a frame with a formula in it gives
    a warning. A failure leaves an earlier file as it was.

    Parameters
    ----------
    table : pandas.DataFrame or DuckDB relation
        The rows.
    path : str or path-like
        Its ending picks the format: ``.csv``, ``.tsv``, ``.parquet`` or ``.xlsx``.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in TABLES:
        raise ValueError(f"Can't write {str(path)!r}: end it in .csv, .tsv, .parquet or .xlsx.")
    with staged_file(path) as scratch:
        rows = duckdb.connect().from_df(table) if isinstance(table, pd.DataFrame) else table
        if suffix == ".parquet":
            rows.write_parquet(str(scratch))
        elif suffix == ".xlsx":
            _write_workbook(rows.limit(_SHEET_ROWS + 1).df(), scratch)
        else:
            rows.write_csv(str(scratch), sep="\t" if suffix == ".tsv" else ",", header=True)
            if isinstance(table, pd.DataFrame):
                _warn_of_formulas(table, Path(path).name)


def _warn_of_formulas(table: pd.DataFrame, name: str) -> None:
    """An escape such as ``'=1+1`` would be another code to every program that joins on it."""
    columns = [cells for _, cells in table.items() if cells.dtype.kind == "O"]
    texts = pd.concat([table.columns.to_series(), *columns]).drop_duplicates().astype("str")
    suspects = texts[texts.str.match(r"\s*[=+@-].")]
    if len(formulas := suspects[pd.to_numeric(suspects, errors="coerce").isna()]):
        warnings.warn(
            f"{name} holds text such as {formulas.iloc[0]!r}, which a spreadsheet would run as a "
            "formula. To open the table in one, write it as .xlsx.",
            stacklevel=3,
        )


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    remedy = "Write a .csv or .parquet file."
    if len(frame) > _SHEET_ROWS:
        raise ValueError(f"A sheet holds {_SHEET_ROWS:,} rows. {remedy}")
    for name, cells in frame.items():
        if cells.dtype.kind in "iu" and (cells.abs() >= 10**15).any():
            frame[name] = cells.astype("str")  # A sheet keeps 15 digits of a number.
        elif isinstance(cells.dtype, pd.DatetimeTZDtype):
            frame[name] = cells.astype("str").where(cells.notna())  # A sheet has no time zones.
        elif ILLEGAL_CHARACTERS_RE.search("".join(map(str, [name, *cells]))):
            raise ValueError(f"A sheet can't hold the control characters in {name!r}. {remedy}")
    with pd.ExcelWriter(path, engine="openpyxl") as workbook:
        frame.to_excel(workbook, index=False)
        for row in workbook.book.active.iter_rows():
            for cell in row:
                if isinstance(cell.value, str):
                    cell.data_type = "s"
