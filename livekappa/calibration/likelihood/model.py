"""A line shape and its extra terms, laid over one binning of a spectrum, and the fit of one to the other."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from livekappa.calibration.likelihood import scoring
from livekappa.calibration.likelihood.scoring import (
    AMPLITUDE,
    BEAD,
    COUPLING,
    DIODE_ALPHA_SQUARED,
    DIODE_FREQUENCY,
    DRIFT,
    DRIFT_EXPONENT,
    FLOOR,
    FREQUENCY,
    PARAMETERS,
    QUALITY,
    ROLLOFF,
)
from livekappa.calibration.likelihood.shapes import HANN_RULE, TWO_POINT_RULE, Shape, known_gain, nodes_for
from livekappa.calibration.setup import FitSettings
from livekappa.dsp.binning import Bins
from livekappa.dsp.spectrum import Spectrum, variance_per_bin
from livekappa.dsp.spurs import gamma_score
from livekappa.fit.uncertainty import covariance_from_information
from livekappa.physics.arrays import Array, Values
from livekappa.physics.detectors import diode_gain

TERMS = ("diode", "aliasing", "blur", "floor", "drift", "rolloff", "ac_coupling")
SIMPLE_TERMS = {"floor": FLOOR, "rolloff": ROLLOFF, "ac_coupling": COUPLING}

# Weak priors, as mean and standard deviation, keep these terms physical where the data say little. Silicon diodes in
# the near infrared cut off at 3 to 30 kHz, with α from 0.1 to 0.7; drift lies between flicker noise and a random walk.
DIODE_FREQUENCY_PRIOR = math.log(10e3), 0.8
DIODE_ALPHA_SQUARED_PRIOR = 0.15, 0.25
DRIFT_EXPONENT_PRIOR = 2.0, 1.0
DIODE_FREQUENCY_RANGE_HZ = 2e3, 3e5
QUALITY_RANGE = 0.02, 1e8
SHARP_POINTS = 8  # a resonance that is narrower than this is visibly blurred by the window


class Data(NamedTuple):
    """The bins of the band."""

    power: Array
    variance: Array  # relative, of each bin alone
    averages: Array  # each bin's weight in the fit, which allows for the noise that it shares with others; 0 if masked
    chi2_inflation: float

    def with_model_error(self, model_error: float) -> "Data":
        if not model_error:
            return self
        averages = self.averages / (1 + self.averages * model_error**2)
        return self._replace(variance=self.variance + model_error**2, averages=averages)

    def residuals(self, curve: Array) -> Array:
        """In standard deviations; 0 if masked."""
        return gamma_score(self.power / curve, self.variance) * (self.averages > 0)

    def p_value(self, chi2: float, dof: int) -> float:
        return float(chdtrc(dof / self.chi2_inflation, chi2 / self.chi2_inflation))

    def model_error(self, curve: Array, dof: int) -> float:
        """The relative error that each bin needs beside its noise to bring χ² down to its expectation."""
        squares, extra = self.residuals(curve) ** 2 * self.variance, 0.0
        for _ in range(30):  # Newton's method on 1/χ², which is nearly linear
            terms = squares / (self.variance + extra)
            if not (chi2 := float(terms.sum())) > 1.001 * dof:
                break
            extra += chi2 * (chi2 / dof - 1) / float((terms / (self.variance + extra)).sum())
        return math.sqrt(extra)


class Solution(NamedTuple):
    model: "Model"
    parameters: Array
    curve: Array
    information: Array
    deviance: float
    converged: bool

    def covariance(self) -> Array:
        """Of all the parameters; zero for those that are fixed."""
        covariance = np.zeros((PARAMETERS, PARAMETERS))
        if math.isfinite(self.deviance) and np.isfinite(self.information).all():
            covariance[self.model.free_pairs] = covariance_from_information(self.information)[0]
        else:
            covariance[self.model.free_pairs] = 1e6 * np.eye(len(self.information))
        return covariance

    def gain(self, frequency_hz: Values) -> Values:
        """The share of the probe's power that passes the diode and the filters."""
        cutoff_hz, alpha = math.exp(self.parameters[DIODE_FREQUENCY]), math.sqrt(self.parameters[DIODE_ALPHA_SQUARED])
        known = known_gain(frequency_hz, self.model.exposure_s, self.model.layout.settings)
        loss = self.parameters[ROLLOFF] * frequency_hz**4 + self.parameters[COUPLING] / frequency_hz**2
        return known * diode_gain(frequency_hz, cutoff_hz, alpha) / (1 + loss)


