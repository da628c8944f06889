"""Active calibration (Tolić-Nørrelykke et al. 2006): a moving stage gives the sensitivity, and with it the drag."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from livekappa.calibration import reasons
from livekappa.calibration.calibrator import Calibrator, Fitted
from livekappa.calibration.likelihood.model import Model, Solution, resolution_hz
from livekappa.calibration.likelihood.shapes import MICROMETRE, HydrodynamicBead, liquid_of, trap_shape
from livekappa.calibration.methods.budget import OWN, Budget, shape_shift
from livekappa.calibration.methods.lock_in import SAME_FREQUENCY, LockIn, Tone
from livekappa.calibration.methods.passive import Derived, derive
from livekappa.calibration.probes import Probe, Trap
from livekappa.calibration.result import Result, Value
from livekappa.calibration.setup import Band
from livekappa.calibration.tracking.ledger import averaged_stretch
from livekappa.dsp.spectrum import Spectrum
from livekappa.physics import drag, trap
from livekappa.physics.arrays import Array

POINTS_BELOW_DRIVE = 12
HARMONICS = 3
TOLERATED_LEAKAGE = 0.02  # of the thermal power in a point
WEAK_DRIVE_ERROR = 0.15
# The shape is made again once the measured diameter is this far from its own. Below that, slopes make up the rest.
RESIZE_STEP, LONGEST_EXTRAPOLATION = 0.03, 0.2
MOST_RESIZES = 3
WIDEST_RESIZE, USUAL_DIAMETERS_UM = 2.5, (0.1, 20.0)
# How far the measured drag may be from the entered bead's. By a wall, the shape still rests on the entered diameter.
TOLERATED_DRAG_RATIO, TOLERATED_DRAG_RATIO_BY_WALL = 1.5, 1.1
HARMLESS_DRAG_ERROR = 0.03
# A wall that was not mentioned adds drag as a larger bead would, but bends the spectrum otherwise.
TRIAL_HEIGHT_RADII, WALL_DEVIANCE, LEAST_WALL_DRAG_RATIO = 9.0, 3.0, 1.03


class ActiveCalibrator(Calibrator):
    """Passive for as long as the stage is at rest. `scale_error` is the relative one of the stage's sensor."""

    probe: Trap

    def __init__(self, probe: Trap, lock_in: LockIn, scale_error: float, **keywords: Any) -> None:
        super().__init__(probe, **keywords)
        self._entered_probe, self._entered_settings = probe, self.settings
        self._lock_in, self._scale_error = lock_in, scale_error
        self._tone: Tone | None = None
        self._masked_hz = 0.0
        self._budgets: tuple[Budget, Budget] | None = None

    @property
    def wanted_resolution_hz(self) -> float:
        return min(super().wanted_resolution_hz, self._masked_hz / POINTS_BELOW_DRIVE or math.inf)

    def fit(self, spectrum: Spectrum) -> Result:
        self._tone = tone = self._lock_in.tone(*averaged_stretch(spectrum))
        if tone and not math.isclose(tone.frequency_hz, self._masked_hz, rel_tol=SAME_FREQUENCY):
            self._masked_hz = tone.frequency_hz
            self.reset()
        elif not tone and self.probe is not self._entered_probe:
            self.probe = self._entered_probe
            self.reset()
        result = super().fit(spectrum)
        for _ in range(MOST_RESIZES):
            if not self._resize(result.values.get("bead_diameter")):
                break
            result = super().fit(spectrum)
        return result

    def survey(self, spectrum: Spectrum) -> None:
        entered = self._entered_settings
        tones = _tone_bands(spectrum, self._masked_hz) if self._masked_hz else []
        self.settings, self._budgets = entered.changed(exclude_hz=(*entered.exclude_hz, *tones)), None
        super().survey(spectrum)

    def _blank(self, spectrum: Spectrum) -> Result:
        result = super()._blank(spectrum)
        result.probe, result.settings = self._entered_probe, self._entered_settings
        return result

    def _resize(self, diameter: Value | None) -> bool:
        """Gives the hydrodynamic shape the diameter that the drag implies, and says whether that changed it."""
        if diameter is None or not self.probe.hydrodynamics or not 0 <= diameter.stderr < diameter.value / 3:
            return False
        entered_um = self._entered_probe.bead_diameter_um
        low_um, high_um = (entered_um / WIDEST_RESIZE, entered_um * WIDEST_RESIZE) if entered_um else USUAL_DIAMETERS_UM
        wanted_um = min(max(diameter.value / MICROMETRE, low_um, 1e-3), high_um, 1e3)
        if self.probe.bead_diameter_um and abs(math.log(wanted_um / self.probe.bead_diameter_um)) < RESIZE_STEP:
            return False
        self.probe = self.probe.changed(bead_diameter_um=wanted_um)
        self.reset()
        return True

    def _derive(self, fitted: Fitted, covariance: Array) -> tuple[Derived, dict[str, Value]]:
        tone, (_, data, solution) = self._tone, fitted
        if tone is None:
            derived, values = super()._derive(fitted, covariance)
            return derived._replace(reasons=[*derived.reasons, reasons.NO_DRIVE]), values
        # Thermal motion at the stage's frequency is what blurs the tone's amplitude.
        background = np.interp(tone.frequency_hz, solution.model.layout.frequency_hz, solution.curve)
        error = max(math.sqrt(background / tone.seconds) / (tone.response * tone.amplitude_m), tone.scatter)
        if error > WEAK_DRIVE_ERROR:
            derived, values = super()._derive(fitted, covariance)
            return derived._replace(reasons=[*derived.reasons, reasons.weak_drive(tone.frequency_hz)]), values

        shift = partial(shape_shift, solution, data)
        method = partial(_derive_active, tone.frequency_hz, self._size_slopes(shift))
        own = np.append(solution.parameters[:2], math.log(tone.response / solution.gain(tone.frequency_hz) ** 0.5))
        passive = _refitted(fitted, self._entered_probe)
        if self._budgets is None:
            passive_shift = partial(shape_shift, passive, data)
            self._budgets = (
                Budget(method, self.probe, self.signal_unit, own, shift),
                Budget(derive, self._entered_probe, self.signal_unit, passive.parameters[OWN], passive_shift),
            )
            self._budgets[0].add("stage", self._budgets[0].slopes[:, 2] * self._scale_error)
        budget, passive_budget = self._budgets
        derived = method(self.probe, self.signal_unit, *np.exp(own).tolist())
        values = budget.values(derived, covariance + np.diag([0, 0, error**2]))
        by_bead = passive_budget.values(passive_budget.derive(passive.parameters[OWN]), covariance)
        if self._entered_probe.bead_diameter_um:
            values |= {
                f"passive_{name}": by_bead[name] for name in ("stiffness", "sensitivity", "drag") if name in by_bead
            }
        derived.notes.append(f"The stage moves ±{tone.amplitude_m / MICROMETRE:.3g} µm at {tone.frequency_hz:.5g} Hz.")
        self._compare(derived, values, fitted, passive)
        return derived, values

    def _size_slopes(self, shift: "partial[Array]") -> Array | None:
        """How the fit's logarithms answer to that of the diameter, where the drag is to decide the diameter."""
        probe, step = self.probe, 1e-3
        if not (probe.bead_diameter_um and probe.hydrodynamics and probe.height_um is None):
            return None
        return shift(probe.changed(bead_diameter_um=probe.bead_diameter_um * math.exp(-step))) / -step

    def _compare(self, derived: Derived, values: dict[str, Value], fitted: Fitted, passive: Solution) -> None:
        """Says how the measured drag stands to the entered bead's."""
        if "passive_drag" not in values:
            if self.probe.hydrodynamics and self.probe.height_um:
                derived.notes.append("For the hydrodynamic shape near a wall, give bead_diameter_um.")
            return
        measured, entered = values["drag"], values["passive_drag"]
        ratio = measured.value / entered.value
        rests_on_entered = self.probe.height_um and isinstance(trap_shape(self.probe), HydrodynamicBead)
        tolerated = TOLERATED_DRAG_RATIO_BY_WALL if rests_on_entered else TOLERATED_DRAG_RATIO
        noise = 3 * measured.stderr / measured.value
        may_be_wall = ratio > LEAST_WALL_DRAG_RATIO + noise and self.probe.height_um is None
        if abs(math.log(ratio)) > math.log(tolerated) + noise:
            derived.reasons.append(reasons.drags_disagree(ratio))
        elif may_be_wall and self._suggests_wall(fitted, passive):
            derived.reasons.append(reasons.near_wall(ratio))
        else:
            advice = " If the bead is near a wall, give height_um." if may_be_wall else ""
            derived.notes.append(f"The measured drag is {ratio:.3f} times that of the passive calibration.{advice}")

    def _suggests_wall(self, fitted: Fitted, passive: Solution) -> bool:
        """Whether the entered bead, far from a wall or by one, suits the spectrum better than the larger one."""
        probe, solution = self._entered_probe, fitted.solution
        if not probe.bead_diameter_um or not probe.hydrodynamics:
            return False
        by_wall = probe.changed(height_um=TRIAL_HEIGHT_RADII * probe.bead_diameter_um / 2)
        return min(passive.deviance, _refitted(fitted, by_wall).deviance) < solution.deviance - WALL_DEVIANCE


