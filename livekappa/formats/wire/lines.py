"""Samples as text: `512,498`, the Arduino plotter's `x:512 y:498`, or Teleplot's `>x:512` and `>y:498`, a line each.

A label must be its channel's name, or a status line such as `battery:3.7` would pass for a sample.
"""

import re

import numpy as np
from numpy.typing import NDArray

from livekappa.formats.wire.codec import Codec, Run
from livekappa.formats.wire.layout import WireLayout

MAX_LINE_BYTES = 4096
NUMBER = rb"[-+]?+(?:\d{1,40}+\.?+\d{0,40}+|\.\d{1,40}+)(?:e[-+]?+\d{1,3}+)?+"
SEPARATOR = rb"(?: *+[,;\t] *+| ++)"
SEPARATORS_TO_SPACES = bytes.maketrans(b",;", b"  ")


class Lines(Codec):
    def __init__(self, layout: WireLayout, from_start: bool) -> None:
        super().__init__(layout, from_start)
        self._mid_line = not from_start  # the end of a line would parse as a wrong number
        labels = [re.escape(name.encode()) + b":" for name in layout.channels]
        any_label = b">?(?:%b)" % b"|".join(labels)
        bare = SEPARATOR.join([NUMBER] * len(labels))
        labelled = SEPARATOR.join(label + b" *+" + NUMBER for label in labels)
        teleplot = b" *+\n++".join(b">" + label + b" *+" + NUMBER for label in labels)
        flags = re.IGNORECASE | re.MULTILINE
        self._samples = re.compile(rb"^(?:[ \t]*+(?:%b|%b|%b)[ \t,;]*+\n++)++" % (bare, labelled, teleplot), flags)
        self._label = re.compile(any_label, flags)
        # A log line is a comment, someone else's label, or has a word in it. Arduino prints failed numbers as words.
        self._log = re.compile(
            rb"\n(?![ \t]*+%b)(?:#|>?[a-z]\w*+:|[^\n]*?\b(?!nan\b|inf\b|ovf\b)[a-z]{2})[^\n]*+" % any_label, flags
        )

    def encode(self, counts: NDArray) -> bytes:
        line = ",".join(["%.10g"] * counts.shape[1]) + "\r\n"
        return (line * len(counts) % tuple(counts.ravel().tolist())).encode()

    def decode(self, data: bytes) -> list[Run]:
        text = self._pending + data.replace(b"\r", b"\n")
        if self._mid_line:
            _, found, text = text.partition(b"\n")
            self._mid_line = not found
        cut = text.rfind(b"\n") + 1
        text, partial = text[:cut].lstrip(b"\n"), text[cut:]
        matches = [self._samples.match(text)]
        if not matches[0] or matches[0].end() < len(text):
            text = self._log.sub(b"", b"\n" + text)
            matches = list(self._samples.finditer(text))
        runs, position = [], 0
        for match in filter(None, matches):
            self._damaged |= bool(text[position : match.start()].strip())
            runs.append(self._run(self._numbers(match[0])))
            position = match.end()
        # The last lines may be the first channels of a Teleplot sample.
        unmatched = [line for line in text[position:].split(b"\n") if line.strip()]
        dropped = max(len(unmatched) - len(self.layout.channels) + 1, 0)
        self._damaged |= dropped > 0
        self._pending = b"\n".join([*unmatched[dropped:], partial])
        if len(partial) > MAX_LINE_BYTES:
            self._pending, self._mid_line, self._damaged = b"", True, True
        return runs

    def _numbers(self, text: bytes) -> NDArray:
        if b":" in text:
            text = self._label.sub(b" ", text)
        return np.fromstring(text.translate(SEPARATORS_TO_SPACES), sep=" ").reshape(-1, len(self.layout.channels))
