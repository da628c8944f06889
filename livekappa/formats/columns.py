"""What a reader finds in a file, before any meaning is given to it: labelled columns and the header's facts."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, Protocol

import numpy as np

from livekappa.errors import InputError
from livekappa.physics.arrays import Array

MIN_ROWS = 16  # anything shorter is a setting, not a signal
MAX_COLUMNS = 1024
CHUNK_VALUES = 2**20  # how many numbers are in memory at once while a file streams

TRUNCATED = "The file is truncated; it is read as far as it is whole."

Facts = dict[str, Any]


class Rows(Protocol):
    """Numbers that can be read a slice at a time, in memory or on disk."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


@dataclass
class Column:
    label: str  # as the file spells it, perhaps with a unit; empty if the file gives none
    values: Rows
    unit: str = ""  # where the file states it apart from the label
    group: str = ""  # the sheet, HDF5 group or TDMS group
    facts: Facts = field(default_factory=dict)  # those that belong to this column or its group
    optional: bool = False  # calibrated only if the user names it

    def read(self, start: int, stop: int) -> Array:
        return np.asarray(self.values[start:stop], dtype=np.float64)


@dataclass(frozen=True)
class Runs:
    """Stretches without a gap: the rows of the file that each covers, and its place in the stream."""

    first_rows: Sequence[int]
    stop_rows: Sequence[int]
    first_samples: Sequence[int]


@dataclass
class Sheet:
    """All that a reader found."""

    columns: list[Column]
    facts: Facts = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    probe: dict[str, Any] = field(default_factory=dict)  # settings that follow from the format itself
    limits: tuple[float, float] | None = None


class Joined:
    """Several stretches of rows as one."""

    def __init__(self, parts: Sequence[Rows], lengths: Sequence[int]) -> None:
        self._parts = parts
        self._edges = [0, *accumulate(lengths)]

    def __len__(self) -> int:
        return self._edges[-1]

    def __getitem__(self, rows: slice) -> Any:
        start, stop, _ = rows.indices(len(self))
        pieces = []
        while start < stop:
            part = bisect_right(self._edges, start) - 1
            first, end = self._edges[part], min(stop, self._edges[part + 1])
            pieces.append(self._parts[part][start - first : end - first])
            start = end
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces or [np.empty(0)])


@dataclass
class Lazy:
    """Rows that a function reads."""

    length: int
    read: Callable[[slice], Any]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: slice) -> Any:
        return self.read(rows)


def interleaved(read: Callable[[slice], Any], length: int, keys: Iterable[Any]) -> list[Rows]:
    """The columns that `keys` (field names, or indices) pick from rows, which are read once for all of them."""
    latest = lru_cache(1)(lambda start, stop: read(slice(start, stop)))
    return [Lazy(length, partial(lambda key, rows: latest(rows.start, rows.stop)[key], key)) for key in keys]


def chunks(start: int, stop: int, size: int = CHUNK_VALUES) -> Iterator[tuple[int, int]]:
    """Consecutive (start, stop) ranges of at most `size` rows."""
    return ((first, min(first + size, stop)) for first in range(start, stop, size))


def is_monotonic(values: Array) -> bool:
    """Whether the values all but always move one way, as an axis does and no noisy signal."""
    steps = np.diff(values[np.isfinite(values)])
    rising, falling = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(max(rising, falling) >= 3 and min(rising, falling) <= (rising + falling) / 20)


def require_few_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"it has {count} columns, and at most {MAX_COLUMNS} can be read")
