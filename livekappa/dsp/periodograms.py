"""Cuts a stream into half-overlapping Hann segments, and gives the periodogram of each."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import njit, uintp
from numpy.typing import NDArray
from rocket_fft import c2c

from livekappa.physics.arrays import Array

Complex = NDArray[np.complex128]

BATCH_SAMPLES = 2**16  # enough to hide the cost of a Python call, few enough to stay in the processor's cache
FFTS_AT_ONCE = 4  # the library gives each lane of a SIMD register its own transform
LONGEST_BATCHED_SEGMENT = 2**17  # beyond this, several segments at once cost much memory and gain little


class Batch(NamedTuple):
    """Consecutive segments. The arrays are reused for the next batch."""

    first_sample: int
    samples: Array
    means: Array  # (segments,)
    power: Array  # (segments, bins), one-sided, per hertz


def finite_runs(samples: Array) -> list[tuple[int, int]]:
    """Start and stop of each stretch, along the last axis, in which no channel is NaN or infinite."""
    finite = np.isfinite(samples)
    if finite.all():
        return [(0, samples.shape[-1])]
    edges = np.flatnonzero(np.diff(np.atleast_2d(finite).all(axis=0), prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


class Segmenter:
    """One channel's segments. They start afresh wherever the samples do not follow on from the previous ones."""

    def __init__(self, sample_rate_hz: float, length: int) -> None:
        self.length = length
        self.hop = length - length // 2
        self.frequency_hz, self._window, self._twiddles = _tables(sample_rate_hz, length)
        at_once = FFTS_AT_ONCE if length <= LONGEST_BATCHED_SEGMENT else 1
        segments = at_once * max(1, BATCH_SAMPLES // (self.hop * at_once))
        self.batch_samples = segments * self.hop
        self._buffer = np.empty(length - self.hop + self.batch_samples)
        self._transforms = np.empty((at_once, length if length % 2 else length // 2), dtype=complex)
        self._means = np.empty(segments)
        self._power = np.empty((segments, len(self.frequency_hz)))
        self._first_sample = 0  # the buffer's place in the stream
        self._filled = 0

    def batches(self, first_sample: int, samples: Array) -> Iterator[Batch]:
        """The segments that these finite samples complete."""
        if first_sample != self._first_sample + self._filled:
            self._first_sample, self._filled = first_sample, 0
        while len(samples):
            taken = min(len(samples), len(self._buffer) - self._filled)
            self._buffer[self._filled : self._filled + taken] = samples[:taken]
            self._filled += taken
            samples = samples[taken:]
            if self._filled < self.length:
                return
            count = (self._filled - self.length) // self.hop + 1
            batch = Batch(self._first_sample, self._buffer[: self._filled], self._means[:count], self._power[:count])
            frames = self._transforms.view(float)
            _periodograms(self._buffer, self._window, self._twiddles, frames, self._transforms, *batch[2:])
            used = count * self.hop
            self._first_sample += used
            self._filled -= used
            try:
                yield batch
            finally:
                self._buffer[: self._filled] = self._buffer[used : used + self._filled]


@lru_cache(maxsize=4)
def _tables(sample_rate_hz: float, length: int) -> tuple[Array, Array, Array]:
    """Frequencies, the window scaled to give a one-sided density, and cos and sin of each bin's phase step."""
    frequency_hz = np.arange(length // 2 + 1, dtype=float) * (sample_rate_hz / length)
    frequency_hz.flags.writeable = False  # every spectrum shares it
    phase = 2 * math.pi / length * np.arange(length)
    window = 1 - np.cos(phase)
    window *= math.sqrt(2 / (sample_rate_hz * np.square(window).sum()))
    half_phase = phase[: len(frequency_hz)]
    return frequency_hz, window, np.array([np.cos(half_phase), np.sin(half_phase)])


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _periodograms(
    samples: Array, window: Array, twiddles: Array, frames: Array, transforms: Complex, means: Array, power: Array
) -> None:
    """Fills `means` and `power`. `frames` is `transforms` seen as real numbers.

    Even samples go in as real parts and odd samples as imaginary parts, and the two spectra are combined afterwards,
    which is a third faster than the library's real transform. A segment of odd length goes in as real parts alone.
    """
    length = len(window)
    hop = length - length // 2
    at_once, size = transforms.shape
    last_axis = np.empty(1, np.int64)
    last_axis[0] = 1
    for first in range(0, len(means), at_once):
        count = min(at_once, len(means) - first)
        for row in range(count):
            segment, frame = samples[(first + row) * hop :], frames[row]
            origin, total = segment[0], 0.0  # summing about a sample keeps the digits that a large offset would take
            for i in range(length):
                total += segment[i] - origin
            mean = means[first + row] = origin + total / length
            if length % 2:
                for i in range(length):
                    frame[2 * i], frame[2 * i + 1] = (segment[i] - mean) * window[i], 0.0
            else:
                for i in range(length):
                    frame[i] = (segment[i] - mean) * window[i]
        c2c(transforms[:count], transforms[:count], last_axis, True, 1.0, 1)
        for row in range(count):
            frame, out, cosines, sines = frames[row], power[first + row], twiddles[0], twiddles[1]
            for k in range(1, (length + 1) // 2):
                # Unsigned indices spare the test for negative ones, which would keep the loop from vectorising.
                real, imag = frame[uintp(2 * k)], frame[uintp(2 * k + 1)]
                mirror_real, mirror_imag = frame[uintp(2 * (size - k))], frame[uintp(2 * (size - k) + 1)]
                odd_real, odd_imag = imag + mirror_imag, mirror_real - real
                cosine, sine = cosines[uintp(k)], sines[uintp(k)]
                twice_real = real + mirror_real + cosine * odd_real + sine * odd_imag
                twice_imag = imag - mirror_imag + cosine * odd_imag - sine * odd_real
                out[uintp(k)] = (twice_real * twice_real + twice_imag * twice_imag) / 4
            # DC and Nyquist have no twin at a negative frequency.
            out[0] = (frame[0] + frame[1]) * (frame[0] + frame[1]) / 2
            if length % 2 == 0:
                out[size] = (frame[0] - frame[1]) * (frame[0] - frame[1]) / 2
