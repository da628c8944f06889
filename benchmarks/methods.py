"""Each calibration method, live: three channels at 100 kS/s in a daemon of its own, refitted ten times a second."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.daemon import USUAL, cpu_seconds
from benchmarks.timing import duration, row
from livekappa import subscribe
from tests.daemon.rig import DaemonProcess, tables

SETTLE_S, MEASURE_S = 3.0, 5.0
LEVER = {"kind": "cantilever", "temperature_c": 25.0, "fluid": "air"}
ERRORS = {"bead_diameter_sd_um": 0.02, "temperature_sd_c": 0.5, "height_sd_um": 0.1}
QUADRANTS = ["top_left", "top_right", "bottom_left", "bottom_right"]
STIFFER_Y = [{"kind": "stiffness", "factor": 1.5, "channels": ["y"]}]
LINE_SHAPE = """
def lorentzian(frequency_hz, corner_frequency, diffusion):
    return diffusion / (9.8696044 * (corner_frequency**2 + frequency_hz**2))
"""

METHODS = {
    "Passive, in bulk": {},
    "Hydrodynamics by a wall, with a budget": {"probe": {"height_um": 2.0, **ERRORS}},
    "Axial, in salt water": {"probe": {"height_um": 2.0, "axial": True, "nacl_mol_per_l": 0.15}},
    "Exposure and a known low-pass filter": {
        "source": {"lowpass_hz": 20_000},
        "probe": {"exposure_s": 1e-5},
        "fit": {"lowpass_hz": 20_000},
    },
    "Quadrants, with crosstalk removed": {
        "source": {"qpd": "quadrants", "crosstalk": [0.2, -0.1], "script": STIFFER_Y},
        "qpd": {"quadrants": QUADRANTS, "remove_crosstalk": True},
    },
    "Active, beside passive": {"source": {"stage_amplitude_um": 0.5}, "stage": {"um_per_v": 1.0}},
    "One diode for all channels": {"source": {"diode_hz": 9000}, "fit": {"shared_diode": True}},
    "Equipartition and Allan deviation": {"probe": {"known_sensitivity_nm_per_v": 500}, "fit": {"allan": True}},
    "A user's line shape": {
        "probe": {"hydrodynamics": False},
        "fit": {"line_shape": "shape.py:lorentzian", "aliasing": True},
    },
    "Lever, equipartition": {"probe": LEVER | {"sensitivity_nm_per_v": 50, "tilt_deg": 10}},
    "Lever, Sader and Higgins": {"probe": LEVER | {"length_um": 200, "width_um": 30, "width_sd_um": 1}},
    "Lever in water": {"probe": LEVER | {"fluid": "water", "sensitivity_nm_per_v": 50}},
}


def time_live(folder: Path, name: str, changes: dict) -> None:
    with DaemonProcess(folder, tables(**changes | {"source": USUAL | changes.get("source", {})})) as daemon:
        time.sleep(SETTLE_S)
        results = subscribe(daemon.endpoint, timeout_s=30)
        next(result for result in results if time.time() - result.acquired_at < 0.1)  # past the repeated ones
        started, cpu_before, delays, good = time.monotonic(), cpu_seconds(daemon), [], []
        while time.monotonic() < started + MEASURE_S:
            result = next(results)
            delays.append(time.time() - result.acquired_at)
            good.append(result.verdict == "good")
        elapsed_s = time.monotonic() - started
        load, lost = (cpu_seconds(daemon) - cpu_before) / elapsed_s, daemon.control.request("status")["lost_samples"]
    rate = f"{len(delays) / len(USUAL['channels']) / elapsed_s:.1f} refits/s"
    delay = f"{duration(statistics.median(delays))} to a subscriber"
    row(name, f"{rate}, {delay}, {load:.0%} of a core, {np.mean(good):.0%} good, {lost} lost", "10 refits/s")


def main(*words: str) -> None:
    """Times the methods whose names hold any of the `words`, or all. The load includes the simulator's."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shape.py").write_text(LINE_SHAPE)
        for name, changes in METHODS.items():
            if not words or any(word in name for word in words):
                time_live(Path(folder), name, changes)


if __name__ == "__main__":
    main(*sys.argv[1:])
