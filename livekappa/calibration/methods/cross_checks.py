"""Checks that start from the samples and not from their spectrum: equipartition, and the Allan deviation."""

import math

import numpy as np

from livekappa.calibration import reasons
from livekappa.calibration.calibrator import Fitted
from livekappa.calibration.likelihood.scoring import FLOOR, FREQUENCY
from livekappa.calibration.methods.budget import plain_value, positive_value
from livekappa.calibration.methods.histogram import Inspection
from livekappa.calibration.methods.passive import known_sensitivity
from livekappa.calibration.probes import Trap
from livekappa.calibration.result import Result
from livekappa.calibration.tracking.ledger import MOST_PIECES, Ledger, averaged_stretch, piece_length
from livekappa.dsp.blocks import History
from livekappa.fit.uncertainty import Uncertainty
from livekappa.physics import detectors, trap
from livekappa.physics.arrays import Array
from livekappa.physics.constants import kelvin, thermal_energy

TOLERATED_RATIO, SIGNIFICANCE_SD = 1.2, 4.0
ALLAN_PIECE_S = 0.05
SHORTEST_MEAN = 4  # samples; shorter means are not yet like those of a continuous signal
FEWEST_MEANS = 8


def add_equipartition(found: Inspection, result: Result, fitted: Fitted, samples: int, foreign_fraction: float) -> None:
    """κ = kB T/⟨x²⟩ from the Gaussian of so many samples, if the trap's sensitivity is known independently."""
    probe, (spectrum, _, solution) = result.probe, fitted
    if not isinstance(probe, Trap) or probe.temperature_c is None or found.variance is None:
        return
    if not ((sensitivity := known_sensitivity(probe, result.signal_unit)) and (rate_hz := spectrum.sample_rate_hz)):
        return
    thermal = _thermal_variance(fitted, found.variance)
    if not (variance := float(thermal.mean)) > 0:
        return
    start, stop = averaged_stretch(spectrum)
    corner_hz = result.values["corner_frequency"].value / solution.model.shape.steady_drag
    relative = math.sqrt(2 / samples / math.tanh(2 * math.pi * corner_hz * (stop - start) / rate_hz / samples))
    relative = math.hypot(relative, thermal.std / variance)
    shares = {"temperature": probe.temperature_sd_c / kelvin(probe.temperature_c)}
    if result.signal_unit == "V":
        shares["known_sensitivity"] = 2e-9 * probe.known_sensitivity_sd_nm_per_v / sensitivity
    stiffness = float(thermal_energy(probe.temperature_c) / (variance * sensitivity**2))
    value = positive_value(stiffness, relative, "N/m", {origin: share for origin, share in shares.items() if share})
    found.values["equipartition_stiffness"] = value
    if by_drag := result.values.get("stiffness"):
        ratio = stiffness / by_drag.value
        noise = SIGNIFICANCE_SD * math.hypot(value.stderr_total / stiffness, by_drag.stderr_total / by_drag.value)
        allowed = TOLERATED_RATIO * math.exp(min(noise, 50))
        # Drift and tones add to the variance, and are no fault of either method.
        if not (1 - foreign_fraction) / allowed < ratio < allowed:
            found.reasons.append(reasons.equipartition_disagrees(ratio))


def _thermal_variance(fitted: Fitted, measured: float) -> Uncertainty:
    """The measured one without the floor, and with what the detector and the removal of each segment's mean took."""
    spectrum, _, solution = fitted
    assert spectrum.sample_rate_hz and spectrum.segment_length
    shape, nyquist_hz = solution.model.shape, spectrum.sample_rate_hz / 2
    hz = math.exp(solution.parameters[FREQUENCY]) * np.geomspace(1e-4, 1e5, 1000)
    drag = shape.response(hz)
    kept = 1 - detectors.exposure_gain(hz, spectrum.segment_length / spectrum.sample_rate_hz)
    if "aliasing" not in solution.model.terms:
        kept *= hz < nyquist_hz

    def corrected(parameters: Array) -> float:
        corner_hz, gain = math.exp(parameters[FREQUENCY]), solution._replace(parameters=parameters).gain(hz)
        power = hz * trap.hydrodynamic_psd(hz, corner_hz, 1.0, np.real(drag), np.imag(drag), shape.constants[0])
        return (measured - parameters[FLOOR] * nyquist_hz) * power.sum() / (power @ (gain * kept))

    limits = solution.model.limits
    return Uncertainty(solution.parameters, solution.covariance()).within(limits[0], limits[1]).propagate(corrected)