class Layout:
    """What all models over one binning share."""

    def __init__(
        self, spectrum: Spectrum, bins: Bins, settings: FitSettings, exposure_s: float | None, linewidth_hz: float
    ) -> None:
        assert spectrum.covariance is not None
        self.bins, self.settings, self.exposure_s = bins, settings, exposure_s
        self.sample_rate_hz = spectrum.sample_rate_hz
        self.frequency_hz = bins.frequency_hz[bins.band]
        self.log_frequency = np.log(self.frequency_hz / self.frequency_hz[0])
        self.used_count = int(bins.used.sum())
        variance, self._chi2_inflation = bins.noise(spectrum.covariance)
        # A longer average changes the size of the noise, and hardly its pattern.
        self._variance_pattern = variance / variance_per_bin(spectrum.covariance)
        self._used_counts = bins.counts[bins.band] * bins.used
        # A Hann window blurs with a variance of 1/3 point², and makes neighbours share 4/9 of their noise.
        step_hz = resolution_hz(spectrum)
        windowed = len(spectrum.covariance) > 1 and spectrum.covariance[1] > 0.25 * spectrum.covariance[0]
        self._spread_hz = np.sqrt(bins.spread_hz2 + windowed * step_hz**2 / 3)
        self._rule = HANN_RULE if windowed and linewidth_hz < SHARP_POINTS * step_hz else TWO_POINT_RULE
        self._nodes: dict[tuple[Shape, bool, float | None], Array] = {}

    def data(self, binned_psd: Array, covariance: Array) -> Data:
        per_bin = variance_per_bin(covariance)
        power = binned_psd[self.bins.band]
        return Data(power, self._variance_pattern * per_bin, self._used_counts / per_bin, self._chi2_inflation)

    def nodes(self, shape: Shape, aliased: bool, exposure_s: float | None) -> Array:
        if (key := (shape, aliased, exposure_s)) not in self._nodes:
            rate_hz = self.sample_rate_hz if aliased else None
            self._nodes[key] = nodes_for(
                shape, self.frequency_hz, self._spread_hz, self._rule, rate_hz, exposure_s, self.settings
            )
        return self._nodes[key]


def resolution_hz(spectrum: Spectrum) -> float:
    middle = len(spectrum.frequency_hz) // 2
    return float(spectrum.frequency_hz[middle] - spectrum.frequency_hz[middle - 1])


