"""The control socket: who may connect, what a well-formed request is, and getting each reply to its sender."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import msgspec
import zmq

from livekappa.daemon.config import PublishSettings, check_nesting
from livekappa.daemon.keys import key_pair, public_key
from livekappa.daemon.messages import MAX_REQUEST_BYTES, check_request_size
from livekappa.daemon.sockets import bind
from livekappa.errors import InputError

if TYPE_CHECKING:
    from zmq.auth.thread import ThreadAuthenticator

Reply = dict[str, Any]
Execute = Callable[[dict[str, Any]], "Future[Reply]"]

_POLL_MS = 50
_LINGER_MS = 100
_QUEUE_LENGTH = 16  # for each client
_MAX_FRAME_BYTES = 16 * MAX_REQUEST_BYTES  # up to here a sender is told why; beyond, it is disconnected unread
_MAX_ERROR_LENGTH = 1000


class AllowedKeys:
    """Tells ZeroMQ's authenticator whom to admit. Without one, CURVE admits anyone who knows the server's key."""

    def __init__(self, paths: tuple[str, ...]) -> None:
        self._keys = {public_key(path) for path in paths}

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._keys


class ControlServer:
    """A ROUTER socket that answers each request with `{"ok": true, …}` or `{"ok": false, "error": …}`."""

    def __init__(self, context: zmq.Context, settings: PublishSettings) -> None:
        self._socket = context.socket(zmq.ROUTER)
        self._socket.linger = _LINGER_MS
        self._socket.maxmsgsize = _MAX_FRAME_BYTES
        self._socket.rcvhwm = self._socket.sndhwm = _QUEUE_LENGTH
        self._authenticator: ThreadAuthenticator | None = None
        self._closing = threading.Event()
        try:
            if settings.secret_key:
                self._require_keys(context, settings.secret_key, AllowedKeys(settings.allowed_keys))
            self.endpoint = bind(self._socket, settings.control, "control")
        except InputError:
            self._release()
            raise

    def run(self, execute: Execute) -> None:
        """Serve until `close`. A command that takes long holds up no other."""
        pending: list[tuple[list[bytes], Future[Reply]]] = []
        try:
            is_last_round = False
            while not is_last_round:
                is_last_round = self._closing.is_set()  # which answers a command that the daemon has waited for
                if not is_last_round and self._socket.poll(_POLL_MS):
                    *envelope, request = self._socket.recv_multipart()
                    pending.append((envelope, _start(execute, request)))
                for envelope, outcome in [entry for entry in pending if entry[1].done()]:
                    pending.remove((envelope, outcome))
                    self._socket.send_multipart([*envelope, msgspec.json.encode(_reply(outcome))])
        finally:
            self._release()

    def close(self) -> None:
        self._closing.set()

    def _require_keys(self, context: zmq.Context, secret_key: str, allowed: AllowedKeys) -> None:
        from zmq.auth.thread import ThreadAuthenticator  # brings in asyncio

        self._socket.curve_publickey, self._socket.curve_secretkey = key_pair(secret_key)
        self._socket.curve_server = True
        self._authenticator = ThreadAuthenticator(context)
        self._authenticator.configure_curve_callback(credentials_provider=allowed)
        self._authenticator.start()

    def _release(self) -> None:
        self._socket.close()
        if self._authenticator:
            self._authenticator.stop()


def _start(execute: Execute, request: bytes) -> "Future[Reply]":
    try:
        return execute(_decode(request))
    except Exception as error:  # whatever a request sets off, its sender hears of it and the daemon carries on
        refusal: Future[Reply] = Future()
        refusal.set_exception(error)
        return refusal


def _decode(request: bytes) -> dict[str, Any]:
    check_request_size(request)
    try:
        fields = msgspec.json.decode(request, type=dict[str, Any])
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(f'a request is a JSON object such as {{"command": "status"}} ({error})') from None
    check_nesting(fields)
    return fields


def _reply(outcome: "Future[Reply]") -> Reply:
    if (error := outcome.exception()) is None:
        return {"ok": True, **outcome.result()}
    message = str(error) if isinstance(error, InputError) else f"the command failed: {error!r}"
    return {"ok": False, "error": message[:_MAX_ERROR_LENGTH]}
