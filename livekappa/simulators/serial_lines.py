"""The device's end of a serial line: a pseudo-terminal, or where there are none (Windows), a socket on loopback."""

import os
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from select import select
from typing import Protocol

from livekappa.errors import InputError


class Line(Protocol):
    port: str  # what the `port` setting should be; it stays the same when the line is plugged in again

    def plug(self) -> None: ...

    def unplug(self) -> None: ...

    def exchange(self, outgoing: bytes, timeout_s: float) -> tuple[int, bytes]:
        """Wait until bytes can go either way; return how many of `outgoing` went, and what came in."""


if sys.platform != "win32":
    import tty

    class TerminalLine:
        def __init__(self) -> None:
            self._link = Path(tempfile.gettempdir()) / f"livekappa-tty-{os.urandom(4).hex()}"
            self.port = str(self._link)
            self._ends: tuple[int, ...] = ()

        def plug(self) -> None:
            # Holding the host's end open too keeps the terminal raw, and alive between the host's visits.
            device_end, host_end = self._ends = os.openpty()
            tty.setraw(host_end)
            os.set_blocking(device_end, False)
            self._link.symlink_to(os.ttyname(host_end))

        def unplug(self) -> None:
            self._link.unlink(missing_ok=True)
            for end in self._ends:
                os.close(end)
            self._ends = ()

        def exchange(self, outgoing: bytes, timeout_s: float) -> tuple[int, bytes]:
            end, sent = self._ends[0], 0
            readable, writable, _ = select([end], [end] if outgoing else [], [], timeout_s)
            with suppress(BlockingIOError):
                sent = os.write(end, outgoing) if writable else 0
            return sent, os.read(end, 4096) if readable else b""


class SocketLine:
    def __init__(self, number: int = 0) -> None:
        self._number = number
        self._sockets: list[socket.socket] = []  # the listener, then the host's connection if there is one

    def plug(self) -> None:
        try:
            self._sockets = [socket.create_server(("127.0.0.1", self._number))]
        except OSError:
            raise InputError(f"cannot listen on port {self._number}; is it in use?") from None
        self._number = self._sockets[0].getsockname()[1]
        self.port = f"socket://127.0.0.1:{self._number}"

    def unplug(self) -> None:
        while self._sockets:
            self._sockets.pop().close()

    def exchange(self, outgoing: bytes, timeout_s: float) -> tuple[int, bytes]:
        if len(self._sockets) == 1:
            if select(self._sockets, [], [], timeout_s)[0]:
                self._sockets.append(self._sockets[0].accept()[0])
                self._sockets[1].setblocking(False)
                self._sockets[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            return len(outgoing), b""  # nobody was listening
        host = self._sockets[1]
        readable, writable, _ = select([host], [host] if outgoing else [], [], timeout_s)
        with suppress(ConnectionError):
            incoming = host.recv(4096) if readable else b""
            if incoming or not readable:
                return host.send(outgoing) if writable and not incoming else 0, incoming
        self._sockets.pop().close()
        return 0, b""


def default_line() -> Line:
    if sys.platform == "win32":
        return SocketLine()
    else:  # noqa: RET505 (type checkers follow the platform only through an else)
        return TerminalLine()
