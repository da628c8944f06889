"""The thread that owns the results socket. The other threads hand it results and events."""

import itertools
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import msgspec
import zmq

from livekappa.calibration.result import Result
from livekappa.daemon.acquisition import Acquisition
from livekappa.daemon.bulletin import Bulletin
from livekappa.daemon.messages import STATUS_INTERVAL_S, Event, Status, Update
from livekappa.daemon.publisher import Publisher

_TICK_S = 0.1
_EVENTS_PER_SECOND = 20  # of each kind that a source can cause without limit; the status still counts every gap
_THROTTLED = ("gap", "notice")
_EVENTS_KEPT = 1000


class Outlet:
    """Publishes results, events and a regular status. One thread calls `run`, and any thread the rest."""

    def __init__(self, publisher: Publisher, run: str, status: Callable[[], Status], log: Callable[[Result], None]):
        self.acquisition: Acquisition | None = None  # set while the source is being read
        self.latest: dict[str, Result] = {}
        self._publisher, self._run, self._status, self._log = publisher, run, status, log
        self._bulletin = Bulletin(run)
        self._jobs: deque[Callable[[], None]] = deque()
        self._bell, self._button = socket.socketpair()  # wakes the poll, on every platform
        self._button.setblocking(False)
        self._closing = False
        self._closed = threading.Event()
        self._status_numbers, self._event_numbers = itertools.count(1), itertools.count(1)
        self._last_status: Status | None = None
        self._events: deque[Event] = deque(maxlen=_EVENTS_KEPT)
        self._second, self._announced = 0, Counter[str]()
        self._was_silent = False

    @property
    def frozen(self) -> bool:
        return self._bulletin.frozen

    def announce(self, kind: str, message: str, channel: str | None = None, sample: int | None = None) -> None:
        if kind in _THROTTLED:
            if (second := int(time.monotonic())) != self._second:
                self._second, self._announced = second, Counter()
            self._announced[kind] += 1
            if self._announced[kind] > _EVENTS_PER_SECOND:
                return
        self._submit(partial(self._send_event, time.time(), kind, message, channel, sample))

    def publish(self, results: list[Result], acquisition: Acquisition) -> None:
        """Returns once they are sent, so that the caller's next work cannot keep this thread from the interpreter."""
        self._call(lambda: self._send(self._bulletin.accept(results, acquisition)))

    def forget_results(self) -> None:
        """Withdraw the latest results from late joiners, unless they are frozen."""
        self._call(self._forget)

    def freeze(self) -> None:
        self._call(self._freeze)

    def resume(self) -> None:
        self._call(self._resume)

    def drain(self) -> Update:
        """The latest results and status, and the events since the last call."""
        events = [self._events.popleft() for _ in range(len(self._events))]
        return Update(dict(self.latest), self._status(), events)

    def close(self) -> None:
        """Have `run` send what is waiting and a last status, and return."""
        self._closing = True
        self._submit(self._send_status)

    def run(self) -> None:
        poller = zmq.Poller()
        poller.register(self._publisher.socket, zmq.POLLIN)
        poller.register(self._bell.fileno(), zmq.POLLIN)
        try:
            while self._jobs or not self._closing:
                if self._bell.fileno() in dict(poller.poll(int(1000 * _TICK_S))):
                    self._bell.recv(4096)
                self._publisher.greet_subscribers()
                for _ in range(len(self._jobs)):
                    self._jobs.popleft()()
                self._watch()
        finally:
            self._closed.set()
            for closable in (self._publisher, self._bell, self._button):
                closable.close()

    def _submit(self, job: Callable[[], None]) -> None:
        self._jobs.append(job)
        with suppress(OSError):  # full, so that it is ringing already, or closed
            self._button.send(b"!")

    def _call(self, job: Callable[[], None]) -> None:
        done = threading.Event()
        self._jobs.append(job)
        self._submit(done.set)
        while not (done.wait(_TICK_S) or self._closed.is_set()):
            pass

    def _watch(self) -> None:
        if acquisition := self.acquisition:
            if acquisition.is_silent and not self._was_silent:
                self._was_silent = True
                self.announce("silent", acquisition.problem or "the source is silent")
            elif self._was_silent and acquisition.state == "streaming":
                self._was_silent = False
                self.announce("notice", "samples are arriving again")
            self._send(self._bulletin.reconsider(acquisition))
        last, status = self._last_status, self._status()
        if not last or _headline(last) != _headline(status) or not 0 <= status.time - last.time < STATUS_INTERVAL_S:
            self._send_status()

    def _send(self, results: Iterable[Result]) -> None:
        for result in results:
            self._publisher.publish(result)
            self.latest[result.channel] = result
            self._log(result)

    def _send_status(self) -> None:
        self._last_status = msgspec.structs.replace(self._status(), seq=next(self._status_numbers))
        self._publisher.publish(self._last_status)

    def _send_event(self, when: float, kind: str, message: str, channel: str | None, sample: int | None) -> None:
        seq, sample = next(self._event_numbers), None if sample is None else int(sample)
        event = Event(run=self._run, seq=seq, time=when, kind=kind, message=message, channel=channel, sample=sample)
        self._events.append(event)
        self._publisher.publish(event)

    def _forget(self) -> None:
        if not self.frozen:
            self._bulletin.forget()
            self._publisher.forget_results()
            self.latest.clear()

    def _freeze(self) -> None:
        self._bulletin.freeze()
        self._watch()

    def _resume(self) -> None:
        self._bulletin.frozen = False
        self._forget()


def _headline(status: Status) -> tuple[object, ...]:
    """What subscribers should learn of at once."""
    return status.source_state, status.frozen, status.recording, status.recording_error
