"""NumPy's .npy and .npz files, read a slice at a time and never unpickled."""

import math
import re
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


class StoredArray:
    """An array of one or two dimensions in .npy format.

    It is read rather than mapped, since mapped pages stay resident, and so that compressed archives stream as well.
    """

    def __init__(self, open_stream: Callable[[], IO[bytes]], size: int) -> None:
        self._open_stream = open_stream
        # Each line of a (channels, n) array has a stream of its own: an archive can only seek forward cheaply.
        self._streams = {0: (stream := open_stream())}
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, self.dtype = read_header(stream)
        self._offset = stream.tell()
        shape = tuple(length for length in shape if length != 1)
        self.shape = shape[::-1] if fortran_order else shape
        expected = self._offset + math.prod(shape) * self.dtype.itemsize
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
        if line not in self._streams:
            self._streams[line] = self._open_stream()
        self._streams[line].seek(self._offset + first * self.dtype.itemsize)
        return np.frombuffer(self._streams[line].read(count * self.dtype.itemsize), self.dtype, count)


def load_npy(path: Path, handles: ExitStack) -> Sheet:
    array = StoredArray(lambda: handles.enter_context(path.open("rb")), path.stat().st_size)
    if array.dtype.hasobject:
        raise InputError("it holds pickled Python objects, which are never loaded; save a plain array of numbers")
    if array.dtype.kind == "c" or len(array.shape) > 2:
        raise InputError(f"it holds {array.dtype} in the shape {array.shape}; expected one or two real dimensions")
    require_few_columns(min(array.shape) if len(array.shape) == 2 else 1)
    return Sheet(columns_of(array))


def load_npz(path: Path, handles: ExitStack) -> Sheet:
    archive = handles.enter_context(zipfile.ZipFile(path))
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    require_few_columns(len(members))
    sheet = Sheet([])
    arrays = {}
    for member in members:
        name = member.filename.removesuffix(".npy")
        array = StoredArray(partial(_open_member, path, member, handles), member.file_size)
        if array.dtype.hasobject:
            sheet.notes.append(f"{name} holds pickled Python objects, which are never loaded.")
        elif math.prod(array.shape) >= (MAX_COLUMNS if array.dtype.kind in "SU" else MIN_ROWS):
            arrays[re.sub(r"^arr_\d+$", "", name), name] = array
        elif array.dtype.itemsize:
            sheet.facts[name] = fact_of(array.whole())
    for (label, _), array in arrays.items():
        sheet.columns += columns_of(array, label, facts=sheet.facts)
    return sheet


def _open_member(path: Path, member: zipfile.ZipInfo, handles: ExitStack) -> IO[bytes]:
    # Members of one ZipFile share a file position, which some Python releases mishandle when seeking.
    return handles.enter_context(handles.enter_context(zipfile.ZipFile(path)).open(member))
