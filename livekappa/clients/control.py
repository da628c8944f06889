"""Sending commands to a daemon."""

import time
from pathlib import Path
from typing import Any

import msgspec
import zmq

from livekappa.daemon.endpoints import CONTROL_ENDPOINT, normalised
from livekappa.daemon.keys import key_pair, public_key
from livekappa.daemon.messages import DISK_TIMEOUT_S, Status, check_request_size
from livekappa.daemon.sockets import connect
from livekappa.errors import InputError
from livekappa.settings import checked

_POLL_MS = 100  # on Windows, Ctrl-C does not interrupt a poll


class Control:
    """Commands for a daemon. A refused one raises `InputError`, and one that gets no answer `TimeoutError`.

    Each command has its own connection, so there is nothing to close, any thread may send one, and a command that
    found no daemon is never delivered to one that starts later.
    """

    def __init__(
        self,
        endpoint: str = CONTROL_ENDPOINT,
        *,
        timeout_s: float = 5.0,
        secret_key: str | Path | None = None,
        server_key: str | Path | None = None,
    ) -> None:
        """For a daemon with keys, give this client's .key_secret file and the daemon's .key file."""
        if bool(secret_key) != bool(server_key):
            raise InputError("secret_key and server_key go together: give both or neither")
        self.endpoint = normalised(endpoint)
        self.timeout_s = timeout_s
        self._keys = (*key_pair(secret_key), public_key(server_key)) if secret_key and server_key else None

    def status(self) -> Status:
        return msgspec.convert(self.request("status"), Status)

    def reset(self, channel: str | None = None) -> None:
        """Start averaging afresh, on one channel or all."""
        self.request("reset", channel=channel)

    def set(self, channel: str | None = None, **settings: Any) -> None:
        """Change keys of `[probe]` and `[fit]`, all or none. None returns a setting to automatic or its default."""
        self.request("set", settings=settings, channel=channel)

    def freeze(self) -> None:
        """Hold the present results until `resume`."""
        self.request("freeze")

    def resume(self) -> None:
        """Calibrate again, from the samples that arrive from now on."""
        self.request("resume")

    def record(self, name: str | None = None) -> str:
        """Start recording into the daemon's recording folder. Returns the file's path there."""
        return self.request("record", name=name)["path"]

    def stop_recording(self) -> str:
        return self.request("record", stop=True)["path"]

    def save(self, seconds: float = 60.0, name: str | None = None) -> str:
        """Write the last `seconds`, or as many as the daemon still holds. Returns the file's path."""
        return self.request("save", seconds=seconds, name=name)["path"]

    def shutdown(self) -> None:
        self.request("shutdown")

    def request(self, command: str, **arguments: Any) -> dict[str, Any]:
        """Send any command, and return the whole reply."""
        # JSON would turn NaN into null, which means "automatic".
        plain = {name: checked(name, value, Any) for name, value in arguments.items()}
        request = msgspec.json.encode({"command": command, **plain})
        check_request_size(request)
        timeout_s = self.timeout_s
        if command in ("record", "save"):  # once the daemon is known to be there, allow for a slow disk
            self.request("status")
            timeout_s = max(timeout_s, DISK_TIMEOUT_S)
        socket: zmq.Socket = zmq.Context.instance().socket(zmq.REQ)
        with socket:
            if self._keys:
                socket.curve_publickey, socket.curve_secretkey, socket.curve_serverkey = self._keys
            connect(socket, self.endpoint)
            socket.send(request)
            self._await_reply(socket, time.monotonic() + timeout_s)
            reply = msgspec.json.decode(socket.recv())
        if not reply.pop("ok"):
            raise InputError(reply["error"])
        return reply

    def _await_reply(self, socket: zmq.Socket, deadline: float) -> None:
        while not socket.poll(_POLL_MS):
            if time.monotonic() > deadline:
                keys = "does it allow this key" if self._keys else "does it need keys"
                raise TimeoutError(
                    f"no answer from {self.endpoint}: is that a running daemon's control port, and {keys}?"
                )
