"""The live window's redraw and memory, its start-up, and the report beside pylake's plot.

A redraw is everything from a decoded update to painted pixels, by Qt's software renderer on an offscreen window.
`python -m benchmarks.window 20000` follows the memory through that many.
"""

import io
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import msgspec
import psutil

from benchmarks.timing import compare, duration, median_seconds, row
from livekappa import Control, Trap, calibrate
from livekappa.clients.subscriber import Subscriber
from livekappa.daemon.messages import Event, Status, Update
from livekappa.daemon.service import Daemon
from livekappa.simulators.thermal import Simulator
from tests.daemon.rig import free_endpoint, tables

PROBE = Trap(bead_diameter_um=1.0, temperature_c=25)
RATE_HZ = 100_000
VARIANTS = 12


def fitted_results():
    """Successive calibrations of one growing record, with mains hum to mask."""
    samples = Simulator(PROBE, script=[{"kind": "mains"}]).read(8 * RATE_HZ)[0]
    return [calibrate(samples[: len(samples) - 10_000 * n], RATE_HZ, PROBE) for n in range(VARIANTS)]


def updates(results, count):
    """Endless updates in which every curve and number changes, with an event in every hundredth."""
    channels = ("x", "y", "z", *(f"extra {n}" for n in range(3, count)))[:count]
    for seq in itertools.count():
        fresh = {}
        for n, channel in enumerate(channels):
            source = results[(seq + n) % len(results)]
            fresh[channel] = msgspec.structs.replace(source, channel=channel, run="run", seq=seq)
            fresh[channel].curves.update(source.curves)
        counts = {"sample_rate_hz": RATE_HZ, "samples": seq * 10_000, "channels": channels}
        status = Status(run="run", time=time.time(), source_state="streaming", **counts)
        event = Event(run="run", seq=seq, time=time.time(), kind="change", message="The signal changed.")
        yield Update(fresh, status, [] if seq % 100 else [event])


class Bench:
    """A window that is fed by hand, on a clock that advances by `step_s` with each update."""

    def __init__(self, results, channels, size, step_s=0.1):
        from livekappa.clients.window import app

        self._application = app.application(is_hidden=True)
        self._window = app.Window(Subscriber(free_endpoint()), Control(free_endpoint()))
        self._window.resize(*size)
        self._window.show()
        self._updates, self._step_s, self._now_s = updates(results, channels), step_s, 0.0

    def redraws(self, count, paint=True):
        """The processor time of each."""
        times = []
        with mock.patch("time.monotonic", lambda: self._now_s):
            for update in itertools.islice(self._updates, count):
                self._now_s += self._step_s
                start = time.thread_time()
                if paint:
                    self._window.show_update(update)
                    for _ in range(3):  # a scene's change posts the view's, which posts the paint
                        self._application.processEvents()
                else:
                    self._window.feed.apply(update)
                times.append(time.thread_time() - start)
        return times

    def close(self):
        self._window.close()


def redraw(results):
    for channels, size in ((3, (1366, 768)), (3, (1920, 1080)), (1, (1366, 768)), (16, (1920, 1080))):
        bench = Bench(results, channels, size)
        bench.redraws(600, paint=False)  # a full history
        times = bench.redraws(210)[10:]
        figures = f"{duration(statistics.median(times))}; 95% under {duration(statistics.quantiles(times, n=20)[-1])}"
        row(f"redraw, {channels} channel(s), {size[0]}x{size[1]}", figures, "20 ms" if channels == 3 else "")
        bench.close()


def memory(results, redraws):
    bench, megabytes = Bench(results, 3, (1366, 768), step_s=2.5), []
    bench.redraws(1500, paint=False)
    for _ in range(5):
        bench.redraws(redraws // 5)
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
    row(f"memory (MB) through {redraws} redraws", ", ".join(f"{size:.1f}" for size in megabytes), "flat")
    bench.close()


def start_up(folder):
    with Daemon(tables()) as daemon:
        addresses = ["--endpoint", daemon.endpoint, "--control", daemon.control_endpoint]
        command = [sys.executable, "-m", "livekappa", "view", *addresses, "--screenshot", folder / "window.png"]
        row(
            "view --screenshot, whole process",
            duration(median_seconds(lambda: subprocess.run(command, check=True), 0, 2)),
        )


def report(result, folder):
    import lumicks.pylake as pylake
    import matplotlib.pyplot as plt

    from livekappa.calibration.report import save_report

    samples = Simulator(PROBE).read(8 * RATE_HZ)[0]
    theirs = pylake.calibrate_force(samples, 1.0, 25, sample_rate=RATE_HZ, hydrodynamically_correct=True)

    def peer():
        figure, panels = plt.subplots(2, figsize=(11.69, 8.27))
        for panel, draw in zip(panels, (theirs.plot, theirs.plot_spectrum_residual), strict=True):
            plt.sca(panel)
            draw()
        figure.savefig(io.BytesIO(), format="png", dpi=150)
        plt.close(figure)

    ours_s = median_seconds(lambda: save_report([result], folder / "report.png"))
    compare("report page as PNG (all plots and tables)", ours_s, "pylake (2 plots)", median_seconds(peer))
    start = time.perf_counter()
    save_report([result] * 16, folder / "report.pdf")
    row("report of 16 channels as PDF", duration(time.perf_counter() - start))


def main(redraws=1500):
    os.environ.setdefault("MPLBACKEND", "Agg")
    results = fitted_results()
    redraw(results)
    memory(results, redraws)
    with tempfile.TemporaryDirectory() as folder:
        start_up(Path(folder))
        report(results[0], Path(folder))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
