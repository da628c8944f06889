"""From a file and the user's settings to results."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from livekappa.calibration.inputs import INPUT_TABLES
from livekappa.calibration.probes import PROBES
from livekappa.calibration.result import Result
from livekappa.calibration.setup import FitSettings, Setup
from livekappa.errors import InputError, unknown
from livekappa.formats.contents import Contents, Samples, Spectra
from livekappa.formats.rates import NoSampleRate
from livekappa.formats.readers import read
from livekappa.formats.settings import FileSettings
from livekappa.settings import checked

Tables = Mapping[str, Any]
Keys = dict[str, Any]  # those of a probe and of the fit, together

_PROBE_KEYS = {kind: {"kind", *probe.__struct_fields__} for kind, probe in PROBES.items()}
_ALL_PROBE_KEYS = set().union(*_PROBE_KEYS.values())


def calibrate_file(
    path: str | Path,
    columns: str | Sequence[str] = (),
    *,
    tables: Tables | None = None,
    on_opened: Callable[[], None] | None = None,
    **settings: Any,
) -> list[Result]:
    """Calibrates each signal in a file of samples or spectra.

    `settings` are those of `read`, of a probe (`kind` says which), of the fit, and of `[qpd]` and `[stage]` with the
    table's name in front (`stage_um_per_v`). They override `tables`, which are a configuration's, and those override
    the file's header. `on_opened` is called just before the calibration begins.
    """
    tables = tables or {}
    check_settings(tables, settings)
    file_settings, options = _sorted(settings)
    with _read(Path(path), columns, file_settings, tables.get("source", {})) as contents:
        try:
            setup, notes = file_setup(contents, [tables, options])
            if on_opened:
                on_opened()
            results = _calibrate(contents, setup)
        except InputError as error:
            raise InputError(f"{contents.path}: {str(error).removeprefix(f'{contents.path}: ')}") from None
    for result in results:
        result.file = str(path)
        result.notes = list(dict.fromkeys([*contents.notes, *notes.get(result.channel, []), *result.notes]))
    return results


def check_settings(tables: Tables, settings: Mapping[str, Any]) -> None:
    """Raises what is wrong with the settings whatever the file."""
    file_settings, options = _sorted(settings)
    FileSettings.parse(file_settings)
    stated = _stated([tables, options], None)
    # A lever is the kind that accepts any temperature, should only the file tell which is meant.
    setup = Setup.parse({**tables, **_input_tables([tables, options])})
    setup.changed(stated | {"kind": _kind(stated) or "cantilever"})


def file_setup(contents: Contents, layers: Sequence[Tables]) -> tuple[Setup, dict[str, list[str]]]:
    """The file's own settings with the user's laid over them in turn, and for each channel notes on what was used."""
    keys, notes = {}, {}
    inputs, unused = _input_tables([contents.settings, *layers]), []
    try:
        Setup.parse(_input_tables([contents.settings])).calibrated(contents.channels)
    except InputError:
        inputs, unused = _input_tables(layers), ["The recording's [qpd] and [stage] need columns that were left out."]
    names = Setup.parse(inputs).calibrated(contents.channels) if isinstance(contents, Samples) else contents.channels
    for channel in names:
        keys[channel], notes[channel] = _channel_keys(contents, _stated(layers, channel), channel)
        notes[channel] += unused
    if absent := [name for layer in layers for name in layer.get("channels", {}) if name not in keys]:
        for own in notes.values():
            own.append(f"The settings of channel {', '.join(absent)} are not used, as no signal has that name.")
    first = keys[names[0]]
    overrides = {
        channel: {key: own.get(key) for key in _of_kind(first, own["kind"]) | own if own.get(key) != first.get(key)}
        for channel, own in keys.items()
    }
    channels = {channel: own for channel, own in overrides.items() if own}
    return Setup.parse(_sorted(first)[1] | inputs | {"channels": channels}), notes


def _input_tables(layers: Sequence[Tables]) -> dict[str, Keys]:
    merged: dict[str, Keys] = {}
    for tables in layers:
        for name in INPUT_TABLES.keys() & tables.keys():
            if (keys := checked(name, tables[name], Keys | None)) is not None:
                merged[name] = merged.get(name, {}) | keys
    return merged


def _sorted(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Keys]]:
    """Loose settings as those of the file, and as tables."""
    owners: dict[str, Collection[str]] = {"file": FileSettings.__struct_fields__, "probe": _ALL_PROBE_KEYS}
    owners["fit"] = FitSettings.__struct_fields__
    owners |= {name: [f"{name}_{key}" for key in table.__struct_fields__] for name, table in INPUT_TABLES.items()}
    known = sorted(key for keys in owners.values() for key in keys)
    if stranger := next((key for key in settings if key not in known), None):
        raise unknown("setting", stranger, known)
    tables = {
        name: {key: value for key, value in settings.items() if key in keys and value is not None}
        for name, keys in owners.items()
    }
    for name in INPUT_TABLES:
        if given := tables.pop(name):
            tables[name] = {key.removeprefix(f"{name}_"): value for key, value in given.items()}
    return tables.pop("file"), tables


def _read(path: Path, columns: str | Sequence[str], settings: Keys, source: Tables) -> Samples | Spectra:
    """A configuration says how to read the file that it replays. For any other it only supplies a missing rate."""
    if "path" in source and Path(source["path"]).resolve() == path.resolve():
        replayed = {key: source[key] for key in FileSettings.__struct_fields__ if key in source}
        return read(path, columns or source.get("channels", ()), **(replayed | settings))
    try:
        return read(path, columns, **settings)
    except NoSampleRate:
        if "sample_rate_hz" not in source:
            raise
    return read(path, columns, sample_rate_hz=source["sample_rate_hz"], **settings)


def _channel_keys(contents: Contents, stated: Keys, channel: str) -> tuple[Keys, list[str]]:
    header = _stated([contents.settings], channel)
    kind = _kind(stated) or _kind(header)
    notes = [] if kind else ["The probe is taken to be a trap; for a lever, give --probe cantilever."]
    header = _of_kind(header, kind := kind or "trap")
    if contents.is_recording:
        notes += ["Settings that were not given are the recording's."] if header else []
    else:
        header = _applicable(header, stated)
        used = [f"{key} = {value}" for key, value in header.items() if key != "kind" and key not in stated]
        notes += [f"From the file's header: {', '.join(used)}."] if used else []
    return header | stated | {"kind": kind}, notes


def _stated(layers: Sequence[Tables], channel: str | None) -> Keys:
    """What the layers say of one channel. A change of kind drops what applied only to the kind before."""
    merged: Keys = {}
    for tables in layers:
        probe, fit = (checked(name, tables.get(name, {}), Keys) for name in ("probe", "fit"))
        own = checked("channels", tables.get("channels", {}), dict[str, Keys]).get(channel, {})
        for keys in (probe | fit, own):
            merged = (_of_kind(merged, str(keys["kind"]).lower()) if keys.get("kind") else merged) | keys
    return {key: value for key, value in merged.items() if value is not None}


def _of_kind(keys: Keys, kind: str) -> Keys:
    return {key: value for key, value in keys.items() if key in _PROBE_KEYS.get(kind, ()) or key not in _ALL_PROBE_KEYS}


def _kind(keys: Keys) -> str | None:
    """The kind of probe that the keys name, or the first that has one of them to itself."""
    if "kind" in keys:
        return str(keys["kind"]).lower()
    shared = set.intersection(*_PROBE_KEYS.values())
    return next((kind for kind, own in _PROBE_KEYS.items() if (own - shared) & keys.keys()), None)


def _applicable(header: Keys, stated: Keys) -> Keys:
    """A header without what would be wrong beside the other settings."""
    merged = header | stated
    dropped = []
    if merged.get("sensitivity_nm_per_v"):
        dropped.append("tilt_deg")  # a sensitivity measured by vertical travel includes the tilt already
    if merged.get("fluid") == "vacuum":
        dropped += ["length_um", "width_um"]
    if stated.get("mode", 1) != 1:
        dropped.append("mode_factor")
    return {key: value for key, value in header.items() if key not in dropped}


def _calibrate(contents: Samples | Spectra, setup: Setup) -> list[Result]:
    from livekappa.calibration import offline

    if isinstance(contents, Samples):
        return offline.calibrate_recording(
            contents, contents.sample_rate_hz, contents.channels, setup, units=contents.units, limits=contents.limits
        )
    return offline.calibrate_stored_spectra(contents, setup)