class Allan:
    """The Allan deviation of one row of a history, at each doubling of the averaging time."""

    def __init__(self, history: History, row: int, sample_rate_hz: float) -> None:
        start, stop = history.span()
        seconds = max(ALLAN_PIECE_S, (stop - start) / sample_rate_hz / MOST_PIECES)
        self._ledger = Ledger(history, [row], piece_length(seconds, sample_rate_hz), _octaves)
        self._rate_hz = sample_rate_hz

    def add(self, found: Inspection, result: Result, fitted: Fitted | None) -> None:
        """Adds the curves, the least deviation and the averaging time that gives it."""
        if result.first_sample is None or result.last_sample is None:
            return
        firsts, table = self._ledger.between(result.first_sample, result.last_sample + 1)
        if not len(table):
            return
        length = self._ledger.length
        sizes = (SHORTEST_MEAN * 2 ** np.arange(table.shape[1] - 1)).tolist()
        variances, counts = table[:, 1:].mean(axis=0).tolist(), [len(table) * (length / size - 1) for size in sizes]
        running = np.append(0, np.cumsum(table[:, 0] - table[0, 0]))
        for pieces in (2 ** np.arange(int(math.log2(len(table) / FEWEST_MEANS) + 1))).tolist():
            steps = (running[2 * pieces :] - 2 * running[pieces:-pieces] + running[: -2 * pieces]) / pieces
            unbroken = firsts[2 * pieces - 1 :] - firsts[: 1 - 2 * pieces] == (2 * pieces - 1) * length
            if (count := np.count_nonzero(unbroken) / pieces) >= FEWEST_MEANS / 2:
                sizes.append(pieces * length)
                variances.append(float(np.mean(steps[unbroken] ** 2)) / 2)
                counts.append(count)
        time_s, deviation = np.array(sizes) / self._rate_hz, np.sqrt(variances)
        found.curves.update(allan_time_s=time_s, allan_deviation=deviation)
        shortest_s = 0.0
        if corner := result.values.get("corner_frequency"):
            steady = fitted.solution.model.shape.steady_drag if fitted else 1.0
            thermal = trap.allan_variance(time_s, corner.value / steady, result.values["diffusion"].value / steady)
            found.curves["allan_fit"] = np.sqrt(thermal)
            shortest_s = time_s[thermal.argmax()]
        elif resonance := result.values.get("resonance_frequency"):
            shortest_s = 1 / resonance.value
        # Neighbouring differences share a mean, which makes the variance of their mean square half as large again.
        _add_best(found, time_s, deviation, np.sqrt(0.75 / np.array(counts)), shortest_s, result.signal_unit)


def _add_best(found: Inspection, time_s: Array, deviation: Array, errors: Array, shortest_s: float, unit: str) -> None:
    """Means shorter than the probe's own motion also differ little, but have not averaged anything."""
    if not (averages := time_s >= shortest_s).any():
        return
    best = int(np.where(averages, deviation * (1 + errors), np.inf).argmin())
    rivals_s = time_s[averages & (deviation * (1 - 2 * errors) <= deviation[best] * (1 + errors[best]))]
    low_s, high_s = float(rivals_s[0]) / math.sqrt(2), float(rivals_s[-1]) * math.sqrt(2)
    best_s = float(time_s[best])
    found.values["best_averaging_time"] = plain_value(best_s, (high_s - low_s) / 4, "s", (low_s, high_s))
    found.values["least_allan_deviation"] = positive_value(float(deviation[best]), float(errors[best]), unit, {})
    if rivals_s[-1] == time_s[-1]:
        found.notes.append("The Allan deviation may still be falling at the longest time; record for longer to see.")


def _octaves(piece: Array) -> Array:
    """A piece's mean, and its Allan variance for means of 4, 8, … samples."""
    means, variances = piece.reshape(-1, SHORTEST_MEAN) @ np.full(SHORTEST_MEAN, 1 / SHORTEST_MEAN), []
    while len(means) > 1:
        steps = means[1:] - means[:-1]
        variances.append(steps @ steps / (2 * len(steps)))
        means = (means[::2] + means[1::2]) / 2
    return np.append(means, variances)
