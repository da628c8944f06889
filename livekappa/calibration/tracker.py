"""Follows one channel: averages it while it is steady, in segments of the length that the fit asks for."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from livekappa.calibration.setup import FitSettings
from livekappa.dsp.averages import Average, Averaging
from livekappa.dsp.blocks import Block, History
from livekappa.dsp.changes import ChangeDetector
from livekappa.dsp.periodograms import Batch, Segmenter, finite_runs
from livekappa.dsp.spectrum import Resonance, Spectrum
from livekappa.dsp.spurs import runs
from livekappa.dsp.thinning import Kept, Thinner

USUAL_SEGMENT_S = 0.1
SHORTEST_SEGMENT, LONGEST_USUAL_SEGMENT, LONGEST_SEGMENT = 32, 2**15, 2**22
FEWEST_USUAL_SAMPLES = 256
SEGMENTS_PER_RUN = 4  # seven, with their overlap
SHORTEST_HORIZON_S, HORIZON_SEGMENTS = 60.0, 600  # enough for 1% at any corner frequency
SENTINEL_RATIO = 8  # segments this much longer than usual answer too slowly, and get a second watch on short ones


class Advice(NamedTuple):
    """What the fit of one steady stretch asks of the averaging."""

    stretch: int
    resolution_hz: float = math.inf
    resonance: Resonance | None = None


class Change(NamedTuple):
    steady_until: int
    sample: int
    resume: int


class View(NamedTuple):
    """All that the fit needs of one channel. Later samples leave it as it is."""

    spectrum: Spectrum
    kept: Kept
    stretch: int  # counts the restarts
    steady_s: float
    horizon_s: float
    dropped_segments: int
    dropped_fraction: float
    suspicious: bool
    changes: tuple[int, ...]  # samples at which the signal changed, and that the result must name


class Tracker:
    """Live, it restarts at each change. Offline it also notes the steady stretches, for `redo` to return to one."""

    def __init__(self, row: int, sample_rate_hz: float, settings: FitSettings, history: History, live: bool) -> None:
        self._row, self._rate_hz, self._history, self._live = row, sample_rate_hz, history, live
        self.settings = settings
        self.advice = Advice(0)  # the fitting thread replaces this, whole
        self.advanced = False
        self.stretches: list[tuple[int, int]] = []
        self.position = self.start = history.span()[0]
        self._stretch = self._dropped_before = 0
        self._changes: list[int] = []
        self._usual_length = min(
            max(_power_of_two(USUAL_SEGMENT_S * sample_rate_hz), FEWEST_USUAL_SAMPLES), LONGEST_USUAL_SEGMENT
        )
        self._begin(self._first_length(history.span()[1]))

    def push(self, block: Block) -> list[Change]:
        """Takes the next samples, and returns the changes that they show."""
        self.position = block.first_sample + block.samples.shape[1]
        changes = self._follow([block])
        if self._live and self._is_outgrown():
            changes += self.redo(self.start, self.position, self._best_length())
        return changes

    def restart(self, start: int) -> None:
        """Starts a new steady stretch."""
        self.start, self._stretch, self._dropped_before = start, self._stretch + 1, 0
        self._begin(self._first_length(self._history.span()[1]))

    def redo(self, start: int, stop: int, length: int | None = None) -> list[Change]:
        """Averages these samples again from the history."""
        self.start, self.position = start, stop
        self._begin(length or self._first_length(stop))
        return self._follow(self._history.blocks(max(start, self._history.span()[0]), stop))

    def offline_length(self) -> int:
        """The segment length with which an offline analysis of this stretch would begin."""
        return self.settings.segment_length or self._capped(
            self._usual_length, (self.position - self.start) / SEGMENTS_PER_RUN
        )

    def return_to_longest(self) -> None:
        """Offline, goes back to the longest steady stretch, which may turn out to hold changes of its own."""
        while self.stretches and not self._live:
            start, stop = max([*self.stretches, (self.start, self.position)], key=lambda ends: ends[1] - ends[0])
            self.stretches = []
            self.start, self.position, self._dropped_before = start, stop, 0
            self.redo(start, stop, self._best_length() if self._resonance else self.offline_length())

    def refine(self) -> bool:
        """At the end of a record, averages the stretch again if the advice calls for it, and says whether it did."""
        if self._history.span()[0] > self.start or not self._is_outgrown():
            return False
        self.redo(self.start, self.position, self._best_length())
        return True

    def view(self) -> View:
        self.advanced = False
        spectrum = self._average.spectrum()
        if self._live:  # a change matters for as long as it weighs in the average
            oldest = max(spectrum.first_sample or 0, self.position - 3 * self._horizon_s * self._rate_hz)
            self._changes = [sample for sample in self._changes if sample > oldest]
        return View(
            spectrum,
            self._thinner.kept(),
            self._stretch,
            (self.position - self.start) / self._rate_hz,
            self._horizon_s,
            self._dropped + self._dropped_before,
            self._dropped / max(self._judged, 1),
            self._live and (self._detector.suspicious or (self._sentinel is not None and self._sentinel[1].suspicious)),
            tuple(sorted(self._changes)),
        )

    def _begin(self, length: int) -> None:
        """Empties the average."""
        self._segmenter = Segmenter(self._rate_hz, length)
        averaging: Averaging = "all"
        self._horizon_s = math.inf
        if self.settings.averaging in ("sliding", "exponential"):
            averaging, self._horizon_s = self.settings.averaging, self.settings.averaging_s or math.inf
        elif self._live and self.settings.averaging == "auto":
            usual_s = max(SHORTEST_HORIZON_S, HORIZON_SEGMENTS * self._segmenter.hop / self._rate_hz)
            averaging, self._horizon_s = "exponential", self.settings.averaging_s or usual_s
        self._average = Average(self._segmenter, self._rate_hz, averaging, self._horizon_s)
        expected = (
            0
            if self._live
            else max(self.position, self._history.span()[1] * (self.position <= self.start)) - self.start
        )
        self._thinner = Thinner(length, self._horizon_s * self._rate_hz, expected)
        self._resonance = self._resolved_resonance(length)
        self._detector = self._new_detector(self._segmenter, self._resonance)
        self._sentinel = None
        if self._live and length >= SENTINEL_RATIO * self._usual_length:
            short = Segmenter(self._rate_hz, self._usual_length)
            self._sentinel = short, self._new_detector(short, None)
        self._judged = self._dropped = 0
        self._run_stop, self._run, self._finite, self._run_squares = -1, 0, 0, 0
        self.advanced = True

    def _new_detector(self, segmenter: Segmenter, resonance: Resonance | None) -> ChangeDetector:
        # Live, what is slow beside the horizon is drift, which the average follows by itself.
        horizon = self._horizon_s * self._rate_hz / segmenter.hop if self.settings.averaging == "auto" else math.inf
        return ChangeDetector(segmenter.frequency_hz, max(horizon / 4, 4), resonance)

    def _follow(self, blocks: Iterable[Block]) -> list[Change]:
        changes = []
        while change := self._feed(blocks):
            # A "change" in the very first segments was a glitch, or the tail of the change before.
            if change.sample - self.start < 2 * self._segmenter.length:
                self._dropped_before += max(1, (change.resume - self.start) // self._segmenter.hop)
                self.start = change.resume
                self._begin(self._segmenter.length)
            else:
                changes.append(change)
                self.stretches.append((self.start, change.steady_until))
                del self.stretches[: -1 if self._live else 0]
                self._changes += [] if self._live else [change.sample]
                self.restart(change.resume)
            blocks = self._history.blocks(max(change.resume, self._history.span()[0]), self.position)
        return changes

    def _feed(self, blocks: Iterable[Block]) -> Change | None:
        """Averages up to the first change that calls for a restart."""
        for block in blocks:
            samples = block.samples[self._row]
            for start, stop in finite_runs(samples):
                first, run = block.first_sample + start, samples[start:stop]
                self._count_run(first, len(run))
                for batch in self._segmenter.batches(first, run):
                    if change := self._take(batch):
                        return change
                for batch in self._sentinel[0].batches(first, run) if self._sentinel else ():
                    judged, ago = self._sentinel[1].judge(batch.power)  # type: ignore[index]
                    if ago is not None and self.settings.averaging == "auto":
                        return _located(batch, self._sentinel[0], len(judged), ago)  # type: ignore[index]
        return None

    def _take(self, batch: Batch) -> Change | None:
        done = 0
        while done < len(batch.means):
            steady, ago = self._detector.judge(batch.power[done:])
            for start, stop in (runs(steady) + done).tolist():
                self._average.add(batch, start, stop)
                self._thinner.add(batch, start, stop)
            done += len(steady)
            self._judged += len(steady)
            self._dropped += len(steady) - int(np.count_nonzero(steady))
            self.advanced = True
            if ago is not None:
                change = _located(batch, self._segmenter, done, ago)
                if self.settings.averaging == "auto" or change.sample - self.start < 2 * self._segmenter.length:
                    return change
                self._changes.append(change.sample)
                self._detector = self._new_detector(self._segmenter, self._resonance)
        return None

    def _count_run(self, first_sample: int, count: int) -> None:
        """Keeps the sums that give the length of the gap-free run in which a typical sample lies."""
        before = self._run if first_sample == self._run_stop else 0
        self._run, self._run_stop = before + count, first_sample + count
        self._finite += count
        self._run_squares += self._run**2 - before**2

    def _first_length(self, stop: int) -> int:
        """The segment length before anything is known of the spectrum."""
        room = self._usual_length // 4 if self._live else (stop - self.start) / SEGMENTS_PER_RUN
        return self.settings.segment_length or self._capped(self._usual_length, room)

    def _best_length(self) -> int:
        if self.settings.segment_length:
            return self.settings.segment_length
        typical_run = self._run_squares / max(self._finite, 1)
        wanted = 0.0
        if self.advice.stretch == self._stretch:
            ideal = self._rate_hz / self.advice.resolution_hz
            # A longer segment resolves more and wastes more at the record's ends; this balances the two.
            wanted = min(ideal, math.sqrt(ideal * typical_run / 6))
        return self._capped(max(self._usual_length, _power_of_two(wanted)), typical_run / SEGMENTS_PER_RUN)

    def _capped(self, length: int, room: float) -> int:
        if self.settings.averaging_s and (self._live or self.settings.averaging != "auto"):
            room = min(room, self.settings.averaging_s * self._rate_hz / SEGMENTS_PER_RUN)
        return min(length, LONGEST_SEGMENT, max(SHORTEST_SEGMENT, 2 ** int(math.log2(max(room, 1)))))

    def _is_outgrown(self) -> bool:
        """Whether other segments, or other bands for finding changes, would serve better."""
        length, best = self._segmenter.length, self._best_length()
        typical_run = self._run_squares / max(self._finite, 1)
        starved = best < length and self._finite > SEGMENTS_PER_RUN * length and typical_run < 2 * length
        watched, wanted = self._resonance, self._resolved_resonance(length)
        # Starting again would lose whatever the history has dropped.
        unwatched = wanted is not None and watched is None and self._history.span()[0] <= self.start
        return best > length or starved or unwatched

    def _resolved_resonance(self, length: int) -> Resonance | None:
        """The advised resonance, if segments of this length are long enough to see it independently of one another."""
        resonance = self.advice.resonance if self.advice.stretch == self._stretch else None
        return resonance if resonance and resonance.linewidth_hz * length > 2 * self._rate_hz else None


def _located(batch: Batch, segmenter: Segmenter, judged: int, ago: int) -> Change:
    """A change that the first `judged` segments of the batch revealed, and that began `ago` segments before their end."""
    last_start = batch.first_sample + (judged - 1) * segmenter.hop
    sample = last_start - (ago - 2) * segmenter.hop
    return Change(sample - max(1, ago // 4) * segmenter.hop, sample, last_start + (segmenter.hop if ago > 1 else 0))


def _power_of_two(value: float) -> int:
    return 2 ** round(math.log2(max(value, 1)))
