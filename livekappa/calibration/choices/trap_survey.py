"""Finds the band, masks and model for a trapped bead."""

import copy
import math

import numpy as np

from livekappa.calibration import reasons
from livekappa.calibration.choices.selection import Choice, is_clearly_better, is_swapped, refit_swapped
from livekappa.calibration.choices.survey import Plan, Survey
from livekappa.calibration.likelihood.model import Data, Model, Solution, guess
from livekappa.calibration.likelihood.scoring import DIODE_FREQUENCY, FLOOR, FREQUENCY
from livekappa.calibration.likelihood.shapes import LORENTZIAN, trap_shape
from livekappa.calibration.probes import Trap
from livekappa.calibration.result import Reason

STEEPEST_SLOPE = 5.5  # a bead with inertia, seen through a diode, stays gentler than this
LEAST_GAIN = 18.0  # in deviance, over a floor and drift; noise alone reaches it about once in 10,000
POINTS_BELOW_CORNER = 24
WEAKEST_CORNER_HZ = 0.5
MOST_MASKED_PLATEAU = 0.5
BETWEEN_LINES_HZ = 2.5  # a resolution that leaves most points clear of the mains' harmonics
LOWEST_TOP_FOR_DIODE_HZ = 1500.0
CAPTURED_MODEL_ERROR = 0.08
LOWEST_USUAL_DIODE_HZ, HIGHEST_USUAL_CORNER_HZ = 5500.0, 12_000.0
DEVIANCE_95 = 3.84


def survey_trap(survey: Survey, trap: Trap) -> Plan:
    survey.mask_lines(survey.band)
    band = survey.below_cliff(survey.band, STEEPEST_SLOPE)
    choice, doubts = _best_below(survey, band, trap), []
    if choice.model_error > CAPTURED_MODEL_ERROR and (lower := _best_far_below(survey, band, trap, choice)):
        choice, doubts = lower, [reasons.poor_fit(choice.model_error)]
    if reason := _why_no_corner(survey, choice):
        # Only a finer spectrum can tell drift from a trap whose corner lies below the band.
        rises = choice.best.curve[0] > 1.5 * choice.best.curve.min()
        finer_hz = max(survey.step_hz / 16, WEAKEST_CORNER_HZ / POINTS_BELOW_CORNER)
        return survey.failure(reason, finer_hz if rises else math.inf)
    plain = _plainer_rivals(choice)
    plan = survey.plan(choice._replace(rivals=choice.rivals + plain))
    if plain:
        plan.notes.append(
            "A plain Lorentzian fits better than the hydrodynamic shape, so the errors are widened. Check the bead's "
            "diameter, the viscosity and height_um; for a signal without inertia, set hydrodynamics to false."
        )
    plan.reasons += doubts
    plan.wanted_resolution_hz = _wanted_resolution_hz(survey, math.exp(choice.best.parameters[FREQUENCY]))
    if "blur" in choice.best.model.terms:
        plan.notes.append("The signal is blurred, as a camera's is. Giving exposure_s spares the fit a guess.")
    if DIODE_FREQUENCY in choice.best.model.free:
        plan.reasons += _ambiguity(choice)
        plan.solution = _with_profiled_corner(choice.best, choice.widened)
    return plan


def _plainer_rivals(choice: Choice) -> list[Solution]:
    """The Lorentzian, if extra terms have only made up for a hydrodynamic shape that the data do not have."""
    best = choice.best
    if best.model.shape == LORENTZIAN or not best.model.terms & {"floor", "drift", "rolloff"}:
        return []
    tried = {
        best.model.terms & {"diode", "aliasing"},
        frozenset(["aliasing"] if best.model.layout.sample_rate_hz else []),
    }
    models = [Model(best.model.layout, LORENTZIAN, terms) for terms in tried]
    fits = [model.fit(choice.widened, model.start_from(best)) for model in models]
    return [fit for fit in fits if is_clearly_better(fit, best)]


def _wanted_resolution_hz(survey: Survey, corner_hz: float) -> float:
    """Enough points below the corner, and more where the masks of many lines would cover most of them."""
    wanted_hz = max(corner_hz, WEAKEST_CORNER_HZ) / POINTS_BELOW_CORNER
    plateau = survey.within(survey.band, 0, corner_hz)
    lines = survey.masked[plateau] & ~survey.excluded[plateau]
    return min(wanted_hz, BETWEEN_LINES_HZ) if lines.sum() > MOST_MASKED_PLATEAU * len(lines) else wanted_hz


def _best_below(survey: Survey, band: slice, trap: Trap) -> Choice:
    first = _first_fit(survey, band, trap)
    top_hz = survey.frequency_hz[band.stop - 1]
    terms = {
        "diode": survey.allowed("diode", top_hz > LOWEST_TOP_FOR_DIODE_HZ and not trap.exposure_s),
        "aliasing": survey.allowed("aliasing", survey.spectrum.sample_rate_hz is not None and band == survey.band),
        "floor": survey.allowed("floor"),
        "drift": survey.allowed("drift"),
        "rolloff": survey.allowed("rolloff"),
        "ac_coupling": survey.allowed("ac_coupling"),
    }
    may_be_camera = trap.exposure_s is None and True in terms["aliasing"] and top_hz <= LOWEST_TOP_FOR_DIODE_HZ
    terms["blur"] = survey.allowed("blur", may_be_camera)
    bands = [band] if survey.settings.band_hz else _ever_lower(survey, band, math.exp(first.parameters[FREQUENCY]))
    return survey.settle(bands, [first.model.shape], terms, first)


