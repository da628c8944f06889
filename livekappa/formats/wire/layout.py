"""The settings that describe what a serial device sends."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from livekappa.errors import InputError
from livekappa.physics.arrays import Array
from livekappa.settings import MAX_CHANNELS, SampleRate, Settings, about

MAX_PAYLOAD_BYTES = 65535
MAX_SYNC_BYTES = 16

SampleType = Literal["int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64"]
FRAME_KEYS = ("sync", "length_bytes", "payload_bytes", "counter_bytes", "checksum", "byte_order")


class WireLayout(Settings, frozen=True, kw_only=True):
    """How samples are laid out on the wire, and what they mean in volts."""

    sample_rate_hz: Annotated[SampleRate, about("Samples a second on each channel; checked against the clock")]
    channels: Annotated[
        tuple[Annotated[str, Meta(min_length=1)], ...],
        Meta(min_length=1, max_length=MAX_CHANNELS),
        about("Names of the channels, in the order in which they are sent"),
    ] = ("x",)
    format: Annotated[Literal["frames", "cobs", "lines", "raw"], about("What is on the wire")] = "frames"
    sample_type: Annotated[SampleType, about("Type of each value in a binary format")] = "int16"
    volts_per_count: Annotated[float | None, about("Size of one count; needed for binary integers")] = None
    zero_count: Annotated[float, about("The count that means 0 V")] = 0.0
    count_range: Annotated[
        tuple[float, float] | None, about("The counts at which the converter clips (default: the integer type's)")
    ] = None
    sync: Annotated[str, about("frames: the bytes that begin a frame, in hexadecimal")] = "AA BB"
    length_bytes: Annotated[Literal[1, 2], about("frames: size of the length field")] = 1
    payload_bytes: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_PAYLOAD_BYTES)] | None,
        about("frames: bytes of samples in every frame, if there is no length field"),
    ] = None
    counter_bytes: Annotated[Literal[0, 1, 2, 4], about("frames: size of a frame counter before the samples")] = 0
    checksum: Annotated[bool, about("frames: a last byte holds the sum of counter and samples")] = False
    byte_order: Annotated[Literal["little", "big"], about("frames: byte order of every number")] = "little"

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(self.channels)) < len(self.channels):
            raise InputError(f"channels = {list(self.channels)}: each needs a name of its own")
        if self.volts_per_count == 0 or (self.volts_per_count is None and self._is_binary_integer):
            raise InputError(
                "give volts_per_count: the converter's span in volts over its number of counts, "
                "such as 3.3 / 4096 = 0.000806"
            )
        if self.count_range and self.count_range[0] >= self.count_range[1]:
            raise InputError(f"count_range = {list(self.count_range)}: give the lower count first")
        if self.format == "frames":
            self._check_frames()
        else:
            defaults = WireLayout(sample_rate_hz=1, sample_type="float32")
            for key in FRAME_KEYS:
                if getattr(self, key) != getattr(defaults, key):
                    raise InputError(f"{key} applies only to format = 'frames', not {self.format!r}")

    def _check_frames(self) -> None:
        try:
            if not 1 <= len(self.sync_bytes) <= MAX_SYNC_BYTES:
                raise ValueError
        except ValueError:
            raise InputError(
                f"sync = {self.sync!r}: expected 1 to {MAX_SYNC_BYTES} bytes in hexadecimal, such as 'AA BB'"
            ) from None
        sample = f"a sample of {len(self.channels)} × {self.sample_type} takes {self.sample_bytes} bytes"
        if self.payload_bytes is None:
            if self.sample_bytes >= 256**self.length_bytes:
                raise InputError(f"{sample}, which needs length_bytes = 2")
        elif self.length_bytes != 1:
            raise InputError("give length_bytes for frames with a length field, or payload_bytes for those without")
        elif self.payload_bytes % self.sample_bytes:
            raise InputError(f"payload_bytes = {self.payload_bytes} is not a whole number of samples: {sample}")

    @property
    def _is_binary_integer(self) -> bool:
        return self.format != "lines" and self.dtype.kind != "f"

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.sample_type).newbyteorder(self.byte_order)

    @property
    def sample_bytes(self) -> int:
        """The size of one instant across all channels."""
        return self.dtype.itemsize * len(self.channels)

    @property
    def sync_bytes(self) -> bytes:
        return bytes.fromhex(self.sync.lower().replace("0x", "").replace(",", " "))

    @property
    def _rails(self) -> tuple[float, float] | None:
        if self.count_range is None and self._is_binary_integer:
            return np.iinfo(self.dtype).min, np.iinfo(self.dtype).max
        return self.count_range

    @property
    def limits_v(self) -> tuple[float, float] | None:
        """The voltages at which the converter clips, if known."""
        if self._rails is None:
            return None
        low, high = sorted(self.to_volts(np.array([self._rails]))[:, 0].tolist())
        return low, high

    def to_volts(self, counts: NDArray) -> Array:
        """Counts shaped (n, channels), as on the wire, in volts shaped (channels, n). Infinities become NaN, a gap."""
        with np.errstate(invalid="ignore", over="ignore"):  # damaged floats may be signalling NaNs, or huge
            volts = np.subtract(counts.T, self.zero_count, dtype=np.float64, order="C")
            volts *= self.volts_per_count or 1.0
        if counts.dtype.kind == "f":
            volts[np.isinf(volts)] = np.nan
        return volts

    def to_counts(self, volts: Array) -> NDArray:
        """What a converter would make of `volts`: the inverse of `to_volts`, rounded and clipped."""
        counts = volts.T / (self.volts_per_count or 1.0) + self.zero_count
        if self._rails:
            counts = np.clip(np.rint(counts), *self._rails)
        return np.ascontiguousarray(counts, np.float64 if self.format == "lines" else self.dtype)
