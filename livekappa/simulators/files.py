"""Writes a simulated signal to a new file, a piece at a time."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from livekappa.dsp.blocks import Block
from livekappa.errors import InputError, unwritable
from livekappa.simulators.card_tasks import Signal

PIECE_VALUES = 2**20
BYTES_PER_VALUE = {".npy": 8, ".tdms": 8, ".csv": 24}
SUFFIXES = tuple(BYTES_PER_VALUE)


def write_signal(path: Path, signal: Signal, count: int) -> None:
    """Write `count` samples in volts, in the format that the suffix names. A failure leaves no file behind."""
    suffix = path.suffix.lower()
    if path.exists():
        raise InputError(f"{path} exists already, and is never overwritten")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}")
    size = count * (len(signal.channels) + (suffix == ".csv")) * BYTES_PER_VALUE[suffix]
    if size > (free := shutil.disk_usage(path.parent).free):
        raise InputError(f"{path} would take {size / 1e9:.3g} GB, but only {free / 1e9:.3g} GB are free")
    try:
        {".npy": _write_npy, ".tdms": _write_tdms, ".csv": _write_csv}[suffix](path, signal, count)
    except (InputError, FileExistsError) as error:  # someone else has just made the file, so it is not ours to remove
        raise InputError(str(error)) from None
    except BaseException as error:
        path.unlink(missing_ok=True)
        if isinstance(error, OSError):
            raise unwritable(path, error) from None
        raise


def _blocks(signal: Signal, count: int) -> Iterator[Block]:
    piece = PIECE_VALUES // len(signal.channels)
    for first in range(0, count, piece):
        yield Block(first, signal.read(min(piece, count - first)))


def _write_npy(path: Path, signal: Signal, count: int) -> None:
    """Shaped (channels, n), or (n,) for one channel. In Fortran order that is a sample at a time."""
    shape = (len(signal.channels), count) if len(signal.channels) > 1 else (count,)
    with path.open("xb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": len(shape) > 1, "shape": shape})
        for block in _blocks(signal, count):
            file.write(np.ascontiguousarray(block.samples.T, "<f8").data)


def _write_tdms(path: Path, signal: Signal, count: int) -> None:
    from livekappa.formats.recording import RecordingWriter

    with closing(RecordingWriter(path, signal.sample_rate_hz, signal.channels, settings={})) as writer:
        for block in _blocks(signal, count):
            writer.write(block)


def _write_csv(path: Path, signal: Signal, count: int) -> None:
    import polars

    # A spreadsheet would run a heading that begins like a formula.
    names = [f"'{name}" if name[0] in "=+-@\t\r" else name for name in signal.channels]
    if "time_s" in names:
        raise InputError("a channel cannot be called time_s, which is the first column")
    with path.open("xb") as file:
        for first, samples in _blocks(signal, count):
            time_s = np.arange(first, first + samples.shape[1]) / signal.sample_rate_hz
            table = polars.DataFrame({"time_s": time_s, **dict(zip(names, samples, strict=True))})
            table.write_csv(file, include_header=first == 0)
