"""Runs the daemon for long while subscribers join, stall and leave, commands arrive and the source drops out.

`python -m benchmarks.endurance --minutes 30 --signal-hours 24` is the full form. It stops by itself, uses loopback
only, and exits with status 1 if anything grew, was lost or went wrong.
"""

import argparse
import itertools
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections import deque
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.timing import row
from livekappa import Control, Result
from livekappa.clients.subscriber import Subscriber
from livekappa.daemon.messages import Event
from livekappa.daemon.service import Daemon
from tests.daemon.rig import PATIENCE_S, FaultySource, tables, wait_until

RATE_HZ = 100_000
RING_MB = 32  # fills in seconds, so that filling it is not taken for a leak
STEP_S = 0.05
SLOWEST_SPEED = 20  # flat out, in multiples of real time; only bounds how long a run may take
MOST_GROWTH_MB = 20


class Usage(NamedTuple):
    resident_mb: float
    threads: int
    handles: int


def serve(parent: Connection, folder: str, speed: float, channels: tuple[str, ...]) -> None:
    """The daemon's process. Each message from the parent unplugs the source for a moment."""
    source = FaultySource(speed, RATE_HZ, channels)
    with Daemon(tables(record={"folder": folder}, buffer={"size_mb": RING_MB}), source=source) as daemon:
        parent.send((daemon.endpoint, daemon.control_endpoint, source.simulator.truth("x")["stiffness"]))
        while parent.recv():
            source.fault = "unplugged"
            wait_until(lambda: not source.is_open)
            source.fault = None
            wait_until(lambda: source.is_open)
            parent.send(True)


class Trial:
    """One daemon, and all that is done to it."""

    def __init__(self, folder: Path, speed: float, channels: tuple[str, ...]) -> None:
        context = multiprocessing.get_context("spawn")
        self._child, other_end = context.Pipe()
        self._process = context.Process(target=serve, args=(other_end, str(folder), speed, channels), daemon=True)
        self._process.start()
        other_end.close()
        self._endpoint, control_endpoint, self.stiffness = self._child.recv()
        self._folder = folder
        self.control = Control(control_endpoint, timeout_s=PATIENCE_S)
        self._reader, self._stalled = Subscriber(self._endpoint, curves=False), Subscriber(self._endpoint)
        self._visitors = deque(Subscriber(self._endpoint) for _ in range(3))
        self.results: list[Result] = []
        self.errors: list[str] = []
        self.usage: list[Usage] = []
        self.dropouts = self.commands = self.joins = 0

    def round(self, number: int, steps: int) -> None:
        """A spell of steady signal with visitors and commands, and then everything that interrupts it."""
        latest = {}
        for _ in range(steps):
            self._visitors.popleft().close()
            self._visitors.append(Subscriber(self._endpoint))
            time.sleep(STEP_S)
            self._visitors[-1].drain()
            self.control.status()
            update = self._reader.drain()
            latest |= update.results
            self.errors += [event.message for event in update.events if _is_error(event)]
        self.joins += steps
        self.results += latest.values()
        self.usage.append(self._usage())
        self._interrupt(number)
        self.commands += steps + 7

    def close(self) -> int | None:
        for subscriber in (self._reader, self._stalled, *self._visitors):
            subscriber.close()
        self._child.send(False)
        self._process.join(PATIENCE_S)
        return self._process.exitcode

    def _interrupt(self, number: int) -> None:
        self.control.record()
        self._child.send(True)
        self.dropouts += self._child.recv()
        self.control.stop_recording()
        self.control.save(1)
        for file in self._folder.iterdir():
            file.unlink()
        self.control.set(mask_spurs=bool(number % 2))
        self.control.freeze()
        self.control.resume()
        self.control.reset()

    def _usage(self) -> Usage:
        process = psutil.Process(self._process.pid)
        handles = process.num_handles() if sys.platform == "win32" else process.num_fds()
        return Usage(process.memory_info().rss / 1e6, process.num_threads(), handles)


