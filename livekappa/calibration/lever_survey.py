"""Finds a cantilever's mode among drift, tones and other modes, and the band, masks and model for it."""

import math
from typing import NamedTuple

import numpy as np

from livekappa.calibration import reasons
from livekappa.calibration.model import Data, Layout, Model, Solution, guess
from livekappa.calibration.probes import Cantilever
from livekappa.calibration.scoring import AMPLITUDE, FLOOR, FREQUENCY, QUALITY
from livekappa.calibration.shapes import SECOND_ORDER, immersed_shapes
from livekappa.calibration.survey import Choice, Plan, Survey
from livekappa.dsp import spurs
from livekappa.dsp.peaks import Peak, broad_peaks, find_peaks
from livekappa.dsp.spectrum import Resonance
from livekappa.physics.arrays import Array
from livekappa.physics.cantilever import oscillator

STEEPEST_SLOPE = 10.0  # a resonance's own flank reaches 8 where it drops below its plateau
LEAST_GAIN = 45.0  # in deviance, over a floor and drift; high because the whole spectrum is searched
MOST_CANDIDATES, MOST_BAND_MOVES = 10, 5
POINTS_PER_LINEWIDTH = 10  # five would do for the fit; more lets a drive stand out from the peak
HIGHEST_QUALITY = 2e5  # a line that is narrower still is taken for a tone
LOWEST_SHARP_RESONANCE_HZ = 1000.0
HIGHEST_IMMERSED_QUALITY = 12.0  # above this the shape in a fluid is the second-order one
HALF_BANDS_LINEWIDTHS = (25, 12, 6, 3)
MODE_RATIOS = {2: (4.0, 13.0), 3: (13.0, 45.0)}  # to the first mode: 6.3 and 17.5 in vacuum, more in a liquid
DRIVEN_POWER_FRACTION = 0.25
DRIVEN_GAIN = 30.0


class Mode(NamedTuple):
    fit: Solution
    resonance: Resonance
    quality: float
    area: float
    contrast: float  # the peak over the background beneath it


def survey_lever(survey: Survey, lever: Cantilever) -> Plan:
    searched = survey.below_cliff(survey.whole, STEEPEST_SLOPE)
    peaks = [
        peak._replace(
            centre=peak.centre + searched.start, start=peak.start + searched.start, stop=peak.stop + searched.start
        )
        for peak in find_peaks(survey.psd[searched], survey.covariance)
    ]
    tones = [peak for peak in peaks if not peak.skirted]
    survey.foreign_power = sum(tone.area for tone in tones)
    if survey.settings.mask_spurs:
        _mask_tones(survey, tones)
    modes = _modes(survey, searched, peaks)
    mode = _pick(survey, modes, 1 if survey.settings.band_hz else lever.mode)
    # A line without visible skirts may still be a resonance far sharper than the spectrum's resolution.
    hidden_hz = [
        hz
        for tone in tones
        if not tone.resolved
        and LOWEST_SHARP_RESONANCE_HZ < (hz := _hz(survey, tone.centre)) < HIGHEST_QUALITY * survey.step_hz
        and (mode is None or (tone.area * survey.step_hz > mode.area and 2.5 < mode.resonance.frequency_hz / hz < 20))
    ]
    hidden_resolution_hz = max(survey.step_hz / 16, min(hidden_hz) / HIGHEST_QUALITY / 2) if hidden_hz else math.inf
    if mode is None:
        if modes:
            return survey.failure(reasons.mode_not_found(lever.mode, [other.resonance.frequency_hz for other in modes]))
        loudest = max(tones, key=lambda tone: tone.area, default=None)
        if (
            loudest
            and loudest.area > 0.5 * survey.psd[searched].sum()
            and _hz(survey, loudest.centre) > LOWEST_SHARP_RESONANCE_HZ
        ):
            return survey.failure(reasons.only_a_line(_hz(survey, loudest.centre)), hidden_resolution_hz)
        return survey.failure(reasons.NO_RESONANCE, hidden_resolution_hz)

    choice = _settle(survey, searched, lever, mode)
    plan = survey.plan(choice)
    fitted = _as_mode(choice.best)
    plan.resonance = fitted.resonance
    narrowest_hz = min(fitted.resonance.linewidth_hz, fitted.resonance.frequency_hz * min(1, fitted.quality) / 5)
    plan.wanted_resolution_hz = max(
        narrowest_hz / POINTS_PER_LINEWIDTH, fitted.resonance.frequency_hz / HIGHEST_QUALITY / 20
    )
    plan.wanted_resolution_hz = min(plan.wanted_resolution_hz, hidden_resolution_hz)
    if drive_hz := _drive_hz(survey, choice, fitted):
        plan.reasons.append(reasons.driven(drive_hz))
    elif fitted.quality > HIGHEST_QUALITY and fitted.resonance.linewidth_hz < survey.step_hz / 2:
        plan.reasons.append(reasons.only_a_line(fitted.resonance.frequency_hz))
    lower = [
        other.resonance.frequency_hz
        for other in modes
        if other.resonance.frequency_hz < mode.resonance.frequency_hz / 1.5
    ]
    if lower and lever.mode == 1:
        plan.notes.append(
            f"A weaker resonance at {max(lower):.6g} Hz was passed over; set band_hz around it to fit it."
        )
    return plan


