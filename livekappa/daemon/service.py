"""The daemon: starts its threads, and sees to it that they end together."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import zmq

from livekappa.calibration import warmup
from livekappa.calibration.result import Result
from livekappa.daemon.acquisition import StreamChanged
from livekappa.daemon.chain import Chain
from livekappa.daemon.commands import Commands
from livekappa.daemon.config import Config
from livekappa.daemon.control import ControlServer
from livekappa.daemon.messages import Status, Update
from livekappa.daemon.outlet import Outlet
from livekappa.daemon.publisher import Publisher
from livekappa.daemon.recorder import unused
from livekappa.drivers.source import Source
from livekappa.errors import InputError

_POLL_S = 0.05
_CLOSE_SOURCE_S = 5.0


class Daemon:
    """Calibrates a source and publishes the results, in threads of this process.

    Entering a `with` block starts it and waits until the source is open. Leaving the block stops it, and raises
    whatever made it fail. The sockets stay open until then, even if the source has ended.
    """

    def __init__(
        self, config: Config | Mapping[str, Any], *, duration_s: float | None = None, source: Source | None = None
    ) -> None:
        """`config` may be a dict of tables. A `source` takes the place of the one that they describe."""
        self.config = config if isinstance(config, Config) else Config.parse(config)
        self.run_id = secrets.token_hex(8)
        self.chain: Chain | None = None
        self.error: Exception | None = None
        self.source_ended = False
        self._duration_s = duration_s
        self._source = source or self.config.make_source()
        self._record_path = unused(Path(self.config.record.path)) if self.config.record.path else None
        self._starting = None if warmup.kernels_are_cached() else "compiling kernels, which happens only once"
        self._opened, self._halt, self._ended = threading.Event(), threading.Event(), threading.Event()
        self.is_hurrying = self._is_compiled = self._is_releasing = self._closing = False
        self._threads: dict[str, threading.Thread] = {}
        self._context = zmq.Context()
        with ExitStack() as on_failure:
            on_failure.callback(self._context.destroy, linger=0)
            publisher = Publisher(self._context, self.config.publish.endpoint)
            self._control = ControlServer(self._context, self.config.publish)
            on_failure.pop_all()
        self.endpoint, self.control_endpoint = publisher.endpoint, self._control.endpoint
        self.outlet = Outlet(publisher, self.run_id, self.status, self._log)
        self._commands = Commands(self)

    @property
    def is_stopping(self) -> bool:
        return self._halt.is_set()

    def start(self) -> None:
        """Returns at once. Until the source is open, the status says `starting`."""
        self._spawn("publisher", self.outlet.run)
        self._spawn("control", lambda: self._control.run(self._commands.execute))
        self._spawn("acquisition", self._acquire)
        self._spawn("supervisor", self._supervise)

    def stop(self) -> None:
        """Ask the daemon to end now, without a last fit."""
        self.is_hurrying = True
        self._halt.set()
        self._opened.set()
        if self.chain:
            self.chain.analysis.stop()

    def wait(self, timeout_s: float | None = None) -> bool:
        """Wait for the run to end, by itself, by a command or by failing. Returns whether it has."""
        return self._ended.wait(timeout_s)

    def close(self, timeout_s: float = 30.0) -> bool:
        """Stop, and close the sockets. Returns whether every thread ended in time."""
        self.stop()
        # A stage that is being driven takes a while to ramp to rest, and must not be left half-way.
        if not self.wait(timeout_s) and (self._is_releasing or getattr(self.config.source, "drive", None)):
            self._threads["acquisition"].join(_CLOSE_SOURCE_S)
        self._commands.finish_writing()
        if self.chain and self.chain.recording:
            self.chain.recording.stop()  # a slow disk is waited for, rather than losing samples
        self._closing = True
        self._control.close()
        self.outlet.close()
        for name in ("control", "publisher"):
            self._threads[name].join(max(timeout_s / 4, 2 * _POLL_S))
        if not any(self._threads[name].is_alive() for name in ("control", "publisher")):
            self._context.term()
        self._threads["supervisor"].join(_POLL_S)
        return not any(thread.is_alive() for thread in list(self._threads.values()))

    def __enter__(self) -> Self:
        self.start()
        while not self._opened.wait(_POLL_S):
            pass
        if self.error:
            self.__exit__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
        if self.error:
            raise self.error

    def drain(self) -> Update:
        """The latest results and status, and the events since the last call, without a socket."""
        return self.outlet.drain()

    def status(self) -> Status:
        fields: dict[str, Any] = {"source_state": "starting", "message": self._starting}
        if chain := self.chain:
            acquisition, recording = chain.acquisition, chain.recording
            fields = chain.counts() | {
                "source_state": acquisition.state,
                "message": acquisition.problem or acquisition.doubt,
                "notes": acquisition.stream.notes,
                "sample_rate_hz": float(acquisition.stream.sample_rate_hz),
                "channels": chain.analysis.channels,
                "frozen": self.outlet.frozen,
                "recording": str(recording.path) if recording and recording.is_active else None,
                "recording_error": recording and recording.error,
            }
        if self._ended.is_set() or self._closing:
            fields |= {"source_state": "ended", "message": self.error and str(self.error)}
        return Status(run=self.run_id, time=time.time(), source=self.config.kind, **fields)

    def _spawn(self, name: str, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=self._guard, args=(name, work), name=f"livekappa {name}", daemon=True)
        thread.start()
        self._threads[name] = thread

    def _guard(self, name: str, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self.error = self.error or error
            foreseen = isinstance(error, InputError | StreamChanged)
            self.outlet.announce("failure", str(error) if foreseen else f"{name} failed: {error!r}")
            self.stop()

    def _acquire(self) -> None:
        warmup.compile_kernels()
        self._is_compiled = True
        if self.is_stopping:
            return
        with closing(self._source):
            chain = Chain(self._source, self.config.setup, self.config.buffer.size_mb, self.outlet)
            if self._record_path:
                chain.record(self._record_path)
            for note in chain.acquisition.stream.notes:
                self.outlet.announce("notice", note)
            self._spawn("averager", chain.analysis.average)
            self._spawn("fitter", chain.analysis.fit)
            self.chain, self.outlet.acquisition = chain, chain.acquisition
            self._opened.set()
            try:
                self.source_ended = chain.acquisition.run(chain.ring, self._halt)
            finally:
                self._is_releasing = True
                chain.ring.close()
                chain.acquisition.end()
        self._halt.set()

    def _supervise(self) -> None:
        self._opened.wait()
        deadline = time.monotonic() + (self._duration_s or float("inf"))
        while not self._halt.wait(min(4 * _POLL_S, deadline - time.monotonic())) and time.monotonic() < deadline:
            if self.chain and self.chain.recording:
                self.chain.recording.check()
        self._halt.set()
        self._guard("the last fit", self._wind_down)
        if self.chain and self.chain.recording:
            self.chain.recording.stop()
        self._ended.set()

    def _wind_down(self) -> None:
        if self._is_compiled:  # the compiler cannot be interrupted, and holds nothing that needs releasing
            self._threads["acquisition"].join(_CLOSE_SOURCE_S)
        if not (chain := self.chain):
            return
        chain.ring.close()
        for name in ("averager", "fitter"):
            self._threads[name].join()
        if not self.is_hurrying and (chain.acquisition.next_sample or self.source_ended):
            results = chain.analysis.finish()
            if self.source_ended and not any(result.fit.averages for result in results):
                raise InputError(_why_no_segment(chain))

    def _log(self, result: Result) -> None:
        if self.chain and self.chain.recording:
            self.chain.recording.log(result)


def _why_no_segment(chain: Chain) -> str:
    counts = chain.counts()
    return (
        f"the source ended without one whole segment to average: {counts['samples']} samples were usable, and "
        f"{counts['lost_samples']} were NaN or lost, in {counts['gaps']} gaps"
    )
