"""Kills a recording daemon at random moments, and checks what its files hold: `python -m benchmarks.kills 50`."""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import row
from livekappa import read
from tests.daemon.rig import DaemonProcess, FaultySource, tables, wait_until

RATE_HZ = 100_000
CHANNELS = ("x", "y", "z")


def seconds_lost_to_a_kill(folder: Path, after_s: float) -> float:
    """How much signal is missing from the end of the recording. Fails unless the rest is right, sample for sample."""
    config = tables(source={"sample_rate_hz": RATE_HZ, "channels": CHANNELS, "speed": 1}, record={"path": "run.tdms"})
    with DaemonProcess(folder, config) as daemon:
        wait_until(lambda: daemon.control.status().samples)
        time.sleep(after_s)
        status = daemon.control.status()
        daemon.kill()
        acquired_s = status.samples / RATE_HZ + time.time() - status.time
    with read(folder / "run.tdms") as recording:
        samples = recording.to_array()
    truth = FaultySource(sample_rate_hz=RATE_HZ, channels=CHANNELS).simulator.read(samples.shape[1])
    np.testing.assert_array_equal(samples, truth)
    *whole_lines, _ = (folder / "run.jsonl").read_bytes().split(b"\n")
    assert all(json.loads(line)["run"] == status.run for line in whole_lines)
    return acquired_s - samples.shape[1] / RATE_HZ


def main(count: int = 10) -> None:
    moments, losses = random.Random(0), []
    for _ in range(count):
        with tempfile.TemporaryDirectory() as folder:
            losses.append(seconds_lost_to_a_kill(Path(folder), moments.uniform(0.3, 1.5)))
    kept = sum(loss <= 1 for loss in losses)
    row("Recordings that survive SIGKILL", f"{kept} of {count}; at worst {max(losses):.2f} s lost", "all; 1 s")
    if kept < count:
        sys.exit(1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
