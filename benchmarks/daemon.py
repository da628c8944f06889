"""The daemon as a process of its own: start-up, latency, load, throughput and commands."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.timing import duration, median_seconds, row
from livekappa import subscribe
from livekappa.daemon.config import Config
from livekappa.simulators.thermal import Simulator
from tests.daemon.rig import COMMAND, DaemonProcess, free_endpoint, tables, wait_until, write_config

USUAL = {"kind": "simulator", "sample_rate_hz": 100_000, "channels": ["x", "y", "z"]}


def cpu_seconds(daemon: subprocess.Popen) -> float:
    return sum(psutil.Process(daemon.pid).cpu_times()[:2])


def seconds_to_first_result(folder: Path, **environment: str) -> float:
    """From launching the command until a subscriber has a result with values."""
    endpoint = free_endpoint()
    command = [
        *COMMAND,
        "run",
        write_config(folder / "start.toml", tables(source=USUAL, publish={"endpoint": endpoint})),
    ]
    results, started = subscribe(endpoint, timeout_s=120), time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment) as daemon:
        try:
            next(result for result in results if result.values)
            return time.perf_counter() - started
        finally:
            daemon.terminate()


def start_up(folder: Path) -> None:
    seconds = median_seconds(lambda: subprocess.run([*COMMAND, "--help"], check=True, capture_output=True))
    row("livekappa --help", duration(seconds), "0.2 s")
    seconds = seconds_to_first_result(folder, NUMBA_CACHE_DIR=str(folder / "empty cache"))
    row("Start to first result, very first run", duration(seconds), "15 s")
    row(
        "Start to first result, kernels cached", duration(min(seconds_to_first_result(folder) for _ in range(3))), "2 s"
    )


def usual_load(folder: Path, seconds: float = 20) -> None:
    job = "3 channels at 100 kS/s"
    with DaemonProcess(folder, tables(source=USUAL)) as daemon:
        time.sleep(3)
        results = subscribe(daemon.endpoint)
        next(result for result in results if time.time() - result.acquired_at < 0.05)  # past the repeated ones
        started, cpu_before, delays = time.monotonic(), cpu_seconds(daemon), []
        while time.monotonic() < started + seconds:
            acquired_at = next(results).acquired_at
            delays.append(time.time() - acquired_at)
        results.close()
        share = (cpu_seconds(daemon) - cpu_before) / (time.monotonic() - started)
        refits, lost = len(delays) / 3 / seconds, daemon.control.status().lost_samples
        row(f"{job}: load, simulator included", f"{share:.1%} of a core; {refits:.1f} refits/s; {lost} lost", "10%")
        percentiles = " / ".join(duration(delay) for delay in np.percentile(delays[3:], [50, 95, 99]))
        row(f"{job}: sample to subscriber, 50/95/99%", percentiles, "20 ms at 99%")
        row("Command: status, from Python", duration(median_seconds(daemon.control.status, 0.3)))
        command = [*COMMAND, "ctl", "--control", daemon.control.endpoint, "status"]
        seconds = median_seconds(lambda: subprocess.run(command, check=True, capture_output=True))
        row("Command: livekappa ctl status", duration(seconds))
        row("Command: set", duration(median_seconds(lambda: daemon.control.set(temperature_c=24), 0.3)))
        for length_s in (2, 20):
            seconds = median_seconds(lambda length_s=length_s: daemon.control.save(length_s), 0)
            row(f"Command: save {length_s} s", duration(seconds))
        started = time.perf_counter()
        daemon.terminate()
        daemon.wait()
        row("SIGTERM to exit", duration(time.perf_counter() - started), "1 s")


def memory(folder: Path) -> None:
    with DaemonProcess(folder, tables(source=USUAL | {"speed": 0})) as daemon:
        wait_until(lambda: time.sleep(0.2) or daemon.control.status().samples > 200 * USUAL["sample_rate_hz"])
        resident_mb = psutil.Process(daemon.pid).memory_info().rss / 1e6
        row("3 channels at 100 kS/s: resident, ring full", f"{resident_mb:.0f} MB", "500 MB")


def heavy_load(folder: Path, seconds: int = 8, channels: int = 16, rate_hz: int = 2_000_000) -> None:
    config = Config.parse(tables(source={"sample_rate_hz": rate_hz, "corner_hz": 2000}))
    signal = Simulator(config.setup.probe, config.source).read(seconds * rate_hz)[0].astype(np.float32)
    np.save(folder / "heavy.npy", np.broadcast_to(signal, (channels, signal.size)).T.copy())  # as a card would write it
    source = {"kind": "replay", "path": "heavy.npy", "sample_rate_hz": rate_hz}
    job = f"{channels} channels at {rate_hz / 1e6:g} MS/s, replayed"
    for speed in (1, 0):
        with DaemonProcess(folder, tables(source=source | {"speed": speed})) as daemon:
            first, cpu_before, backlog = daemon.control.status(), cpu_seconds(daemon), 0
            while (last := daemon.control.status()).samples < 0.9 * signal.size:
                backlog = max(backlog, last.backlog)
                time.sleep(0.05)
            elapsed_s = last.time - first.time
            pace = (last.samples - last.backlog - first.samples) / rate_hz / elapsed_s
            cores = (cpu_seconds(daemon) - cpu_before) / elapsed_s
        measured = f"{pace:.2f}x real time on {cores:.2f} cores; {last.lost_samples} lost"
        if speed:
            row(job, f"{measured}; at most {backlog / rate_hz:.2f} s behind", "1x; none lost")
        else:
            row(f"{job} flat out", measured)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for part in (start_up, usual_load, memory, heavy_load):
            part(Path(folder))


if __name__ == "__main__":
    main()
