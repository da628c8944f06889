"""One simulated axis: its thermal motions, and the steps of the script that concern it."""

import math
from collections import deque

import numpy as np

from livekappa.calibration.probes import Probe
from livekappa.physics.arrays import Array
from livekappa.physics.trap import trap_stiffness
from livekappa.simulators.faults import STEPS, Stiffness, Target
from livekappa.simulators.langevin import fill_normal
from livekappa.simulators.motion import Bead, Motion
from livekappa.simulators.noise import Detector, ThermalNoise
from livekappa.simulators.scenario import Scenario
from livekappa.simulators.specimen import specimen_for


def generator(*key: int) -> np.random.Generator:
    """A stream of its own for each use, so that adding a fault or a channel leaves the other samples as they were."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(key[0], spawn_key=key[1:])))


class Axis:
    def __init__(self, probe: Probe, scenario: Scenario, index: int) -> None:
        rate_hz = self._sample_rate_hz = scenario.sample_rate_hz
        self._detector = Detector.of(probe, scenario)
        self._specimen = specimen_for(probe, scenario)
        steps = [step for step in scenario.script if scenario.channels[index] in (step.channels or scenario.channels)]
        ratios = sorted(change for step in steps if isinstance(step, Stiffness) for change in step.ratios(rate_hz))
        self._changes = deque(change for change in ratios if change[0] > 0)
        initial = math.prod(ratio for sample, ratio in ratios if sample == 0)
        self._noises = [
            ThermalNoise(motion.stiffened(initial), self._detector, generator(scenario.seed, index, 0, number))
            for number, motion in enumerate(self._specimen.motions)
        ]
        self._floor_v = math.sqrt(scenario.floor_v2_per_hz * rate_hz / 2)
        self._floor_random = generator(scenario.seed, index, 1)
        sigma_v = math.sqrt(sum(noise.motion.variance for noise in self._noises))
        faults = [
            (step, Target(sigma_v, self.motion.natural_hz, rate_hz, generator(scenario.seed, index, 2, number)))
            for number, step in enumerate(steps)
            if not isinstance(step, Stiffness)
        ]
        self._faults = sorted(faults, key=lambda fault: list(STEPS.values()).index(type(fault[0])))

    @property
    def motion(self) -> Motion:
        """The motion that the probe asks to fit, as it is now."""
        return self._noises[self._specimen.measured].motion

    def truth(self) -> dict[str, float]:
        motion, sensitivity = self.motion, self._specimen.sensitivity
        at_first = self._specimen.motions[self._specimen.measured]
        stiffness = self._specimen.stiffness * at_first.variance / motion.variance
        if isinstance(motion, Bead):
            values = {
                "corner_frequency": motion.natural_hz,
                "diffusion": motion.diffusion(),
                "force_sensitivity": stiffness * sensitivity,
                "drag": stiffness / trap_stiffness(motion.natural_hz, 1.0),
            }
        else:
            values = {
                "resonance_frequency": motion.natural_hz,
                "quality_factor": motion.quality_factor,
                "peak_area": motion.variance,
            }
        return {"stiffness": stiffness, "sensitivity": sensitivity, **values}

    def psd(self, frequency_hz: Array) -> Array:
        thermal = sum(self._detector.psd(noise.motion, frequency_hz) for noise in self._noises)
        return np.asarray(thermal + 2 * self._floor_v**2 / self._sample_rate_hz)

    def volts_per_stage_metre(self, drive_hz: float) -> complex:
        """The steady response to a sinusoidal stage. A lever does not feel it."""
        if not isinstance(self.motion, Bead):
            return 0j
        return self.motion.stage_response(drive_hz) * self._detector.gain(drive_hz) ** 0.5 / self._specimen.sensitivity

    def apply_changes(self, sample: int) -> float:
        """Make the changes of stiffness that are due at `sample`, and return the sample of the next."""
        while self._changes and self._changes[0][0] <= sample:
            _, ratio = self._changes.popleft()
            for noise in self._noises:
                noise.stiffen(ratio)
        return self._changes[0][0] if self._changes else math.inf

    def add_motion(self, signal: Array) -> None:
        for noise in self._noises:
            noise.add_to(signal)

    def spoil(self, signal: Array, first_sample: int) -> None:
        """Add the detector's noise, and play the faults."""
        if self._floor_v:
            signal += self._floor_v * fill_normal(self._floor_random, np.empty(signal.size))
        for step, target in self._faults:
            began, ends = step.span(self._sample_rate_hz)
            start, stop = max(began, first_sample), int(min(ends, first_sample + signal.size))
            if start < stop:
                elapsed_s = np.arange(start - began, stop - began) / self._sample_rate_hz
                step.apply(signal[start - first_sample : stop - first_sample], elapsed_s, target)
