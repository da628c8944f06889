"""Groups a spectrum's points into bins: logarithmic, and finer across a resonance."""

import math
from functools import cached_property

import numpy as np

from livekappa.dsp.spectrum import Resonance, variance_of_mean
from livekappa.dsp.spurs import Mask, runs
from livekappa.physics.arrays import Array

LOG_STEP = 0.03  # a bin's relative width, which gives about 200 bins to a trap
RESONANCE_STEP = 0.08  # a bin's width over the half-width of a resonance, or over the distance from it


class Bins:
    """Bins over the whole spectrum. None straddles an end of the band, or the edge of a mask."""

    def __init__(self, frequency_hz: Array, band: slice, masked: Mask, resonance: Resonance | None = None) -> None:
        """`band` and `masked` refer to the spectrum's points; `self.band` and `self.used` refer to bins."""
        lowest = int(frequency_hz[0] <= 0)
        edges = frequency_hz.searchsorted(_edges_hz(frequency_hz[lowest], frequency_hz[-1], resonance))
        edges = np.unique(np.concatenate([edges, runs(masked).ravel(), [lowest, band.start, band.stop, len(masked)]]))
        edges = edges[edges >= lowest]
        self.starts, self.counts = edges[:-1], np.diff(edges)
        self.low_hz, self.high_hz = frequency_hz[self.starts], frequency_hz[edges[1:] - 1]
        self.frequency_hz = self.average(frequency_hz)
        self.points = band
        self.band = slice(*edges.searchsorted([band.start, band.stop]).tolist())
        self.used = ~masked[self.starts[self.band]]  # of the bins in the band

    def average(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts) / self.counts

    @cached_property
    def spread_hz2(self) -> Array:
        """The variance of frequency within each bin of the band."""
        counts = self.counts[self.band]
        return (self.high_hz - self.low_hz)[self.band] ** 2 / 12 * (counts + 1) / np.maximum(counts - 1, 1)

    def noise(self, covariance: Array) -> tuple[Array, float]:
        """The relative variance of each bin of the band, and how much their correlation inflates the variance of χ²."""
        counts = self.counts[self.band]
        variance = variance_of_mean(covariance, counts)
        pairs = counts[:-1] + counts[1:]
        shared = (
            variance_of_mean(covariance, pairs) * pairs**2 - (variance * counts**2)[:-1] - (variance * counts**2)[1:]
        )
        correlation = shared / (2 * counts[:-1] * counts[1:] * np.sqrt(variance[:-1] * variance[1:]))
        return variance, 1 + 2 * float(correlation @ correlation) / len(counts)


def _edges_hz(low_hz: float, high_hz: float, resonance: Resonance | None) -> Array:
    # A spectrum that covers less than a decade still gets bins enough to show its shape.
    step = min(LOG_STEP, math.log(high_hz / low_hz) / 80)
    edges = np.exp(np.arange(math.log(low_hz), math.log(high_hz), step))
    if resonance is None:
        return edges
    centre, half_width = resonance.frequency_hz, resonance.linewidth_hz / 2
    reach = centre * step / RESONANCE_STEP  # beyond this the logarithmic bins are the finer ones
    if reach <= half_width:
        return edges
    limit = math.asinh(reach / half_width)
    close = centre + half_width * np.sinh(np.arange(-limit, limit, RESONANCE_STEP))
    return np.concatenate([edges[np.abs(edges - centre) > reach], close])
