"""The ``hiergraph`` command. Each command imports its libraries when it runs."""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence

import typer

from hiergraph.cli.build import build
from hiergraph.cli.console import note, say
from hiergraph.cli.demo import demo
from hiergraph.cli.encode import apply, fit, sql
from hiergraph.cli.evaluate import evaluate
from hiergraph.cli.forecast import forecast
from hiergraph.cli.signals import stopping_on_signals

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo)
app.command()(evaluate)
app.command()(build)
app.command()(fit)
app.command()(apply)
app.command()(sql)
app.command()(forecast)


@app.callback()
def _about() -> None:
    """Features for columns with thousands of codes that hold up on rare and new codes."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. Bad input ends in one line and status 1; warnings become notes."""
    # Python would spend a fifth of a short command searching the libraries' objects for garbage.
    gc.set_threshold(100_000)
    # Not once torch is loaded: its compiler reports whatever is left uncollected as a leak.
    atexit.register(lambda: None if "torch" in sys.modules else gc.freeze())
    with warnings.catch_warnings():
        said: set[str] = set()

        def show(message: Warning | str, *_: object, **__: object) -> None:
            if str(message) not in said:
                said.add(str(message))
                note(str(message))

        warnings.showwarning = show
        try:
            with stopping_on_signals():
                app(arguments, prog_name="hiergraph")
        except (ValueError, TypeError, OSError, MemoryError) as error:
            say(f"Error: {' '.join(str(error).split()) or type(error).__name__}")
            sys.exit(1)
