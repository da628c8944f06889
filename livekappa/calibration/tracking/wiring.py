"""Turns a source's inputs into the signals to calibrate, as the `[qpd]` table says."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from livekappa.calibration.inputs import Qpd
from livekappa.calibration.methods.histogram import count_at_rails
from livekappa.dsp.blocks import ALL_CHANNELS, Block, History
from livekappa.errors import InputError

Shares = tuple[float, float]  # of y that is seen in x, and of x in y

NO_CROSSTALK = 0.0, 0.0
CLIPPED_BLOCKS_KEPT = 10_000


class Wiring:
    """A `History` of the signals `names`, made from that of the inputs. `crosstalk` is taken out of x and y."""

    def __init__(self, qpd: Qpd, inputs: Sequence[str], units: Sequence[str], history: History) -> None:
        self.names, self.crosstalk = qpd.outputs(inputs), NO_CROSSTALK
        self._qpd, self._history = qpd, history
        self.detector_rows = [inputs.index(name) for name in qpd.inputs]
        self._other_rows = [row for row in range(len(inputs)) if row not in self.detector_rows]
        own_units = [units[row] for row in self.detector_rows]
        if qpd.divides and set(own_units) != {"V"}:
            raise InputError(f"[qpd] only voltages can be divided by a sum, but {qpd.inputs} are in {own_units}")
        self.units = own_units[: 2 + qpd.calibrate_sum] + [units[row] for row in self._other_rows]

    def span(self) -> tuple[int, int]:
        return self._history.span()

    def blocks(self, start: int, stop: int, channels: slice = ALL_CHANNELS) -> Iterator[Block]:
        for first_sample, signals in map(self.convert, self._history.blocks(start, stop)):
            yield Block(first_sample, signals[channels])

    def convert(self, block: Block) -> Block:
        """Where the sum is zero the signals are not finite, which makes a gap."""
        detector = [np.asarray(block.samples[row], dtype=float) for row in self.detector_rows]
        signals = np.empty((len(self.names), block.samples.shape[1]))
        with np.errstate(all="ignore"):
            if self._qpd.quadrants:
                top_left, top_right, bottom_left, bottom_right = detector
                rising, falling = top_right - bottom_left, top_left - bottom_right
                detector = [rising - falling, rising + falling, top_left + top_right + bottom_left + bottom_right]
            for row, signal in enumerate(detector[: 2 + self._qpd.calibrate_sum]):
                signals[row] = signal
            if self._qpd.divides:
                signals[:2] /= detector[2]
            if (crosstalk := self.crosstalk) != NO_CROSSTALK:
                signals[:2] -= np.array(crosstalk)[:, np.newaxis] * signals[1::-1]
                signals[:2] /= 1 - crosstalk[0] * crosstalk[1]
        signals[len(signals) - len(self._other_rows) :] = block.samples[self._other_rows]
        return Block(block.first_sample, signals)


class RailWatch:
    """Counts the clipped samples of inputs that have no histogram of their own to show it."""

    def __init__(self, rows: Sequence[int], limits: tuple[float, float]) -> None:
        self._rows, self._limits = rows, limits
        self._clipped: deque[tuple[int, int, int]] = deque(maxlen=CLIPPED_BLOCKS_KEPT)

    def push(self, block: Block) -> None:
        if count := max(count_at_rails(block.samples[row], self._limits) for row in self._rows):
            self._clipped.append((block.first_sample, block.first_sample + block.samples.shape[1], count))

    def count(self, start: int, stop: int) -> int:
        """In the blocks that reach into this stretch. Another thread may be pushing."""
        return sum(count for first, end, count in self._clipped.copy() if first < stop and end > start)
