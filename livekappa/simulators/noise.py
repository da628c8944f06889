"""One thermal motion as a detector samples it, without end.

The Langevin recursion makes what is sharp or slow: the corner, or a resonance of any Q. The rest of the spectrum
(hydrodynamics, filters, the absence of aliases) is a smooth factor, which a long FIR filter gives to the kicks.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numba import njit
from rocket_fft import c2c

from livekappa.calibration.probes import Probe, Trap
from livekappa.physics import detectors
from livekappa.physics.arrays import Array, Values
from livekappa.simulators.langevin import Recursion, fill_normal, overdamped
from livekappa.simulators.motion import Bead, Motion
from livekappa.simulators.scenario import Scenario

CLIFF_CYCLES_PER_SAMPLE = 0.4
CLIFF_ORDER = 24
FEWEST_TAPS, MOST_TAPS = 2048, 65536
FFT_PER_TAPS = 4
DESIGN_SPACING = 0.002  # the filter's gain is computed at frequencies this far apart, relatively, and interpolated
SETTLING_SAMPLES = 1024


@dataclass(frozen=True)
class Detector:
    """The linear path from a motion to its samples."""

    sample_rate_hz: float
    anti_alias: str
    diode: tuple[float, float] | None
    lowpass: tuple[float, int] | None
    exposure_s: float | None

    @classmethod
    def of(cls, probe: Probe, scenario: Scenario) -> Self:
        return cls(
            scenario.sample_rate_hz,
            scenario.anti_alias,
            diode=(scenario.diode_hz, scenario.diode_prompt_fraction) if scenario.diode_hz else None,
            lowpass=(scenario.lowpass_hz, scenario.lowpass_order) if scenario.lowpass_hz else None,
            exposure_s=probe.exposure_s if isinstance(probe, Trap) else None,
        )

    def is_transparent(self) -> bool:
        return self.anti_alias == "none" and not (self.diode or self.lowpass or self.exposure_s)

    def gain(self, frequency_hz: Values) -> Values:
        gain = 1.0
        if self.diode:
            gain *= detectors.diode_gain(frequency_hz, *self.diode)
        if self.lowpass:
            gain *= detectors.lowpass_gain(frequency_hz, *self.lowpass)
        if self.exposure_s:
            gain *= detectors.exposure_gain(frequency_hz, self.exposure_s)
        if self.anti_alias == "cliff":
            gain *= detectors.lowpass_gain(frequency_hz, CLIFF_CYCLES_PER_SAMPLE * self.sample_rate_hz, CLIFF_ORDER)
        return gain

    def psd(self, motion: Motion, frequency_hz: Array) -> Array:
        """The spectrum of the samples, up to Nyquist."""
        if self.anti_alias != "none":
            return motion.psd(frequency_hz) * self.gain(frequency_hz)
        images = (24 if self.exposure_s else 6) + min(200, int(3 * motion.natural_hz / self.sample_rate_hz))
        nodes, weights = detectors.alias_nodes(frequency_hz, self.sample_rate_hz, images)
        return (weights * motion.psd(nodes) * self.gain(nodes)).sum(axis=1)


class ThermalNoise:
    """Starts in equilibrium. The samples depend on the generator, and not on how they are asked for."""

    def __init__(self, motion: Motion, detector: Detector, random: np.random.Generator) -> None:
        self.motion = motion
        self._detector = detector
        self._recursion = recursion_for(motion, detector)
        self._state = self._recursion.equilibrium(random)
        self._random = random
        self._coloured: _ColouredKicks | None = None
        if motion.fluid or not detector.is_transparent():
            gain = kick_gain(motion, detector, taps_for(motion, detector))
            self._coloured = _ColouredKicks(gain, random)
            # A slow motion keeps its starting amplitude for long, so that must already have passed the filter.
            natural = min(motion.natural_hz / detector.sample_rate_hz, 0.5)
            self._state *= abs(gain[round(natural * gain.size)])
        # Besides letting the filter take hold, this compiles the kernel before any clock starts.
        self.add_to(np.zeros(SETTLING_SAMPLES))

    def stiffen(self, factor: float) -> None:
        """Change the stiffness from the next sample on. The probe relaxes from where it is."""
        self.motion = self.motion.stiffened(factor)
        self._recursion = recursion_for(self.motion, self._detector)
        if self._coloured:
            self._coloured.set_gain(kick_gain(self.motion, self._detector, self._coloured.taps))

    def add_to(self, out: Array) -> None:
        """Add the next samples to `out`."""
        while out.size:
            kicks = self._coloured.take(out.size) if self._coloured else fill_normal(self._random, np.empty(out.size))
            self._recursion.add_motion(kicks, self._state, out[: kicks.size])
            out = out[kicks.size :]


def recursion_for(motion: Motion, detector: Detector) -> Recursion:
    if detector.anti_alias != "none" and motion.natural_hz > detector.sample_rate_hz / 2:
        # Only the motion's flat foot is in the band, and no filter could cancel the alias of a sharp peak.
        return overdamped(math.inf, motion.variance)
    return motion.recursion(detector.sample_rate_hz)


def taps_for(motion: Motion, detector: Detector) -> int:
    """Enough to resolve the lowest feature. A fluid's memory reaches far below the corner, and further for a lever."""
    features_hz = [detector.sample_rate_hz, *(setting[0] for setting in (detector.diode, detector.lowpass) if setting)]
    if motion.fluid:
        features_hz += [motion.natural_hz / (2 if isinstance(motion, Bead) else 16), detector.sample_rate_hz / 512]
    wanted = 16 * detector.sample_rate_hz / min(features_hz)
    return min(max(2 ** math.ceil(math.log2(wanted)), FEWEST_TAPS), MOST_TAPS)