class Model:
    """A shape plus some of `TERMS`. Without `thermal` it is the extra terms alone, as when there is no probe."""

    def __init__(self, layout: Layout, shape: Shape, terms: Iterable[str], thermal: bool = True) -> None:
        self.layout, self.shape, self.terms = layout, shape, frozenset(terms)
        # Blur exposes each frame for the whole of its time. With a floor, that stands for any exposure.
        blurred_s = 1 / layout.sample_rate_hz if "blur" in self.terms and layout.sample_rate_hz else None
        self.exposure_s = blurred_s or layout.exposure_s
        self._nodes = layout.nodes(shape, "aliasing" in self.terms, self.exposure_s)
        self._constants = np.array(shape.constants)
        low_hz, high_hz = layout.frequency_hz[0], layout.frequency_hz[-1]
        # Rows: lower bound, upper bound, longest step, and the prior's mean or the fixed value.
        self.limits = np.array([[0.0], [math.inf], [math.inf], [0.0]]).repeat(PARAMETERS, axis=1)
        self.prior_precision = np.zeros((PARAMETERS, PARAMETERS))
        self.limits[3, [AMPLITUDE, DIODE_ALPHA_SQUARED]] = -math.inf, 1.0
        free: list[int] = []
        if thermal:
            free += [FREQUENCY, AMPLITUDE] if shape.kernel == BEAD else [FREQUENCY, AMPLITUDE, QUALITY]
            self.limits[:3, FREQUENCY] = math.log(low_hz / 30), math.log(high_hz * 30), 1.0
            self.limits[:, AMPLITUDE] = -math.inf, math.inf, 2.0, 0.0
            self.limits[:3, QUALITY] = math.log(QUALITY_RANGE[0]), math.log(QUALITY_RANGE[1]), 1.0
        if "diode" in self.terms:
            free += self._add_diode(layout.settings)
        free += [index for term, index in SIMPLE_TERMS.items() if term in self.terms]
        if "drift" in self.terms:
            free += [DRIFT, DRIFT_EXPONENT]
            self.limits[:3, DRIFT_EXPONENT] = 0.9, 6.0, 0.5
            self._set_prior(DRIFT_EXPONENT, *DRIFT_EXPONENT_PRIOR)
        self.free = np.array(free, dtype=np.int64)
        self.free_pairs = self.free[:, np.newaxis], self.free
        self.dof = max(1, layout.used_count - len(free))

    @property
    def name(self) -> str:
        return " + ".join([self.shape.name, *(term.replace("ac_", "AC ") for term in TERMS if term in self.terms)])

    def start_from(self, other: Solution | Array) -> Array:
        """Start values: the other's where it has them, and otherwise the prior's or nothing."""
        start = self.limits[3].copy()
        if isinstance(other, Solution):
            shared = [index for index in self.free.tolist() if index in other.model.free]
            start[shared] = other.parameters[shared]
            if DRIFT in shared:  # its size is given at the band's first bin, which may have moved
                moved = self.layout.frequency_hz[0] / other.model.layout.frequency_hz[0]
                start[DRIFT] *= moved ** -start[DRIFT_EXPONENT]
        else:
            known = self.free[np.isfinite(other[self.free])]
            start[known] = other[known]
        start[self.free] = np.minimum(np.maximum(start, self.limits[0]), self.limits[1])[self.free]
        return start

    def fit(self, data: Data, start: Array) -> Solution:
        parameters, curve = start.copy(), data.power.copy()
        information = np.empty((len(self.free), len(self.free)))
        deviance, converged = scoring.maximise(
            self.shape.kernel,
            self._nodes,
            self._constants,
            self.layout.log_frequency,
            data.power,
            data.averages,
            self.free,
            self.limits,
            self.prior_precision,
            parameters,
            curve,
            information,
        )
        return Solution(self, parameters, curve, information, deviance, converged)

    def drift_at(self, parameters: Array) -> Array:
        """The drift term in each bin."""
        return parameters[DRIFT] * np.exp(-parameters[DRIFT_EXPONENT] * self.layout.log_frequency)

    def shift_to_match(self, other: Solution, data: Data) -> Array:
        """How far the parameters must move for this model to stand in for one that differs very slightly."""
        curve, slopes = np.empty_like(other.curve), np.empty((PARAMETERS, len(other.curve)))
        log_frequency = self.layout.log_frequency
        scoring.evaluate(
            self.shape.kernel, self._nodes, self._constants, log_frequency, other.parameters, curve, slopes
        )
        return other.covariance() @ (slopes @ (data.averages * (other.curve - curve) / curve**2))

    def _add_diode(self, settings: FitSettings) -> list[int]:
        """Sets up the diode's parameters as known exactly, known with an error, or unknown; returns the free ones."""
        cutoff, prompt = DIODE_FREQUENCY_PRIOR, DIODE_ALPHA_SQUARED_PRIOR
        self.limits[:3, DIODE_FREQUENCY] = *np.log(DIODE_FREQUENCY_RANGE_HZ), 1.0
        self.limits[:3, DIODE_ALPHA_SQUARED] = 0.0, 1.0, 0.3
        if (cutoff_hz := settings.diode_frequency_hz) is not None:
            cutoff = math.log(cutoff_hz), settings.diode_frequency_sd_hz / cutoff_hz
            self.limits[:2, DIODE_FREQUENCY] = -math.inf, math.inf
        if (alpha := settings.diode_alpha) is not None:
            prompt = alpha**2, settings.diode_alpha_sd * math.hypot(2 * alpha, settings.diode_alpha_sd)
        self._set_prior(DIODE_FREQUENCY, *cutoff)
        self._set_prior(DIODE_ALPHA_SQUARED, *prompt)
        return [index for index, (_, sd) in ((DIODE_FREQUENCY, cutoff), (DIODE_ALPHA_SQUARED, prompt)) if sd]

    def _set_prior(self, index: int, mean: float, sd: float) -> None:
        self.limits[3, index] = mean
        self.prior_precision[index, index] = sd**-2 if sd else 0.0


def guess(frequency_hz: float, amplitude: float, quality: float = 1.0, floor: float = 0.0, drift: float = 0.0) -> Array:
    """Start values for `Model.start_from`."""
    start = np.full(PARAMETERS, math.nan)
    start[[FREQUENCY, AMPLITUDE, QUALITY]] = np.log([frequency_hz, amplitude, quality])
    start[[FLOOR, DRIFT]] = floor, drift
    return start
