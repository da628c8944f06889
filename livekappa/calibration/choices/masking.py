"""Which points of a spectrum are not thermal: narrow lines, and humps that are too broad or weak to count as lines."""

import math

import numpy as np

from livekappa.calibration.choices.selection import Choice
from livekappa.dsp import spurs
from livekappa.dsp.spectrum import Resonance
from livekappa.dsp.spurs import Mask
from livekappa.physics.arrays import Array

HARMLESS_MODEL_ERROR = 0.01
MAINS_HZ = 50.0, 60.0
HARMONICS_HZ = np.outer(MAINS_HZ, np.arange(1, 6))  # a row for each
WIDEST_TONE_POINTS = 8
MANY_LINES = 10
WIDEST_MASK_POINTS, WIDEST_MASK_RATIO = 150, 1.4
HUMP_SD = 4.2
MOST_HUMP_FRACTION = 0.2


def lines(frequency_hz: Array, ratio: Array, variance: float, resonance: Resonance | None = None) -> Mask:
    """The narrow lines in a spectrum that has been divided by its smooth part."""
    half_step_hz = (frequency_hz[1] - frequency_hz[0]) / 2
    mains_hz = HARMONICS_HZ[(frequency_hz[0] - half_step_hz < HARMONICS_HZ) & (frequency_hz[-1] > HARMONICS_HZ)]
    suspects = frequency_hz.searchsorted(mains_hz - half_step_hz)
    variance = max(variance, HARMLESS_MODEL_ERROR**2)
    found = spurs.find_lines(ratio, variance, suspects)
    if len(found) > MANY_LINES:
        # Lines only raise points. If as many fall short, it is all scatter, and masking its tops would bias the fit.
        low, middle = np.quantile(ratio, [0.16, 0.5]).tolist()
        if (scatter := math.log(middle / low) ** 2) > 2 * variance:
            variance = min(scatter, 1.0)
            found = spurs.find_lines(ratio, variance, suspects)
    on_top = _on_top(frequency_hz[found[:, 0]], frequency_hz[found[:, 1] - 1], resonance)
    for index in np.flatnonzero(on_top).tolist():
        line = ratio[slice(*found[index])] - 1
        on_top[index] = np.count_nonzero(line > line.max() / 30) > WIDEST_TONE_POINTS
    mask = spurs.mask_lines(ratio, found[~on_top])
    return mask | _dense_mains(frequency_hz, ratio, variance)


def _dense_mains(frequency_hz: Array, ratio: Array, variance: float) -> Mask:
    """Harmonics only a few points apart lift any running median, so each is held against the gaps on either side."""
    step_hz, mask = frequency_hz[1] - frequency_hz[0], np.zeros(len(ratio), dtype=bool)
    for mains_hz, harmonics_hz in zip(MAINS_HZ, HARMONICS_HZ, strict=True):
        if 3 < mains_hz / step_hz < 12 and frequency_hz[0] < 0.75 * mains_hz < frequency_hz[-1] / 8:
            on, below, above = (
                ratio[np.abs(frequency_hz[:100, np.newaxis] - harmonics_hz - shift * mains_hz).argmin(axis=0)]
                for shift in (0, -0.5, 0.5)
            )
            scores = np.log(on / np.sqrt(below * above)) / math.sqrt(1.5 * variance)
            if (scores.cumsum() / np.sqrt(np.arange(1, len(scores) + 1))).max() > spurs.SUSPECT_SD:
                for line_hz in harmonics_hz[scores > 1].tolist():
                    mask |= np.abs(frequency_hz - line_hz) < 1.5 * step_hz
    return mask


def humps(choice: Choice, resonance: Resonance | None) -> Mask:
    """The points of the band in bins that stand out from their neighbours."""
    bins = choice.best.model.layout.bins
    used = np.flatnonzero(bins.used)
    ratio = (choice.data.power / choice.best.curve)[used]
    scores = spurs.gamma_score(ratio, choice.data.variance[used] + (choice.model_error / 2) ** 2)
    found = np.zeros(len(bins.used), dtype=bool)
    if scores.max() > HUMP_SD / 2:
        scores -= np.maximum(spurs.running_median(scores, 31), 0)
        scores /= max(1.0, 1.48 * float(np.median(np.abs(scores))))
        running = np.concatenate([[0], scores.cumsum()])
        raised = spurs.runs(scores > 1)
        widths = raised[:, 1] - raised[:, 0]
        # Neighbouring narrow bins share noise, which is why their sum must reach further than one alone.
        broad = (running[raised[:, 1]] - running[raised[:, 0]] > 1.5 * HUMP_SD * np.sqrt(widths)) & (widths < 15)
        for start, stop in raised[broad | (np.maximum.reduceat(scores, raised[:, 0]) > HUMP_SD)].tolist():
            hump = used[max(0, start - 1) : stop + 1]
            found[hump] = not _on_top(bins.low_hz[bins.band][hump[0]], bins.high_hz[bins.band][hump[-1]], resonance)
    found &= found.sum() <= MOST_HUMP_FRACTION * len(used)
    return found.repeat(bins.counts[bins.band])


def without_wide(frequency_hz: Array, mask: Mask) -> Mask:
    """What is this wide is the spectrum's own shape, and masking it would only hide a poor fit."""
    for start, stop in spurs.runs(mask).tolist():
        if stop - start > WIDEST_MASK_POINTS and frequency_hz[stop - 1] > WIDEST_MASK_RATIO * frequency_hz[start]:
            mask[start:stop] = False
    return mask


def _on_top(low_hz: Array, high_hz: Array, resonance: Resonance | None) -> Mask:
    """Whether these bands touch the top of a sharp resonance.

    A broad excess there is the peak's own shape. Masking it would lower the fit, and so call for masking more.
    """
    centre_hz, width_hz = resonance or (math.nan, math.nan)
    return (low_hz < centre_hz + width_hz / 2) & (high_hz > centre_hz - width_hz / 2) & (width_hz < centre_hz / 5)