def _first_fit(survey: Survey, band: slice, trap: Trap) -> Solution:
    """The best of several starts across the band."""
    layout, data = survey.lay_out(band)
    model = Model(layout, trap_shape(trap), survey.broadest_terms())
    # A generous model error keeps the precise bins at the top from deciding everything.
    data = data.with_model_error(0.1)
    frequency_hz, power = layout.frequency_hz[layout.bins.used], data.power[layout.bins.used]
    fits = []
    for corner_hz in frequency_hz[0] * (frequency_hz[-1] / frequency_hz[0]) ** np.array([0.15, 0.4, 0.6, 0.8]):
        at = frequency_hz.searchsorted(corner_hz)
        diffusion = 2 * (math.pi * corner_hz) ** 2 * power[max(0, at - 4) : at + 4].mean()
        start = guess(corner_hz, diffusion, floor=power.min() / 3, drift=power[0] / 10)
        fits.append(model.fit(data, model.start_from(start)))
    return min(fits, key=lambda fit: fit.deviance)


def _ever_lower(survey: Survey, band: slice, corner_hz: float) -> list[slice]:
    """Bands with ever lower tops, for when a detector or filter departs from the model at high frequencies."""
    top_hz = survey.frequency_hz[band.stop - 1]
    lowest_hz = min(8 * corner_hz, max(2.5 * corner_hz, top_hz / 3))
    tops_hz = top_hz * np.concatenate([[0.75, 0.55], 0.4 / 2 ** np.arange(10)])
    last_hz = [lowest_hz] if tops_hz[-1] < lowest_hz < tops_hz[0] else []
    return [band, *(survey.within(band, 0, hz) for hz in [*tops_hz[tops_hz > 1.2 * lowest_hz], *last_hz])]


def _best_far_below(survey: Survey, band: slice, trap: Trap, poor: Choice) -> Choice | None:
    """A much better fit at low frequencies, for when electronic noise higher up has captured the first one."""
    for fraction in () if survey.settings.band_hz else (1 / 8, 1 / 32):
        lower = survey.within(band, 0, top_hz := fraction * survey.frequency_hz[band.stop - 1])
        if survey.is_enough(lower):
            choice = _best_below(survey, lower, trap)
            inside = math.exp(choice.best.parameters[FREQUENCY]) < top_hz / 3
            if inside and choice.model_error < poor.model_error / 2 and not _why_no_corner(survey, choice):
                return choice
    return None


def _why_no_corner(survey: Survey, choice: Choice) -> Reason | None:
    fit, frequency_hz = choice.best, choice.best.model.layout.frequency_hz
    drift = fit.model.drift_at(fit.parameters)
    background = drift + fit.parameters[FLOOR]
    thermal = fit.curve - background
    # A slope can be fitted as drift, with a faint "bead" that only mends the floor or the top of the band.
    near_top = math.exp(fit.parameters[FREQUENCY]) > frequency_hz[-1] / 1.5
    only_slope = drift[0] > 3 * thermal[0] and (near_top or (thermal < 2 * background).all())
    if not only_slope and survey.gain_over_background(fit, choice.widened) > LEAST_GAIN:
        return None
    return reasons.corner_below_band(frequency_hz[0]) if fit.curve[0] > 100 * fit.curve.min() else reasons.NO_BEAD


def _ambiguity(choice: Choice) -> list[Reason]:
    """A stiff trap's corner and its diode's cut-off can change places with hardly any change in the curve."""
    best = choice.best
    corner_hz, cutoff_hz = np.exp(best.parameters[[FREQUENCY, DIODE_FREQUENCY]]).tolist()
    if corner_hz < LOWEST_USUAL_DIODE_HZ:
        return []
    other = refit_swapped(best, choice.widened)
    apart = abs(other.parameters[FREQUENCY] - best.parameters[FREQUENCY]) > 0.1
    # A corner beyond the usual ones must be favoured by the data, and not merely allowed.
    allowance = DEVIANCE_95 if cutoff_hz < HIGHEST_USUAL_CORNER_HZ else -DEVIANCE_95
    if not (apart and other.deviance < best.deviance + allowance):
        return []
    return [reasons.ambiguous_corner(corner_hz, cutoff_hz)]


def _with_profiled_corner(best: Solution, data: Data) -> Solution:
    """The fit, with a prior that brings the corner's error down to what the likelihood itself allows.

    Where the corner meets the diode's cut-off the likelihood is flat to second order, and its curvature alone would
    give an error without bound.
    """
    error = math.sqrt(best.covariance()[FREQUENCY, FREQUENCY])
    if error < 0.05:
        return best
    pinned = copy.copy(best.model)
    pinned.limits = pinned.limits.copy()
    reach = 0.0
    for direction in (-1, 1):
        fit, distance = best, 0.0
        while distance < 2 * min(error, 1) and fit.deviance < best.deviance + DEVIANCE_95:
            distance += max(0.02, distance / 4)
            pinned.limits[:2, FREQUENCY] = best.parameters[FREQUENCY] + direction * distance
            fit = pinned.fit(data, pinned.start_from(fit))
            if is_swapped(fit) and not is_swapped(best) and distance > 0.1:
                break
        reach = max(reach, distance)
    best.model.limits[3, FREQUENCY] = best.parameters[FREQUENCY]
    best.model.prior_precision[FREQUENCY, FREQUENCY] = max(0.0, DEVIANCE_95 / reach**2 - error**-2)
    return best.model.fit(data, best.parameters)
