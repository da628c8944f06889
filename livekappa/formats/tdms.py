"""National Instruments' TDMS files."""

import io
import logging
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from nptdms.base_segment import RawChannelDataChunk
from nptdms.common import toc_properties
from nptdms.log import log_manager

from livekappa.formats.arrays import seconds
from livekappa.formats.columns import MIN_ROWS, TRUNCATED, Column, Joined, Rows, Sheet

_NOT_PLAIN = (
    toc_properties["kTocInterleavedData"] | toc_properties["kTocDAQmxRawData"] | toc_properties["kTocBigEndian"]
)


@dataclass(slots=True)
class _Extent:
    """One channel's values in one segment."""

    stream: IO[bytes]
    position: int
    count: int
    dtype: np.dtype[Any]
    channel: TdmsChannel

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: slice) -> Any:
        self.stream.seek(self.position + rows.start * self.dtype.itemsize)
        count = rows.stop - rows.start
        raw = np.frombuffer(self.stream.read(count * self.dtype.itemsize), self.dtype, count)
        return self.channel._scale_data(RawChannelDataChunk.channel_data(raw))


class _WithoutTrailingZeros(io.BufferedReader):
    """After a power cut, a file can end in zeros where its last writes should be."""

    def __init__(self, raw: io.FileIO) -> None:
        super().__init__(raw)
        self._size = super().seek(0, io.SEEK_END)
        tail = b""
        while self._size and not tail:
            start = super().seek(max(self._size - 2**20, 0))
            tail = super().read(self._size - start).rstrip(b"\0")
            self._size = start + len(tail)
        self.seek(0)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return super().seek(self._size + offset) if whence == io.SEEK_END else super().seek(offset, whence)

    def read(self, size: int | None = -1) -> bytes:
        left = max(self._size - self.tell(), 0)
        return super().read(left if size is None or size < 0 else min(size, left))


class Tdms:
    """An open TDMS file whose channels stream.

    npTDMS reads a whole chunk for any slice of it, though a file may be one chunk, and it scans all segments once for
    each channel of each group. So plain values are read from the places that its list of segments gives.
    """

    def __init__(self, path: Path, handles: ExitStack) -> None:
        log_manager.set_level(logging.ERROR)  # it warns of a truncated file on the console; `notes` does that here
        # Given a stream, npTDMS ignores any .tdms_index file, which a crash leaves out of date.
        stream = handles.enter_context(path.open("rb"))
        try:
            self.file = TdmsFile.open(stream)
        except ValueError:
            self.file = TdmsFile.open(handles.enter_context(_WithoutTrailingZeros(io.FileIO(path))))
        segments = self.file._reader._segments
        is_whole = (
            segments and not segments[-1].segment_incomplete and segments[-1].next_segment_pos >= path.stat().st_size
        )
        self.notes = [] if is_whole else [TRUNCATED]
        self._extents: dict[str, list[_Extent]] = defaultdict(list)
        channels = {channel.path: channel for group in self.file.groups() for channel in group.channels()}
        for segment in segments:
            if segment.toc_mask & _NOT_PLAIN or segment.num_chunks != 1:
                continue
            position, cut = segment.data_position, segment.final_chunk_lengths_override
            if cut is not None and not segment.segment_incomplete:
                continue
            for entry in (entry for entry in segment.ordered_objects if entry.has_data):
                count = entry.number_values if cut is None else cut.get(entry.path, 0)
                extent = _Extent(stream, position, count, entry.data_type.nptype, channels[entry.path])
                self._extents[entry.path].append(extent)
                position += entry.data_size

    def values(self, channel: TdmsChannel) -> Rows:
        extents = self._extents[channel.path]
        joined = Joined(extents, [extent.count for extent in extents])
        return joined if len(joined) == len(channel) else channel

    def sheet(self) -> Sheet:
        sheet = Sheet([], dict(self.file.properties), self.notes)
        for group in self.file.groups():
            for channel in (channel for channel in group.channels() if len(channel)):
                facts = group.properties | channel.properties
                if len(channel) == 1:
                    sheet.facts[channel.name] = channel[0]
                elif len(channel) >= MIN_ROWS and channel.dtype.kind == "M":
                    sheet.columns.append(Column(channel.name, seconds(channel[:]), "s", group.name))
                elif len(channel) >= MIN_ROWS and channel.dtype.kind in "iuf":
                    sheet.columns.append(Column(channel.name, self.values(channel), group=group.name, facts=facts))
        return sheet
