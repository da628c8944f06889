"""Where an anti-alias filter ends the usable spectrum."""

import numpy as np

from livekappa.dsp.spurs import running_median
from livekappa.physics.arrays import Array

SPAN_BINS = 3
NOISIEST_BIN = 0.15
LARGEST_RISE = 20.0
MARGIN = 0.9  # a filter droops a little before it falls


def cliff_hz(frequency_hz: Array, power: Array, variance: Array, steepest_slope: float) -> float | None:
    """The frequency from which a binned spectrum falls more steeply than f^−steepest_slope, if there is one."""
    precise = variance < NOISIEST_BIN**2
    if np.count_nonzero(precise) <= SPAN_BINS:
        return None
    frequency_hz, variance = frequency_hz[precise], variance[precise]
    # The lowest level so far, so that the far side of a peak is no cliff.
    envelope = np.log(np.minimum.accumulate(power[precise]))
    drop = envelope[:-SPAN_BINS] - envelope[SPAN_BINS:]
    natural = steepest_slope * np.log(frequency_hz[SPAN_BINS:] / frequency_hz[:-SPAN_BINS])
    noise = np.sqrt(variance[:-SPAN_BINS] + variance[SPAN_BINS:])
    # A notch recovers, and a cliff does not.
    later = np.log(power[precise])[::-1].cumsum()[::-1] / np.arange(len(envelope), 0, -1)
    stays_down = later[SPAN_BINS:] < envelope[:-SPAN_BINS] - natural
    # Nor is there anything but a floor beyond a cliff, whereas a resonance may follow the steep flank of a strong hum.
    smooth = running_median(np.log(power[precise]), 5)
    rise = np.maximum.accumulate((np.maximum.accumulate(smooth[::-1])[::-1] - smooth)[::-1])[::-1]
    stays_down &= rise[SPAN_BINS:] < np.log(LARGEST_RISE)
    found = np.flatnonzero((drop > natural + 4 * noise + 0.1) & stays_down)
    return MARGIN * float(frequency_hz[found[0]]) if found.size else None