def _hz(survey: Survey, point: float) -> float:
    below = min(int(point), len(survey.frequency_hz) - 2)
    return float(np.interp(point, [below, below + 1], survey.frequency_hz[below : below + 2]))


def _mask_tones(survey: Survey, tones: list[Peak]) -> None:
    for tone in tones:
        near = slice(max(0, tone.start - 200), tone.stop + 200)
        ratio = survey.psd[near] / np.median(survey.psd[near])
        survey.masked[near] |= spurs.mask_lines(ratio, np.array([[tone.start, tone.stop]]) - near.start)


def _band(survey: Survey, searched: slice, resonance: Resonance, half_linewidths: float) -> slice:
    """Around a resonance, but clear of the next mode above it and of the worst drift below it."""
    centre_hz, width_hz = resonance
    quality, reach_hz = centre_hz / width_hz, half_linewidths * max(width_hz, 2 * survey.step_hz)
    share = half_linewidths / HALF_BANDS_LINEWIDTHS[0]
    low_hz = max(centre_hz - reach_hz, centre_hz * min(1, quality) / (1 + 15 * share))
    return survey.within(
        searched, low_hz, min(centre_hz + reach_hz, centre_hz * (1.5 + 1.5 * share) * max(1, 1 / quality))
    )


def _modes(survey: Survey, searched: slice, peaks: list[Peak]) -> list[Mode]:
    """Every peak that a thermal resonance explains, in order of frequency."""
    skirted = sorted((peak for peak in peaks if peak.skirted), key=lambda peak: -peak.area / survey.psd[peak.start - 1])
    starts = [
        Resonance(_hz(survey, peak.centre), _hz(survey, peak.centre + peak.width) - _hz(survey, peak.centre))
        for peak in skirted[:MOST_CANDIDATES]
    ]
    if not survey.is_enough(searched):
        return []
    layout, data = survey.lay_out(searched)
    used = layout.bins.used
    for hump in map(Resonance._make, broad_peaks(layout.frequency_hz[used], data.power[used], data.variance[used])):
        inside = (peak for peak in peaks if abs(_hz(survey, peak.centre) - hump.frequency_hz) < hump.linewidth_hz)
        height = np.interp(hump.frequency_hz, layout.frequency_hz, data.power)
        if (
            sum(peak.area for peak in inside if peak.skirted or peak.resolved) * survey.step_hz
            < 0.3 * height * hump.linewidth_hz
        ):
            starts.append(hump)
    modes = [mode for start in starts if (mode := _fit_mode(survey, searched, start))]
    if not modes:  # an overdamped lever above a high floor raises no hump
        centres_hz = np.geomspace(layout.frequency_hz[0], layout.frequency_hz[-1], 8)[2:-1]
        modes = [mode for hz in centres_hz if (mode := _fit_mode(survey, searched, Resonance(hz, 2 * hz)))]
    distinct: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: -mode.contrast):
        if not any(_are_alike(mode.resonance, other.resonance) for other in distinct):
            distinct.append(mode)
    return sorted(distinct, key=lambda mode: mode.resonance.frequency_hz)


def _are_alike(one: Resonance, other: Resonance) -> bool:
    return abs(one.frequency_hz - other.frequency_hz) < min(one.linewidth_hz, other.linewidth_hz)


def _fit_mode(survey: Survey, searched: slice, resonance: Resonance) -> Mode | None:
    """The second-order fit that starts from this peak, with a band that follows it, if it finds a resonance."""
    fit = None
    for _ in range(MOST_BAND_MOVES):
        band = _band(survey, searched, resonance, HALF_BANDS_LINEWIDTHS[0 if _is_overdamped(resonance) else 1])
        if not survey.is_enough(band):
            return None
        layout, data = survey.lay_out(band, resonance)
        model, data = Model(layout, SECOND_ORDER, ("floor", "drift")), data.with_model_error(0.05)
        starts = [_guess(layout, data, resonance, survey.step_hz), *([fit] if fit else [])]
        fit = min((model.fit(data, model.start_from(start)) for start in starts), key=lambda fit: fit.deviance)
        mode = _as_mode(fit)
        before, resonance = resonance, mode.resonance
        if _are_alike(before, resonance) and 0.7 < resonance.linewidth_hz / before.linewidth_hz < 1.4:
            break
        if (
            not _is_overdamped(resonance)
            and not layout.frequency_hz[0] < resonance.frequency_hz < layout.frequency_hz[-1]
        ):
            return None
    assert fit is not None
    # Whatever else it is, a peak that leaves more than a quarter of its own evidence unexplained is no resonance.
    gain, misfit = survey.gain_over_background(fit, data), fit.deviance - 1.5 * model.dof
    inside = layout.frequency_hz[0] < resonance.frequency_hz * min(1, mode.quality) < layout.frequency_hz[-1]
    return mode if inside and gain > max(LEAST_GAIN, 3 * misfit) else None