def _is_error(event: Event) -> bool:
    return event.kind in ("error", "failure") or "fell behind" in event.message


def endure(
    job: str, speed: float, channels: tuple[str, ...], signal_s: float, round_s: float, least_rounds: int = 6
) -> list[str]:
    """Play `signal_s` of signal, print the figures, and return whatever was wrong."""
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder), speed, channels)
        started = time.monotonic()
        deadline = started + 2 * signal_s / (speed or SLOWEST_SPEED) + PATIENCE_S
        try:
            for number in itertools.count(1):
                trial.round(number, round(round_s / STEP_S))
                status = trial.control.status()
                if (status.samples >= signal_s * RATE_HZ and number >= least_rounds) or time.monotonic() > deadline:
                    break
        finally:
            exit_status = trial.close()

    row(job, f"{(time.monotonic() - started) / 60:.1f} min; {status.samples:.4g} samples on {len(channels)} channel(s)")
    row("  disturbances", f"{trial.dropouts} dropouts, {trial.commands} commands, {trial.joins} subscribers")
    checks = _flatness(trial.usage) | _precision(trial.results, trial.stiffness)
    checks |= {
        "it did not get through the signal in time": status.samples >= signal_s * RATE_HZ,
        f"{status.gaps} gaps for {trial.dropouts} dropouts": status.gaps == trial.dropouts,
        f"errors: {trial.errors[:3]}": not trial.errors,
        f"exit status {exit_status}": exit_status == 0,
    }
    return [f"{job}: {problem}" for problem, passed in checks.items() if not passed]


def _flatness(usage: list[Usage]) -> dict[str, bool]:
    """Compares the middle third with the last. During the first, the ring and the stalled queues fill."""
    _, early, late = (Usage(*np.median(part, axis=0)) for part in np.array_split(np.array(usage), 3))
    figures = (
        f"{before:.0f} → {after:.0f} {unit}"
        for before, after, unit in zip(early, late, ("MB", "threads", "handles"), strict=True)
    )
    row("  middle third → last third", ", ".join(figures), "flat")
    return {
        "memory grew": late.resident_mb < early.resident_mb + MOST_GROWTH_MB,
        "threads grew": late.threads <= early.threads,
        "handles grew": late.handles <= early.handles + 2,  # a visitor may be half-way through the door
    }


def _precision(results: list[Result], truth: float) -> dict[str, bool]:
    """Each round's last results are independent, since every round ends with a reset."""
    checks, errors = {}, []
    for name, half in (("first", results[: len(results) // 2]), ("second", results[len(results) // 2 :])):
        values = [result.values["stiffness"] for result in half if result.verdict == "good"]
        checks[f"few good results in the {name} half"] = len(values) >= 0.6 * len(half) > 0
        if values:
            errors.append(statistics.median(value.stderr / truth for value in values))
            scatter = statistics.fmean(((value.value - truth) / value.stderr) ** 2 for value in values) ** 0.5
            figures = f"{len(values)} of {len(half)} good; ± {errors[-1]:.2%}; RMS miss {scatter:.2f} error bars"
            row(f"  stiffness, {name} half", figures, "1 error bar")
            checks[f"wrong values in the {name} half"] = scatter < 1.2 + 3 / len(values) ** 0.5
    return checks | {"precision decayed": len(errors) == 2 and errors[1] < 2 * errors[0]}


def main(minutes: float = 0.5, signal_hours: float = 0.5) -> None:
    round_s = min(max(minutes, 2), 20)
    problems = endure("Endurance, real time", 1, ("x", "y", "z"), 60 * minutes, round_s) if minutes else []
    problems += endure("Endurance, flat out", 0, ("x",), 3600 * signal_hours, 2) if signal_hours else []
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=0.5, help="in real time, three channels at 100 kS/s")
    parser.add_argument("--signal-hours", type=float, default=0.5, help="flat out, one channel at 100 kS/s")
    main(**vars(parser.parse_args()))
