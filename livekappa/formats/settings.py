"""What a user can tell a reader."""

from typing import Annotated, Literal

from msgspec import Meta

from livekappa.errors import InputError
from livekappa.formats.units import ARBITRARY, SIGNAL_UNITS, parse_unit
from livekappa.settings import SampleRate, Settings, about

SignalUnit = Annotated[str | None, about("Unit of the signals, such as mV, nm, pN, nm^2/Hz or V/sqrt(Hz)")]
Content = Annotated[Literal["samples", "spectrum"] | None, about("What the file holds")]
TimeUnit = Annotated[Literal["s", "ms", "us", "ns"] | None, about("Unit of the time column")]


class FileSettings(Settings, frozen=True, kw_only=True):
    """What a file does not say, or says wrongly. Whatever is None comes from the file."""

    sample_rate_hz: Annotated[SampleRate | None, about("Sample rate of the file")] = None
    signal_unit: SignalUnit = None
    time_unit: TimeUnit = None
    content: Content = None
    averages: Annotated[Annotated[float, Meta(ge=1)] | None, about("Spectra averaged into a stored spectrum")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.signal_unit is not None:
            unit = parse_unit(self.signal_unit)
            if unit is None or unit.base not in (*SIGNAL_UNITS, ARBITRARY):
                raise InputError(
                    f"signal_unit = {self.signal_unit!r}: expected a voltage, length or force such as mV, nm or pN, "
                    "or a density such as nm^2/Hz or V/sqrt(Hz)"
                )
