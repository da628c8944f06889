"""Decoding each wire format, reading the stand-in card, and the whole daemon on a fast serial line."""

import io
import struct
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.timing import median_seconds, row
from livekappa.calibration.probes import Trap
from livekappa.drivers.nidaq import NidaqSettings
from livekappa.formats.wire import WireLayout, codec_for
from livekappa.simulators.thermal import Simulator
from tests.daemon.rig import COMMAND, DaemonProcess, Listener, tables

SAMPLES = 200_000
HOLD_S = 8.0
GUARDED = {"counter_bytes": 2, "checksum": True}
# Name, settings, and samples in each piece that the device encodes.
CASES: list[tuple[str, dict[str, Any], int]] = [
    ("frames", {}, SAMPLES),
    ("frames with counter and checksum", {"length_bytes": 2, **GUARDED}, SAMPLES),
    ("frames of one sample", {"payload_bytes": 2}, SAMPLES),
    ("frames of one sample, counter and checksum", {"payload_bytes": 2, **GUARDED}, SAMPLES),
    ("cobs", {"format": "cobs"}, SAMPLES),
    ("cobs, 32 samples a packet", {"format": "cobs"}, 32),
    ("raw", {"format": "raw"}, SAMPLES),
    ("lines", {"format": "lines", "count_range": (-32768, 32767)}, SAMPLES),
    ("lines of three floats", {"format": "lines", "channels": ("x", "y", "z"), "volts_per_count": None}, SAMPLES),
]


def decode(layout: WireLayout, reads: list[bytes]) -> int:
    codec = codec_for(layout)
    return sum(layout.to_volts(run.counts).shape[1] for data in [*reads, b""] for run in codec.decode(data))


def decoders() -> None:
    """Bytes to volts, in the pieces that reads of 10 ms would bring at 1 MS/s."""
    for name, settings, piece in CASES:
        layout = WireLayout.parse({"sample_rate_hz": 1e6, "volts_per_count": 2**-15} | settings)
        counts = layout.to_counts(Simulator(Trap(), channels=layout.channels).read(SAMPLES).round(5))
        encoder = codec_for(layout)
        data = b"".join(encoder.encode(counts[start : start + piece]) for start in range(0, SAMPLES, piece))
        size = len(data) * 10_000 // SAMPLES + 1
        job = partial(decode, layout, [data[start : start + size] for start in range(0, len(data), size)])
        assert job() == SAMPLES
        ours_s = median_seconds(job, 0.3)
        measured = f"{SAMPLES / ours_s / 1e6:.3g} MS/s"
        if layout.format == "lines":
            peer_s = median_seconds(lambda data=data: np.loadtxt(io.BytesIO(data), delimiter=","), 0.3)
            measured += f"; np.loadtxt, which takes no damage, {SAMPLES / peer_s / 1e6:.3g} MS/s"
        elif name == "frames":
            measured += (
                f"; a loop of struct.unpack {SAMPLES / median_seconds(partial(unpack, data), 0.3) / 1e6:.3g} MS/s"
            )
        row(f"decode {name}", measured, "1 MS/s" if layout.format == "lines" else "10 MS/s")


def labelled_lines() -> None:
    layout = WireLayout(sample_rate_hz=1e6, format="lines", channels=("x", "y"), volts_per_count=1)
    pairs = np.random.default_rng(0).integers(0, 4096, (10_000, 2)).tolist()
    for name, form in (("Arduino plotter", "x:{} y:{}\r\n"), ("Teleplot", ">x:{}\r\n>y:{}\r\n")):
        data = "".join(form.format(*pair) for pair in pairs).encode()
        rate = data.count(b"\n") / median_seconds(partial(decode, layout, [data]), 0.3)
        row(f"decode {name} lines of two channels", f"{rate / 1e6:.3g} million lines a second", "1 million")


def unpack(data: bytes) -> np.ndarray:
    """The usual hand-written reader of frames."""
    values: list[int] = []
    start = data.find(b"\xaa\xbb")
    while start >= 0:
        size = data[start + 2]
        values += struct.unpack_from(f"<{size // 2}h", data, start + 3)
        start = data.find(b"\xaa\xbb", start + 3 + size)
    return np.array(values) * 2.0**-15


@contextmanager
def stand_in(*options: str) -> Iterator[dict[str, Any]]:
    """`livekappa simulate` in a process of its own, and the configuration that it prints."""
    with subprocess.Popen([*COMMAND, "simulate", *options], stdout=subprocess.PIPE, encoding="utf-8") as player:
        try:
            printed = ""
            while "temperature_c" not in printed:
                printed += player.stdout.readline() or sys.exit("the stand-in did not start")
            yield tomllib.loads(printed)
        finally:
            player.terminate()


def card() -> None:
    with stand_in("nidaq", "--sample-rate-hz", "1e6") as config:
        del config["source"]["kind"]
        with closing(NidaqSettings.parse(config["source"]).source()) as source:
            source.open()
            samples, start_s = 0, time.process_time()
            while samples < 3e6:
                samples += source.read().samples.shape[1]
            row("read the stand-in card over gRPC at 1 MS/s", f"{(time.process_time() - start_s) / 3:.0%} of a core")


def daemon(name: str, *options: str) -> None:
    with (
        stand_in(*options, "--sample-rate-hz", "1e6", "--corner-hz", "2000") as config,
        tempfile.TemporaryDirectory() as folder,
        DaemonProcess(Path(folder), tables(**config)) as process,
        Listener(process.endpoint) as listener,
    ):
        usage = psutil.Process(process.pid)
        first = listener.status(lambda status: status.samples > 0)
        usage.cpu_percent()
        last = listener.status(lambda status: status.time > first.time + HOLD_S)
        rate = (last.samples - first.samples) / (last.time - first.time)
        row(
            f"daemon at 1 MS/s from {name}",
            f"{rate / 1e6:.3f} MS/s, {last.lost_samples} lost in {last.gaps} gaps, "
            f"{usage.cpu_percent():.0f}% of a core, {listener.result().verdict}",
            "no loss",
        )


def main() -> None:
    decoders()
    labelled_lines()
    card()
    daemon("a pseudo-terminal, cobs", "serial", "--format", "cobs")
    daemon("a pseudo-terminal, frames", "serial", "--format", "frames")
    daemon("the stand-in card over gRPC", "nidaq")


if __name__ == "__main__":
    main()
