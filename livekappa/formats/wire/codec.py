"""What the wire formats have in common."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livekappa.formats.wire.layout import WireLayout


class Run(NamedTuple):
    """Samples that were consecutive at the device."""

    counts: NDArray  # (n, channels), with n at least 1
    lost: int | None = 0  # samples missing just before these; None if the format cannot tell how many


class Codec(ABC):
    """One end of a stream: an instance either encodes or decodes."""

    counts_losses = False  # the device numbers what it sends, so a pause with no jump in the numbers lost nothing
    doubt: str | None = None  # why the decoded samples may not be what the settings say

    def __init__(self, layout: WireLayout, from_start: bool) -> None:
        self.layout = layout
        self._pending = b""  # bytes that cannot be judged until more arrive; bounded by one frame or line
        self._started = False  # whether any sample has been decoded: what comes before the first one is no loss
        self._damaged = False  # whether bytes have been thrown away since the last sample

    @abstractmethod
    def encode(self, counts: NDArray) -> bytes:
        """The next samples of the stream, shaped (n, channels), as the device would send them."""

    @abstractmethod
    def decode(self, data: bytes) -> list[Run]:
        """The samples that the next bytes complete. The stream may be cut anywhere; no bytes means an idle line."""

    def _run(self, counts: NDArray) -> Run:
        """A run in a format that does not number its samples."""
        lost = None if self._damaged and self._started else 0
        self._started, self._damaged = True, False
        return Run(counts, lost)

    def _unpacked(self, payload: bytes | NDArray) -> NDArray:
        return np.frombuffer(payload, self.layout.dtype).reshape(-1, len(self.layout.channels))
