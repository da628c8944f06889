"""Samples as text: `512,498`, the Arduino plotter's `x:512 y:498`, or Teleplot's `>x:512` and `>y:498`, a line each.

A label must be its channel's name, or a status line such as `battery:3.7` would pass for a sample.
"""

import re
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from livekappa.formats.wire.codec import Codec, Run
from livekappa.formats.wire.layout import WireLayout

MAX_LINE_BYTES = 4096
NUMBER = rb"[-+]?+(?:\d{1,40}+\.?+\d{0,40}+|\.\d{1,40}+)(?:e[-+]?+\d{1,3}+)?+"
SEPARATOR = rb"(?: *+[,;\t] *+| ++)"
SEPARATORS_TO_SPACES = bytes.maketrans(b",;>", b"   ")
PLAIN_BYTES = b"0123456789.-+eE, \t\n"
LOOK_LIKE_COUNTS = "The device sends whole numbers, which look like counts, not volts. Set volts_per_count and restart."


class Lines(Codec):
    def __init__(self, layout: WireLayout, from_start: bool) -> None:
        super().__init__(layout, from_start)
        self._mid_line = not from_start  # the end of a line would parse as a wrong number
        self._has_unit = layout.volts_per_count is not None  # or a fraction has been seen, which must be volts
        labels = [re.escape(name.encode()) + b":" for name in layout.channels]
        any_label = b">?(?:%b)" % b"|".join(labels)
        bare = SEPARATOR.join([NUMBER] * len(labels))
        labelled = SEPARATOR.join(label + b" *+" + NUMBER for label in labels)
        teleplot = b" *+\n++".join(b">" + label + b" *+" + NUMBER for label in labels)
        flags = re.IGNORECASE | re.MULTILINE
        self._samples = re.compile(rb"^(?:[ \t]*+(?:%b|%b|%b)[ \t,;]*+\n++)++" % (bare, labelled, teleplot), flags)
        self._labels = [name.encode().lower() + b":" for name in sorted(layout.channels, key=len, reverse=True)]
        # A log line is a comment, someone else's label, or has a word in it. Arduino prints failed numbers as words.
        word = rb"(?:[^a-z\n]++|[a-z](?![a-z])|nan\b|inf\b|ovf\b)*+(?<!\d)[a-z]{2}"
        self._log = re.compile(rb"\n(?![ \t]*+%b)(?:#|>?[a-z]\w*+:|%b)[^\n]*+" % (any_label, word), flags)

    def encode(self, counts: NDArray) -> bytes:
        line = ",".join(["%.10g"] * counts.shape[1]) + "\r\n"
        return (line * len(counts) % tuple(counts.ravel().tolist())).encode()

    def decode(self, data: bytes) -> list[Run]:
        text = self._pending + data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if self._mid_line:
            _, found, text = text.partition(b"\n")
            self._mid_line = not found
        cut = text.rfind(b"\n") + 1
        text, partial = text[:cut], text[cut:]
        runs, unmatched = self._plain_runs(text) or self._matched_runs(text)
        self._pending = b"\n".join([*unmatched, partial])
        if len(partial) > MAX_LINE_BYTES:
            self._pending, self._mid_line, self._damaged = b"", True, True
        if runs and not self._has_unit:
            self._has_unit = any((run.counts != run.counts.round()).any() for run in runs)
            self.doubt = None if self._has_unit else LOOK_LIKE_COUNTS
        return runs

    def _plain_runs(self, text: bytes) -> tuple[list[Run], list[bytes]] | None:
        """The usual case, at twice the speed: nothing but sound lines of bare numbers."""
        if text.strip() and not text.translate(None, PLAIN_BYTES):
            with suppress(ValueError):
                table = np.loadtxt(text.decode().split("\n"), delimiter="," if b"," in text else None, ndmin=2)
                if table.shape[1] == len(self.layout.channels):
                    return [self._run(table)], []
        return None

    def _matched_runs(self, text: bytes) -> tuple[list[Run], list[bytes]]:
        """The runs in any text, and its last lines if they may be the first channels of a Teleplot sample."""
        text = self._log.sub(b"", b"\n" + text)
        channel_count, runs, position = len(self.layout.channels), [], 0
        for match in self._samples.finditer(text):
            self._damaged |= bool(text[position : match.start()].strip())
            runs.append(self._run(self._numbers(match[0].lower()).reshape(-1, channel_count)))
            position = match.end()
        unmatched = [line for line in text[position:].split(b"\n") if line.strip()]
        dropped = max(len(unmatched) - channel_count + 1, 0)
        self._damaged |= dropped > 0
        return runs, unmatched[dropped:]

    def _numbers(self, samples: bytes) -> NDArray:
        for label in self._labels:  # longest first, in case one ends with another
            samples = samples.replace(label, b" " * len(label))
        return np.fromstring(samples.translate(SEPARATORS_TO_SPACES), sep=" ")
