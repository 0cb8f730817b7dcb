"""Notes and progress. They go to standard error, which leaves standard output to results."""

import sys
from collections.abc import Iterable, Sequence

lazy from rich.console import Console
lazy from rich.progress import track


def say(text: str) -> None:
    print(text, file=sys.stderr)


def note(text: str) -> None:
    say(f"Note: {' '.join(text.split())}")


def progress[T](steps: Sequence[T], description: str) -> Iterable[T]:
    """Yield ``steps`` under a progress bar."""
    return track(steps, description, console=Console(stderr=True))
