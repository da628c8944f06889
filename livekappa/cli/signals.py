"""Ending a long-running command cleanly."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM]
if sys.platform == "win32":
    _STOP_SIGNALS.append(signal.SIGBREAK)  # Ctrl-Break
elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup sets it
    _STOP_SIGNALS.append(signal.SIGHUP)  # the terminal has closed, and a stage still needs bringing to rest


@contextmanager
def stop_signals() -> Iterator[list[int]]:
    """A list that collects the signals to stop, for a loop to poll. A handler that took a lock could deadlock."""
    received: list[int] = []
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in _STOP_SIGNALS}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
