"""Settings for a National Instruments card, in this computer or behind NI's gRPC device server."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from livekappa.drivers.source import Source
from livekappa.errors import InputError
from livekappa.settings import MAX_CHANNELS, Positive, SampleRate, Settings, about

PHYSICAL_CHANNEL = re.compile(r"/?[^/,:\s]+/[^/,:\s]+")  # one channel: no lists or ranges


class DriveSettings(Settings, frozen=True, kw_only=True):
    """The `[source.drive]` table: a sine on an output of the card, which moves the stage for active calibration."""

    output: Annotated[str, about("The output that is wired to the stage's controller, such as Dev1/ao0")]
    frequency_hz: Annotated[float, Meta(ge=1, le=1000), about("Frequency of the sine")]
    amplitude_v: Annotated[Positive, about("Its amplitude about 0 V")]
    limit_v: Annotated[Positive, about("The most that the stage's controller may be given, of either sign")]

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_one_channel("output", self.output, "Dev1/ao0")
        if self.amplitude_v > self.limit_v:
            raise InputError(f"amplitude_v = {self.amplitude_v:g} exceeds limit_v = {self.limit_v:g}")


class NidaqSettings(Settings, frozen=True, kw_only=True):
    """An NI-DAQmx card."""

    inputs: Annotated[
        dict[Annotated[str, Meta(min_length=1)], str],
        Meta(min_length=1, max_length=MAX_CHANNELS),
        about('The input of each channel, as in {x = "Dev1/ai0"}; see `livekappa devices`'),
    ]
    sample_rate_hz: Annotated[SampleRate, about("Samples a second on each channel; the card may round it")]
    range_v: Annotated[Positive, about("The largest voltage expected, of either sign")] = 10.0
    terminal: Annotated[
        Literal["differential", "rse", "nrse", "pseudo_differential"], about("How the inputs are wired")
    ] = "differential"
    grpc_address: Annotated[str | None, about("host:port of NI's gRPC server, for a card in another computer")] = None
    drive: Annotated[DriveSettings | None, about("Moves the stage, for active calibration")] = None

    def __post_init__(self) -> None:
        if isinstance(self.drive, Mapping):
            try:
                msgspec.structs.force_setattr(self, "drive", DriveSettings.parse(self.drive))
            except InputError as error:
                raise InputError(f"drive: {error}") from None
        super().__post_init__()
        names: dict[str, str] = {}
        for name, physical in self.inputs.items():
            _require_one_channel(f"inputs.{name}", physical, "Dev1/ai0")
            if (other := names.setdefault(physical.lower().lstrip("/"), name)) != name:
                raise InputError(f"inputs {other!r} and {name!r} are both {physical}")
        if self.grpc_address is not None:
            require_grpc_address(self.grpc_address)

    def source(self) -> Source:
        from livekappa.drivers.nidaq_source import NidaqSource

        return NidaqSource(self)


def require_grpc_address(address: str) -> None:
    if not re.fullmatch(r"(\[[\da-fA-F:]+\]|[\w.-]+):\d{1,5}", address):
        raise InputError(f"grpc_address = {address!r}: expected host:port, such as 127.0.0.1:31763")


def _require_one_channel(key: str, physical: str, example: str) -> None:
    if not PHYSICAL_CHANNEL.fullmatch(physical):
        raise InputError(f"{key} = {physical!r}: expected one channel of a card, such as {example!r}")
