"""A stand-in serial device: a converter that streams a signal in real time, in any of the wire formats."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Self

from livekappa.formats.wire import WireLayout, codec_for
from livekappa.simulators.card_tasks import Signal
from livekappa.simulators.serial_lines import Line, default_line

TICK_S = 0.005
BUFFER_S = 1.0  # what the host leaves unread for longer is lost
MOST_BYTES_PER_WRITE = 2**16


class SerialDevice:
    """Runs in a thread for the length of a `with` block, at the rate of `signal`, whatever `layout` claims.

    Given a `start_command`, it sends only between that and `stop_command`.
    """

    def __init__(
        self,
        signal: Signal,
        layout: WireLayout,
        line: Line | None = None,
        start_command: str = "",
        stop_command: str = "",
    ) -> None:
        self._signal, self._layout, self._line = signal, layout, line or default_line()
        self._rows = [signal.channels.index(name) for name in layout.channels]
        self._start, self._stop = start_command.encode("latin-1"), stop_command.encode("latin-1")
        self._requests: deque[Callable[[], None]] = deque()  # carried out by the thread, which alone uses the line
        self._damage: deque[Callable[[bytes], bytes]] = deque()
        self._stalled = self._plugged = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="stand-in serial device", daemon=True)

    @property
    def port(self) -> str:
        return self._line.port

    def __enter__(self) -> Self:
        self._power_up()
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._thread.join()
        self._line.unplug()

    def damage(self, change: Callable[[bytes], bytes]) -> None:
        """Send `change` of the next few milliseconds' bytes in place of them."""
        self._damage.append(change)

    def stall(self) -> None:
        """Send nothing, while the converter runs on."""
        self._stalled = True

    def resume(self) -> None:
        self._stalled = False

    def unplug(self) -> None:
        self._requests.append(self._power_down)

    def replug(self) -> None:
        self._requests.append(self._power_up)

    def _power_up(self) -> None:
        self._line.plug()
        self._plugged, self._heard = True, b""
        self._begin(sending=not self._start)

    def _power_down(self) -> None:
        self._line.unplug()
        self._plugged = False
        self._signal.read(round(self._signal.sample_rate_hz * 0.1))  # so that a gap which is overlooked shows as a jump

    def _begin(self, sending: bool) -> None:
        self._sending, self._began_s, self._sampled = sending, time.perf_counter(), 0
        self._codec = codec_for(self._layout)
        self._unsent: deque[tuple[float, bytes]] = deque()

    def _run(self) -> None:
        while not self._closing.is_set():
            while self._requests:
                self._requests.popleft()()
            if not self._plugged:
                time.sleep(TICK_S)
                continue
            if self._sending:
                self._sample()
            self._serve(until_s=time.perf_counter() + TICK_S)

    def _sample(self) -> None:
        now_s, rate_hz = time.perf_counter(), self._signal.sample_rate_hz
        count = int(min((now_s - self._began_s) * rate_hz - self._sampled, BUFFER_S * rate_hz + 1))
        self._sampled += count
        data = self._codec.encode(self._layout.to_counts(self._signal.read(count)[self._rows]))
        if data and not self._stalled:
            data = self._damage.popleft()(data) if self._damage else data
            self._unsent += [
                (now_s, data[start : start + MOST_BYTES_PER_WRITE])
                for start in range(0, len(data), MOST_BYTES_PER_WRITE)
            ]
        while self._unsent and self._unsent[0][0] < now_s - BUFFER_S:
            self._unsent.popleft()

    def _serve(self, until_s: float) -> None:
        while True:
            sampled_s, data = self._unsent.popleft() if self._unsent else (0.0, b"")
            sent, heard = self._line.exchange(data, max(until_s - time.perf_counter(), 0))
            if sent < len(data):
                self._unsent.appendleft((sampled_s, data[sent:]))
            if heard and self._start:
                self._obey(heard)
            if not (sent and self._unsent) and time.perf_counter() >= until_s:
                return

    def _obey(self, heard: bytes) -> None:
        self._heard = self._heard[-4096:] + heard
        while (command := self._stop if self._sending else self._start) and command in self._heard:
            self._heard = self._heard.partition(command)[2]
            self._begin(sending=not self._sending)
