"""The hot path: the gamma likelihood of a binned spectrum, maximised by damped Fisher scoring."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from livekappa.physics import cantilever, detectors, trap
from livekappa.physics.arrays import Array

# Every model has these parameters, and frees those that it needs. Scales are fitted as logarithms; terms that may
# vanish are not. FREQUENCY is the corner or the resonance, and AMPLITUDE the diffusion constant or the peak's area.
# Unknown electronics pass 1 / (1 + ROLLOFF f⁴ + COUPLING / f²) of the probe's power.
PARAMETERS = 10
FREQUENCY, AMPLITUDE, QUALITY, DIODE_FREQUENCY, DIODE_ALPHA_SQUARED = range(5)
FLOOR, DRIFT, DRIFT_EXPONENT, ROLLOFF, COUPLING = range(5, PARAMETERS)
BEAD, OSCILLATOR, IMMERSED = range(3)

MOST_STEPS = 200
TOLERANCE = 1e-4  # the squared distance from the optimum, in standard errors
DIFFERENCE = 1e-8  # of a logarithm; small beside the narrowest resonance, large beside rounding

_compiled = njit(error_model="numpy", fastmath={"contract", "arcp"})
_bead = _compiled(trap.hydrodynamic_psd)
_oscillator = _compiled(cantilever.oscillator)
_immersed = _compiled(cantilever.immersed_oscillator)
_diode = _compiled(detectors.diode_gain)


@njit(nogil=True, cache=True, error_model="numpy")
def _inertias(resonance_hz: float, quality: float, constants: Array) -> tuple[float, float]:
    """The lever's and the fluid's inertia at which the restoring force vanishes at `resonance_hz`, with this Q."""
    shift = math.log(resonance_hz / constants[0])
    added_mass = constants[1] * math.exp(constants[2] * shift)
    damping = constants[3] * math.exp(constants[4] * shift)
    fluid = 1 / (resonance_hz * resonance_hz * quality * damping)
    return 1 / (resonance_hz * resonance_hz) - fluid * added_mass, fluid


@njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "arcp"})
def evaluate(
    shape: int, nodes: Array, constants: Array, log_frequency: Array, parameters: Array, curve: Array, slopes: Array
) -> None:
    """Fills in the model's value in each bin, and its derivatives.

    A bin's value is a weighted sum over nodes, which covers its width, the window's blur, aliases and known filters.
    `nodes` is (4, nodes, bins): frequency, weight, and the two parts of the fluid's response there. `constants` is the
    bead's inertial frequency; or for an immersed lever a frequency, then each part of Γ there and its log-log slope.
    """
    centre, amplitude = math.exp(parameters[FREQUENCY]), math.exp(parameters[AMPLITUDE])
    quality, cutoff = math.exp(parameters[QUALITY]), math.exp(parameters[DIODE_FREQUENCY])
    prompt = parameters[DIODE_ALPHA_SQUARED]
    alpha, nudge, constant = math.sqrt(prompt), 1 + DIFFERENCE, constants[0]
    bins = len(curve)
    for parameter in range(PARAMETERS):
        for b in range(bins):
            slopes[parameter, b] = 0.0
    thermal, by_centre, by_quality = slopes[AMPLITUDE], slopes[FREQUENCY], slopes[QUALITY]
    by_cutoff, by_prompt = slopes[DIODE_FREQUENCY], slopes[DIODE_ALPHA_SQUARED]
    for node in range(nodes.shape[1]):
        hz, weight, real, imag = nodes[0, node], nodes[1, node], nodes[2, node], nodes[3, node]
        if shape == BEAD:
            for b in range(bins):
                power = weight[b] * _bead(hz[b], centre, amplitude, real[b], imag[b], constant)
                moved = weight[b] * _bead(hz[b], centre * nudge, amplitude, real[b], imag[b], constant)
                gain, delayed = _diode(hz[b], cutoff, alpha), _diode(hz[b], cutoff, 0.0)
                thermal[b] += power * gain
                by_centre[b] += (moved - power) * gain / DIFFERENCE
                by_cutoff[b] += power * (1 - prompt) * 2 * delayed * (1 - delayed)
                by_prompt[b] += power * (1 - delayed)
        elif shape == OSCILLATOR:
            for b in range(bins):
                power = _oscillator(hz[b], centre, quality, amplitude)
                thermal[b] += weight[b] * power
                by_centre[b] += (
                    weight[b] * (_oscillator(hz[b], centre * nudge, quality, amplitude) - power) / DIFFERENCE
                )
                by_quality[b] += (
                    weight[b] * (_oscillator(hz[b], centre, quality * nudge, amplitude) - power) / DIFFERENCE
                )
        else:
            here = _inertias(centre, quality, constants)
            higher, sharper = (
                _inertias(centre * nudge, quality, constants),
                _inertias(centre, quality * nudge, constants),
            )
            for b in range(bins):
                power = _immersed(hz[b], here[0], here[1], amplitude, real[b], imag[b])
                thermal[b] += weight[b] * power
                moved = _immersed(hz[b], higher[0], higher[1], amplitude, real[b], imag[b])
                by_centre[b] += weight[b] * (moved - power) / DIFFERENCE
                moved = _immersed(hz[b], sharper[0], sharper[1], amplitude, real[b], imag[b])
                by_quality[b] += weight[b] * (moved - power) / DIFFERENCE
    for b in range(bins):
        square = (nodes[0, 0, b] * nodes[0, 0, b] + nodes[0, 1, b] * nodes[0, 1, b]) / 2
        passed = 1 / (1 + parameters[ROLLOFF] * square * square + parameters[COUPLING] / square)
        for parameter in range(FLOOR):
            slopes[parameter, b] *= passed
        slopes[ROLLOFF, b], slopes[COUPLING, b] = -thermal[b] * passed * square * square, -thermal[b] * passed / square
        # An exponent of zero stands for no drift at all, and saves the exponential.
        decay = math.exp(-parameters[DRIFT_EXPONENT] * log_frequency[b]) if parameters[DRIFT_EXPONENT] else 0.0
        slopes[FLOOR, b], slopes[DRIFT, b] = 1.0, decay
        slopes[DRIFT_EXPONENT, b] = -parameters[DRIFT] * decay * log_frequency[b]
        curve[b] = thermal[b] + parameters[FLOOR] + parameters[DRIFT] * decay


@njit(nogil=True, cache=True, error_model="numpy")
def maximise(
    shape: int,
    nodes: Array,
    constants: Array,
    log_frequency: Array,
    power: Array,
    averages: Array,
    free: NDArray[np.int64],
    limits: Array,
    prior_precision: Array,
    parameters: Array,
    curve: Array,
    information: Array,
) -> tuple[float, bool]:
    """Moves `parameters` to the optimum, fills `curve` and `information`, and returns the deviance and convergence.

    `averages` is each bin's gamma shape, 0 if masked. `limits` holds rows of lower bounds, upper bounds, longest steps
    and the prior's mean. `information` is for the free parameters alone.
    """
    size, bins = len(free), len(curve)
    slopes, trial_curve = np.empty((PARAMETERS, bins)), np.empty(bins)
    trial, score, step = np.empty(PARAMETERS), np.empty(size), np.empty(size)
    work = np.empty((size, size))
    for i in range(PARAMETERS):
        trial[i] = parameters[i]
    deviance, damping, promised = math.inf, 1e-7, 0.0
    for _ in range(MOST_STEPS):
        evaluate(shape, nodes, constants, log_frequency, trial, trial_curve, slopes)
        trial_deviance = 0.0
        for b in range(bins):
            if averages[b]:
                ratio = power[b] / trial_curve[b]
                trial_deviance += 2 * averages[b] * (ratio - 1 - math.log(ratio))
        for i in free:
            for j in free:
                trial_deviance += (trial[i] - limits[3, i]) * prior_precision[i, j] * (trial[j] - limits[3, j])
        if trial_deviance < deviance:
            # A step that gains far less than it promised has overshot, as scoring does where the model fits badly.
            damping = max(damping / 8, 1e-9) if deviance - trial_deviance > promised / 4 else max(4 * damping, 1e-4)
            deviance = trial_deviance
            for i in range(PARAMETERS):
                parameters[i] = trial[i]
            for b in range(bins):
                curve[b] = trial_curve[b]
            _normal_equations(power, averages, curve, slopes, free, score, information)
            for i in range(size):
                for j in range(size):
                    information[i, j] += prior_precision[free[i], free[j]]
                    score[i] -= prior_precision[free[i], free[j]] * (parameters[free[j]] - limits[3, free[j]])
            if _solve(information, score, 1e-9, free, limits, parameters, work, step) < TOLERANCE:
                return deviance, True
        elif deviance == math.inf:
            break
        elif damping > 1e8:  # no step, however short, gains anything: this is the optimum as far as rounding can tell
            return deviance, True
        else:
            damping = max(10 * damping, 1e-4)
        promised = _solve(information, score, damping, free, limits, parameters, work, step)
        shrink = 1.0
        for i in range(size):
            shrink = max(shrink, abs(step[i]) / limits[2, free[i]])
        promised /= shrink
        for i in range(size):
            trial[free[i]] = min(max(parameters[free[i]] + step[i] / shrink, limits[0, free[i]]), limits[1, free[i]])
    return deviance, False


@njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "reassoc"})
def _normal_equations(
    power: Array,
    averages: Array,
    curve: Array,
    slopes: Array,
    free: NDArray[np.int64],
    score: Array,
    information: Array,
) -> None:
    for i in range(len(free)):
        row, total = slopes[free[i]], 0.0
        for b in range(len(curve)):
            row[b] /= curve[b]
            total += averages[b] * row[b] * (power[b] / curve[b] - 1)
        score[i] = total
        for j in range(i + 1):
            other, total = slopes[free[j]], 0.0
            for b in range(len(curve)):
                total += averages[b] * row[b] * other[b]
            information[i, j] = information[j, i] = total


@njit(nogil=True, cache=True, error_model="numpy")
def _solve(
    information: Array,
    score: Array,
    damping: float,
    free: NDArray[np.int64],
    limits: Array,
    parameters: Array,
    work: Array,
    step: Array,
) -> float:
    """Fills in the damped step, holding what presses on a bound, and returns the deviance that it promises to gain.

    It eliminates by hand because `np.linalg.solve` would add five seconds to the first run.
    """
    size = len(free)
    held = 0  # one bit for each parameter
    while True:
        for i in range(size):
            still = held >> i & 1 or not information[i, i] > 0
            for j in range(size):
                work[i, j] = 0.0 if still else information[i, j]
            work[i, i] = 1.0 if still else information[i, i] * (1 + damping)
            step[i] = 0.0 if still else score[i]
        for i in range(size):
            for row in range(size):
                if row != i:
                    factor = work[row, i] / work[i, i]
                    for j in range(i, size):
                        work[row, j] -= factor * work[i, j]
                    step[row] -= factor * step[i]
        promised, pressing = 0.0, 0
        for i in range(size):
            step[i] /= work[i, i]
            promised += step[i] * score[i]
            if parameters[free[i]] == limits[1 if step[i] > 0 else 0, free[i]] and step[i]:
                pressing |= 1 << i
        if not pressing & ~held:
            return promised
        held |= pressing
