"""A bounded, evenly thinned copy of a stream, for histograms."""

import math
from typing import NamedTuple

import numpy as np

from livekappa.dsp.periodograms import Batch
from livekappa.physics.arrays import Array

CAPACITY = 2**14


class Kept(NamedTuple):
    raw: Array
    centred: Array  # less their segment's mean, which takes out drift


class Thinner:
    """Keeps every nth sample of the last `horizon` samples, and raises n whenever that becomes too many."""

    def __init__(self, segment_length: int, horizon: float = math.inf, expected: int = 0) -> None:
        self._hop, self._margin, self._horizon = segment_length - segment_length // 2, segment_length // 4, horizon
        self._stride = 1
        while min(expected, horizon) > CAPACITY * self._stride:
            self._stride *= 2
        self._rows = np.empty((3, 0))  # place in the stream, raw, centred
        self._count = 0

    def add(self, batch: Batch, start: int, stop: int) -> None:
        """Takes from the middle half of each segment: those halves tile the stream, and no glitch hides in them."""
        origin = batch.first_sample + self._margin
        first = start * self._hop + -(origin + start * self._hop) % self._stride
        offsets = np.arange(first, stop * self._hop, self._stride)
        raw = batch.samples[offsets + self._margin]
        if self._count + len(raw) > self._rows.shape[1]:
            # Into a new array, because snapshots still look at the old one.
            self._rows = np.hstack([self._rows[:, : self._count], np.empty((3, len(raw) + CAPACITY // 4))])
        self._rows[:, self._count : self._count + len(raw)] = (
            origin + offsets,
            raw,
            raw - batch.means[offsets // self._hop],
        )
        self._count += len(raw)
        if self._count > 1.25 * CAPACITY:
            self._shrink()

    def kept(self) -> Kept:
        """Views that later samples leave as they are."""
        place, raw, centred = self._rows[:, : self._count]
        oldest = place.searchsorted(place[-1] - self._horizon) if self._count else 0
        return Kept(raw[oldest:], centred[oldest:])

    def _shrink(self) -> None:
        rows = self._rows[:, self._count - len(self.kept().raw) : self._count]
        while rows.shape[1] > CAPACITY:
            self._stride *= 2
            rows = rows[:, rows[0].astype(np.int64) % self._stride == 0]
        self._rows, self._count = rows.copy(), rows.shape[1]
