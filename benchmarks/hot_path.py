"""Welch averaging, fed 10,000 samples at a time, beside scipy's on the whole array; and fitting beside pylake's."""

from itertools import cycle

import lumicks.pylake as lk
import numpy as np
from numba import njit
from rocket_fft import c2c
from scipy import signal

from benchmarks import grid
from benchmarks.timing import compare, duration, race, row
from livekappa import Calibrator, Stage, calibrate, calibrate_channels, calibrate_spectrum
from livekappa.dsp import Welch
from livekappa.dsp.periodograms import FFTS_AT_ONCE

TRAP = grid.USUAL_TRAP
RATE_HZ = TRAP.sample_rate_hz
BEAD = {"bead_diameter": TRAP.probe.bead_diameter_um, "temperature": TRAP.probe.temperature_c}


@njit
def bare_transforms(frames, out, count):
    last_axis = np.ones(1, np.int64)
    for _ in range(count):
        c2c(frames, out, last_axis, True, 1.0, 1)


def streamed(samples, length, block=10_000):
    welch = Welch(RATE_HZ, length)
    for start in range(0, len(samples), block):
        welch.update(samples[start : start + block])
    return welch.spectrum()


def averaging(length, count, target=""):
    samples = np.random.default_rng(0).normal(size=count)
    frames = samples[: FFTS_AT_ONCE * length].view(complex).reshape(FFTS_AT_ONCE, -1)
    out, batches = np.empty_like(frames), round((2 * count / length - 1) / FFTS_AT_ONCE)
    ours_s, scipy_s, fft_s = race(
        lambda: streamed(samples, length),
        lambda: signal.welch(samples, RATE_HZ, nperseg=length),
        lambda: bare_transforms(frames, out, batches),
    )
    compare(f"Welch, {count:.0e} samples in segments of {length}", ours_s, "scipy", scipy_s, target)
    row("", f"{count / ours_s / 1e6:.0f} MS/s, {fft_s / ours_s:.0%} of it in the bare FFT")


def refitting():
    """Each refit gets a spectrum that has taken in another 0.1 s, as in the daemon."""
    samples = TRAP.simulator().read(20 * RATE_HZ)[0]
    welch, spectra = Welch(RATE_HZ), []
    for block in np.array_split(samples, 200):
        welch.update(block)
        spectra.append(welch.spectrum())
    later, calibrator = cycle(spectra[150:] + spectra[:150:-1]), Calibrator(TRAP.probe)
    theirs = lk.calculate_power_spectrum(samples, RATE_HZ, num_points_per_block=2290)
    model = lk.PassiveCalibrationModel(**BEAD, hydrodynamically_correct=True)
    last = spectra[-1]
    warm_s, cold_s, pylake_s = race(
        lambda: calibrator.refit(next(later)),
        lambda: calibrate_spectrum(last.frequency_hz, last.psd, TRAP.probe),
        lambda: lk.fit_power_spectrum(theirs, model),
    )
    bins = f"{calibrator.refit(last).fit.bins} bins (pylake {len(theirs.power)})"
    compare(f"Warm refit, {bins}", warm_s, "pylake", pylake_s, "50x")
    compare("calibrate_spectrum, every choice made afresh", cold_s, "pylake", pylake_s, "2x")


def whole_record(duration_s, target="2x"):
    samples = TRAP.simulator().read(duration_s * RATE_HZ)[0]
    ours_s, pylake_s = race(
        lambda: calibrate(samples, RATE_HZ, TRAP.probe),
        lambda: lk.calibrate_force(samples, **BEAD, sample_rate=RATE_HZ, hydrodynamically_correct=True),
    )
    compare(f"calibrate, {duration_s} s at {RATE_HZ} S/s", ours_s, "pylake", pylake_s, target)


def active(duration_s=10):
    rig = TRAP.simulator(stage_amplitude_um=0.5)
    signals = dict(zip(rig.channels, rig.read(duration_s * RATE_HZ), strict=True))
    driven = {"active_calibration": True, "driving_data": signals["stage"], "driving_frequency_guess": 37}
    ours_s, pylake_s = race(
        lambda: calibrate_channels(signals, RATE_HZ, TRAP.probe, stage=Stage(um_per_v=1)),
        lambda: lk.calibrate_force(signals["x"], **BEAD, sample_rate=RATE_HZ, hydrodynamically_correct=True, **driven),
    )
    compare(f"Active calibration, {duration_s} s", ours_s, "pylake", pylake_s, "2x")


def lever(case):
    samples, _ = case.record(0)
    [seconds] = race(lambda: calibrate(samples, case.sample_rate_hz, case.probe))
    row(f"calibrate, {case.name}, {len(samples):.1e} samples", duration(seconds))


def main():
    for length, target in ((2048, "8x"), (8192, "6x"), (65536, "4x")):
        averaging(length, 4_000_000, target)
    averaging(8192, 100_000)
    averaging(8192, 40_000_000)
    refitting()
    for duration_s, target in ((1, "2x"), (10, "2x"), (60, "4x"), (600, "2x")):
        whole_record(duration_s, target)
    active()
    for case in (grid.USUAL_LEVER, grid.WET_LEVER, grid.SHARP_LEVER):
        lever(case)


if __name__ == "__main__":
    main()
