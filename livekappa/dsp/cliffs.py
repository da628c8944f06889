"""Where an anti-alias filter ends the usable spectrum."""

import numpy as np

from livekappa.dsp.spurs import running_median
from livekappa.physics.arrays import Array

SPAN_BINS = 3
LARGEST_RISE = 20.0
MARGIN = 0.9  # a filter droops a little before it falls


def cliff_hz(frequency_hz: Array, power: Array, variance: Array, steepest_slope: float) -> float | None:
    """The frequency from which a binned spectrum falls more steeply than f^−steepest_slope, if there is one."""
    level, noise = np.log(power), np.sqrt(variance)
    # The lowest that the level has surely been so far, so that the far side of a peak is no cliff.
    envelope = np.minimum.accumulate(level + 3 * noise)
    natural = steepest_slope * np.log(frequency_hz[SPAN_BINS:] / frequency_hz[:-SPAN_BINS])
    gentlest = (envelope - 3 * noise)[:-SPAN_BINS] - natural
    steep = level[SPAN_BINS:] < gentlest - 5 * noise[SPAN_BINS:] - 0.1
    if not steep.any():
        return None
    # A notch recovers, and a resonance may follow the steep flank of a strong hum; past a cliff lies only a floor.
    smooth = running_median(level, 5)[::-1]
    highest_later = np.maximum.accumulate(smooth)
    rise_later = np.maximum.accumulate(highest_later - smooth)[::-1]
    stays_down = (highest_later[::-1][SPAN_BINS:] < gentlest) & (rise_later[SPAN_BINS:] < np.log(LARGEST_RISE))
    found = np.flatnonzero(steep & stays_down)
    return MARGIN * float(frequency_hz[found[0]]) if found.size else None
