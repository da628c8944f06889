"""Bare interleaved little-endian samples.

Nothing marks where a sample begins, so one dropped byte would garble all that follows. But in any real signal the most
significant byte moves least: when another byte is far calmer than it, the stream has slipped.
"""

import numpy as np
from numpy.typing import NDArray

from livekappa.formats.wire.codec import Codec, Run
from livekappa.formats.wire.layout import WireLayout

JUDGED_SAMPLES = 128
SLIP_RATIO, SLIP_MARGIN = 4, 0.2  # on the mean step of a byte from one sample to the next
UNKNOWN_ORDER = (
    "The raw stream was joined or broken part-way, so its channels or bytes may be swapped. "
    "Set start_command and stop_command and restart, or use the frames or cobs format."
)


class Raw(Codec):
    def __init__(self, layout: WireLayout, from_start: bool) -> None:
        super().__init__(layout, from_start)
        self._recent = b""  # the last samples that were passed on
        self._aligned = True
        if not from_start:
            self._lose_alignment()

    def encode(self, counts: NDArray) -> bytes:
        return counts.astype(self.layout.dtype).tobytes()

    def decode(self, data: bytes) -> list[Run]:
        held = self._pending + data
        cut = len(held) - len(held) % self.layout.sample_bytes
        judged_bytes = JUDGED_SAMPLES * self.layout.sample_bytes
        recent = (self._recent + held[:cut])[-judged_bytes:]
        if not cut or (len(recent) < judged_bytes and not self._aligned):
            self._pending = held
            return []
        if len(recent) == judged_bytes and self._has_slipped(recent):
            self._pending = held[cut - 1 :]  # try again with samples that begin one byte earlier
            self._lose_alignment()
            return []
        self._pending, self._recent, self._aligned = held[cut:], recent, True
        return [self._run(self._unpacked(held[:cut]))]

    def _lose_alignment(self) -> None:
        self._recent, self._aligned, self._damaged = b"", False, True
        if len(self.layout.channels) > 1 or self.layout.dtype.itemsize > 2:  # more than one alignment may look right
            self.doubt = UNKNOWN_ORDER

    def _has_slipped(self, samples: bytes) -> bool:
        byte_values = np.frombuffer(samples, np.int8).reshape(JUDGED_SAMPLES, len(self.layout.channels), -1)
        steps = np.abs(np.diff(byte_values, axis=0).astype(np.int16)).mean(axis=(0, 1))
        calmest = steps[steps > 0].min(initial=np.inf)  # a byte that never moves may be padding
        return bool(steps[-1] > SLIP_RATIO * calmest + SLIP_MARGIN)
