"""What the daemon publishes. docs/messages.md describes the same for other languages."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import msgspec

from livekappa.calibration.result import Result
from livekappa.errors import InputError

MAX_REQUEST_BYTES = 65_536
DISK_TIMEOUT_S = 60.0  # the longest that anyone waits for `record` or `save`
STATUS_INTERVAL_S = 0.5

RESULT, SPECTRUM, STATUS, EVENT = b"result/", b"spectrum/", b"status/", b"event/"

SourceState = Literal["starting", "waiting", "streaming", "reconnecting", "ended"]


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """The daemon's state. Each count runs from the start, and a sample is one instant across all channels."""

    schema: int = 1
    run: str
    seq: int = 0
    time: float  # Unix time
    source: str = ""  # the kind of driver
    source_state: SourceState
    message: str | None = None  # why the source is not streaming, or why its results are in doubt
    notes: tuple[str, ...] = ()
    sample_rate_hz: float | None = None
    channels: tuple[str, ...] = ()  # those that have results
    samples: int = 0
    lost_samples: int = 0
    gaps: int = 0
    backlog: int = 0  # samples that wait to be averaged
    frozen: bool = False
    recording: str | None = None  # the file being written
    recording_error: str | None = None  # why the last recording stopped by itself


class Event(msgspec.Struct, frozen=True, kw_only=True):
    """Something that happened. Kinds: gap, change, silent, reconnect, command, notice, error, failure."""

    schema: int = 1
    run: str
    seq: int
    time: float
    kind: str
    message: str
    channel: str | None = None
    sample: int | None = None


class Announce(Protocol):
    """Publishes an event, from any thread and without waiting."""

    def __call__(self, kind: str, message: str, channel: str | None = None, sample: int | None = None) -> None: ...


class SpectrumHeader(msgspec.Struct, frozen=True, kw_only=True):
    """Names the arrays that follow it. They belong to the result that has the same channel, run and seq."""

    schema: int = 1
    channel: str
    run: str | None
    seq: int | None
    signal_unit: str
    arrays: tuple[str, ...]


class Update(NamedTuple):
    """What a view needs to catch up: each channel's newest result, the newest status, and all events."""

    results: dict[str, Result]
    status: Status | None
    events: list[Event]


def check_request_size(request: bytes) -> None:
    if len(request) > MAX_REQUEST_BYTES:
        raise InputError(f"the request is {len(request)} bytes long, and the limit is {MAX_REQUEST_BYTES}")


def frames(message: Result | Status | Event) -> list[bytes]:
    if isinstance(message, Result):
        return [_topic(RESULT, message.channel), msgspec.json.encode(message)]
    return [STATUS if isinstance(message, Status) else EVENT, msgspec.json.encode(message)]


def spectrum_frames(result: Result) -> list[bytes]:
    header = SpectrumHeader(
        channel=result.channel,
        run=result.run,
        seq=result.seq,
        signal_unit=result.signal_unit,
        arrays=tuple(result.curves),
    )
    arrays = (curve.astype("<f8", copy=False).tobytes() for curve in result.curves.values())
    return [_topic(SPECTRUM, result.channel), msgspec.json.encode(header), *arrays]


def attach_curves(result: Result, header: SpectrumHeader, arrays: Sequence[bytes]) -> None:
    import numpy as np  # clients that draw nothing start faster without it

    for name, data in zip(header.arrays, arrays, strict=True):
        result.curves[name] = np.frombuffer(data, "<f8").astype(float)


def _topic(prefix: bytes, channel: str) -> bytes:
    return prefix + channel.encode() + b"/"
