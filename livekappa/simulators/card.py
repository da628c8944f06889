"""A stand-in NI-DAQmx card: as much of the driver's interface as livekappa uses, with its roundings and failures.

The real nidaqmx package talks to it unmodified. Each public method in the first group is one call of NI's C library.
"""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any, TypeVar

from livekappa.physics.arrays import Array
from livekappa.simulators.card_tasks import CardError, Cycle, InputTask, OutputTask, Signal, Task

RANGES_V = (0.2, 1.0, 5.0, 10.0)
MAX_RATE_HZ = 2e6  # shared among the inputs, as on a multiplexed card
INPUTS, OUTPUTS = 32, 2
STAGE_UM_PER_V = 0.9  # not a round number, so that taking the command for the motion gives a wrong answer
TIMEOUT = -200284

Kind = TypeVar("Kind", InputTask, OutputTask)


class Attribute(IntEnum):
    """NI-DAQmx's numbers for the properties that the card has."""

    MAJOR_VERSION, MINOR_VERSION, UPDATE_VERSION, DEVICE_NAMES = 0x1272, 0x1923, 0x2F22, 0x193B
    PRODUCT_TYPE, IS_SIMULATED, INPUT_NAMES, OUTPUT_NAMES, MAX_OUTPUT_RATE = 0x631, 0x22CA, 0x231E, 0x231F, 0x2997
    TASK_NAME, TASK_DEVICES, RATE, INPUT_MAX, INPUT_MIN = 0x1276, 0x230E, 0x1344, 0x17DD, 0x17DE
    INPUT_BUFFER, OUTPUT_BUFFER, AUTO_START, REGENERATION = 0x186C, 0x186D, 0x1826, 0x1453
    AVAILABLE, GENERATED = 0x1223, 0x192B


