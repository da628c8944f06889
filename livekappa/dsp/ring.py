"""The ring buffer: a fixed size, one writer, and a cursor for each reader."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from livekappa.dsp.blocks import ALL_CHANNELS, Block

DEFAULT_MAX_BYTES = 200_000_000  # keeps the whole daemon under 500 MB, even on the run that compiles its kernels
DEFAULT_SECONDS = 600
MIN_DEFAULT_CAPACITY = 2**18

# Copies are made under the lock, so this bounds how long a reader can hold the writer up: under a millisecond.
_MAX_COPY_VALUES = 2**19
# A stream that is mostly gaps shortens the history, instead of growing the list of its runs.
_MAX_RUNS = 100_000


class _Run(NamedTuple):
    """Where a stretch without gaps starts. A position counts stored samples only; an index counts lost ones too."""

    position: int
    first_sample: int


def capacity_for(channels: int, sample_rate_hz: float, size_bytes: float | None = None) -> int:
    """How many samples a ring of this size holds. By default ten minutes, within 200 MB."""
    if size_bytes is not None:
        return int(size_bytes // (8 * channels))
    return min(max(int(DEFAULT_SECONDS * sample_rate_hz), MIN_DEFAULT_CAPACITY), DEFAULT_MAX_BYTES // (8 * channels))


class Ring:
    """The newest `capacity` samples of a stream, as a `History`. Gaps take no room, and blocks come out as copies."""

    def __init__(self, channels: int, capacity: int, resident: bool = False) -> None:
        """`resident` takes the memory now. A fast stream cannot wait for the system to hand it over page by page."""
        self.capacity = capacity
        self._samples = np.full((channels, capacity), 0.0) if resident else np.empty((channels, capacity))
        self._block_length = max(1, min(_MAX_COPY_VALUES // channels, capacity // 8))
        self._runs = [_Run(0, 0)]
        self._oldest = self._end = 0  # positions
        self._readers: list[Reader] = []
        self._closed = False
        self._changed = threading.Condition()

    def write(self, block: Block, wait: bool = False) -> None:
        """Append a block, over the oldest samples. With `wait`, keep pace with the slowest reader instead."""
        if block.first_sample < self.span()[1]:
            raise ValueError(f"sample {block.first_sample} has been written already")
        done = 0
        while done < block.samples.shape[1]:
            with self._changed:
                if wait:
                    self._changed.wait_for(self._readers_are_near)
                if self._closed:
                    return
                done += self._append(block.first_sample + done, block.samples[:, done:])
                self._changed.notify_all()

    def close(self) -> None:
        """End the stream. Readers still get what they have not read."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def reader(self) -> "Reader":
        """A cursor that starts at the next sample to be written."""
        with self._changed:
            self._readers.append(reader := Reader(self, self._end))
            return reader

    def span(self) -> tuple[int, int]:
        with self._changed:
            return self._index_at(self._oldest), self._index_at(self._end)

    def blocks(self, start: int, stop: int, channels: slice = ALL_CHANNELS) -> Iterator[Block]:
        while True:
            with self._changed:
                first, last = max(self._position_of(start), self._oldest), self._position_of(stop)
                if first >= last:
                    return
                block = self._copy(first, last, channels)
            start = block.first_sample + block.samples.shape[1]
            yield block

    def _readers_are_near(self) -> bool:
        # A writer that ran a whole lap ahead would lose nothing, but would leave its readers no history.
        return self._closed or all(reader.backlog <= 2 * self._block_length for reader in self._readers)

    def _append(self, first_sample: int, samples: np.ndarray) -> int:
        if first_sample != self._index_at(self._end):
            self._runs.append(_Run(self._end, first_sample))
        column = self._end % self.capacity
        count = min(samples.shape[1], self._block_length, self.capacity - column)
        self._samples[:, column : column + count] = samples[:, :count]
        self._end += count
        self._oldest = max(self._oldest, self._end - self.capacity, self._runs[-min(len(self._runs), _MAX_RUNS)][0])
        del self._runs[: self._run_at(self._oldest)]
        return count

    def _copy(self, first: int, last: int, channels: slice = ALL_CHANNELS) -> Block:
        """The longest block from position `first` that stays clear of `last`, the next gap and the array's edge."""
        column = first % self.capacity
        count = min(last - first, self._run_end(self._run_at(first)) - first, self._block_length)
        return Block(self._index_at(first), self._samples[channels, column : column + count].copy())

    def _run_at(self, position: int) -> int:
        return bisect_right(self._runs, position, key=attrgetter("position")) - 1

    def _run_end(self, number: int) -> int:
        return self._runs[number + 1].position if number + 1 < len(self._runs) else self._end

    def _index_at(self, position: int) -> int:
        run = self._runs[self._run_at(position)]
        return run.first_sample + position - run.position

    def _position_of(self, index: int) -> int:
        """The position of the first stored sample at or after `index`."""
        number = max(bisect_right(self._runs, index, key=attrgetter("first_sample")) - 1, 0)
        run = self._runs[number]
        return min(run.position + index - run.first_sample, self._run_end(number))


class Reader:
    """One thread's place in a ring."""

    def __init__(self, ring: Ring, position: int) -> None:
        self._ring = ring
        self._position = position
        self._skipped = 0
        self._stop: int | None = None

    @property
    def backlog(self) -> int:
        """Samples that are written but not yet read."""
        return max(self._last() - self._position, 0)

    @property
    def missed(self) -> int:
        """Samples that were overwritten before they could be read."""
        with self._ring._changed:
            return self._skipped + max(min(self._ring._oldest, self._last()) - self._position, 0)

    def read(self) -> Block | None:
        """The next block, once there is one. None when the ring or this reader is closed, and all has been read."""
        ring = self._ring
        with ring._changed:
            ring._changed.wait_for(lambda: self.backlog or ring._closed or self._stop is not None)
            self._skipped = self.missed
            self._position = max(self._position, ring._oldest)
            if not self.backlog:
                return None
            block = ring._copy(self._position, self._last())
            self._position += block.samples.shape[1]
            ring._changed.notify_all()
            return block

    def close(self) -> None:
        """Read no further than what is written now, and no longer make the writer wait."""
        with self._ring._changed:
            if self._stop is None:
                self._stop = self._ring._end
                self._ring._readers.remove(self)
                self._ring._changed.notify_all()

    def _last(self) -> int:
        return self._ring._end if self._stop is None else self._stop
