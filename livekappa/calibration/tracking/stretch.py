"""The average of one steady stretch of one channel, at one segment length."""

import math
from typing import NamedTuple

import numpy as np

from livekappa.calibration.setup import FitSettings
from livekappa.calibration.tracking.segments import RunLengths, usual_length
from livekappa.dsp.averages import Average, Averaging
from livekappa.dsp.changes import ChangeDetector
from livekappa.dsp.periodograms import Batch, Segmenter, finite_runs
from livekappa.dsp.spectrum import Resonance
from livekappa.dsp.spurs import runs
from livekappa.dsp.thinning import Thinner
from livekappa.physics.arrays import Array

SHORTEST_HORIZON_S, HORIZON_SEGMENTS = 60.0, 600  # enough for 1% at any corner frequency
THINNED_FROM_S = 0.15  # live, the histogram's samples start out spread over this long
SENTINEL_RATIO = 8  # segments this much longer than usual answer too slowly, and get a second watch on short ones


class Change(NamedTuple):
    """A change at about `sample`. The signal was surely steady before `steady_until`, and is again from `resume`."""

    steady_until: int
    sample: int
    resume: int


class Stretch:
    """Averages until the signal changes, leaving out glitches. `expected` samples will come; None means live."""

    def __init__(
        self,
        start: int,
        sample_rate_hz: float,
        length: int,
        settings: FitSettings,
        resonance: Resonance | None,
        expected: int | None,
    ) -> None:
        self.start, self.length, self.resonance = start, length, resonance
        self._segmenter = Segmenter(sample_rate_hz, length)
        self._restarts = settings.averaging == "auto"
        averaging, self.horizon_s = _averaging(settings, self._segmenter.hop / sample_rate_hz, expected is None)
        self._horizon = self.horizon_s * sample_rate_hz
        self.average = Average(self._segmenter, sample_rate_hz, averaging, self.horizon_s)
        self.thinner = Thinner(length, self._horizon, expected or round(THINNED_FROM_S * sample_rate_hz))
        self.runs = RunLengths()
        self.judged = self.dropped = 0
        self.spanned_changes: list[int] = []  # that a fixed way of averaging has carried on through
        self._detector = self._new_detector(self._segmenter, resonance)
        self._sentinel: tuple[Segmenter, ChangeDetector] | None = None
        if self._restarts and expected is None and length >= SENTINEL_RATIO * usual_length(sample_rate_hz):
            short = Segmenter(sample_rate_hz, usual_length(sample_rate_hz))
            self._sentinel = short, self._new_detector(short, None)

    @property
    def suspicious(self) -> bool:
        if self._sentinel is None:
            return self._detector.is_suspicious()
        # Segments this long take seconds to tell a glitch from a change.
        return self._detector.is_suspicious(harmless_run=0) or self._sentinel[1].is_suspicious()

    def feed(self, first_sample: int, samples: Array) -> Change | None:
        """Takes samples up to the first change that ends the stretch."""
        for start, stop in finite_runs(samples):
            self.runs.add(first_sample + start, stop - start)
            for batch in self._segmenter.batches(first_sample + start, samples[start:stop]):
                if change := self._take(batch):
                    return change
            if self._sentinel:
                segmenter, detector = self._sentinel
                for batch in segmenter.batches(first_sample + start, samples[start:stop]):
                    steady, ago = detector.judge(batch.power)
                    if ago is not None:
                        return _located(batch.first_sample + (len(steady) - 1) * segmenter.hop, segmenter.hop, ago)
        return None

    def is_false_start(self, change: Change) -> bool:
        """Whether this was only a glitch in the very first segments, or the tail of the change before."""
        return change.sample - self.start < 2 * self.length

    def hindsight(self) -> Change | None:
        """At the end of a record, a change too faint to have been declared as it happened."""
        if self.average.last_sample is None or (ago := self._detector.hindsight()) is None:
            return None
        change = _located(self.average.last_sample + 1 - self.length, self._segmenter.hop, ago)
        if not self._restarts:
            self.spanned_changes.append(change.sample)
            return None
        return change._replace(resume=min(change.resume, 2 * change.sample - change.steady_until))

    def _take(self, batch: Batch) -> Change | None:
        done, hop = 0, self._segmenter.hop
        while done < len(batch.means):
            steady, ago = self._detector.judge(batch.power[done:])
            kept = int(np.count_nonzero(steady))
            for start, stop in [(0, kept)] if kept == len(steady) else runs(steady).tolist():
                self.average.add(batch, done + start, done + stop)
                self.thinner.add(batch, done + start, done + stop)
            done += len(steady)
            self.judged += len(steady)
            self.dropped += len(steady) - kept
            if ago is not None:
                change = _located(batch.first_sample + (done - 1) * hop, hop, ago)
                if self._restarts or self.is_false_start(change):
                    return change
                self.spanned_changes = [*self.spanned_changes[-9:], change.sample]
                self._detector = self._new_detector(self._segmenter, self.resonance)
        return None

    def _new_detector(self, segmenter: Segmenter, resonance: Resonance | None) -> ChangeDetector:
        # What is slow beside the horizon is drift, which the average follows by itself.
        return ChangeDetector(segmenter.frequency_hz, max(self._horizon / segmenter.hop / 4, 4), resonance)


def _averaging(settings: FitSettings, hop_s: float, live: bool) -> tuple[Averaging, float]:
    """How to average, and over how many seconds."""
    if settings.averaging == "auto" and live:
        return "exponential", settings.averaging_s or max(SHORTEST_HORIZON_S, HORIZON_SEGMENTS * hop_s)
    if settings.averaging == "sliding" or settings.averaging == "exponential":
        return settings.averaging, settings.averaging_s or math.inf
    return "all", math.inf


def _located(last_start: int, hop: int, ago: int) -> Change:
    """A change that spoilt the last `ago` segments, of which the latest starts at `last_start`."""
    sample = last_start - (ago - 2) * hop
    # With one segment, it is the stretch's first that was spoilt, and this one is sound.
    return Change(sample - max(1, ago // 4) * hop, sample, last_start + (hop if ago > 1 else 0))