class Card:
    """`signal_at(rate_hz)` makes the signal, and `wiring` names the input, such as Dev1/ai0, of each of its channels.

    Any output drives the signal's stage. Inputs with nothing wired to them read zero.
    """

    def __init__(self, signal_at: Callable[[float], Signal], wiring: Mapping[str, str]) -> None:
        self.is_simulated = False  # claim to be one of NI's own simulated devices
        self.output_v = 0.0  # what the output was left at
        self._signal_at = signal_at
        self._signal: Signal | None = None
        self._wiring = {_plain(physical): name for name, physical in wiring.items()}
        self._devices = list(dict.fromkeys(physical.lstrip("/").split("/")[0] for physical in wiring.values()))
        self._tasks: dict[str, Task] = {}
        self._numbers = itertools.count()
        self._cycles: deque[Cycle] = deque(maxlen=100_000)
        self._plugged = True
        self._stalled_at_s: float | None = None
        self._lock = threading.RLock()

    def create_task(self, name: str) -> tuple[str, bool]:
        """The task's name, and whether it is new."""
        with self._lock:
            name = name or f"_unnamedTask<{next(self._numbers)}>"
            is_new = name not in self._tasks
            self._tasks.setdefault(name, Task(name))
            return name, is_new

    def add_input(self, name: str, physical: str, most_v: float) -> None:
        self._add_channel(name, InputTask, physical, Attribute.INPUT_NAMES, most_v)
        self._tasks[name].range_v = min(range_v for range_v in RANGES_V if range_v >= most_v)

    def add_output(self, name: str, physical: str, most_v: float) -> None:
        self._add_channel(name, OutputTask, physical, Attribute.OUTPUT_NAMES, most_v)

    def set_clock(self, name: str, rate_hz: float) -> None:
        task = self._task(name)
        if rate_hz * len(task.channels) > MAX_RATE_HZ:
            most_hz = MAX_RATE_HZ / len(task.channels)
            raise CardError(-200081, f"The rate is too high for so many channels.\nMaximum Sample Rate: {most_hz:.0f}")
        assert isinstance(task, InputTask | OutputTask)
        task.set_rate(rate_hz)

    def start(self, name: str) -> None:
        with self._lock:
            task = self._task(name)
            if any(type(other) is type(task) and other.started_s for other in self._tasks.values()):
                raise CardError(-50103, "The resource is reserved.")
            if isinstance(task, InputTask):
                if self._signal is None or self._signal.sample_rate_hz != task.rate_hz:
                    self._signal = self._signal_at(task.rate_hz)
                else:
                    self._skip_signal()
            task.start()
            if isinstance(task, OutputTask):
                task.trace(self._cycles)

    def stop(self, name: str) -> None:
        """Stop the task, and report once more whatever had already stopped it."""
        with self._lock:
            task = self._task(name)
            failure = task.failure
            self._halt(task)
        if failure:
            raise failure

    def clear(self, name: str) -> None:
        with self._lock:
            if task := self._tasks.pop(name, None):
                self._halt(task)

    def read(self, name: str, count: int, timeout_s: float) -> Array:
        """`count` samples of each channel, or as many as there are at the timeout, which is then an error too."""
        deadline_s = time.perf_counter() + timeout_s
        while True:
            with self._lock:
                task = self._task_of(name, InputTask)
                available, left_s = self._available(task), deadline_s - time.perf_counter()
                if available >= count or left_s <= 0:
                    assert self._signal is not None
                    channels = self._signal.channels
                    wired = [self._wiring.get(_plain(physical)) for physical in task.channels]
                    rows = [channels.index(each) if each in channels else None for each in wired]
                    return task.convert(self._signal, rows, min(count, available), self._cycles, STAGE_UM_PER_V)
            time.sleep(min((count - available) / task.rate_hz, left_s))

    def write(self, name: str, volts: Array) -> None:
        with self._lock:
            task = self._task_of(name, OutputTask)
            task.write(volts)
            task.trace(self._cycles)

    def get(self, attribute: int, owner: str = "") -> Any:
        """A property of the system, or of the device or task called `owner`."""
        match attribute:
            case Attribute.MAJOR_VERSION | Attribute.MINOR_VERSION | Attribute.UPDATE_VERSION:
                return 24 if attribute == Attribute.MAJOR_VERSION else 0
            case Attribute.DEVICE_NAMES:
                return ", ".join(self._devices) if self._plugged else ""
            case Attribute.PRODUCT_TYPE:
                return "livekappa stand-in"
            case Attribute.IS_SIMULATED:
                return self.is_simulated
            case Attribute.INPUT_NAMES:
                return ", ".join(f"{owner}/ai{number}" for number in range(INPUTS))
            case Attribute.OUTPUT_NAMES:
                return ", ".join(f"{owner}/ao{number}" for number in range(OUTPUTS))
            case Attribute.MAX_OUTPUT_RATE:
                return MAX_RATE_HZ
            case Attribute.TASK_NAME:
                return owner
            case Attribute.TASK_DEVICES:
                return ", ".join({physical.lstrip("/").split("/")[0] for physical in self._task(owner).channels})
            case Attribute.RATE:
                return self._task(owner).rate_hz
            case Attribute.INPUT_MAX | Attribute.INPUT_MIN:
                return self._task(owner).range_v * (1 if attribute == Attribute.INPUT_MAX else -1)
            case Attribute.AVAILABLE:
                return self._available(self._task_of(owner, InputTask))
            case Attribute.GENERATED:
                return self._task_of(owner, OutputTask).generated()
        raise CardError(-200197, "The device does not have this property.")

    def set(self, attribute: int, name: str, value: int) -> None:
        if attribute in (Attribute.INPUT_BUFFER, Attribute.OUTPUT_BUFFER):
            self._task(name).buffer_size = value
        elif attribute not in (Attribute.AUTO_START, Attribute.REGENERATION):  # it does neither, whatever it is told
            raise CardError(-200197, "The device does not have this property.")

    # What can befall a card.

    def overrun(self) -> None:
        with self._lock:
            for task in self._tasks.values():
                if isinstance(task, InputTask):
                    task.failure = CardError(-200361, "The card's own memory overflowed.")

    def unplug(self) -> None:
        with self._lock:
            self._plugged = False
            for task in self._tasks.values():
                self._halt(task)
                task.failure = CardError(-88709, "The device was removed.")

    def replug(self) -> None:
        self._plugged = True

    def stall(self) -> None:
        """Stop the input's sample clock."""
        self._stalled_at_s = time.perf_counter()

    def resume(self) -> None:
        with self._lock:
            stalled_s, self._stalled_at_s = self._stalled_at_s, None
            for task in self._tasks.values():
                if isinstance(task, InputTask) and task.started_s and stalled_s:
                    task.started_s += time.perf_counter() - max(stalled_s, task.started_s)
                    self._skip_signal()

    def _available(self, task: InputTask) -> int:
        if self._stalled_at_s is None or task.started_s is None:
            return task.available()
        return max(int((self._stalled_at_s - task.started_s) * task.rate_hz) - task.samples_read, 0)

    def _skip_signal(self) -> None:
        """The world moves on while the card is not sampling, so a gap that is overlooked shows as a jump."""
        assert self._signal is not None
        self._signal.read(round(self._signal.sample_rate_hz * 0.1))

    def _halt(self, task: Task) -> None:
        if isinstance(task, OutputTask) and task.started_s:
            self.output_v = task.voltage()
            while self._cycles and self._cycles[-1].time_s > time.perf_counter():
                self._cycles.pop()
            self._cycles.append(Cycle(time.perf_counter(), 0.0, 0.0))
        task.stop()

    def _add_channel(self, name: str, kind: type[Task], physical: str, listing: Attribute, most_v: float) -> None:
        device = _plain(physical).split("/")[0]
        if not self._plugged or device not in map(_plain, self._devices):
            raise CardError(-200220, f"There is no such device.\nDevice Specified: {physical.split('/')[0]}")
        if _plain(physical) not in self.get(listing, device).split(", "):
            raise CardError(-200170, f"The device has no such channel.\nPhysical Channel Name: {physical}")
        if most_v > RANGES_V[-1]:
            raise CardError(-200077, f"The range is not supported.\nRequested Value: {most_v:g}\nMaximum Value: 10")
        with self._lock:
            if not self._task(name).channels:
                self._tasks[name] = kind(name)
            self._tasks[name].channels.append(physical)
            self._tasks[name].range_v = most_v

    def _task(self, name: str) -> Task:
        task = self._tasks.get(name)
        if task is None:
            raise CardError(-200088, "There is no such task.")
        if task.failure and task.failure.code == -88709:  # replugging does not revive a task
            raise task.failure
        return task

    def _task_of(self, name: str, kind: type[Kind]) -> Kind:
        task = self._task(name)
        if not isinstance(task, kind):
            raise CardError(-200452, "The call does not apply to this kind of task.")
        return task


def _plain(physical: str) -> str:
    return physical.lower().lstrip("/")
