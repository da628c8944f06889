"""The results socket. It never waits for a subscriber, and gives a late joiner the latest state at once."""

import zmq

from livekappa.calibration.result import Result
from livekappa.daemon.messages import EVENT, RESULT, SPECTRUM, Event, Status, frames, spectrum_frames
from livekappa.daemon.sockets import bind
from livekappa.errors import InputError
from livekappa.settings import MAX_CHANNELS

# Messages held for a stalled subscriber, beyond which it misses the newer ones. Room for a few full rounds.
_QUEUE_LENGTH = 8 * MAX_CHANNELS
_LINGER_MS = 200
_MAX_TOPIC_BYTES = 4096


class Publisher:
    """An XPUB socket with a cache of each topic's last message. For one thread at a time."""

    def __init__(self, context: zmq.Context, endpoint: str) -> None:
        self.socket = context.socket(zmq.XPUB)
        self.socket.setsockopt(zmq.XPUB_VERBOSE, 1)
        self.socket.sndhwm = _QUEUE_LENGTH
        self.socket.linger = _LINGER_MS
        self.socket.maxmsgsize = _MAX_TOPIC_BYTES
        self.socket.tcp_keepalive = 1  # frees the queue of a subscriber whose computer has gone
        try:
            self.endpoint = bind(self.socket, endpoint, "endpoint")
        except InputError:
            self.close()
            raise
        self._latest: dict[bytes, list[bytes]] = {}

    def publish(self, message: Result | Status | Event) -> None:
        if isinstance(message, Result):
            self._send(spectrum_frames(message))  # first, so that a result is complete when it arrives
        self._send(frames(message))

    def forget_results(self) -> None:
        """Give late joiners no result until the next is published."""
        self._latest = {
            topic: parts for topic, parts in self._latest.items() if not topic.startswith((RESULT, SPECTRUM))
        }

    def greet_subscribers(self) -> None:
        """Repeat the latest messages on whatever topics have just been subscribed to."""
        prefixes = set()
        for _ in range(_QUEUE_LENGTH):
            if not self.socket.poll(0):
                break
            if (request := self.socket.recv()).startswith(b"\x01"):
                prefixes.add(request[1:])
        for topic, parts in self._latest.items():
            if topic.startswith(tuple(prefixes)):
                self.socket.send_multipart(parts)

    def close(self) -> None:
        self.socket.close()

    def _send(self, parts: list[bytes]) -> None:
        if parts[0] != EVENT:
            self._latest.pop(parts[0], None)  # keeps the cache in the order of sending
            self._latest[parts[0]] = parts
        self.socket.send_multipart(parts)
