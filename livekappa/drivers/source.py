"""What the daemon asks of a driver."""

from dataclasses import dataclass
from typing import Protocol

from livekappa.physics.arrays import Array


@dataclass(frozen=True)
class Stream:
    """What an open source delivers, as the device really set it."""

    sample_rate_hz: float
    channels: tuple[str, ...]
    units: tuple[str, ...] | None = None  # "V", "m" or "N" for each channel; volts if not given
    limits: tuple[float, float] | None = None  # the values at which the input clips
    can_wait: bool = False  # a file or simulator running flat out, which waits for its readers and loses nothing
    notes: tuple[str, ...] = ()  # anything that the user should know, such as a rounded rate


@dataclass(frozen=True)
class Reading:
    """The outcome of one read."""

    samples: Array  # (channels, n); n may be 0, and the array may be reused by the next read
    lost: int | None = 0  # samples missing just before these; None for a gap whose length the daemon must time
    notice: str | None = None  # why they are missing, or anything else to tell subscribers
    doubt: str | None = None  # why no result can be `good` now, such as a wrong rate; repeated for as long as it holds


class DeviceLost(Exception):
    """The device failed in a way that reopening it may cure."""


class Source(Protocol):
    """A stream of samples, used by one thread at a time. After `close` it can be opened again."""

    def open(self) -> Stream:
        """Start acquiring. Raises `InputError` for wrong settings, and `DeviceLost` for an absent or busy device."""

    def read(self) -> Reading | None:
        """The next samples, within about 0.2 s even if there are none; None once a finite source has ended."""

    def close(self) -> None:
        """Release the device. Safe to call at any time, and more than once."""
