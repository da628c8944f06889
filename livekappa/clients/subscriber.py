"""Receiving what a daemon publishes."""

import math
import time
import warnings
from collections.abc import Generator
from typing import Self

import msgspec
import zmq

from livekappa.calibration.result import Result
from livekappa.daemon.endpoints import RESULTS_ENDPOINT
from livekappa.daemon.messages import (
    EVENT,
    RESULT,
    SPECTRUM,
    STATUS,
    Event,
    SpectrumHeader,
    Status,
    Update,
    attach_curves,
)
from livekappa.daemon.sockets import connect
from livekappa.errors import unknown

Message = Result | Status | Event

_QUEUE_LENGTH = 500
_POLL_S = 0.2  # on Windows, Ctrl-C does not interrupt a poll
_SUPERSEDED_S = 1.0


class Subscriber:
    """A connection to a daemon that survives its restarts, and delivers no message twice. For one thread."""

    def __init__(self, endpoint: str = RESULTS_ENDPOINT, *, curves: bool = True) -> None:
        self.endpoint = endpoint
        self._curves = curves
        self._socket = self._connect()
        self._last_seen: dict[bytes, tuple[str | None, int]] = {}
        self._spectra: dict[str, tuple[SpectrumHeader, list[bytes]]] = {}

    def receive(self, timeout_s: float = 0.0) -> list[Message]:
        """Every message that has arrived, in order, after waiting up to `timeout_s` for the first."""
        self._socket.poll(math.ceil(1000 * timeout_s))
        received: list[list[bytes]] = []
        while len(received) < _QUEUE_LENGTH and self._socket.poll(0):
            received.append(self._socket.recv_multipart())
        if len(received) == _QUEUE_LENGTH:
            # A full queue turns the newest messages away, so all of these are old, and more like them are on the
            # way. A new connection starts from the daemon's latest state.
            self._socket.close()
            self._socket = self._connect()
            received = [parts for parts in received if parts[0] == EVENT]
        return [message for parts in received if (message := self._decode(parts)) and self._is_new(parts[0], message)]

    def drain(self, timeout_s: float = 0.0) -> Update:
        """The newest of what has arrived, and every event. By default it does not wait."""
        messages = self.receive(timeout_s)
        statuses = [message for message in messages if isinstance(message, Status)]
        return Update(
            results={message.channel: message for message in messages if isinstance(message, Result)},
            status=statuses[-1] if statuses else None,
            events=[message for message in messages if isinstance(message, Event)],
        )

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _connect(self) -> zmq.Socket:
        socket: zmq.Socket = zmq.Context.instance().socket(zmq.SUB)
        socket.rcvhwm = 2 * _QUEUE_LENGTH  # ZeroMQ may count a queue as full from half its limit
        # One subscription for everything, so that the daemon repeats each spectrum ahead of its result.
        for topic in (b"",) if self._curves else (RESULT, STATUS, EVENT):
            socket.subscribe(topic)
        connect(socket, self.endpoint)
        return socket

    def _decode(self, parts: list[bytes]) -> Message | None:
        try:
            topic, body, *arrays = parts
            if topic.startswith(RESULT):
                return self._with_curves(msgspec.json.decode(body, type=Result))
            if topic.startswith(SPECTRUM):
                header = msgspec.json.decode(body, type=SpectrumHeader)
                self._spectra[header.channel] = header, arrays
            elif topic == STATUS:
                return msgspec.json.decode(body, type=Status)
            elif topic == EVENT:
                return msgspec.json.decode(body, type=Event)
        except (ValueError, msgspec.DecodeError) as error:
            warnings.warn(f"skipping messages from {self.endpoint} that cannot be read: {error}", stacklevel=1)
        return None

    def _with_curves(self, result: Result) -> Result | None:
        if self._curves:
            header, arrays = self._spectra.pop(result.channel, (None, []))
            if header is None or (header.run, header.seq) != (result.run, result.seq):
                return None  # joined between the two messages, and the daemon is about to repeat both
            attach_curves(result, header, arrays)
        return result

    def _is_new(self, topic: bytes, message: Message) -> bool:
        run, seq = self._last_seen.get(topic, (None, -1))
        if message.run == run and (message.seq or 0) <= seq:
            return False
        self._last_seen[topic] = message.run, message.seq or 0
        return True


def subscribe(
    endpoint: str = RESULTS_ENDPOINT,
    *,
    channel: str | None = None,
    timeout_s: float | None = None,
    until_ended: bool = False,
    curves: bool = True,
) -> Generator[Result, None, None]:
    """A daemon's results as they come, starting with its latest, for one channel or all.

    It waits for a daemon to start or restart, unless `until_ended` is set, and raises `TimeoutError` once `timeout_s`
    passes without a result. A loop that falls more than a second behind skips ahead to recent results.
    """
    return _results(Subscriber(endpoint, curves=curves), channel, timeout_s, until_ended)


def _results(
    subscriber: Subscriber, channel: str | None, timeout_s: float | None, until_ended: bool
) -> Generator[Result, None, None]:
    patience_s = math.inf if timeout_s is None else timeout_s
    deadline = time.monotonic() + patience_s
    waiting: list[Result] = []
    ended = False
    with subscriber:
        while waiting or not ended:
            for message in subscriber.receive(0 if waiting else min(_POLL_S, patience_s)):
                if isinstance(message, Result) and channel in (None, message.channel):
                    waiting.append(message)
                elif isinstance(message, Status):
                    if channel is not None and message.channels and channel not in message.channels:
                        raise unknown("channel", channel, message.channels)
                    ended |= until_ended and message.source_state == "ended"
            if waiting := _recent(waiting):
                yield waiting.pop(0)
                deadline = time.monotonic() + patience_s
            elif not ended and time.monotonic() > deadline:
                raise TimeoutError(f"no result from {subscriber.endpoint} for {patience_s:g} s")


def _recent(results: list[Result]) -> list[Result]:
    """The results, less those that a much later one for the same channel has superseded."""
    newest = {result.channel: result for result in results}
    return [result for result in results if not _supersedes(newest[result.channel], result)]


def _supersedes(newer: Result, older: Result) -> bool:
    if newer is not older and (newer.frozen or any(reason.code == "stale" for reason in newer.reasons)):
        return True
    return (newer.acquired_at or math.nan) - (older.acquired_at or math.nan) > _SUPERSEDED_S or newer.run != older.run
