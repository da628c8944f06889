"""How samples travel: in blocks that know where they belong in the stream."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.ma import MaskedArray
from numpy.typing import ArrayLike

from livekappa.errors import InputError
from livekappa.physics.arrays import Array

BLOCK_SAMPLES = 2**17
ALL_CHANNELS = slice(None)


class Block(NamedTuple):
    """Consecutive samples, shaped (channels, n). A jump in `first_sample` between blocks is a gap, and so is NaN."""

    first_sample: int
    samples: Array


class History(Protocol):
    """Samples that can be read again: a ring buffer, a file or an array."""

    def span(self) -> tuple[int, int]:
        """The index of the oldest sample that is still held, and one past the newest."""

    def blocks(self, start: int, stop: int, channels: slice = ALL_CHANNELS) -> Iterator[Block]:
        """What is held of samples `start` to `stop`, in order. A block may be reused once the next is asked for."""


class ArrayHistory(NamedTuple):
    """A (channels, n) array, or a list of its rows, as a `History`."""

    samples: Array | list[Array]

    def span(self) -> tuple[int, int]:
        return 0, len(self.samples[0])

    def blocks(self, start: int, stop: int, channels: slice = ALL_CHANNELS) -> Iterator[Block]:
        rows = self.samples[channels]
        for first in range(start, stop, BLOCK_SAMPLES):
            part = slice(first, min(stop, first + BLOCK_SAMPLES))
            yield Block(first, np.array([row[part] for row in rows]) if isinstance(rows, list) else rows[:, part])


def real_array(name: str, values: ArrayLike) -> Array:
    """`values` as an array of real numbers of any type, not copied. Masked entries become NaN."""
    try:
        array = np.ma.filled(values.astype(float), np.nan) if isinstance(values, MaskedArray) else np.asarray(values)
    except ValueError:
        raise InputError(f"{name} must be a rectangular array of numbers") from None
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must hold real numbers, not {array.dtype.name}")
    return array
