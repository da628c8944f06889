"""Finds the band, masks and model for a cantilever, and whether it is driven."""

import math

import numpy as np

from livekappa.calibration import reasons
from livekappa.calibration.choices.immersion import immersed_shapes
from livekappa.calibration.choices.masking import MAINS_HZ
from livekappa.calibration.choices.modes import HALF_BANDS_LINEWIDTHS, Mode, as_mode, band_around, find_modes, pick_mode
from livekappa.calibration.choices.selection import Choice
from livekappa.calibration.choices.survey import Plan, Survey
from livekappa.calibration.likelihood.shapes import SECOND_ORDER
from livekappa.calibration.probes import Cantilever
from livekappa.calibration.result import Reason
from livekappa.dsp import spurs
from livekappa.dsp.peaks import Peak, find_peaks

STEEPEST_SLOPE = 10.0  # a resonance's own flank reaches 8 where it drops below its plateau
POINTS_PER_LINEWIDTH = 10  # five would do for the fit; more lets a drive stand out from the peak
HIGHEST_QUALITY = 2e5  # a line that is narrower still is taken for a tone
LOWEST_SHARP_RESONANCE_HZ = 1000.0
HIGHEST_IMMERSED_QUALITY = 12.0  # above this the shape in a fluid is the second-order one
HIGHEST_FILTER_QUALITY = 2.0  # that a fit gives to white noise through a low-pass filter
FLAT_TOP = 1.07  # over the plateau; a Q of 1 reaches 1.15
# Of the plateau, an octave above half power. Q = 0.9 leaves 0.033, and Bessel's two poles 0.105; three leave 0.015.
LEFT_BY_A_LEVER, LEFT_BY_TWO_POLES = 0.02, 0.115
DRIVEN_POWER_FRACTION = 0.25
DRIVE_WATCH_S = 0.5  # a line on the peak may be a drive that has only begun to weigh in the average
DRIVEN_GAIN = 30.0  # the deviance that the few highest points must be to blame for


def survey_lever(survey: Survey, lever: Cantilever) -> Plan:
    searched = survey.below_cliff(survey.whole, STEEPEST_SLOPE)
    peaks = [peak.moved(searched.start) for peak in find_peaks(survey.psd[searched], survey.covariance)]
    peaks = [peak._replace(skirted=False) if _is_in_comb(survey, peak, peaks) else peak for peak in peaks]
    tones = [peak for peak in peaks if not peak.skirted]
    survey.foreign_power = sum(tone.area for tone in tones)
    if survey.settings.mask_spurs:
        _mask_tones(survey, tones)
    modes = find_modes(survey, searched, peaks)
    mode = pick_mode(survey, modes, 1 if survey.settings.band_hz else lever.mode)
    hidden_resolution_hz = _resolution_for_hidden_mode(survey, tones, mode)
    if mode is None:
        return survey.failure(_why_none(survey, lever, modes, tones), hidden_resolution_hz)
    if survey.settings.band_hz and not survey.is_enough(survey.band):
        return survey.failure(reasons.EMPTY_BAND)

    choice = _settle(survey, lever, mode)
    plan, fitted = survey.plan(choice), as_mode(choice.best, mode.searched)
    centre_hz, width_hz = plan.resonance = fitted.resonance
    finest_hz = max(min(width_hz, centre_hz * min(1, fitted.quality) / 3), centre_hz / HIGHEST_QUALITY / 2)
    plan.wanted_resolution_hz = min(finest_hz / POINTS_PER_LINEWIDTH, hidden_resolution_hz)
    if any(low_hz - 2 * width_hz < centre_hz < high_hz + 2 * width_hz for low_hz, high_hz in plan.masked_hz):
        plan.lifetime_s = DRIVE_WATCH_S
    if drive_hz := _drive_hz(survey, choice, fitted):
        plan.reasons.append(reasons.driven(drive_hz))
    elif fitted.quality > HIGHEST_QUALITY and width_hz < survey.step_hz / 2:
        plan.reasons.append(reasons.only_a_line(centre_hz))
    elif mode.quality < HIGHEST_FILTER_QUALITY:
        plan.reasons += _likeness_to_a_filter(survey, lever, mode.resonance.frequency_hz)
    lower_hz = [hz for other in modes if (hz := other.resonance.frequency_hz) < centre_hz / 1.5]
    if lower_hz and lever.mode == 1 and not survey.settings.band_hz:
        plan.notes.append(f"A weaker resonance at {max(lower_hz):.6g} Hz was passed over; set band_hz to fit it.")
    return plan


