"""The daemon's recordings: TDMS, which is append-only, so that a file survives its writer being killed.

Format 1. The file's properties are `livekappa_format`, `sample_rate_hz`, and as JSON `channels`, `units`, `limits` and
`settings`. Each stretch without a gap is a group with the property `first_sample`, and holds one float64 channel per
signal, in SI units, with `wf_increment`, `wf_start_offset` and `unit_string` set.
"""

import io
import json
import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from nptdms import ChannelObject, GroupObject, RootObject, TdmsWriter, types

from livekappa.dsp.blocks import Block
from livekappa.errors import InputError
from livekappa.formats.columns import Joined, Runs
from livekappa.formats.contents import Samples
from livekappa.formats.roles import find_names
from livekappa.formats.settings import FileSettings
from livekappa.formats.tdms import Tdms
from livekappa.formats.units import parse_unit

FORMAT_KEY = "livekappa_format"
FORMAT_VERSION = 1
_NAMES_A_FILE = re.compile(r"line_shape|.*(path|folder|file|_keys?)")


class RecordingWriter:
    """Appends blocks to a new file. Each is handed to the operating system before `write` returns."""

    def __init__(
        self,
        path: str | Path,
        sample_rate_hz: float,
        channels: Sequence[str],
        units: Sequence[str] | None = None,
        limits: tuple[float, float] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self._units = dict(zip(channels, units or ["V"] * len(channels), strict=True))
        self._interval_s = 1 / sample_rate_hz
        self._groups = 0
        self._origin = 0
        self._next_sample: int | None = None
        properties = {
            FORMAT_KEY: FORMAT_VERSION,
            "sample_rate_hz": float(sample_rate_hz),
            "channels": json.dumps(list(self._units)),
            "units": json.dumps(list(self._units.values())),
            "limits": json.dumps(limits and [float(limit) for limit in limits]),
            "settings": _encoded(settings or {}),
        }
        try:
            self._file = Path(path).open("xb", buffering=0)  # noqa: SIM115 (it stays open until `close`)
        except FileExistsError:
            raise InputError(f"{path} exists already, and a recording never overwrites a file") from None
        # Segments are put together in memory: written directly, NumPy would hide the cause of a failed write.
        self._segment = io.BytesIO()
        self._writer = TdmsWriter(self._segment)
        try:
            self._append([RootObject(properties)])
        except OSError:
            self.close()
            raise

    def write(self, block: Block) -> None:
        first_sample, samples = int(block.first_sample), np.asarray(block.samples, dtype=np.float64)
        if not samples.shape[1]:
            return
        if self._next_sample is None:
            self._origin = first_sample
        elif first_sample < self._next_sample:
            raise ValueError(f"sample {first_sample} has been recorded already")
        starts_group = first_sample != self._next_sample
        self._groups += starts_group
        group = f"Part {self._groups}"
        objects = [GroupObject(group, {"first_sample": types.Int64(first_sample)})] if starts_group else []
        for (name, unit), values in zip(self._units.items(), samples, strict=True):
            waveform = {
                "wf_increment": self._interval_s,
                "wf_start_offset": (first_sample - self._origin) * self._interval_s,
                "wf_samples": len(values),
                "unit_string": unit,
            }
            objects.append(ChannelObject(group, name, values, waveform if starts_group else None))
        self._append(objects)
        self._next_sample = first_sample + samples.shape[1]

    def write_settings(self, settings: Mapping[str, Any]) -> None:
        """Replaces the stored settings, after a change during the run."""
        self._append([RootObject({"settings": _encoded(settings)})])

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _append(self, objects: list[Any]) -> None:
        self._segment.seek(0)
        self._segment.truncate()
        self._writer.write_segment(objects)
        unwritten = memoryview(self._segment.getvalue())
        while unwritten:
            unwritten = unwritten[self._file.write(unwritten) :]


def read_recording(tdms: Tdms, wanted: Sequence[str], given: FileSettings) -> Samples:
    """The samples at the indices that they had live. Channels that were cut off unevenly end with the shortest."""
    properties = tdms.file.properties
    if properties[FORMAT_KEY] > FORMAT_VERSION:
        raise InputError(f"it is a recording of format {properties[FORMAT_KEY]}, which needs a newer livekappa")
    units = dict(zip(json.loads(properties["channels"]), json.loads(properties["units"]), strict=True))
    groups = [group for group in tdms.file.groups() if all(name in group and len(group[name]) for name in units)]
    if not groups:
        raise InputError("the recording holds no samples")
    lengths = [min(len(group[name]) for name in units) for group in groups]
    edges = [0, *accumulate(lengths)]
    channels = find_names(wanted, list(units)) or list(units)
    unit = parse_unit(given.signal_unit or "")
    scale = unit.scale if unit else 1.0
    limits = json.loads(properties["limits"])
    rate = given.sample_rate_hz or properties["sample_rate_hz"]
    notes = [f"Read as a recording of {edges[-1]} samples at {rate:.9g} Hz.", *tdms.notes]
    return Samples(
        channels=tuple(channels),
        units=tuple(unit.base if unit else units[name] for name in channels),
        settings=json.loads(properties["settings"], object_hook=partial(_without_code, notes=notes)),
        notes=notes,
        is_recording=True,
        sample_rate_hz=rate,
        limits=limits and (limits[0] * scale, limits[1] * scale),
        columns=[Joined([tdms.values(group[name]) for group in groups], lengths) for name in channels],
        scales=[scale] * len(channels),
        runs=Runs(edges[:-1], edges[1:], [group.properties["first_sample"] for group in groups]),
    )


def _without_code(table: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """A table of stored settings, without those that name a file: opening a recording must not run or write any."""
    if line_shape := table.get("line_shape"):
        notes.append(f"The run's line_shape, {line_shape!r}, is used only if you give it again with --line-shape.")
    return {key: value for key, value in table.items() if isinstance(value, dict) or not _NAMES_A_FILE.fullmatch(key)}


def _encoded(settings: Mapping[str, Any]) -> str:
    return msgspec.json.encode(dict(settings), enc_hook=str).decode()
