"""Write files so that a failed or interrupted run leaves earlier ones as they were."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

TABLES = (".csv", ".tsv", ".parquet", ".xlsx")
_SCRATCH = ".hiergraph-"
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG)


def check_outputs(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse an output that would replace another named file, or be read as input next time."""
    taken = [path.resolve() for path in inputs if path]
    for path in (path.resolve() for path in outputs if path):
        if path in taken:
            raise ValueError(
                f"{path.name!r} is named twice and would be lost. Choose another name."
            )
        if path.suffix.lower() in TABLES and set(path.parents) & set(taken):
            raise ValueError(
                f"{path.name!r} would join the folder that is being read. Write it somewhere else."
            )
        taken.append(path)


@contextmanager
def writing(what: str) -> Iterator[None]:
    """Report a full disk or the like, however a library puts it, as a failure to write ``what``."""
    try:
        yield
    except Exception as error:
        reasons = [reason for reason in map(os.strerror, _UNWRITABLE) if reason in str(error)]
        if not reasons or str(error).startswith("Can't write"):
            raise
        raise OSError(f"Can't write {what}: {reasons[0]}.") from error


def _final_name(path: Path) -> str:
    """``path``, quoted, as it will be once it has left its scratch folders."""
    return repr(str(Path(*(part for part in path.parts if not part.startswith(_SCRATCH)))))


@contextmanager
def staged_folder(folder: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch folder whose files move into ``folder`` if the block succeeds.

    Enter it before the long work: a folder that can't be written then fails at once.
    """
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # On the same file system as the destination, where a rename is atomic.
        scratch = TemporaryDirectory(dir=folder, prefix=_SCRATCH)
    except OSError as error:
        raise OSError(
            f"Can't write to the folder {_final_name(folder)}: {error.strerror}."
        ) from error
    try:
        staged = folder / Path(scratch.name).name
        with writing(f"to the folder {_final_name(folder)}"):
            yield staged
        for file in staged.iterdir():
            _refuse_folder(folder / file.name)
        # The work is done. Stopping now would leave new files beside old ones.
        _uninterrupted(lambda: _move_files(staged, folder))
    finally:
        _uninterrupted(scratch.cleanup)


@contextmanager
def staged_file(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` if the block succeeds."""
    path = Path(path)
    _refuse_folder(path)
    with staged_folder(path.parent) as scratch, writing(_final_name(path)):
        yield scratch / path.name


def _uninterrupted(step: Callable[[], None]) -> None:
    """Take ``step`` to its end even if Ctrl-C lands in it."""
    try:
        step()
    except KeyboardInterrupt:
        step()
        raise


def _refuse_folder(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder, so no file can take that name.")


def _move_files(source: Path, folder: Path) -> None:
    for file in source.iterdir():
        file.replace(folder / file.name)