def _is_in_comb(survey: Survey, peak: Peak, peaks: list[Peak]) -> bool:
    """Whether a low peak is a harmonic of the mains, whose neighbours can pass for its skirts."""
    if survey.hz_at(peak.centre) > LOWEST_SHARP_RESONANCE_HZ or peak.width > 3:
        return False
    distances = np.abs([other.centre - peak.centre for other in peaks if other is not peak])
    return any((np.abs(distances - mains_hz / survey.step_hz) < 1).any() for mains_hz in MAINS_HZ)


def _likeness_to_a_filter(survey: Survey, lever: Cantilever, centre_hz: float) -> list[Reason]:
    """Filtered noise has no peak, and falls too steeply for a lever. With two poles, though, it is the same curve."""

    def level(low: float, high: float) -> float:
        values = survey.psd[survey.within(survey.whole, low * centre_hz, high * centre_hz)]
        return float(np.median(values)) if len(values) else math.nan

    plateau = level(0.1, 0.3)
    if not level(0.7, 1.0) < FLAT_TOP * plateau:
        return []
    half = next((at for at in np.geomspace(0.5, 2.5, 33).tolist() if level(at / 1.05, at * 1.05) < plateau / 2), 0.5)
    left = level(1.9 * half, 2.1 * half) / plateau
    if left < LEFT_BY_A_LEVER:
        return [reasons.NO_RESONANCE]
    is_unlikely = lever.fluid in ("air", "vacuum") or (not lever.fluid and centre_hz > survey.frequency_hz[-1] / 3)
    return [reasons.like_a_filter(centre_hz)] if is_unlikely and not left > LEFT_BY_TWO_POLES else []


def _resolution_for_hidden_mode(survey: Survey, tones: list[Peak], mode: Mode | None) -> float:
    """A line without visible skirts may still be the first mode, far sharper than the spectrum's resolution."""
    for tone in sorted(tones):
        line_hz = survey.hz_at(tone.centre)
        if tone.resolved or not LOWEST_SHARP_RESONANCE_HZ < line_hz < HIGHEST_QUALITY * survey.step_hz:
            continue
        if mode is None or (
            tone.area * survey.step_hz > mode.area and 2.5 < mode.resonance.frequency_hz / line_hz < 20
        ):
            return max(survey.step_hz / 16, line_hz / HIGHEST_QUALITY / 2)
    return math.inf


def _why_none(survey: Survey, lever: Cantilever, modes: list[Mode], tones: list[Peak]) -> Reason:
    if modes:
        return reasons.mode_not_found(lever.mode, [mode.resonance.frequency_hz for mode in modes])
    for tone in tones:
        if tone.area > survey.psd[survey.whole].sum() / 2 and survey.hz_at(tone.centre) > LOWEST_SHARP_RESONANCE_HZ:
            return reasons.only_a_line(survey.hz_at(tone.centre))
    return reasons.NO_RESONANCE


def _mask_tones(survey: Survey, tones: list[Peak]) -> None:
    for tone in tones:
        near = slice(max(0, tone.start - 200), tone.stop + 200)
        ratio = survey.psd[near] / np.median(survey.psd[near])
        survey.masked[near] |= spurs.mask_lines(ratio, np.array([[tone.start, tone.stop]]) - near.start)


def _settle(survey: Survey, lever: Cantilever, mode: Mode) -> Choice:
    bands = [band_around(survey, mode.searched, mode.resonance, half) for half in HALF_BANDS_LINEWIDTHS]
    if survey.settings.band_hz:
        bands = [survey.band]
    shapes = [SECOND_ORDER]
    if mode.quality < HIGHEST_IMMERSED_QUALITY and lever.fluid != "vacuum":
        shapes += immersed_shapes(survey, lever, mode.resonance, bands[0], mode.fit)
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
    reach_hz = min(max(2 * width_hz, 4 * survey.step_hz), centre_hz / 4)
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
    return (
        float(survey.frequency_hz[top]) if excess > DRIVEN_POWER_FRACTION * as_mode(rest, mode.searched).area else None
    )
