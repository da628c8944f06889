"""Fits a user's own line shape, a toolkit model, in place of the built-in ones."""

import runpy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from livekappa import fit
from livekappa.calibration import reasons
from livekappa.calibration.choices.checks import IMPRECISE, POOR_MODEL_ERROR, UNDETERMINED
from livekappa.calibration.choices.selection import POOR_P_VALUE
from livekappa.calibration.choices.survey import Plan, Survey
from livekappa.calibration.choices.trap_survey import STEEPEST_SLOPE
from livekappa.calibration.likelihood.goodness import show_fit, show_spectrum
from livekappa.calibration.likelihood.model import Data, Layout
from livekappa.calibration.likelihood.shapes import LORENTZIAN
from livekappa.calibration.methods.budget import Budget, plain_value
from livekappa.calibration.methods.passive import derive
from livekappa.calibration.probes import Probe, Trap
from livekappa.calibration.result import Reason, Result
from livekappa.calibration.setup import FitSettings
from livekappa.dsp.spectrum import Spectrum
from livekappa.errors import InputError, unknown
from livekappa.physics.arrays import Array

TRAP_NAMES = ("corner_frequency", "diffusion")
LEVER_NAMES = ("resonance_frequency", "peak_area", "quality_factor")
# What the built-in shapes have found out about the signal, and no other shape can change.
STANDING = ("too_little_data", "flat_signal", "no_bead", "no_resonance", "driven", "unresolved")


class LineShape:
    """The built-in fit still runs first, for start values and to tell whether there is a probe at all."""

    def __init__(self, probe: Probe, signal_unit: str, settings: FitSettings) -> None:
        assert settings.line_shape is not None
        self._name, self._settings, self._signal_unit = settings.line_shape.rpartition(":")[2], settings, signal_unit
        self._own = TRAP_NAMES if isinstance(probe, Trap) else LEVER_NAMES
        # The corner of a user's shape refers to the steady drag, wall included.
        self._probe = probe.changed(hydrodynamics=False) if isinstance(probe, Trap) else probe
        self._model = load_model(settings.line_shape)
        if missing := [name for name in self._own if name not in self._model.parameters]:
            raise InputError(f"line_shape: {self._name} needs a parameter named {' and one named '.join(missing)}")
        for name, parameter in self._model.parameters.items():
            if parameter.size > 1:
                raise InputError(f"line_shape: {name} is a vector; add each linear parameter under a name of its own")
            if name not in self._own and parameter.par0 is None and not (parameter.linear or parameter.frozen):
                raise InputError(f"line_shape: {name} needs a start value, as a default in the function")
        self._has_worked = False
        self._followed: Plan | None = None
        self._previous: dict[str, float] | None = None

    def refit(self, result: Result, spectrum: Spectrum, plan: Plan | None) -> None:
        """Replaces the built-in fit in a result."""
        if plan is None or any(reason.code in STANDING for reason in result.reasons):
            return
        if plan is not self._followed:
            self._followed, self._previous = plan, None
            self._lay_out(spectrum, plan)
        start = self._previous or {name: result.values[name].value for name in self._own if name in result.values}
        if any(name not in start and self._model.parameters[name].par0 is None for name in self._own):
            return
        assert spectrum.covariance is not None
        data = self._layout.data(show_spectrum(result, spectrum, self._plan.bins), spectrum.covariance)
        try:
            found, model_error = self._fit(data, start), 0.0
            dof = max(1, self._layout.used_count - int(found.layout.is_free.sum()))
            if data.p_value(float((data.residuals(found.model) ** 2).sum()), dof) < POOR_P_VALUE:
                model_error = data.model_error(found.model, dof)
                found = self._fit(data.with_model_error(model_error), found.layout.unpack(found.param))
        except InputError as error:
            if not self._has_worked:
                raise
            # One odd spectrum must not end a daemon's run.
            result.reasons, result.values, self._previous = [reasons.shape_failed(str(error))], {}, None
            return
        self._has_worked, self._previous = True, found.layout.unpack(found.param) if found.success else None
        show_fit(result, replace(self._plan, model_error=model_error), data, found.model, dof)
        result.model, result.notes, result.values = self._name, [], {}
        result.reasons = [reasons.poor_fit(model_error)] if model_error > POOR_MODEL_ERROR else []
        if found.success and all(getattr(found, name) > 0 for name in self._own):
            self._add_values(result, found)
        else:
            result.reasons.append(reasons.NOT_CONVERGED)

    def _lay_out(self, spectrum: Spectrum, plan: Plan) -> None:
        """Only narrow lines are masked: whatever else the built-in shapes missed may be what this one is for."""
        exposure_s = self._probe.exposure_s if isinstance(self._probe, Trap) else None
        survey = Survey(spectrum, self._settings, exposure_s, None)
        if isinstance(self._probe, Trap):
            band = survey.below_cliff(survey.band, STEEPEST_SLOPE)
            survey.mask_lines(band)
        else:
            band = survey.band if self._settings.band_hz else plan.bins.points
            for low_hz, high_hz in plan.masked_hz:
                survey.masked[survey.points(low_hz, high_hz)] = True
        self._layout: Layout = survey.lay_out(band, plan.resonance)[0]
        self._plan: Plan = Plan(self._layout.bins, masked_hz=survey.masked_hz(self._layout.bins))
        hz, weights, *_ = self._layout.nodes(LORENTZIAN, bool(self._settings.aliasing), self._layout.exposure_s)
        self._nodes_hz, self._binned = hz.ravel(), self._model.as_fitted()
        self._binned.parts = [
            replace(part, function=partial(_in_bins, part.function, weights)) for part in self._model.parts
        ]

    def _fit(self, data: Data, start: dict[str, float]) -> "fit.FitResult":
        parameters, used = self._model.parameters, data.averages > 0
        start = {name: np.clip(value, parameters[name].lb, parameters[name].ub) for name, value in start.items()}
        averages = np.where(used, data.averages, 1.0)
        try:
            return fit.fit(
                self._binned,
                data.power,
                self._nodes_hz,
                par0=start,
                noise="gamma",
                averages=averages,
                mask=used,
                reg=False,
            )
        except Exception as error:  # the user's code can raise anything
            raise _failure(self._name, error) from None

    def _add_values(self, result: Result, found: "fit.FitResult") -> None:
        places = [found.layout.slices[name].start for name in self._own]
        fitted, errors = found.param[places], found.paramUncert.std
        own, slopes = np.zeros(3), np.zeros((3, len(found.param)))
        own[: len(places)], slopes[range(len(places)), places] = np.log(fitted), 1 / fitted
        budget = Budget(derive, self._probe, self._signal_unit, own)
        derived = budget.derive(own)
        result.values = budget.values(derived, found.paramUncert.through(own, slopes).covariance)
        for name, where in found.layout.slices.items():
            value, unit = float(found.param[where.start]), self._model.parameters[name].unit or "1"
            result.values.setdefault(name, plain_value(value, float(errors[where.start]), unit))
        result.method, result.factors, result.notes = derived.method, derived.factors, derived.notes
        result.reasons += derived.reasons + self._doubts(fitted, errors[places])
        result.notes += [diagnosis.message for diagnosis in found.diagnoses if diagnosis.code == "on_bound"]

    def _doubts(self, fitted: Array, errors: Array) -> list[Reason]:
        low_hz, high_hz = self._layout.frequency_hz[[0, -1]].tolist()
        if not low_hz < fitted[0] < high_hz:
            if self._own == LEVER_NAMES:
                return [reasons.resonance_outside_band(fitted[0])]
            return [reasons.corner_below_band(low_hz) if fitted[0] < high_hz else reasons.corner_above_band(high_hz)]
        error, name = max(zip((errors / fitted).tolist(), self._own, strict=True))
        if error > IMPRECISE:
            return [reasons.UNDETERMINED if error > UNDETERMINED else reasons.imprecise(name, error)]
        return []