def doubt_passive_results(results: Sequence[Result]) -> None:
    """Where an active result contradicts the entered bead's drag, the other axes of that bead are wrong by as much."""
    active = next((result for result in results if "passive_drag" in result.values), None)
    if active is None or any(reason.code in reasons.FATAL for reason in active.reasons):
        return
    measured, entered = active.values["drag"], active.values["passive_drag"]
    allowed = max(3 * math.hypot(measured.stderr_total, entered.stderr_total), HARMLESS_DRAG_ERROR * entered.value)
    if abs(measured.value - entered.value) > allowed:
        for result in results:
            if result is not active and "drag" in result.values and _diameter_um(result) == _diameter_um(active):
                result.reasons.append(reasons.drag_contradicted(active.channel, measured.value / entered.value))


def _diameter_um(result: Result) -> float | None:
    return result.probe.bead_diameter_um if isinstance(result.probe, Trap) else None


def _refitted(fitted: Fitted, probe: Trap) -> Solution:
    """The same terms over the same band, with this probe's shape."""
    _, data, solution = fitted
    if (shape := trap_shape(probe)) == solution.model.shape:
        return solution
    return Model(solution.model.layout, shape, solution.model.terms).fit(data, solution.parameters)


def _derive_active(
    drive_hz: float,
    size_slopes: Array | None,
    probe: Probe,
    signal_unit: str,
    corner_hz: float,
    diffusion: float,
    response: float,
) -> Derived:
    """The fit was made with the probe's diameter; `size_slopes` carry it over to the diameter that the drag implies."""
    assert isinstance(probe, Trap) and probe.temperature_c is not None
    fitted, fitted_shape, liquid = np.array([corner_hz, diffusion]), trap_shape(probe), liquid_of(probe)
    assert liquid is not None
    shape = fitted_shape
    for _ in range(3):  # the drag hardly depends on the diameter, so this settles at once
        following = abs(trap.stage_response(drive_hz, corner_hz, shape.response(drive_hz), shape.constants[0]))
        sensitivity = float(following) / response
        friction = trap.einstein_drag(diffusion, sensitivity, probe.temperature_c)
        radius_m = friction / drag.stokes_drag(1.0, liquid.viscosity_pa_s)
        if size_slopes is None or not isinstance(fitted_shape, HydrodynamicBead):
            break
        step = min(max(math.log(radius_m / fitted_shape.radius_m), -LONGEST_EXTRAPOLATION), LONGEST_EXTRAPOLATION)
        corner_hz, diffusion = (fitted * np.exp(size_slopes[:2] * step)).tolist()
        inertial_hz = fitted_shape.constants[0] * math.exp(-2 * step)
        shape = replace(fitted_shape, radius_m=fitted_shape.radius_m * math.exp(step), constants=(inertial_hz,))
    stiffness = trap.trap_stiffness(corner_hz, friction)
    values = {"corner_frequency": corner_hz, "diffusion": diffusion, "stiffness": stiffness}
    if signal_unit == "V":
        values |= {"sensitivity": sensitivity, "force_sensitivity": stiffness * sensitivity}
    values["drag"] = friction
    if probe.height_um is None:
        values["bead_diameter"] = 2 * radius_m
    return Derived(values, "active", {}, [], [])


def _tone_bands(spectrum: Spectrum, drive_hz: float) -> list[Band]:
    """The tone and its harmonics, each out to where its leakage through the Hann window no longer matters."""
    step_hz, bands = resolution_hz(spectrum), []
    for tone_hz in (drive_hz * np.arange(1, HARMONICS + 1)).tolist():
        near = spectrum.psd[max(round(tone_hz / step_hz) - 1, 0) :][:40]
        if len(near) > 3 and (background := np.median(near[3:])) > 0:
            reach_hz = step_hz * max(1.0, (near[:3].max() / background / TOLERATED_LEAKAGE / math.pi**2) ** (1 / 6))
            bands.append((max(tone_hz - reach_hz, 0.0), tone_hz + reach_hz))
    return bands
