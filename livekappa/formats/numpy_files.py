"""NumPy's .npy and .npz files, read a slice at a time and never unpickled."""

import io
import math
import re
import struct
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from livekappa.errors import InputError
from livekappa.formats.arrays import columns_of, fact_of
from livekappa.formats.columns import MAX_COLUMNS, MIN_ROWS, Sheet, require_few_columns
from livekappa.settings import MAX_CHANNELS

_ZIP_NAME_LENGTHS_AT = 26  # in a member's local header, which ends with its name and an extra field


class StoredArray:
    """An array of one or two dimensions in .npy format.

    It is read rather than mapped, since mapped pages stay resident, and so that compressed archives stream as well.
    """

    def __init__(self, stream: IO[bytes], size: int, reopen: Callable[[], IO[bytes]] | None = None) -> None:
        """With `reopen`, each line of a (channels, n) array gets its own stream, which then only moves forward."""
        self._streams, self._reopen = {0: stream}, reopen
        start = stream.tell()
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, self.dtype = read_header(stream)
        self._offset = stream.tell()
        shape = tuple(length for length in shape if length != 1)
        self.shape = shape[::-1] if fortran_order else shape
        expected = self._offset - start + math.prod(shape) * self.dtype.itemsize
        if size < expected and not self.dtype.hasobject:
            raise InputError(f"the file is truncated: it has {size} of {expected} bytes")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: slice | tuple[int, slice]) -> Any:
        if isinstance(key, tuple):
            start, stop, _ = key[1].indices(self.shape[1])
            return self._read(key[0], key[0] * self.shape[1] + start, stop - start)
        start, stop, _ = key.indices(self.shape[0])
        width = math.prod(self.shape[1:])
        return self._read(0, start * width, (stop - start) * width).reshape(stop - start, *self.shape[1:])

    def whole(self) -> Any:
        return self._read(0, 0, math.prod(self.shape))

    def _read(self, line: int, first: int, count: int) -> Any:
        if self._reopen and line not in self._streams and self.shape[0] <= MAX_CHANNELS:
            self._streams[line] = self._reopen()
        stream = self._streams.get(line, self._streams[0])
        stream.seek(self._offset + first * self.dtype.itemsize)
        return np.frombuffer(stream.read(count * self.dtype.itemsize), self.dtype, count)


def load_npy(path: Path, handles: ExitStack) -> Sheet:
    array = StoredArray(handles.enter_context(path.open("rb")), path.stat().st_size)
    if array.dtype.hasobject:
        raise InputError("it holds pickled Python objects, which are never loaded; save a plain array of numbers")
    if array.dtype.kind == "c" or len(array.shape) > 2:
        raise InputError(f"it holds {array.dtype} in the shape {array.shape}; expected one or two real dimensions")
    require_few_columns(min(array.shape) if len(array.shape) == 2 else 1)
    return Sheet(columns_of(array))


def load_npz(path: Path, handles: ExitStack) -> Sheet:
    archive, stream = handles.enter_context(zipfile.ZipFile(path)), handles.enter_context(path.open("rb"))
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    require_few_columns(len(members))
    sheet = Sheet([])
    arrays = []
    for member in members:
        name = member.filename.removesuffix(".npy")
        array = _member(archive, member, stream, handles)
        if array.dtype.hasobject:
            sheet.notes.append(f"{name} holds pickled Python objects, which are never loaded.")
        elif math.prod(array.shape) >= (MAX_COLUMNS if array.dtype.kind in "SU" else MIN_ROWS):
            arrays.append((re.sub(r"^arr_\d+$", "", name), array))
        elif array.dtype.itemsize:
            sheet.facts[name] = fact_of(array.whole())
    for label, array in arrays:
        sheet.columns += columns_of(array, label, facts=sheet.facts)
    return sheet


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, stream: IO[bytes], handles: ExitStack) -> StoredArray:
    """A member that is not compressed is read from the file itself, since zipfile reads all that it seeks past."""
    if member.compress_type != zipfile.ZIP_STORED:
        return StoredArray(
            _unpacked(archive, member, handles), member.file_size, partial(_unpacked, archive, member, handles)
        )
    stream.seek(member.header_offset + _ZIP_NAME_LENGTHS_AT)
    stream.seek(sum(struct.unpack("<HH", stream.read(4))), io.SEEK_CUR)
    return StoredArray(stream, member.file_size)


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo, handles: ExitStack) -> IO[bytes]:
    return handles.enter_context(archive.open(member))
