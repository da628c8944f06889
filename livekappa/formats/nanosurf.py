"""Nanosurf's .nid files: a header in INI style, `#!`, and then each channel's integers in the header's order."""

import configparser
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from livekappa.errors import InputError
from livekappa.formats.columns import Column, Sheet
from livekappa.formats.headers import encoding_of
from livekappa.formats.units import parse_unit

_MAX_BYTES = 2**28


def load(path: Path, handles: ExitStack) -> Sheet:
    with path.open("rb") as stream:
        head, mark, body = stream.read(_MAX_BYTES).partition(b"\n#!")
    if not mark:
        raise InputError("the file is truncated: it ends within its header")
    header = configparser.RawConfigParser(delimiters=("=",), strict=False, allow_no_value=True)
    header.read_string(head.decode(encoding_of(head)))
    sheet = Sheet([], probe={"kind": "cantilever"})
    if header.has_section("DataSet-Info"):
        sheet.facts = {key.rstrip(":"): value for key, value in header["DataSet-Info"].items()}
    places = [re.fullmatch(r"gr(\d+)-ch(\d+)", key) for key in header["DataSet"]]
    offset = 0
    for _, _, key in sorted((int(place[1]), int(place[2]), place[0]) for place in places if place):
        channel = header[header["DataSet"][key]]
        bits, points = int(channel["SaveBits"]), int(channel["Points"])
        start, offset = offset, offset + points * int(channel["Lines"]) * bits // 8
        if offset > len(body):
            raise InputError(f"the file is truncated: it has {len(body)} of at least {offset} bytes of data")
        unit = parse_unit(channel.get("Dim2Unit", ""))
        if channel.get("Dim0Name") != "Frequency" or unit is None or unit.form == "plain":
            continue
        counts = np.frombuffer(body, f"<i{bits // 8}", points, start)
        values = (counts / 2.0**bits + 0.5) * float(channel["Dim2Range"]) + float(channel["Dim2Min"])
        frequency = float(channel["Dim0Min"]) + np.linspace(0, float(channel["Dim0Range"]), points)
        frame = channel["Frame"]
        sheet.columns += [
            Column("frequency", frequency, channel["Dim0Unit"], frame),
            Column(frame, values, channel["Dim2Unit"], frame),
        ]
    if not sheet.columns:
        raise InputError("it holds no thermal spectrum; save the file from the thermal tuning window")
    return sheet
