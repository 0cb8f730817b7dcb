"""A progress bar that appears only if the work takes long."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_PATIENCE_SECONDS = 3


@contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function to call after each step, with the name of its stage.

    Fits stop early, so the bar counts steps and has no end. It goes to a terminal's standard error.
    """
    start, bars = time.monotonic(), list[Progress]()
    with ExitStack() as stack:

        def tick(stage: str) -> None:
            if not bars and shown and time.monotonic() - start > _PATIENCE_SECONDS:
                console = Console(stderr=True)
                columns = (
                    TextColumn("{task.description}"),
                    BarColumn(),
                    TextColumn("step {task.completed}"),
                )
                seen = console.is_terminal or console.is_jupyter
                bar = Progress(
                    *columns, TimeElapsedColumn(), console=console, transient=True, disable=not seen
                )
                bars.append(stack.enter_context(bar))
                bar.add_task(stage, total=None)
            for bar in bars:
                bar.update(bar.task_ids[0], description=stage, advance=1)

        yield tick
