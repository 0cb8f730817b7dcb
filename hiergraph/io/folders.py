"""Which files hold a table, and the columns that their folders' names add."""

from pathlib import Path
from urllib.parse import unquote

PARQUET = (".parquet", ".pq")
_TEXT = (".csv", ".tsv", ".txt", ".gz")
# In these tables a log says which files are live. The others hold deleted or replaced rows.
_LOGS = {
    "_delta_log": "a Delta",
    "metadata/*.metadata.json": "an Iceberg",
    ".hoodie": "a Hudi",
    "_spark_metadata": "a Spark streaming",
}
_BLANKS = ("", "__HIVE_DEFAULT_PARTITION__")


def list_files(path: Path) -> list[Path]:
    """``path`` itself or, for a folder, its CSV or Parquet files at any depth."""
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
        and file.suffix.lower() in PARQUET + _TEXT
        and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
        # Spark leaves an empty CSV file for a part with no rows.
        and not (file.name.startswith("part-") and file.stat().st_size == 0)
    ]
    _refuse_logged(path, files)
    if len({file.suffix.lower() in PARQUET for file in files}) != 1:
        raise ValueError(f"The folder {str(path)!r} must hold either CSV or Parquet files.")
    return files


def partition(file: Path, folder: Path) -> dict[str, str | None]:
    """The columns named between ``folder`` and ``file``, as by ``year=2024/``."""
    pairs = (part.partition("=") for part in file.relative_to(folder).parts[:-1])
    return {
        unquote(name): None if value in _BLANKS else unquote(value)
        for name, mark, value in pairs
        if name and mark
    }


def _refuse_logged(path: Path, files: list[Path]) -> None:
    """Raise if the folder is such a table, holds one, or is a partition of one."""
    folders = {path / inner for file in files for inner in file.relative_to(path).parents}
    above = path.resolve()
    while "=" in above.name or above.name == "data":
        folders.add(above := above.parent)
    for folder in sorted({path, *folders}):
        for log, kind in _LOGS.items():
            if any(folder.glob(log)):
                raise ValueError(
                    f"{str(folder)!r} is {kind} table, whose files may hold deleted rows. Export "
                    "its live rows to Parquet, or pass it in Python as a Spark or DuckDB frame."
                )
