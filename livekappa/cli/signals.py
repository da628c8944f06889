"""Ending a long-running command cleanly."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

# SIGBREAK is Ctrl-Break, on Windows alone.
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]


@contextmanager
def stop_signals() -> Iterator[list[int]]:
    """A list that collects Ctrl-C and SIGTERM, for a loop to poll. A handler that took a lock could deadlock."""
    received: list[int] = []
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in _STOP_SIGNALS}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
