"""Ctrl-C and a request to terminate end a command the same way, wherever they land."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_RETRY_SECONDS = 0.05


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Unwind the block on SIGINT or SIGTERM, so that scratch files go, and exit with status 130."""
    signalled = False
    earlier = {}

    def stop(*_: object) -> None:
        nonlocal signalled
        if not signalled and sys.platform != "win32":
            # An interrupt is lost if it lands in a finalizer, or in a library that drops it.
            earlier[signal.SIGALRM] = signal.signal(signal.SIGALRM, stop)
            signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS, _RETRY_SECONDS)
        signalled = True
        # While an exception is being handled, another would cut the cleaning up short.
        if sys.exception() is None:
            raise KeyboardInterrupt

    earlier[signal.SIGTERM] = signal.signal(signal.SIGTERM, stop)
    # A shell starts background jobs with SIGINT ignored, and so it must stay.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        earlier[signal.SIGINT] = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        if signalled and sys.platform != "win32":
            signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in earlier.items():
            signal.signal(number, handler)
        # Also where a library has turned the interrupt into an error of its own.
        if signalled:
            sys.exit(130)
