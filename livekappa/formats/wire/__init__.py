"""The four ways in which samples cross a serial line. Each can be written as well as read, for the stand-in device."""

from livekappa.formats.wire.codec import Codec, Run
from livekappa.formats.wire.frames import Frames
from livekappa.formats.wire.layout import WireLayout
from livekappa.formats.wire.lines import Lines
from livekappa.formats.wire.packets import CobsPackets
from livekappa.formats.wire.raw import Raw

__all__ = ["Codec", "Run", "WireLayout", "codec_for"]

_CODECS: dict[str, type[Codec]] = {"frames": Frames, "cobs": CobsPackets, "lines": Lines, "raw": Raw}


def codec_for(layout: WireLayout, from_start: bool = True) -> Codec:
    """A fresh codec. `from_start` is false when the stream was already flowing, and is joined at any byte."""
    return _CODECS[layout.format](layout, from_start)
