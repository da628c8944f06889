"""From a source into the ring: numbers the samples, counts what is lost, and reopens a device that fails."""

import threading
import time
from bisect import bisect_right
from collections import deque
from contextlib import suppress
from operator import itemgetter

import numpy as np

from livekappa.daemon.messages import Announce, SourceState
from livekappa.drivers.source import DeviceLost, Reading, Source, Stream
from livekappa.dsp.blocks import Block
from livekappa.dsp.ring import Ring
from livekappa.errors import InputError
from livekappa.physics.arrays import Array
from livekappa.settings import MAX_CHANNELS, SampleRate, checked

SILENT_AFTER_S = 1.5

_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.1, 2.0
_ARRIVALS_KEPT = 4096


class StreamChanged(DeviceLost):
    """A device came back with another rate or other channels, so its samples cannot continue the stream."""


class Acquisition:
    """An open source. One thread calls `run`; any thread may read the counts and the state."""

    def __init__(self, source: Source, announce: Announce) -> None:
        self._source = source
        self._announce = announce
        self.stream = _open_first(source)
        self.samples = self.lost_samples = self.gaps = 0
        self.next_sample = 0
        self.doubt: str | None = None
        self._failure: str | None = None
        self._ended_at: float | None = None
        self._retry_s = _FIRST_RETRY_S
        self._streaming = self._writing = self._ends_in_nan = False
        self._missing: int | None = 0  # before the next samples; None if only the clock can tell
        self._read_at = self._heard_at = time.perf_counter()  # of any sample, and of one that was a number
        self._arrivals: deque[tuple[int, float]] = deque(maxlen=_ARRIVALS_KEPT)  # a block's end, and Unix time

    @property
    def is_silent(self) -> bool:
        patience_s = max(SILENT_AFTER_S, 3 / self.stream.sample_rate_hz)
        now = self._ended_at or time.perf_counter()  # on Windows, `monotonic` ticks only every 16 ms
        return not (self._writing or self._failure) and now - self._heard_at > patience_s

    @property
    def state(self) -> SourceState:
        if self._failure:
            return "reconnecting"
        return "streaming" if self._streaming and not self.is_silent else "waiting"

    @property
    def problem(self) -> str | None:
        """Why no samples are coming."""
        if self.is_silent:
            return "the source sends only NaN" if self._read_at > self._heard_at else "the source is silent"
        return self._failure

    def arrival_time(self, sample: int) -> float:
        """The Unix time at which a sample arrived. For one from long ago, an estimate from the rate."""
        arrivals = self._arrivals.copy()
        end, arrived = arrivals[min(bisect_right(arrivals, sample, key=itemgetter(0)), len(arrivals) - 1)]
        if len(arrivals) == _ARRIVALS_KEPT and end == arrivals[0][0]:
            return arrived - (end - sample) / self.stream.sample_rate_hz
        return arrived

    def run(self, ring: Ring, halt: threading.Event) -> bool:
        """Fill the ring until told to halt, or until the source ends, which returns True."""
        while not halt.is_set():
            try:
                if (reading := self._source.read()) is None:
                    return True
                self._accept(reading, ring)
            except DeviceLost as error:
                self._reopen(str(error), halt)
        return False

    def end(self) -> None:
        """Stop the clock of silence: the last results of a run that has ended well are not stale."""
        self._ended_at = time.perf_counter()

    def _accept(self, reading: Reading, ring: Ring) -> None:
        now, arrived = time.perf_counter(), time.time()
        samples = np.atleast_2d(reading.samples)
        count = samples.shape[1]
        self.doubt = reading.doubt
        if reading.lost != 0:
            self._open_gap(reading.lost, reading.notice)
        elif reading.notice:
            self._announce("notice", reading.notice, sample=self.next_sample)
        if not count:
            return
        if samples.shape != (len(self.stream.channels), count):
            raise ValueError(f"the driver gave samples shaped {samples.shape} for {len(self.stream.channels)} channels")
        if self._missing is None:
            self._missing = max(round((now - self._read_at) * self.stream.sample_rate_hz) - count, 1)
            self.lost_samples += self._missing
        first_sample, self._missing = self.next_sample + self._missing, 0
        self._read_at, self._retry_s = now, _FIRST_RETRY_S
        has_numbers = self._count(samples, first_sample)
        self.next_sample = first_sample + count
        self._arrivals.append((self.next_sample, arrived))
        # Time spent waiting for the ring's readers is no silence of the source.
        self._writing = has_numbers
        ring.write(Block(first_sample, samples), wait=self.stream.can_wait)
        if has_numbers:
            self._heard_at, self._streaming, self._writing = time.perf_counter(), True, False

    def _open_gap(self, length: int | None, why: str | None) -> None:
        if self._missing == 0:  # losses with no sample between them are one gap
            self.gaps += 1
        if self._missing is not None and length is None:
            self.lost_samples -= self._missing  # the clock will time the whole gap
            self._missing = None
        elif self._missing is not None and length is not None:
            self.lost_samples += int(length)
            self._missing += int(length)
        self._announce("gap", why or f"{length or 'some'} samples were lost", sample=self.next_sample)

    def _count(self, samples: Array, first_sample: int) -> bool:
        """Count the samples, those with NaN in any channel as lost. Returns whether any value was a number."""
        finite = np.isfinite(samples)
        if finite.all():
            self.samples += samples.shape[1]
            self._ends_in_nan = False
            return True
        bad = ~np.logical_and.reduce(finite)
        starts = np.flatnonzero(bad & ~np.concatenate([[self._ends_in_nan], bad[:-1]]))
        self._ends_in_nan = bool(bad[-1])
        self.samples += int(np.count_nonzero(~bad))
        self.lost_samples += int(np.count_nonzero(bad))
        self.gaps += starts.size
        if starts.size:
            self._announce("gap", "the source sent NaN or infinite samples", sample=first_sample + int(starts[0]))
        return bool(finite.any())

    def _reopen(self, why: str, halt: threading.Event) -> None:
        self._failure, self._streaming = why or "the device was lost", False
        self._open_gap(None, self._failure)
        self._announce("reconnect", "reopening the source")
        while True:
            with suppress(DeviceLost):
                self._source.close()
            if halt.wait(self._retry_s):
                return
            self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)
            try:
                stream = self._source.open()
                break
            except (DeviceLost, InputError) as error:  # settings that worked once are wrong only while it is away
                if str(error) not in ("", self._failure):
                    self._failure = str(error)
                    self._announce("reconnect", self._failure)
        if _shape(stream) != _shape(self.stream):
            raise StreamChanged(f"the source came back with {_shape(stream)}, but began with {_shape(self.stream)}")
        self._heard_at, self._failure = time.perf_counter(), None
        self._announce("reconnect", "the source is open again")


def _open_first(source: Source) -> Stream:
    try:
        stream = source.open()
    except DeviceLost as error:
        # A device that has never been there is more often mistyped than unplugged, and waiting would hide that.
        raise InputError(str(error)) from None
    checked("sample_rate_hz", stream.sample_rate_hz, SampleRate)
    if not 1 <= len(stream.channels) <= MAX_CHANNELS:
        raise InputError(f"the source has {len(stream.channels)} channels; the daemon takes 1 to {MAX_CHANNELS}")
    if len(set(stream.channels)) < len(stream.channels):
        raise InputError(f"two channels have the same name: {', '.join(stream.channels)}")
    return stream


def _shape(stream: Stream) -> str:
    return f"{', '.join(stream.channels)} at {stream.sample_rate_hz:.10g} Hz"
