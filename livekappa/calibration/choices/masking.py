"""Which points of a spectrum are not thermal: narrow lines, and humps that are too broad or weak to count as lines."""

import math

import numpy as np

from livekappa.calibration.choices.selection import Choice
from livekappa.dsp import spurs
from livekappa.dsp.spectrum import Resonance
from livekappa.dsp.spurs import Mask
from livekappa.physics.arrays import Array

HARMLESS_MODEL_ERROR = 0.01
MAINS_HZ = np.outer([50.0, 60.0], np.arange(1, 6)).ravel()
WIDEST_TONE_POINTS = 8
MANY_LINES = 10
HUMP_SD = 4.2
MOST_HUMP_FRACTION = 0.2


def lines(frequency_hz: Array, ratio: Array, variance: float, resonance: Resonance | None = None) -> Mask:
    """The narrow lines in a spectrum that has been divided by its smooth part."""
    half_step_hz = (frequency_hz[1] - frequency_hz[0]) / 2
    mains_hz = MAINS_HZ[(frequency_hz[0] - half_step_hz < MAINS_HZ) & (frequency_hz[-1] > MAINS_HZ)]
    suspects = frequency_hz.searchsorted(mains_hz - half_step_hz)
    found = spurs.find_lines(ratio, max(variance, HARMLESS_MODEL_ERROR**2), suspects)
    if len(found) > MANY_LINES:
        # Lines only raise points. If as many fall short, it is all scatter, and masking its tops would bias the fit.
        low, middle = np.quantile(ratio, [0.16, 0.5]).tolist()
        if (scatter := math.log(middle / low) ** 2) > 2 * max(variance, HARMLESS_MODEL_ERROR**2):
            found = spurs.find_lines(ratio, min(scatter, 1.0), suspects)
    on_top = _on_top(frequency_hz[found[:, 0]], frequency_hz[found[:, 1] - 1], resonance)
    return spurs.mask_lines(ratio, found[~on_top | (found[:, 1] - found[:, 0] <= WIDEST_TONE_POINTS)])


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


def _on_top(low_hz: Array, high_hz: Array, resonance: Resonance | None) -> Mask:
    """Whether these bands touch the top of a sharp resonance.

    A broad excess there is the peak's own shape. Masking it would lower the fit, and so call for masking more.
    """
    centre_hz, width_hz = resonance or (math.nan, math.nan)
    return (low_hz < centre_hz + width_hz / 2) & (high_hz > centre_hz - width_hz / 2) & (width_hz < centre_hz / 5)
