"""Notes and progress. They go to standard error, which leaves standard output to results."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import track

from hiergraph.core.outputs import writing


@contextmanager
def results_in_utf8() -> Iterator[None]:
    """Write standard output as files are written: whole or with an error, and in UTF-8."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        if sys.stdout.isatty():
            sys.stdout.reconfigure(errors="backslashreplace")
        else:
            # A line break inside a code must not change either.
            sys.stdout.reconfigure(encoding="utf-8", newline="")
    with writing("to standard output"):
        try:
            yield
        finally:
            _flush()


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python would try again as it exits, and print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def say(text: str) -> None:
    print(text, file=sys.stderr)


def note(text: str) -> None:
    say(f"Note: {' '.join(text.split())}")


def progress[T](steps: Sequence[T], description: str) -> Iterable[T]:
    """Yield ``steps`` under a progress bar."""
    return track(steps, description, console=Console(stderr=True))
