"""Fits one channel's spectrum again and again: a slow survey now and then, and warm refits in between."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from livekappa.calibration import reasons
from livekappa.calibration.choices.checks import check_fit, check_plan
from livekappa.calibration.choices.lever_survey import survey_lever
from livekappa.calibration.choices.survey import Plan, Survey
from livekappa.calibration.choices.trap_survey import survey_trap
from livekappa.calibration.likelihood.goodness import show_fit, show_spectrum, unfitted
from livekappa.calibration.likelihood.model import Data, Solution, resolution_hz
from livekappa.calibration.methods.budget import OWN, Budget, nuisance_values, shape_shift
from livekappa.calibration.methods.line_shape import LineShape
from livekappa.calibration.methods.passive import Derived, derive
from livekappa.calibration.probes import Cantilever, Probe, Trap
from livekappa.calibration.result import Reason, Result, Value
from livekappa.calibration.setup import FitSettings
from livekappa.dsp.scatter import estimate_covariance
from livekappa.dsp.spectrum import Spectrum
from livekappa.errors import InputError, unknown
from livekappa.physics.arrays import Array

# Each unit that a signal may have: its SI unit, and its size in that.
SIGNAL_UNITS = {
    "V": ("V", 1.0),
    "mV": ("V", 1e-3),
    "m": ("m", 1.0),
    "um": ("m", 1e-6),
    "µm": ("m", 1e-6),
    "nm": ("m", 1e-9),
    "pm": ("m", 1e-12),
    "N": ("N", 1.0),
    "pN": ("N", 1e-12),
}
FEWEST_SEGMENTS = 3
SURVEY_GROWTH = 1.5  # in the number of averages
SHORTEST_SURVEY_INTERVAL_S = 0.25
SURPRISING_P_VALUE, SURPRISING_RESIDUAL = 1e-5, 5.5
WITHHELD_UNLESS_VALID = ("stiffness", "sensitivity", "drag", "diameter")


class Fitted(NamedTuple):
    """The latest fit. Its data include the model error."""

    spectrum: Spectrum
    data: Data
    solution: Solution


class Calibrator:
    """Calibrates successive spectra of one channel. The keywords are those of the `[fit]` table."""

    def __init__(self, probe: Probe, *, signal_unit: str = "V", channel: str = "signal", **fit_settings: Any) -> None:
        if not isinstance(probe, Trap | Cantilever):
            raise InputError(f"the probe must be a Trap or a Cantilever, not {probe!r}")
        if signal_unit not in SIGNAL_UNITS:
            raise unknown("signal unit", signal_unit, SIGNAL_UNITS)
        self.probe, self.channel, self.settings = probe, channel, FitSettings.parse(fit_settings)
        self.signal_unit, self.unit_size = SIGNAL_UNITS[signal_unit]
        self.plan: Plan | None = None
        self.fitted: Fitted | None = None
        self._budget: Budget | None = None
        self._surveyed: Spectrum | None = None
        self._solution: Solution | None = None
        self._line_shape = LineShape(probe, self.signal_unit, self.settings) if self.settings.line_shape else None

    @property
    def wanted_resolution_hz(self) -> float:
        return self.plan.wanted_resolution_hz if self.plan else math.inf

    def reset(self) -> None:
        """Forgets every choice, so that the next fit starts cold."""
        self.plan = self._surveyed = self._solution = None

    def refit(self, spectrum: Spectrum) -> Result:
        """The calibration of one channel's spectrum, starting from the previous one's."""
        spectrum = self.prepared(spectrum)
        if self.is_due(spectrum):
            self.survey(spectrum)
        result = self.fit(spectrum)
        conclude(result, growing=result.fit.averages < 10 * FEWEST_SEGMENTS)
        return result

    def is_due(self, spectrum: Spectrum) -> bool:
        """Whether the spectrum has grown or aged enough for the choices to be made again."""
        if (last := self._surveyed) is None or self.plan is None:
            return True
        return spectrum.averages > SURVEY_GROWTH * last.averages or self._age_s(spectrum) > self.plan.lifetime_s

    def survey(self, spectrum: Spectrum) -> None:
        """Chooses the band, masks and model from a cold start."""
        if spectrum.segment_length and spectrum.averages < FEWEST_SEGMENTS - 0.5:
            self.reset()
            return
        exposure_s = self.probe.exposure_s if isinstance(self.probe, Trap) else None
        incumbent = self._solution.model if self._solution else None
        with np.errstate(all="ignore"):  # trial fits go astray, and are judged by their outcome
            survey = Survey(spectrum, self.settings, exposure_s, incumbent)
            if survey.excluded[survey.whole].all() and not self.settings.exclude_hz:
                plan = survey.failure(reasons.FLAT_SIGNAL)
            elif not survey.is_enough(survey.band):
                wanted_hz = (
                    (self.settings.band_hz[1] - self.settings.band_hz[0]) / 100 if self.settings.band_hz else math.inf
                )
                plan = survey.failure(reasons.EMPTY_BAND, wanted_hz)
            elif isinstance(self.probe, Trap):
                plan = survey_trap(survey, self.probe)
            else:
                plan = survey_lever(survey, self.probe)
            if plan.solution:
                plan.reasons += check_plan(plan)
        self.plan, self._surveyed, self._solution, self._budget = plan, spectrum, plan.solution, None

    def fit(self, spectrum: Spectrum) -> Result:
        """A warm refit, or a cold one if that fails. The verdict is left to `conclude`."""
        last = self._surveyed
        if last is None or not _continues(spectrum, last):
            self.survey(spectrum)
        result, surprising = self._warm_fit(spectrum)
        if surprising and spectrum is not self._surveyed and not 0 < self._age_s(spectrum) < SHORTEST_SURVEY_INTERVAL_S:
            self.survey(spectrum)
            result, _ = self._warm_fit(spectrum)
        if self._line_shape:
            self._line_shape.refit(result, spectrum, self.plan)
            self.fitted = None
        return result

    def restate(self, solution: Solution) -> Result:
        """The latest result again, for a solution that knows more than this channel alone."""
        assert self.fitted is not None
        return self._warm_fit(self.fitted.spectrum, solution)[0]

    def _warm_fit(self, spectrum: Spectrum, solution: Solution | None = None) -> tuple[Result, bool]:
        """The result by the present plan, and whether the plan seems not to suit this spectrum."""
        result, plan, self.fitted = self._blank(spectrum), self.plan, None
        if plan is None:
            result.reasons = [reasons.TOO_LITTLE_DATA]
            return result, False
        psd = show_spectrum(result, spectrum, plan.bins)
        result.reasons, result.notes = plan.reasons.copy(), plan.notes.copy()
        if self._solution is None:
            return result, True

        assert spectrum.covariance is not None
        model = self._solution.model
        data = model.layout.data(psd, spectrum.covariance)
        widened = data.with_model_error(plan.model_error)
        if solution is None:
            solution = model.fit(widened, self._solution.parameters)
            self._solution = solution if solution.converged else self._solution
        if not math.isfinite(solution.deviance):
            result.reasons = [reasons.NOT_CONVERGED]
            return result, True
        self.fitted = Fitted(spectrum, widened, solution)
        residuals = show_fit(result, plan, data, solution.curve, model.dof)

        # Errors that run in waves do not average out over neighbouring bins.
        waves = (1 + min(plan.correlation, 0.8)) / (1 - min(plan.correlation, 0.8))
        covariance = waves * solution.covariance() + plan.rival_covariance
        derived, values = self._derive(self.fitted, covariance[OWN, OWN])
        result.values = values | nuisance_values(solution, covariance, self.signal_unit)
        result.model, result.method, result.factors = model.name, derived.method, derived.factors
        result.notes += derived.notes
        faults = check_fit(solution, result.values, resolution_hz(spectrum), spectrum.segment_length is not None)
        result.reasons += faults + derived.reasons

        p_value = result.fit.p_value or 0.0
        if plan.model_error:
            residuals = widened.residuals(solution.curve)
            p_value = data.p_value(float(residuals @ residuals), model.dof)
        misfits = spectrum is not self._surveyed and p_value < SURPRISING_P_VALUE
        if misfits:
            result.reasons.append(reasons.CHANGING)
        outlier = residuals.max() > SURPRISING_RESIDUAL + plan.worst_residual
        return result, misfits or outlier or any(reason.code in reasons.FATAL for reason in result.reasons)

    def _blank(self, spectrum: Spectrum) -> Result:
        return Result(
            channel=self.channel,
            verdict="settling",
            fit=unfitted(spectrum),
            probe=self.probe,
            settings=self.settings,
            signal_unit=self.signal_unit,
            sample_rate_hz=spectrum.sample_rate_hz,
            first_sample=spectrum.first_sample,
            last_sample=spectrum.last_sample,
        )

    def _derive(self, fitted: Fitted, covariance: Array) -> tuple[Derived, dict[str, Value]]:
        own = fitted.solution.parameters[OWN]
        derived = derive(self.probe, self.signal_unit, *np.exp(own).tolist())
        if self._budget is None or list(derived.values) != self._budget.names:
            shift = partial(shape_shift, fitted.solution, fitted.data)
            self._budget = Budget(derive, self.probe, self.signal_unit, own, shift)
        return derived, self._budget.values(derived, covariance)

    def _age_s(self, spectrum: Spectrum) -> float:
        """How much newer this spectrum is than the one last surveyed."""
        last = self._surveyed
        if last is None or last.last_sample is None or spectrum.last_sample is None or not spectrum.sample_rate_hz:
            return 0.0
        return (spectrum.last_sample - last.last_sample) / spectrum.sample_rate_hz

    def prepared(self, spectrum: Spectrum) -> Spectrum:
        """One channel, in SI, with its noise known."""
        if spectrum.psd.ndim > 1:
            if len(spectrum.psd) > 1:
                raise InputError(f"this spectrum has {len(spectrum.psd)} channels; pass one, as spectrum.channel(0)")
            spectrum = spectrum.channel(0)
        if self.unit_size != 1:
            spectrum = replace(spectrum, psd=spectrum.psd * self.unit_size**2)
        if spectrum.covariance is None and not spectrum.segment_length:
            spectrum = with_estimated_noise(spectrum)
        return spectrum


def with_estimated_noise(spectrum: Spectrum) -> Spectrum:
    positive = spectrum.psd[spectrum.psd > 0]
    covariance = estimate_covariance(positive, spectrum.averages) if len(positive) > 4 else np.ones(1)
    return replace(spectrum, covariance=covariance, averages=spectrum.averages or 1 / covariance[0])


def conclude(result: Result, growing: bool, more: list[Reason] | None = None) -> None:
    """Gives the verdict, and withholds what a failed calibration must not claim."""
    if result.drop_non_finite():
        result.reasons.append(reasons.NOT_FINITE)
    result.reasons = sorted((more or []) + result.reasons, key=lambda reason: reason.code not in reasons.FATAL)
    result.verdict = reasons.verdict(result.reasons, growing)
    if result.verdict in ("invalid", "settling"):
        result.values = {
            name: value for name, value in result.values.items() if not name.endswith(WITHHELD_UNLESS_VALID)
        }
        result.method, result.factors, result.notes, result.seconds_to_target = None, {}, [], None


def _continues(spectrum: Spectrum, last: Spectrum) -> bool:
    """Whether the bins made for the last spectrum suit this one, and its average has not restarted."""
    mine: Array = spectrum.frequency_hz
    same_axis = mine is last.frequency_hz or np.array_equal(mine, last.frequency_hz)
    return same_axis and spectrum.averages > last.averages / SURVEY_GROWTH
