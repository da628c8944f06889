"""Real daemons for tests and benchmarks, on free loopback ports.

with Daemon(tables(fit={"interval_s": 0.05})) as daemon, Listener(daemon.endpoint) as listener:
    result = listener.result(lambda result: result.verdict == "good")
"""

import json
import re
import socket
import subprocess
import sys
import time
from collections import deque

import numpy as np

from livekappa.calibration.probes import Trap
from livekappa.calibration.result import Result
from livekappa.clients.control import Control
from livekappa.clients.subscriber import Subscriber
from livekappa.daemon.endpoints import ANY_FREE_PORT
from livekappa.daemon.messages import Event, Status
from livekappa.drivers.pacing import Pacer
from livekappa.drivers.source import DeviceLost, Reading, Stream

PATIENCE_S = 90  # for a loaded machine that may also be compiling
COMMAND = [sys.executable, "-m", "livekappa"]
BEAD = {"bead_diameter_um": 1.0, "temperature_c": 25.0}


def tables(**changes):
    """A simulated trap at five times real time. A table with a `kind` replaces the default; others are merged."""
    defaults = {
        "source": {"kind": "simulator", "sample_rate_hz": 20_000, "corner_hz": 400, "speed": 5},
        "probe": {"kind": "trap", **BEAD},
        "publish": {"endpoint": ANY_FREE_PORT, "control": ANY_FREE_PORT},
    }
    merged = {name: table if "kind" in table else defaults.get(name, {}) | table for name, table in changes.items()}
    return defaults | merged


def write_config(path, config):
    lines = [
        line
        for name, table in config.items()
        for line in (f"[{name}]", *(f"{json.dumps(key)} = {_toml(value)}" for key, value in table.items()))
    ]
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, default=str, ensure_ascii=False)


def free_endpoint():
    """An address that was free a moment ago, for a client that must know it before the daemon starts."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"


def wait_until(condition, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return outcome


def is_good(result):
    return result.verdict == "good"


def is_precise(result):
    return is_good(result) and result.values["stiffness"].stderr < 0.03 * result.values["stiffness"].value


def deviation(result, truth, name="stiffness"):
    """How many standard errors a value lies from the truth."""
    return abs(result.values[name].value - truth[name]) / result.values[name].stderr


class Listener(Subscriber):
    """A subscriber that waits for the next message of a kind that meets a condition, and keeps all that it passed."""

    def __init__(self, endpoint):
        super().__init__(endpoint)
        self.seen = []
        self._unseen = deque()
        self.status()

    def result(self, condition=lambda result: True):
        return self._next(Result, condition)

    def status(self, condition=lambda status: True):
        return self._next(Status, condition)

    def event(self, kind, words=""):
        return self._next(Event, lambda event: event.kind == kind and words in event.message)

    def _next(self, kind, condition):
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            while self._unseen:
                self.seen.append(message := self._unseen.popleft())
                if isinstance(message, kind) and condition(message):
                    return message
            self._unseen += self.receive(0.1)
        last = [message for message in self.seen if isinstance(message, kind)][-1:]
        raise AssertionError(f"no such {kind.__name__} came; the last was {last}")


class DaemonProcess(subprocess.Popen):
    """`livekappa run` in a process of its own, which is killed on leaving the `with` block if it still runs."""

    def __init__(self, folder, config, *options, **popen_options):
        command = [*COMMAND, "run", str(write_config(folder / "rig.toml", config)), *options]
        super().__init__(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", **popen_options)

    def __enter__(self):
        """Waits until the source is open."""
        for line in self.stdout:
            if addresses := re.match(r"results on (\S+), control on (\S+)", line):
                self.endpoint, self.control = addresses[1], Control(addresses[2], timeout_s=PATIENCE_S)
                return self
        raise AssertionError(f"the daemon did not start: {self.stderr.read()}")

    def __exit__(self, *exception):
        self.kill()
        super().__exit__(*exception)


class FaultySource:
    """A simulated trap whose `fault` can be set at any time: "unplugged", "silent", "nan", "gappy" or None."""

    def __init__(self, speed=5, sample_rate_hz=20_000, channels=("x",)):
        from livekappa.simulators.thermal import Simulator

        self.simulator = Simulator(Trap(**BEAD), sample_rate_hz=sample_rate_hz, corner_hz=400, channels=channels)
        self.stream = Stream(sample_rate_hz, channels, can_wait=not speed)
        self.fault = self.doubt = None
        self.is_open = False
        self._speed = speed
        self._block = int(0.01 * speed * sample_rate_hz) or 2**17

    def open(self):
        if self.fault == "unplugged":
            raise DeviceLost("no such device")
        self.is_open, self._played = True, 0
        self._pacer = Pacer(self.stream.sample_rate_hz, self._speed)
        return self.stream

    def read(self):
        if self.fault == "unplugged":
            raise DeviceLost("the cable came out")
        self._played += self._block
        self._pacer.wait_for(self._played)
        samples = self.simulator.read(self._block)
        if self.fault == "silent":
            return Reading(samples[:, :0], lost=self._block)
        if self.fault == "nan":
            return Reading(np.full_like(samples, np.nan))
        if self.fault == "gappy":
            return Reading(samples[:, :10], lost=self._block - 10)
        return Reading(samples, doubt=self.doubt)

    def close(self):
        self.is_open = False
