"""Write files so that a failed or interrupted run leaves earlier ones as they were."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

TABLES = (".csv", ".tsv", ".parquet", ".xlsx")


@contextmanager
def staged_folder(folder: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch folder whose files move into ``folder`` if the block succeeds.

    Enter it before the long work: a folder that can't be written then fails at once.
    """
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # On the same file system as the destination, where a rename is atomic.
        scratch = TemporaryDirectory(dir=folder, prefix=".hiergraph-")
    except OSError as error:
        raise OSError(f"Can't write to the folder {str(folder)!r}: {error.strerror}.") from error
    with scratch as name:
        yield Path(name)
        for file in Path(name).iterdir():
            _refuse_folder(folder / file.name)
        try:
            _move_files(Path(name), folder)
        except KeyboardInterrupt:
            # The work is done. Stopping now would leave new files beside old ones.
            _move_files(Path(name), folder)
            raise


@contextmanager
def staged_file(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` if the block succeeds."""
    path = Path(path)
    _refuse_folder(path)
    with staged_folder(path.parent) as scratch:
        yield scratch / path.name


def _refuse_folder(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder, so no file can take that name.")


def _move_files(source: Path, folder: Path) -> None:
    for file in source.iterdir():
        file.replace(folder / file.name)
