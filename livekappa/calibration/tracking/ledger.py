"""A few numbers about each piece of a stream, so that a measurement over any stretch reads its samples only once."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from livekappa.dsp.blocks import History
from livekappa.dsp.periodograms import finite_runs
from livekappa.dsp.spectrum import Spectrum
from livekappa.physics.arrays import Array

MOST_PIECES = 2**14  # of a longer stretch, only the end is measured
LONGEST_PIECE = 2**22


class Ledger:
    """`measure` turns the `rows` of a piece, `length` samples without a gap, into a vector."""

    def __init__(self, history: History, rows: Sequence[int], length: int, measure: Callable[[Array], Array]) -> None:
        self.length = length
        self._history, self._rows, self._measure = history, list(rows), measure
        self._table = np.empty((0, 1))  # each piece's first sample, then its measurements
        self._since = self._next = 0  # the samples that have been looked at

    def between(self, start: int, stop: int) -> tuple[Array, Array]:
        """The first sample, and a row of measurements, of each piece within a stretch."""
        start = max(start, stop - MOST_PIECES * self.length)
        if not self._since <= start <= self._next:
            self._table, self._since, self._next = np.empty((0, 1)), start, start
        if stop - self._next >= self.length:
            if new := [np.append(first, self._measure(piece)) for first, piece in self._pieces(stop)]:
                self._since = max(self._since, 2 * start - stop)  # a fading average's start can move back a little
                kept = self._table[self._table[:, 0].searchsorted(self._since) :]
                self._table = np.vstack([kept, *new] if len(kept) else new)
                self._next = int(new[-1][0]) + self.length
            self._next = max(self._next, stop - self.length + 1)
        within = self._table[slice(*self._table[:, 0].searchsorted([start, stop - self.length + 1]))]
        return within[:, 0], within[:, 1:]

    def _pieces(self, stop: int) -> Iterator[tuple[int, Array]]:
        piece, first, filled = np.empty((len(self._rows), self.length)), 0, 0
        for block in self._history.blocks(min(max(self._next, self._history.span()[0]), stop), stop):
            samples = block.samples[self._rows]
            for at, end in finite_runs(samples):
                if block.first_sample + at != first + filled:
                    first, filled = block.first_sample + at, 0
                while at < end:
                    taken = min(end - at, self.length - filled)
                    piece[:, filled : filled + taken] = samples[:, at : at + taken]
                    at, filled = at + taken, filled + taken
                    if filled == self.length:
                        yield first, piece
                        first, filled = first + filled, 0


def piece_length(seconds: float, sample_rate_hz: float) -> int:
    """A power of two that lasts at least this long."""
    return min(2 ** math.ceil(math.log2(max(seconds * sample_rate_hz, 32))), LONGEST_PIECE)


def averaged_stretch(spectrum: Spectrum) -> tuple[int, int]:
    """The samples that weigh in an average: all since its start, unless the old ones have faded."""
    if spectrum.first_sample is None or spectrum.last_sample is None or spectrum.segment_length is None:
        return 0, 0
    stop = spectrum.last_sample + 1
    # A quarter more than its worth in half-overlapping segments, for those that were dropped.
    return max(spectrum.first_sample, stop - round((spectrum.averages + 1) * 0.625 * spectrum.segment_length)), stop
