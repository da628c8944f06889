"""Finds a cantilever's modes among drift and tones, and tells which is which."""

import math
from typing import NamedTuple

import numpy as np

from livekappa.calibration.choices.survey import Survey
from livekappa.calibration.likelihood.model import Data, Layout, Model, Solution, guess
from livekappa.calibration.likelihood.scoring import AMPLITUDE, FLOOR, FREQUENCY, QUALITY
from livekappa.calibration.likelihood.shapes import SECOND_ORDER
from livekappa.dsp.peaks import Peak, broad_peaks
from livekappa.dsp.spectrum import Resonance
from livekappa.physics.arrays import Array
from livekappa.physics.cantilever import oscillator

LEAST_GAIN = 45.0  # in deviance, over a floor and drift; high because the whole spectrum is searched
MOST_CANDIDATES, MOST_BAND_MOVES = 10, 5
HALF_BANDS_LINEWIDTHS = (25, 12, 6, 3)
CLEAR_OF_NEXT_MODE = 0.4  # of its frequency
MODE_RATIOS = {2: (4.0, 13.0), 3: (13.0, 45.0)}  # to the first mode: 6.3 and 17.5 in vacuum, more in a liquid


class Mode(NamedTuple):
    fit: Solution
    resonance: Resonance
    quality: float
    area: float
    contrast: float  # the peak over the background beneath it
    searched: slice  # the points that its band may cover


def band_around(survey: Survey, searched: slice, resonance: Resonance, half_linewidths: float) -> slice:
    """Around a resonance, but clear of the next mode above it and of the worst drift below it."""
    centre_hz, width_hz = resonance
    quality, reach_hz = centre_hz / width_hz, half_linewidths * max(width_hz, 2 * survey.step_hz)
    share = half_linewidths / HALF_BANDS_LINEWIDTHS[0]
    low_hz = max(centre_hz - reach_hz, centre_hz * min(1, quality) / (1 + 15 * share))
    return survey.within(
        searched, low_hz, min(centre_hz + reach_hz, centre_hz * (1.5 + 1.5 * share) * max(1, 1 / quality))
    )


def find_modes(survey: Survey, searched: slice, peaks: list[Peak]) -> list[Mode]:
    """Every peak that a thermal resonance explains, in order of frequency."""
    if not survey.is_enough(searched):
        return []
    starts = _starts(survey, searched, peaks)
    modes = []
    for start in starts:
        # A broad mode reaches far down, so the fit of the one below it stops well short.
        broad_hz = (other.frequency_hz for other in starts if other.linewidth_hz > other.frequency_hz / 10)
        next_hz = min((hz for hz in broad_hz if hz > 4 * start.frequency_hz), default=math.inf)
        if mode := _fit_mode(survey, survey.within(searched, 0, CLEAR_OF_NEXT_MODE * next_hz), start):
            modes.append(mode)
    if not modes or (modes[0].quality < 10 and min(mode.contrast for mode in modes) < 30):
        # An overdamped mode raises no hump above a high floor, or beside the next mode.
        below = survey.within(
            searched, 0, CLEAR_OF_NEXT_MODE * min((mode.resonance.frequency_hz for mode in modes), default=math.inf)
        )
        if survey.is_enough(below):
            centres_hz = np.geomspace(survey.hz_at(below.start), survey.hz_at(below.stop - 1), 7)[2:-1].tolist()
            modes += [mode for hz in centres_hz if (mode := _fit_mode(survey, below, Resonance(hz, 2 * hz)))]
    distinct: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: -mode.contrast):
        if not any(_are_alike(mode.resonance, other.resonance) for other in distinct):
            distinct.append(mode)
    return sorted(distinct, key=lambda mode: mode.resonance.frequency_hz)


def _starts(survey: Survey, searched: slice, peaks: list[Peak]) -> list[Resonance]:
    """The clearest peaks with skirts, and the humps that no peak accounts for."""
    skirted = sorted((peak for peak in peaks if peak.skirted), key=lambda peak: -peak.area / survey.psd[peak.start - 1])
    starts = []
    for peak in skirted[:MOST_CANDIDATES]:
        centre_hz = survey.hz_at(peak.centre)
        starts.append(Resonance(centre_hz, 2 * (centre_hz - survey.hz_at(peak.centre - peak.width / 2))))
    layout, data = survey.lay_out(searched)
    used = layout.bins.used
    for centre_hz, width_hz in broad_peaks(layout.frequency_hz[used], data.power[used], data.variance[used]):
        inside = (peak for peak in peaks if abs(survey.hz_at(peak.centre) - centre_hz) < width_hz)
        explained = sum(peak.area for peak in inside if peak.skirted or peak.resolved) * survey.step_hz
        if explained < 0.3 * width_hz * np.interp(centre_hz, layout.frequency_hz, data.power):
            starts.append(Resonance(centre_hz, width_hz))
    return [start for start in starts if start.linewidth_hz > 0]


def _are_alike(one: Resonance, other: Resonance) -> bool:
    return abs(one.frequency_hz - other.frequency_hz) < min(one.linewidth_hz, other.linewidth_hz)


def _fit_mode(survey: Survey, searched: slice, resonance: Resonance) -> Mode | None:
    """The second-order fit that starts from this peak, with a band that follows it, if it finds a resonance."""
    fit = None
    for _ in range(MOST_BAND_MOVES):
        band = band_around(survey, searched, resonance, HALF_BANDS_LINEWIDTHS[0 if _is_overdamped(resonance) else 1])
        if not survey.is_enough(band):
            return None
        layout, data = survey.lay_out(band, resonance)
        model, data = Model(layout, SECOND_ORDER, ("floor", "drift")), data.with_model_error(0.05)
        starts: list[Solution | Array] = [_guess(layout, data, resonance, survey.step_hz), *([fit] if fit else [])]
        fit = min((model.fit(data, model.start_from(start)) for start in starts), key=lambda fit: fit.deviance)
        mode = as_mode(fit, searched)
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


def as_mode(fit: Solution, searched: slice) -> Mode:
    centre_hz, area, quality = np.exp(fit.parameters[[FREQUENCY, AMPLITUDE, QUALITY]]).tolist()
    drift = np.interp(centre_hz, fit.model.layout.frequency_hz, fit.model.drift_at(fit.parameters))
    height = oscillator(centre_hz * min(1, quality), centre_hz, quality, area)
    background = max(fit.parameters[FLOOR] + drift, fit.curve.min() / 2)
    return Mode(fit, Resonance(centre_hz, centre_hz / quality), quality, area, height / background, searched)


def pick_mode(survey: Survey, modes: list[Mode], number: int) -> Mode | None:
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
    if ratio < 2.5:  # no two bending modes lie so close; those of a levitated particle do, and are damped alike
        return ratio > 1 and akin and 1 / 3 < mode.resonance.linewidth_hz / clearest.resonance.linewidth_hz < 3
    return ratio < 20 and (akin or (mode.area > clearest.area and mode.contrast > 10))
