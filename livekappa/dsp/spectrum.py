"""An averaged power spectrum, with the statistics that a fit needs."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from livekappa.physics.arrays import Array

# Squared correlation of two Hann-windowed Fourier coefficients that are 0, 1, 2… bins apart: within one segment, and
# between segments that overlap by half. Summed over both sides they give the usual factor 1.944 + 2 × 0.0833 = 2.11.
_WITHIN_SEGMENT = np.array([1, 4 / 9, 1 / 36, 0])
_BETWEEN_SEGMENTS = np.array([1 / 36, (4 / (3 * np.pi)) ** 2 / 9, 1 / 144, (4 / (15 * np.pi)) ** 2 / 9])


class Resonance(NamedTuple):
    frequency_hz: float
    linewidth_hz: float


@dataclass(frozen=True, slots=True)
class Spectrum:
    """One-sided power per hertz, shaped (bins,) or (channels, bins)."""

    frequency_hz: Array
    psd: Array
    averages: float  # segments averaged; their effective number under exponential forgetting
    covariance: Array | None = None  # of two bins that are 0, 1, 2… apart, over their mean squared; None if unknown
    sample_rate_hz: float | None = None
    segment_length: int | None = None  # only for our own Hann-windowed spectra
    first_sample: int | None = None
    last_sample: int | None = None

    def channel(self, index: int) -> Self:
        """One channel of several."""
        others = (getattr(self, name) for name in self.__slots__[2:])
        return type(self)(self.frequency_hz, self.psd[index], *others)


def hann_covariance(averages: float, overlapping_fraction: float) -> Array:
    """`Spectrum.covariance` of a Welch average, given the fraction of segments that overlap the one before."""
    return (_WITHIN_SEGMENT + 2 * overlapping_fraction * _BETWEEN_SEGMENTS) / averages


def variance_of_mean(covariance: Array, counts: Array) -> Array:
    """The relative variance of the mean of `counts` neighbouring bins."""
    lags = np.arange(len(covariance))
    pairs = np.maximum(counts[:, np.newaxis] - lags, 0) * np.where(lags, 2, 1)
    return pairs @ covariance / counts**2


def variance_per_bin(covariance: Array) -> float:
    """What each bin adds to the relative variance of a smooth fit: its own, and that which it shares with others."""
    return float(2 * covariance.sum() - covariance[0])
