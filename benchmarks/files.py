"""From a file to a result, beside a pylake script: `python -m benchmarks.files [GB]`.

Writes its files to the temporary folder; the largest has GB gigabytes (default 2).
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars
import psutil

from benchmarks.timing import compare, duration, median_seconds, row
from livekappa.calibration.files import calibrate_file
from livekappa.calibration.probes import Trap
from livekappa.simulators.files import write_signal
from livekappa.simulators.thermal import Simulator

RATE_HZ = 78125
BEAD: dict[str, Any] = {"bead_diameter_um": 1.0, "temperature_c": 25.0}
CSV_ROWS = 3_400_000  # about 100 MB

# Both sides start from cached bytecode, as they do for a user.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

ANALYZE = [
    shutil.which("livekappa", path=Path(sys.executable).parent) or "livekappa",
    *f"analyze --json --sample-rate-hz {RATE_HZ} --bead-diameter-um 1 --temperature-c 25".split(),
]
PYLAKE_SCRIPT = f"""
import sys, numpy, lumicks.pylake as lk
path = sys.argv[1]
volts = numpy.load(path) if path.endswith(".npy") else numpy.loadtxt(path, delimiter=",", skiprows=1)[:, 1]
print(lk.calibrate_force(volts, 1.0, 25, sample_rate={RATE_HZ}, hydrodynamically_correct=True).stiffness)
"""


def simulator() -> Simulator:
    return Simulator(Trap(**BEAD), sample_rate_hz=RATE_HZ, seed=1)


def run(command: list[str]) -> tuple[float, float]:
    """The seconds that a process takes, and the most megabytes that it is seen to hold."""
    started, resident = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, env=ENVIRONMENT) as process:
        while process.poll() is None:
            try:
                resident = max(resident, process.memory_info().rss)
            except psutil.NoSuchProcess:
                break
            time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"{command[0]} ended with status {process.returncode}")
    return time.perf_counter() - started, resident / 1e6


def compare_processes(job: str, path: Path, target: str) -> None:
    """The best of three runs each, taken in turns."""
    commands = [*ANALYZE, str(path)], [sys.executable, "-c", PYLAKE_SCRIPT, str(path)]
    ours, theirs = np.min([[run(command)[0] for command in commands] for _ in range(3)], axis=0)
    compare(job, ours, "pylake script", theirs, target)


def loadtxt_and_pylake(path: Path, with_times: bool) -> object:
    """Without `with_times` the rate is typed in, and the time column neither read nor checked."""
    import lumicks.pylake

    table = np.loadtxt(path, delimiter=",", skiprows=1, usecols=None if with_times else [1], ndmin=2)
    rate_hz = (len(table) - 1) / (table[-1, 0] - table[0, 0]) if with_times else RATE_HZ
    return lumicks.pylake.calibrate_force(table[:, -1], 1.0, 25, sample_rate=rate_hz, hydrodynamically_correct=True)


def text_table(folder: Path) -> None:
    path = folder / "table.csv"
    columns = {"time (s)": np.arange(CSV_ROWS) / RATE_HZ, "x (V)": simulator().read(CSV_ROWS)[0]}
    polars.DataFrame(columns).write_csv(path, float_precision=11)
    job = f"{path.stat().st_size / 1e6:.0f} MB CSV"
    ours = median_seconds(partial(calibrate_file, path, **BEAD))
    for peer, with_times, target in (("loadtxt + pylake", True, "2x"), ("the same, signal only", False, "")):
        compare(f"{job}, in Python", ours, peer, median_seconds(partial(loadtxt_and_pylake, path, with_times)), target)
    compare_processes(f"{job}, whole process", path, "")


def recordings(folder: Path) -> None:
    for name, seconds, target in (("2 s", 2, "0.67x"), ("10 min", 600, "2x")):
        write_signal(path := folder / f"{seconds}.npy", simulator(), seconds * RATE_HZ)
        compare_processes(f"{name} .npy, whole process", path, target)
        path.unlink()


def large_recordings(folder: Path, gigabytes: float) -> None:
    for suffix, size in ((".tdms", gigabytes / 4), (".tdms", gigabytes), (".npy", gigabytes)):
        write_signal(path := folder / f"large{suffix}", simulator(), int(size * 1e9 / 8))
        seconds, megabytes = run([*ANALYZE, str(path)])
        row(f"{size:g} GB {suffix}, whole process", f"{duration(seconds)}; {megabytes:.0f} MB", "linear; 500 MB")
        path.unlink()


def main(gigabytes: float = 2.0) -> None:
    with tempfile.TemporaryDirectory() as folder:
        text_table(Path(folder))
        recordings(Path(folder))
        large_recordings(Path(folder), gigabytes)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