def _is_overdamped(resonance: Resonance) -> bool:
    return resonance.linewidth_hz > resonance.frequency_hz


def _guess(layout: Layout, data: Data, resonance: Resonance, step_hz: float) -> Array:
    centre_hz, width_hz = resonance
    frequency_hz, power = layout.frequency_hz[layout.bins.used], data.power[layout.bins.used]
    distance_hz = np.abs(frequency_hz - centre_hz)
    close = distance_hz <= max(min(width_hz, centre_hz / 2), distance_hz.min())
    area = 3 * power[close].mean() * max(width_hz, step_hz)
    return guess(centre_hz, area, centre_hz / width_hz, floor=power.min() / 2)


def _as_mode(fit: Solution) -> Mode:
    centre_hz, area, quality = np.exp(fit.parameters[[FREQUENCY, AMPLITUDE, QUALITY]]).tolist()
    drift = np.interp(centre_hz, fit.model.layout.frequency_hz, fit.model.drift_at(fit.parameters))
    height = oscillator(centre_hz * min(1, quality), centre_hz, quality, area)
    background = max(fit.parameters[FLOOR] + drift, fit.curve.min() / 2)
    return Mode(fit, Resonance(centre_hz, centre_hz / quality), quality, area, height / background)


def _pick(survey: Survey, modes: list[Mode], number: int) -> Mode | None:
    if band_hz := survey.settings.band_hz:
        modes = [mode for mode in modes if band_hz[0] < mode.resonance.frequency_hz < band_hz[1]]
    if not modes:
        return None
    clearest = max(modes, key=lambda mode: mode.contrast)
    first = next((mode for mode in modes if _outranks(mode, clearest, survey.step_hz)), clearest)
    if number == 1:
        return first
    low, high = MODE_RATIOS[number]
    higher = [mode for mode in modes if low < mode.resonance.frequency_hz / first.resonance.frequency_hz < high]
    return max(higher, key=lambda mode: mode.contrast, default=None)


def _outranks(mode: Mode, clearest: Mode, step_hz: float) -> bool:
    """Whether `mode` is more likely than the clearest peak to be the lever's first."""
    ratio = clearest.resonance.frequency_hz / mode.resonance.frequency_hz
    if clearest.resonance.linewidth_hz < step_hz < mode.resonance.linewidth_hz and ratio < MODE_RATIOS[3][1]:
        return mode.area > clearest.area and mode.contrast > 10
    # The modes of one body share its heat, so their areas are alike, and their dampings differ but modestly.
    akin = mode.area > clearest.area / 10 and mode.quality > clearest.quality / 10
    return 1 < ratio < 20 and (akin or (mode.area > clearest.area and mode.contrast > 10))


def _settle(survey: Survey, searched: slice, lever: Cantilever, mode: Mode) -> Choice:
    centre_hz = mode.resonance.frequency_hz
    bands = [_band(survey, searched, mode.resonance, half) for half in HALF_BANDS_LINEWIDTHS]
    if survey.settings.band_hz:
        bands = [survey.band]
    shapes = [SECOND_ORDER]
    if mode.quality < HIGHEST_IMMERSED_QUALITY and lever.fluid != "vacuum":
        shapes += immersed_shapes(lever, centre_hz)
    rate_hz = survey.spectrum.sample_rate_hz
    near_nyquist = rate_hz is not None and survey.frequency_hz[bands[0].stop - 1] > rate_hz / 8 and mode.quality < 100
    options = {
        "aliasing": survey.allowed("aliasing", near_nyquist),
        "floor": survey.allowed("floor"),
        "drift": survey.allowed("drift", mode.quality < 100),
    }
    return survey.settle(bands, shapes, options, mode.fit, mode.resonance)


def _drive_hz(survey: Survey, choice: Choice, mode: Mode) -> float | None:
    """The frequency of a strong tone on the resonance, if there is one."""
    centre_hz, width_hz = mode.resonance
    reach_hz = min(max(2 * width_hz, 4 * survey.step_hz), centre_hz / 2)
    layout = choice.best.model.layout
    close = survey.within(layout.bins.points, centre_hz - reach_hz, centre_hz + reach_hz)
    if close.start == close.stop:
        return None
    top = close.start + int((survey.psd[close] * ~survey.excluded[close]).argmax())
    # A tone on a sharp peak draws the fit to itself, so the thermal part is judged without the highest points.
    holds_top = np.abs(layout.frequency_hz - survey.frequency_hz[top]) < 2.5 * survey.step_hz
    data = choice.data.with_model_error(min(choice.model_error, 0.1))
    whole = choice.best.model.fit(data, choice.best.parameters)
    rest = choice.best.model.fit(data._replace(averages=data.averages * ~holds_top), choice.best.parameters)
    suspect = survey.masked[close] & ~survey.excluded[close]
    if whole.deviance - rest.deviance > DRIVEN_GAIN:
        suspect[max(0, top - close.start - 2) : top - close.start + 3] = True
    excess = (survey.psd[close] - survey.curve_at(close, rest))[suspect].sum() * survey.step_hz
    return float(survey.frequency_hz[top]) if excess > DRIVEN_POWER_FRACTION * _as_mode(rest).area else None
