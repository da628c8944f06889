"""Running averages of periodograms."""

import math
from collections import deque
from typing import Literal

import numpy as np
from numba import njit
from numpy.typing import NDArray

from livekappa.dsp.periodograms import Batch, Segmenter
from livekappa.dsp.spectrum import Spectrum, hann_covariance
from livekappa.physics.arrays import Array

Averaging = Literal["all", "sliding", "exponential"]

MOST_PARTIAL_SUMS = 64  # a longer sliding window moves in steps, so that its memory is bounded


class _Sum:
    """Periodograms summed with equal weights up to `horizon` of them, after which the old ones fade."""

    def __init__(self, bins: int, horizon: float = math.inf) -> None:
        self.power = np.zeros(bins)
        self.weights = np.zeros(3)  # Σw, Σw², and Σww' over the pairs of segments that overlap
        self.horizon = horizon
        self.first_sample: int | None = None


class Average:
    """One channel's average: of everything, of the last `averaging_s`, or fading with that time constant."""

    def __init__(
        self, segmenter: Segmenter, sample_rate_hz: float, averaging: Averaging, averaging_s: float | None
    ) -> None:
        self._segmenter, self._sample_rate_hz = segmenter, sample_rate_hz
        span = max(1.0, averaging_s * sample_rate_hz / segmenter.hop) if averaging_s else math.inf
        self._step = math.ceil(span / MOST_PARTIAL_SUMS) if averaging == "sliding" else 0
        self._closed: deque[_Sum] = deque(maxlen=max(1, round(span / self._step)) if self._step else 0)
        self._closed_power: Array | None = None
        self._open = _Sum(len(segmenter.frequency_hz), span if averaging == "exponential" else math.inf)
        self._next_start = -1  # where a segment must start to overlap the last one added
        self.last_sample: int | None = None

    def add(self, batch: Batch, start: int = 0, stop: int | None = None) -> None:
        """Adds the batch's segments from `start` up to `stop`."""
        hop, stop = self._segmenter.hop, len(batch.means) if stop is None else stop
        while start < stop:
            end = min(stop, start + self._step - int(self._open.weights[0])) if self._step else stop
            first_sample = batch.first_sample + start * hop
            if self._open.first_sample is None:
                self._open.first_sample = first_sample
            overlaps = first_sample == self._next_start
            _accumulate(batch.power[start:end], overlaps, self._open.horizon, self._open.power, self._open.weights)
            self._next_start = batch.first_sample + end * hop
            self.last_sample = self._next_start - hop + self._segmenter.length - 1
            if self._open.weights[0] == self._step:
                self._closed.append(self._open)
                self._open, self._closed_power = _Sum(len(self._open.power)), None
            start = end

    def spectrum(self) -> Spectrum:
        power, weights, first_sample = self._open.power, self._open.weights, self._open.first_sample
        if self._closed:
            if self._closed_power is None:
                self._closed_power = np.sum([part.power for part in self._closed], axis=0)
            power = power + self._closed_power
            weights = weights + np.sum([part.weights for part in self._closed], axis=0)
            first_sample = self._closed[0].first_sample
        total, squares, overlaps = weights.tolist()
        averages = total**2 / squares if total else 0.0
        return Spectrum(
            self._segmenter.frequency_hz,
            power * (1 / total if total else 0.0),
            round(averages) if averages == total else averages,
            hann_covariance(averages, min(overlaps / squares, 1 - 1 / averages)) if total else None,
            self._sample_rate_hz,
            self._segmenter.length,
            first_sample,
            self.last_sample,
        )


@njit(nogil=True, cache=True, fastmath={"contract"})
def _accumulate(power: Array, overlaps: bool, horizon: float, total: Array, weights: NDArray[np.float64]) -> None:
    for row in range(len(power)):
        fade = 1.0 if weights[0] + 1 <= horizon else (horizon - 1) / weights[0]
        periodogram = power[row]
        for k in range(len(total)):
            total[k] = fade * total[k] + periodogram[k]
        weights[0] = fade * weights[0] + 1
        weights[1] = fade * fade * weights[1] + 1
        weights[2] = fade * fade * weights[2] + (fade if overlaps or row else 0.0)
