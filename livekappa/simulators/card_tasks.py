"""The stand-in card's two kinds of task. They run by the clock, whether or not anyone reads or writes."""

import math
import time
from collections import deque
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from livekappa.physics.arrays import Array

TIMEBASE_HZ = 20e6
ADC_STEPS = 2**15  # on each side of zero


class Signal(Protocol):
    """What is wired to a stand-in instrument, usually a `Simulator`."""

    sample_rate_hz: float
    channels: tuple[str, ...]

    def read(self, count: int) -> Array: ...

    def drive_stage(self, frequency_hz: float, amplitude_um: float) -> None: ...


class CardError(Exception):
    """A failure with NI-DAQmx's code for it."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Cycle(NamedTuple):
    """How the output swings from a moment on."""

    time_s: float
    frequency_hz: float
    amplitude_v: float


class Task:
    def __init__(self, name: str) -> None:
        self.name = name
        self.channels: list[str] = []
        self.range_v = 0.0
        self.rate_hz = 0.0
        self.buffer_size = 10_000
        self.started_s: float | None = None
        self.failure: CardError | None = None  # lasts until the task is stopped

    def ticks(self) -> int:
        """How many times the sample clock has ticked."""
        return 0 if self.started_s is None else int((time.perf_counter() - self.started_s) * self.rate_hz)

    def start(self) -> None:
        self.started_s = time.perf_counter()

    def stop(self) -> None:
        self.started_s = self.failure = None


class InputTask(Task):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.samples_read = 0

    def set_rate(self, rate_hz: float) -> None:
        self.rate_hz = TIMEBASE_HZ / math.floor(TIMEBASE_HZ / rate_hz)

    def start(self) -> None:
        super().start()
        self.samples_read = 0

    def available(self) -> int:
        if self.started_s is None:
            raise CardError(-200473, "The task is not running.")
        waiting = self.ticks() - self.samples_read
        if waiting > self.buffer_size:
            self.failure = self.failure or CardError(-200279, "The samples were overwritten before they were read.")
        if self.failure:
            raise self.failure
        return waiting

    def convert(
        self, signal: Signal, rows: list[int | None], count: int, cycles: deque[Cycle], um_per_v: float
    ) -> Array:
        """The next samples of the `rows` of `signal`, with the stage moving as the output did at their time."""
        assert self.started_s is not None
        first, pieces = self.samples_read, []
        while cycles and (due := round((cycles[0].time_s - self.started_s) * self.rate_hz)) < first + count:
            pieces.append(signal.read(max(due - self.samples_read, 0)))
            self.samples_read += pieces[-1].shape[1]
            cycle = cycles.popleft()
            signal.drive_stage(cycle.frequency_hz, cycle.amplitude_v * um_per_v)
        volts = np.hstack([*pieces, signal.read(first + count - self.samples_read)])
        self.samples_read = first + count
        volts = np.stack([np.zeros(count) if row is None else volts[row] for row in rows])
        step_v = self.range_v / ADC_STEPS
        return np.clip(np.rint(volts / step_v), -ADC_STEPS, ADC_STEPS - 1) * step_v


class OutputTask(Task):
    """Plays what was written once, and fails if that runs out. It never repeats its buffer."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.written = 0
        self.recent = np.zeros(1)  # ends with the last sample written
        self.untraced: list[Array] = []  # writes that have not yet been turned into cycles

    def set_rate(self, rate_hz: float) -> None:
        self.rate_hz = TIMEBASE_HZ / round(TIMEBASE_HZ / rate_hz)

    def generated(self) -> int:
        if self.ticks() > self.written:
            self.failure = self.failure or CardError(-200290, "The generation stopped, so as not to repeat samples.")
        if self.failure:
            raise self.failure
        return self.ticks()

    def voltage(self) -> float:
        return float(self.recent[-1 - max(self.written - self.ticks(), 0)])

    def write(self, volts: Array) -> None:
        queued = self.written - self.generated()
        if np.abs(volts).max() > self.range_v:
            raise CardError(-200561, "A sample is outside the channel's range.")
        if queued + len(volts) > self.buffer_size:
            raise CardError(-200292, "The samples do not fit in the buffer.")
        self.recent = np.append(self.recent[-1 - queued :], volts)
        self.written += len(volts)
        self.untraced.append(volts.copy())

    def trace(self, cycles: deque[Cycle]) -> None:
        """Add what has been written to `cycles`, as the sine that matches each swing between rising zero crossings."""
        if self.started_s is None or not self.untraced:
            return
        volts, self.untraced = np.concatenate(self.untraced), []
        first_s = self.started_s + (self.written - len(volts)) / self.rate_hz
        if cycles and cycles[-1].time_s > first_s - 0.5 / self.rate_hz:
            cycles.pop()  # the halt that would have followed the last write
        crossings = np.flatnonzero((volts[:-1] <= 0) & (volts[1:] > 0))
        for start, stop in pairwise([*crossings, len(volts)]):
            amplitude_v = math.sqrt(2 * np.mean(volts[start:stop] ** 2))
            cycle = Cycle(first_s + start / self.rate_hz, self.rate_hz / (stop - start), amplitude_v)
            if not cycles or cycles[-1][1:] != cycle[1:]:
                cycles.append(cycle)
        cycles.append(Cycle(first_s + len(volts) / self.rate_hz, 0.0, 0.0))

    def stop(self) -> None:
        self.recent, self.written, self.untraced = np.array([self.voltage()]), 0, []
        super().stop()
