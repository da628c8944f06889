"""Narrow lines that stand above a spectrum's smooth part."""

import math

import numpy as np
from numpy.typing import NDArray

from livekappa.physics.arrays import Array

Mask = NDArray[np.bool_]

THRESHOLD_SD = 4.8  # noise passes it in about one bin in a million
SUSPECT_SD = 3.2
FOOT_SD = 1.5
MEDIAN_WIDTH = 41
LEAKAGE_LEFT = 0.03  # of the baseline, beyond a mask


def gamma_score(ratio: Array, variance: Array | float) -> Array:
    """A gamma variable of mean 1 as a standard normal one (Wilson and Hilferty 1931)."""
    return (np.cbrt(ratio) - 1 + variance / 9) * 3 / np.sqrt(variance)


def running_median(values: Array, width: int = MEDIAN_WIDTH) -> Array:
    """The median about each value. The ends are mirrored, so that a line in the very first bins is still outvoted."""
    half = min(width // 2, len(values) - 1)
    mirrored = np.concatenate([values[half:0:-1], values, values[-2 : -half - 2 : -1]])
    # Spectra bend quickly only in their first bins; further on it is enough to interpolate.
    dense = min(2 * half, len(values) - 1)
    centres = np.concatenate([np.arange(dense), np.arange(dense, len(values) - 1, max(half, 1)), [len(values) - 1]])
    medians = np.sort(mirrored[centres[:, np.newaxis] + np.arange(2 * half + 1)], axis=1)[:, half]
    return np.interp(np.arange(len(values)), centres, medians)


def baseline(values: Array, variance: float, width: int = MEDIAN_WIDTH) -> Array:
    """The local mean that gamma-distributed values would have without their spurs."""
    return running_median(values, width) / (1 - variance / 9) ** 3


def runs(mask: Mask) -> NDArray[np.intp]:
    """Start and stop of each stretch of true values, one a row."""
    padded = np.concatenate([[False], mask, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def find_lines(ratio: Array, variance: float, suspects: NDArray[np.intp] | None = None) -> NDArray[np.intp]:
    """Start and stop of each line in a spectrum that has been divided by its baseline, down to its feet.

    At the `suspects`, where a line is to be expected, less evidence will do.
    """
    # A running median is itself uncertain, which adds about a tenth to the variance of the ratio.
    score = gamma_score(ratio, 1.1 * variance)
    peaks = np.flatnonzero(score > THRESHOLD_SD)
    if suspects is not None:
        peaks = np.concatenate([peaks, suspects[score[suspects] > SUSPECT_SD]])
    if not peaks.size:
        return np.empty((0, 2), dtype=np.intp)
    raised = runs(score > FOOT_SD)
    return raised[np.unique(raised[:, 0].searchsorted(peaks, side="right") - 1)]


def mask_lines(ratio: Array, lines: NDArray[np.intp]) -> Mask:
    """The lines' bins, and as many on each side as a Hann window lets them leak into."""
    mask = np.zeros(len(ratio), dtype=bool)
    for start, stop in lines.tolist():
        peak = start + int(ratio[start:stop].argmax())
        # Without a window, a tone that fits the segment exactly stays in its own bin.
        leaks = ratio[max(0, peak - 1) : peak + 2].sum() > 1.05 * ratio[peak]
        reach = round((ratio[peak] / (LEAKAGE_LEFT * math.pi**2)) ** (1 / 6) + 0.3) if leaks else 0
        mask[max(0, min(start, peak - reach)) : max(stop, peak + reach + 1)] = True
    return mask
