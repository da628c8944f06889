"""SerialPlot's frames, with an optional counter: sync, [length], [counter], samples, [checksum].

Sync bytes also turn up inside samples, and a dropped byte leaves a frame that looks whole. So a frame is believed only
once the next one's sync bytes stand right after it, or the line falls idle there.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from livekappa.formats.wire.codec import Codec, Run
from livekappa.formats.wire.layout import WireLayout

SAMPLES_PER_FRAME = 256  # in what `encode` writes, where the length field allows


class Frames(Codec):
    def __init__(self, layout: WireLayout, from_start: bool) -> None:
        super().__init__(layout, from_start)
        self.counts_losses = layout.counter_bytes > 0
        self._sync = layout.sync_bytes
        self._length_bytes = 0 if layout.payload_bytes else layout.length_bytes
        self._counter_at = len(self._sync) + self._length_bytes
        self._samples_at = self._counter_at + layout.counter_bytes
        self._modulus = 256**layout.counter_bytes
        self._next_counter = 0

    def encode(self, counts: NDArray) -> bytes:
        layout, order = self.layout, self.layout.byte_order
        most = min(SAMPLES_PER_FRAME, (256**layout.length_bytes - 1) // layout.sample_bytes)
        size = layout.payload_bytes or most * layout.sample_bytes
        data = self._pending + counts.astype(layout.dtype).tobytes()
        stop = len(data) - len(data) % size if layout.payload_bytes else len(data)
        self._pending = data[stop:]
        parts = []
        for start in range(0, stop, size):
            payload = data[start : start + size]
            summed = self._next_counter.to_bytes(layout.counter_bytes, order) + payload
            length = len(payload).to_bytes(self._length_bytes, order) if self._length_bytes else b""
            parts += [self._sync, length, summed, bytes([sum(summed) % 256]) if layout.checksum else b""]
            self._next_counter = (self._next_counter + 1) % self._modulus
        return b"".join(parts)

    def decode(self, data: bytes) -> list[Run]:
        held = self._pending + data
        buffer = np.frombuffer(held, np.uint8)
        starts, ends, undecided = self._sound_frames(buffer, is_idle=not data)
        runs, position = [], 0
        chain_ends = np.append(np.flatnonzero(ends[:-1] != starts[1:]) + 1, len(starts))
        while True:
            # A frame that has not all arrived may enclose what looks like another, so nothing after it is judged.
            waiting = int(undecided[np.searchsorted(undecided, position)])
            first = int(np.searchsorted(starts, position))
            if first == len(starts) or starts[first] > waiting:
                break
            chain = slice(first, chain_ends[np.searchsorted(chain_ends, first, side="right")])
            self._damaged |= bool(starts[first] > position)
            runs += self._runs(buffer, starts[chain], ends[chain])
            position = int(ends[chain][-1])
        keep = max(position, min(waiting, len(held) - self._samples_at))  # the tail may be the start of a header
        self._damaged |= keep > position
        self._pending = held[keep:]
        return runs

    def _sound_frames(self, buffer: NDArray, is_idle: bool) -> tuple[NDArray, NDArray, NDArray]:
        """The starts and ends of frames that pass every check, and the starts of those that are still arriving."""
        places = max(len(buffer) - len(self._sync) + 1, 0)
        is_sync = np.ones(len(buffer) + 1, bool)  # stays true at the very end, where an idle line does as well
        for offset, byte in enumerate(self._sync):
            is_sync[:places] &= buffer[offset : offset + places] == byte
        starts = np.flatnonzero(is_sync[: max(len(buffer) - self._samples_at, 0)])
        if self.layout.payload_bytes:
            ends = starts + self.layout.payload_bytes
        else:
            sizes = self._field(buffer, starts + len(self._sync), self._length_bytes)
            plausible = (sizes > 0) & (sizes % self.layout.sample_bytes == 0)
            starts, ends = starts[plausible], (starts + sizes)[plausible]
        ends += self._samples_at + self.layout.checksum
        arrived = (ends < places) | (is_idle & (ends == len(buffer)))
        undecided = np.append(starts[~arrived], len(buffer))
        starts, ends = starts[arrived], ends[arrived]
        sound = is_sync[ends]
        if self.layout.checksum:
            sums = np.cumsum(buffer, dtype=np.uint8)
            sound &= sums[ends - 2] - sums[starts + self._counter_at - 1] == buffer[ends - 1]
        return starts[sound], ends[sound], undecided

    def _runs(self, buffer: NDArray, starts: NDArray, ends: NDArray) -> list[Run]:
        """The samples of frames that lie end to end, split where the counter jumps."""
        is_sample = np.ones(ends[-1] - starts[0], bool)
        for offset in range(self._samples_at):
            is_sample[starts - starts[0] + offset] = False
        if self.layout.checksum:
            is_sample[ends - starts[0] - 1] = False
        counts = self._unpacked(buffer[starts[0] : ends[-1]][is_sample])
        if not self.counts_losses:
            return [self._run(counts)]

        counters = self._field(buffer, starts + self._counter_at, self.layout.counter_bytes)
        expected = np.append(self._next_counter if self._started else counters[0], counters[:-1] + 1)
        missing = (counters - expected) % self._modulus
        self._next_counter = int(counters[-1]) + 1
        sizes = (ends - starts - self._samples_at - self.layout.checksum) // self.layout.sample_bytes
        edges = np.append(0, np.cumsum(sizes))
        runs = []
        for first, stop in pairwise([0, *(np.flatnonzero(missing[1:]) + 1), len(starts)]):
            run = self._run(counts[edges[first] : edges[stop]])
            if missing[first]:
                # A counter counts frames, which says how many samples only if all frames are of one size.
                run = Run(run.counts, int(missing[first] * sizes[first]) if self.layout.payload_bytes else None)
            runs.append(run)
        return runs

    def _field(self, buffer: NDArray, positions: NDArray, size: int) -> NDArray:
        """The unsigned integers of `size` bytes at `positions`."""
        offsets = range(size) if self.layout.byte_order == "big" else reversed(range(size))
        values = np.zeros(len(positions), np.int64)
        for offset in offsets:
            values = values << 8 | buffer[positions + offset]
        return values
