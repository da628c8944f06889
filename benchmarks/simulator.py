"""How fast the simulator starts and streams, beside pylake's and a plain scipy script."""

import itertools
import math
from functools import partial

import numpy as np
from lumicks.pylake.force_calibration.tests.data.simulate_calibration_data import power_model_to_time_series
from scipy.signal import lfilter

from benchmarks.timing import compare, duration, median_seconds, row
from livekappa.calibration.probes import Cantilever, Trap
from livekappa.drivers.simulator import SimulatorSettings
from livekappa.simulators.thermal import Simulator

COUNT = 1 << 20
RATE_HZ = 100_000
TARGET = "50 MS/s"
JOBS = {
    "Lorentzian trap": (Trap(hydrodynamics=False), {}),
    "default trap": (Trap(), {}),
    "trap with diode and floor": (Trap(), {"diode_hz": 9e3, "floor_v2_per_hz": 1e-12}),
    "weak trap at 5 MS/s": (Trap(), {"corner_hz": 1, "sample_rate_hz": 5e6}),
    "lever, Q 50000": (Cantilever(), {"quality_factor": 5e4}),
    "lever with three modes": (Cantilever(), {"modes": 3}),
    "lever in water": (Cantilever(fluid="water"), {}),
}


def throughput(read, count):
    """Short reads are timed in batches, since most of them only draw on a chunk that an earlier one paid for."""
    reads = math.ceil(COUNT / count)
    return f"{reads * count / median_seconds(lambda: [read() for _ in range(reads)]) / 1e6:.0f} MS/s"


def build(probe, settings, variations):
    # A new sensitivity each time, so that no filter comes from the cache.
    return Simulator(probe, sensitivity_nm_per_v=next(variations), **settings)


def scipy_lorentzian(random):
    return lfilter([1], [1, -math.exp(-2 * math.pi * 500 / RATE_HZ)], random.standard_normal(COUNT))


def main():
    for name, (probe, settings) in JOBS.items():
        built_s = median_seconds(partial(build, probe, settings, itertools.count(100)), 0.3)
        speed = throughput(partial(Simulator(probe, **settings).read, COUNT), COUNT)
        row(f"simulate: {name}", f"{speed}; built in {duration(built_s)}", TARGET)

    source = SimulatorSettings(channels=("x", "y", "z"), speed=0).source()
    source.open()
    row("simulate: driver, three channels flat out", throughput(source.read, source.read().samples.size), TARGET)
    row("simulate: default trap, 1000 samples a read", throughput(partial(Simulator().read, 1000), 1000))

    ours_s = median_seconds(lambda: Simulator(Trap(hydrodynamics=False)).read(COUNT))
    peer_s = median_seconds(partial(scipy_lorentzian, np.random.default_rng(0)))
    compare("simulate: 1M Lorentzian samples", ours_s, "numpy + lfilter", peer_s)

    # pylake's generator is given the spectrum ready made, so only its synthesis is timed. Its record is periodic.
    psd = Simulator(anti_alias="ideal").psd(np.fft.rfftfreq(COUNT, 1 / RATE_HZ))
    ours_s = median_seconds(lambda: Simulator(anti_alias="ideal").read(COUNT))
    peer_s = median_seconds(partial(power_model_to_time_series, RATE_HZ, COUNT, lambda frequency_hz: psd))
    compare("simulate: 1M hydrodynamic samples", ours_s, "pylake", peer_s)


if __name__ == "__main__":
    main()
