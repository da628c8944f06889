"""Everything that decides a calibration apart from the samples: probes, and overrides of the automatic choices."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from livekappa.calibration.inputs import Qpd, Stage
from livekappa.calibration.probes import PROBES, Probe, Trap, parse_probe
from livekappa.errors import InputError, unknown
from livekappa.settings import NonNegative, Positive, SegmentLength, Settings, about, checked

Band = tuple[NonNegative, Positive]


class FitSettings(Settings, frozen=True, kw_only=True):
    """The `[fit]` table. Whatever is None is chosen from the data."""

    interval_s: Annotated[float, Meta(ge=0.001, le=3600), about("Time between live refits")] = 0.1
    averaging: Annotated[
        Literal["auto", "all", "sliding", "exponential"],
        about("auto grows while the signal is steady, and restarts when it changes"),
    ] = "auto"
    averaging_s: Annotated[Positive | None, about("Live horizon, window length or time constant")] = None
    target_precision: Annotated[float, Meta(gt=0, lt=1), about("Relative error to report the waiting time for")] = 0.01
    segment_length: Annotated[SegmentLength | None, about("Samples in each Welch segment")] = None
    band_hz: Annotated[Band | None, about("Lowest and highest frequency to fit")] = None
    exclude_hz: Annotated[tuple[Band, ...], Meta(max_length=1000), about("Bands to leave out")] = ()
    mask_spurs: Annotated[bool, about("Find and leave out narrow lines")] = True
    floor: Annotated[bool | None, about("Fit a white noise floor")] = None
    aliasing: Annotated[bool | None, about("The signal was sampled without an anti-alias filter")] = None
    drift: Annotated[bool | None, about("Fit a power law of low-frequency noise")] = None
    rolloff: Annotated[bool | None, about("Fit the onset of an unknown low-pass filter (traps)")] = None
    ac_coupling: Annotated[bool | None, about("Fit the high-pass filter of an AC-coupled input (traps)")] = None
    diode: Annotated[bool | None, about("Fit the filtering of a silicon photodiode")] = None
    diode_frequency_hz: Annotated[Positive | None, about("Known cut-off of the diode")] = None
    diode_frequency_sd_hz: Annotated[NonNegative, about("Its standard uncertainty; 0 fixes it")] = 0.0
    diode_alpha: Annotated[Annotated[float, Meta(ge=0, le=1)] | None, about("Known prompt fraction of the diode")] = (
        None
    )
    diode_alpha_sd: Annotated[NonNegative, about("Its standard uncertainty; 0 fixes it")] = 0.0
    shared_diode: Annotated[bool, about("Fit one diode to all the channels that have this set")] = False
    lowpass_hz: Annotated[Positive | None, about("Cut-off of a known Butterworth filter in the electronics")] = None
    lowpass_order: Annotated[int, Meta(ge=1, le=16), about("Number of poles of that filter")] = 1
    allan: Annotated[bool, about("Also measure the Allan deviation, and the best averaging time")] = False
    line_shape: Annotated[str | None, about("Your own model to fit, as FILE.py:NAME")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, bands in (("band_hz", [self.band_hz] if self.band_hz else []), ("exclude_hz", self.exclude_hz)):
            for low, high in bands:
                if low >= high:
                    raise InputError(f"{name} = [{low:g}, {high:g}]: give the lower frequency first")
        if self.averaging in ("sliding", "exponential") and self.averaging_s is None:
            raise InputError(f"averaging = {self.averaging!r} needs averaging_s")
        if self.diode is False and self.implies_diode:
            raise InputError("diode = false contradicts diode_frequency_hz, diode_alpha and shared_diode")
        if self.line_shape and any(
            (self.diode, self.implies_diode, self.floor, self.drift, self.rolloff, self.ac_coupling)
        ):
            raise InputError("a line_shape is fitted as it is: put any diode, filter, floor or drift into it")
        if self.line_shape is not None and not re.fullmatch(r"(?i).+\.py:\w+", self.line_shape):
            raise InputError(
                f"line_shape = {self.line_shape!r}: expected a file and a name in it, as in shapes.py:mine"
            )

    @property
    def implies_diode(self) -> bool:
        return self.shared_diode or (self.diode_frequency_hz, self.diode_alpha) != (None, None)


class Setup(msgspec.Struct, frozen=True, kw_only=True):
    """The tables that decide a calibration. `[channels.NAME]` overrides keys of `[probe]` and `[fit]`."""

    probe: Probe = msgspec.field(default_factory=Trap)
    fit: FitSettings = msgspec.field(default_factory=FitSettings)
    channels: dict[str, dict[str, Any]] = {}
    qpd: Annotated[Qpd | None, about("How x and y follow from the detector's outputs, and their crosstalk")] = None
    stage: Annotated[Stage | None, about("A stage that moves as a sine, for active calibration")] = None

    def __post_init__(self) -> None:
        for channel in self.channels:
            self.for_channel(channel)

    @classmethod
    def parse(cls, tables: Mapping[str, Any]) -> Self:
        """A setup from a configuration's tables. Those that belong to the daemon are passed over."""
        probe, fit = (checked(name, tables.get(name, {}), dict[str, Any]) for name in ("probe", "fit"))
        channels = checked("channels", tables.get("channels", {}), dict[str, dict[str, Any]])
        qpd, stage = Qpd.among(tables), Stage.among(tables)
        return cls(probe=parse_probe(probe), fit=FitSettings.parse(fit), channels=channels, qpd=qpd, stage=stage)

    def calibrated(self, inputs: Sequence[str]) -> tuple[str, ...]:
        """The channels that get results, for a source with these inputs."""
        signals = self.qpd.outputs(inputs) if self.qpd else tuple(inputs)
        return self.stage.others(signals) if self.stage else signals

    def for_channel(self, channel: str) -> tuple[Probe, FitSettings]:
        return _overridden(self.probe, self.fit, self.channels.get(channel, {}))

    def changed(self, changes: Mapping[str, Any], channel: str | None = None) -> Self:
        """A checked copy with keys of `[probe]` or `[fit]` changed, for one channel or all. None means automatic."""
        if channel is not None:
            overrides = self.channels.get(channel, {}) | dict(changes)
            return msgspec.structs.replace(self, channels=self.channels | {channel: overrides})
        probe, fit = _overridden(self.probe, self.fit, changes)
        channels = {
            name: {key: value for key, value in overrides.items() if key not in changes}
            for name, overrides in self.channels.items()
        }
        return msgspec.structs.replace(self, probe=probe, fit=fit, channels=channels)


def _overridden(probe: Probe, fit: FitSettings, changes: Mapping[str, Any]) -> tuple[Probe, FitSettings]:
    if not changes:
        return probe, fit
    inherited = msgspec.to_builtins(probe)
    kind = type(parse_probe({"kind": changes.get("kind", inherited["kind"])}))
    known = ("kind", *kind.__struct_fields__, *FitSettings.__struct_fields__)
    for key in changes:
        if key not in known:
            owner = next((name for name, other in PROBES.items() if key in other.__struct_fields__), None)
            raise InputError(f"{key} applies only to a {owner}") if owner else unknown("key", key, known)

    def table(current: Settings, new: type[Settings]) -> dict[str, Any]:
        merged = msgspec.structs.asdict(current) | dict(changes)
        return {key: merged[key] for key in new.__struct_fields__ if merged.get(key) is not None}

    return kind.parse(table(probe, kind)), FitSettings.parse(table(fit, FitSettings))