@lru_cache(maxsize=16)
def kick_gain(motion: Motion, detector: Detector, taps: int) -> np.ndarray:
    """The transform, padded for overlap-save, of the filter that turns the recursion's spectrum into the true one."""
    bins = np.arange(taps // 2 + 1.0)
    bins[0] = 0.15  # a fluid puts a cusp at zero, and this stands better for the first bin than its tip does
    chosen = np.geomspace(1, taps // 2, round(math.log(taps) / DESIGN_SPACING)).round().astype(int)
    cycles = bins[np.unique(np.append(chosen, 0))] / taps
    wanted = detector.psd(motion, cycles * detector.sample_rate_hz) * detector.sample_rate_hz
    log_ratio = np.log(wanted / recursion_for(motion, detector).psd(cycles))
    impulse = np.fft.irfft(np.exp(np.interp(bins / taps, cycles, log_ratio) / 2))
    # Tapering the outer half keeps the cusps at zero and Nyquist from ringing through the band.
    taper = np.sin(np.minimum(4 * np.abs(np.arange(taps) / taps - 0.5), 1) * math.pi / 2) ** 2
    return np.fft.fft(np.fft.fftshift(impulse * taper), FFT_PER_TAPS * taps)


class _ColouredKicks:
    """White noise through a FIR filter, by overlap-save, in chunks that do not depend on the reads."""

    def __init__(self, gain: np.ndarray, random: np.random.Generator) -> None:
        self._random = random
        self.taps = gain.size // FFT_PER_TAPS
        self._white = fill_normal(random, np.empty(2 * gain.size - self.taps))
        self._next = self.taps
        self._transform = np.empty_like(gain)
        self._kicks = np.empty_like(self._white)
        self.set_gain(gain)

    def set_gain(self, gain: np.ndarray) -> None:
        self._gain = gain
        self._filter()

    def take(self, most: int) -> Array:
        """Up to `most` kicks, valid until the next call."""
        if self._next == self._kicks.size:
            self._white[: self.taps] = self._white[-self.taps :]
            fill_normal(self._random, self._white[self.taps :])
            self._filter()
            self._next = self.taps
        kicks = self._kicks[self._next : self._next + most]
        self._next += kicks.size
        return kicks

    def _filter(self) -> None:
        """Two overlapping windows go through as the real and the imaginary part, which a real filter keeps apart."""
        both, size = self._transform, self._gain.size
        both.real, both.imag = self._white[:size], self._white[-size:]
        _convolve(both, self._gain)
        self._kicks[:size], self._kicks[size:] = both.real, both.imag[self.taps :]


@njit(nogil=True, cache=True)
def _convolve(values: np.ndarray, gain: np.ndarray) -> None:
    axes = np.zeros(1, np.int64)
    c2c(values, values, axes, True, 1.0, 1)
    for k in range(values.size):
        values[k] *= gain[k]
    c2c(values, values, axes, False, 1 / values.size, 1)
