"""A simulated experiment: seeded, endless thermal noise from traps or levers, as a detector would give it in volts."""

import cmath
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from livekappa.calibration.probes import Cantilever, Probe, Trap
from livekappa.errors import InputError, unknown
from livekappa.physics.arrays import Array
from livekappa.simulators.axis import Axis, generator
from livekappa.simulators.scenario import Scenario

PIECE_SAMPLES = 1 << 15  # long reads are made in pieces that stay in the processor's cache
QPD_SUM_V = 4.0
LASER_NOISE = 0.01  # relative RMS of the light on a QPD, which dividing by the sum removes

# The share of x and of y in each of `QUADRANTS`.
_QUADRANT_SIGNS = ((-1, 1), (1, 1), (-1, -1), (1, -1))
_SETTINGS_OF = {
    Trap: ("stiffness_pn_per_nm", "corner_hz"),
    Cantilever: ("stiffness_n_per_m", "resonance_hz", "quality_factor"),
}


class _Stage(NamedTuple):
    frequency_hz: float
    amplitude_m: float
    since_sample: int = 0
    phase_then: float = 0.0

    def phase(self, sample: Any, sample_rate_hz: float) -> Any:
        return self.phase_then + (sample - self.since_sample) * (2 * math.pi * self.frequency_hz / sample_rate_hz)


class Simulator:
    """Simulates `probe`, which may also be a function from a channel's name to its probe.

    Keywords are the fields of `Scenario`, and override `scenario`. How the reads are cut does not change the samples.
    """

    def __init__(
        self, probe: Probe | Callable[[str], Probe] | None = None, scenario: Scenario | None = None, **settings: Any
    ) -> None:
        self.scenario = scenario = scenario.changed(**settings) if scenario else Scenario.parse(settings)
        probes = [probe(name) if callable(probe) else probe or Trap() for name in scenario.channels]
        _refuse_unused_settings(scenario, probes)
        self.sample_rate_hz = scenario.sample_rate_hz
        self.channels = scenario.outputs()
        self.samples_read = 0
        self._axes = [Axis(each, scenario, index) for index, each in enumerate(probes)]
        self._laser_random = generator(scenario.seed)
        self._stage = _Stage(scenario.stage_frequency_hz, (scenario.stage_amplitude_um or 0.0) * 1e-6)

    def read(self, count: int) -> Array:
        """The next `count` samples of each of `channels`, in a new array."""
        out = np.zeros((len(self.channels), count))
        done = 0
        while done < count:
            next_change = min(axis.apply_changes(self.samples_read) for axis in self._axes)
            size = int(min(count - done, PIECE_SAMPLES, next_change - self.samples_read))
            self._fill(out[:, done : done + size])
            self.samples_read += size
            done += size
        return out

    def truth(self, channel: str | None = None) -> dict[str, float]:
        """An axis's true values at the last sample read (default: the first axis), named as in a result and in SI."""
        return self._axis(channel).truth()

    def describe(self) -> Iterator[str]:
        """A line for each axis, with its true values in the field's units."""
        for name in self.scenario.channels:
            truth = self.truth(name)
            if "corner_frequency" in truth:
                shown = f"{truth['stiffness'] * 1e3:.4g} pN/nm, corner frequency {truth['corner_frequency']:.4g} Hz"
            else:
                shown = f"{truth['stiffness']:.4g} N/m, resonance {truth['resonance_frequency']:.6g} Hz"
            yield f"True values of {name}: stiffness {shown}, sensitivity {truth['sensitivity'] * 1e9:.4g} nm/V"

    def psd(self, frequency_hz: Array, channel: str | None = None) -> Array:
        """An axis's true spectrum above zero and up to Nyquist, with its floor but no faults, crosstalk or stage."""
        return self._axis(channel).psd(frequency_hz)

    def drive_stage(self, frequency_hz: float, amplitude_um: float) -> None:
        """Move the stage like this from the next sample on, with no jump in its phase. Call it between reads."""
        phase = self._stage.phase(self.samples_read, self.sample_rate_hz) % math.tau
        self._stage = _Stage(frequency_hz, amplitude_um * 1e-6, self.samples_read, phase)

    def _axis(self, channel: str | None) -> Axis:
        names = self.scenario.channels
        if channel is not None and channel not in names:
            raise unknown("channel", channel, names)
        return self._axes[names.index(channel or names[0])]

    def _fill(self, out: Array) -> None:
        scenario = self.scenario
        signals = out[: len(self._axes)]
        for axis, signal in zip(self._axes, signals, strict=True):
            axis.add_motion(signal)
        if self._stage.amplitude_m:
            self._add_stage(out)
        if scenario.crosstalk:
            signals[:2] += np.array(scenario.crosstalk)[:, np.newaxis] * signals[1::-1]
        for axis, signal in zip(self._axes, signals, strict=True):
            axis.spoil(signal, self.samples_read)
        if scenario.offset_v:
            signals += scenario.offset_v
        if scenario.qpd != "position":
            self._wire_qpd(out)
        if scenario.adc_step_v:
            out[:] = np.rint(out / scenario.adc_step_v) * scenario.adc_step_v
        if scenario.range_v:
            np.clip(out, -scenario.range_v, scenario.range_v, out=out)

    def _add_stage(self, out: Array) -> None:
        stage = self._stage
        phase = stage.phase(np.arange(self.samples_read, self.samples_read + out.shape[1]), self.sample_rate_hz)
        size, lag = cmath.polar(self._axes[0].volts_per_stage_metre(stage.frequency_hz))
        out[0] += stage.amplitude_m * size * np.sin(phase - lag)
        if self.scenario.stage_amplitude_um is not None:
            out[-1] = stage.amplitude_m * 1e6 / self.scenario.stage_um_per_v * np.sin(phase)

    def _wire_qpd(self, out: Array) -> None:
        """Replace the first two axes by the detector's raw outputs, from which dividing by the sum recovers them."""
        axes = len(self._axes)
        total = self._laser_random.normal(QPD_SUM_V, QPD_SUM_V * LASER_NOISE, out.shape[1])
        if self.scenario.qpd == "sum":
            out[:2] *= total
            out[axes] = total
        else:
            quadrants = [total / 4 * (1 + right * out[0] + up * out[1]) for right, up in _QUADRANT_SIGNS]
            out[4 : axes + 2] = out[2:axes]
            out[:4] = quadrants


def _refuse_unused_settings(scenario: Scenario, probes: list[Probe]) -> None:
    for kind, names in _SETTINGS_OF.items():
        given = [name for name in names if getattr(scenario, name) is not None]
        if given and not any(isinstance(probe, kind) for probe in probes):
            raise InputError(f"{given[0]} is for a {kind.__name__.lower()}, but the probe is not one")