def load_model(reference: str) -> "fit.Model":
    """Runs the file in `FILE.py:NAME`. NAME is a model, or a function whose first argument is the frequency."""
    path, _, name = reference.rpartition(":")
    try:
        names = runpy.run_path(path)
    except (Exception, SystemExit) as error:
        raise _failure(path, error) from None
    if name not in names:
        own = [key for key, value in names.items() if callable(value)]
        raise InputError(f"line_shape: {path}: {unknown('name', name, own)}")
    model = names[name]
    if not isinstance(model, fit.Model) and callable(model):
        model = fit.Model(model, fit.Model(model).signature[:1])
    if not isinstance(model, fit.Model) or len(model.constants) != 1 or len(model.parts) != 1:
        raise InputError(f"line_shape: {name} must be a livekappa.fit.Model whose one constant is the frequency in Hz")
    model.gains_scale = False  # which the data could not tell from the amplitude
    return model


def _in_bins(function: Any, weights: Array, *arguments: Any) -> Array:
    """A model's output at the nodes, which may have a column for each linear parameter, summed into bins."""
    output = np.asarray(function(*arguments))
    if output.shape[:1] != (weights.size,):
        raise InputError("the model must return a value for each frequency")
    return np.einsum("nb,nb...->b...", weights, output.reshape(*weights.shape, *output.shape[1:]))


def _failure(where: str, error: BaseException) -> InputError:
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return InputError(f"line_shape: {where}: {cause}")
