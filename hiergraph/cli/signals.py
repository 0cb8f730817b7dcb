"""Ctrl-C and a request to terminate end a command the same way, wherever they land."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_REPEAT_SECONDS = 0.05


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Unwind the block on SIGINT or SIGTERM, so that scratch files go, and exit with status 130.

    A library may turn a KeyboardInterrupt into an error of its own, or drop it. So the signal is
    recorded, and repeated until the block has ended.
    """
    signalled, ended = False, threading.Event()

    def stop(*_: object) -> None:
        nonlocal signalled
        signalled = True
        # While an exception is being handled, another would cut the cleaning up short.
        if sys.exception() is None and not ended.is_set():
            raise KeyboardInterrupt

    def repeat() -> None:
        while not ended.wait(_REPEAT_SECONDS):
            if signalled:
                _thread.interrupt_main(signal.SIGTERM)

    repeater = threading.Thread(target=repeat, daemon=True)
    repeater.start()
    # A shell starts background jobs with SIGINT ignored, and so it must stay.
    heeded = [signal.SIGINT] if signal.getsignal(signal.SIGINT) != signal.SIG_IGN else []
    earlier = {number: signal.signal(number, stop) for number in [*heeded, signal.SIGTERM]}
    try:
        yield
    finally:
        ended.set()
        repeater.join()
        for number, handler in earlier.items():
            signal.signal(number, handler)
        if signalled:
            sys.exit(130)
