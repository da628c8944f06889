"""The `cobs` format: numbered, self-describing packets under a CRC-32, which detect every loss. See docs/serial.md.

Consistent Overhead Byte Stuffing (Cheshire and Baker 1999) removes the zeros from a packet, so a zero ends each one.
"""

import math
import struct
import zlib
from typing import get_args

from cobs import cobs
from numpy.typing import NDArray

from livekappa.errors import InputError
from livekappa.formats.wire.codec import Codec, Run
from livekappa.formats.wire.layout import MAX_PAYLOAD_BYTES, SampleType, WireLayout

VERSION = 1
HEADER = struct.Struct("<BBBxfI")  # version, sample type, channels, a spare byte, rate in Hz, first sample's index
INDEX_AT = HEADER.size - 4
INDEX_MODULUS = 2**32
TYPE_NAMES = dict(enumerate(get_args(SampleType), start=1))
CRC_BYTES = 4
CRC_RESIDUE = 0x2144DF1C  # the CRC-32 of any message that ends in its own CRC-32
MAX_PACKET_BYTES = cobs.max_encoded_length(HEADER.size + MAX_PAYLOAD_BYTES + CRC_BYTES)
RATE_TOLERANCE = 1e-4  # allows for a rate that was typed to five figures
SAMPLES_PER_PACKET = 128  # in what `encode` writes


class CobsPackets(Codec):
    counts_losses = True

    def __init__(self, layout: WireLayout, from_start: bool) -> None:
        super().__init__(layout, from_start)
        self._next_index = 0
        self._description = b""  # the header up to the index, as last checked

    def encode(self, counts: NDArray) -> bytes:
        layout, parts = self.layout, []
        type_code = get_args(SampleType).index(layout.sample_type) + 1
        most = min(SAMPLES_PER_PACKET, MAX_PAYLOAD_BYTES // layout.sample_bytes)
        for start in range(0, len(counts), most):
            samples = counts[start : start + most].astype(layout.dtype)
            packet = HEADER.pack(VERSION, type_code, len(layout.channels), layout.sample_rate_hz, self._next_index)
            packet += samples.tobytes()
            parts += [cobs.encode(packet + zlib.crc32(packet).to_bytes(CRC_BYTES, "little")), b"\0"]
            self._next_index = (self._next_index + len(samples)) % INDEX_MODULUS
        return b"".join(parts)

    def decode(self, data: bytes) -> list[Run]:
        *stuffed_packets, tail = (self._pending + data).split(b"\0")
        self._pending = tail[-MAX_PACKET_BYTES:]
        sample_bytes = self.layout.sample_bytes
        groups: list[tuple[list[bytes], int | None]] = []
        for stuffed in stuffed_packets:
            try:
                packet = cobs.decode(stuffed)
            except cobs.DecodeError:
                continue
            if len(packet) <= HEADER.size + CRC_BYTES or zlib.crc32(packet) != CRC_RESIDUE:
                continue  # the next sound packet's index tells whether samples went with it
            if packet[:INDEX_AT] != self._description:
                self._check_description(packet)
            payload = packet[HEADER.size : -CRC_BYTES]
            if len(payload) % sample_bytes or len(payload) > MAX_PAYLOAD_BYTES:
                raise InputError(
                    f"the device sent a packet with {len(payload)} bytes of samples; "
                    f"expected a multiple of {sample_bytes}, up to {MAX_PAYLOAD_BYTES}"
                )
            index = int.from_bytes(packet[INDEX_AT : HEADER.size], "little")
            lost = (index - self._next_index) % INDEX_MODULUS if self._started else 0
            if lost or not groups:
                groups.append(([], lost if lost < INDEX_MODULUS // 2 else None))  # backwards: the device restarted
            groups[-1][0].append(payload)
            self._started, self._next_index = True, index + len(payload) // sample_bytes
        return [Run(self._unpacked(b"".join(payloads)), lost) for payloads, lost in groups]

    def _check_description(self, packet: bytes) -> None:
        version, type_code, channel_count, rate_hz, _ = HEADER.unpack_from(packet)
        layout = self.layout
        if version != VERSION:
            raise InputError(f"the device sends version {version} of the cobs format; this release reads {VERSION}")
        if type_code not in TYPE_NAMES:
            raise InputError(f"the device sends sample type {type_code}; the cobs format has 1 to {len(TYPE_NAMES)}")
        if TYPE_NAMES[type_code] != layout.sample_type:
            raise InputError(
                f"the device does not send {layout.sample_type}: set sample_type = {TYPE_NAMES[type_code]!r}"
            )
        if channel_count != len(layout.channels):
            raise InputError(f"the device sends {channel_count} channels, but `channels` names {len(layout.channels)}")
        if not math.isclose(rate_hz, layout.sample_rate_hz, rel_tol=RATE_TOLERANCE):
            self.doubt = (
                f"The device says that it samples at {rate_hz:.7g} Hz, but sample_rate_hz is "
                f"{layout.sample_rate_hz:.7g}. Correct it and restart: a wrong rate gives a wrong stiffness."
            )
        self._description = packet[:INDEX_AT]
