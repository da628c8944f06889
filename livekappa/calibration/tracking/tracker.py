"""Follows one channel from one steady stretch to the next, in segments of the length that the fit asks for."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from livekappa.calibration.setup import FitSettings
from livekappa.calibration.tracking.segments import SEGMENTS_PER_RUN, best_length, usual_length
from livekappa.calibration.tracking.stretch import Change, Stretch
from livekappa.dsp.blocks import Block, History
from livekappa.dsp.spectrum import Resonance, Spectrum
from livekappa.dsp.thinning import Kept

AVERAGING_SETTINGS = ("averaging", "averaging_s", "segment_length")
MOST_END_SEGMENTS, MOST_END_FRACTION = 12, 0.02


class Advice(NamedTuple):
    """What the fit asks of the averaging. It holds until the next restart."""

    restarts: int
    resolution_hz: float = math.inf
    resonance: Resonance | None = None
    is_outdated: bool = False  # the average holds a fault that the signal has lost


class View(NamedTuple):
    """All that the fit needs of one channel. Later samples leave it as it is."""

    spectrum: Spectrum
    kept: Kept
    restarts: int
    steady_s: float
    horizon_s: float
    dropped_segments: int
    dropped_fraction: float
    suspicious: bool
    changes: list[int]  # samples at which the signal changed, and that the result must name


class Tracker:
    """Live, it restarts at each change. Offline it also notes the steady stretches, and returns to the longest."""

    def __init__(self, row: int, sample_rate_hz: float, settings: FitSettings, history: History, live: bool) -> None:
        self._own = slice(row, row + 1)
        self._rate_hz, self._settings, self._history, self._live = sample_rate_hz, settings, history, live
        self.advice = Advice(0)  # the fitting thread replaces this, whole
        self._restarts = self._false_starts = 0
        self._earlier: list[tuple[int, int]] = []
        self._changes: list[int] = []
        self._viewed: tuple[int, bool] | None = None
        self._position, self._end = history.span()  # offline, `_end` is where the samples now being averaged stop
        self._begin(self._position)

    @property
    def advanced(self) -> bool:
        """Whether a new view would differ from the last."""
        return self._viewed != (self._stretch.judged, self._stretch.suspicious)

    def push(self, block: Block) -> list[Change]:
        """Takes the next samples, and returns the changes that they show."""
        self._position = block.first_sample + block.samples.shape[1]
        block = Block(block.first_sample, block.samples[self._own])
        if self._live and self._settings.averaging == "auto" and self._current_advice().is_outdated:
            self._restart(block.first_sample)
            return [Change(*[block.first_sample] * 3), *self._follow([block])]
        changes = self._follow([block])
        return changes + self._redo(self._best_length()) if self._live and self._is_outgrown() else changes

    def restart(self) -> None:
        """Starts again from the next sample."""
        self._restart(self._position)

    def configure(self, settings: FitSettings) -> None:
        old, self._settings, self._viewed = self._settings, settings, None
        if any(getattr(old, name) != getattr(settings, name) for name in AVERAGING_SETTINGS):
            self._redo(self._best_length())

    def repeat(self) -> None:
        """Averages the stretch again, because the history now gives other samples for it."""
        self._redo(self._stretch.length)
        self._return_to_longest()

    def view(self) -> View:
        stretch, spectrum = self._stretch, self._stretch.average.spectrum()
        self._viewed = stretch.judged, stretch.suspicious
        # A change matters for as long as it weighs in the average.
        oldest = max(spectrum.first_sample or 0, self._position - 4 * stretch.horizon_s * self._rate_hz)
        return View(
            spectrum,
            stretch.thinner.kept(),
            self._restarts,
            (self._position - stretch.start) / self._rate_hz,
            stretch.horizon_s,
            stretch.dropped + self._false_starts,
            stretch.dropped / max(stretch.judged, 1),
            stretch.suspicious,
            sorted(self._changes + [sample for sample in stretch.spanned_changes if sample > oldest]),
        )

    def wind_up(self) -> None:
        """After the last sample, leaves the stretch to be reported averaged as an offline analysis would begin it."""
        if self._live and self._holds_stretch():
            self.advice = Advice(self._restarts)
            self._redo(self._length_for(self._position - self._stretch.start))
        self._return_to_longest()

    def refine(self) -> bool:
        """After `wind_up`, follows the advice if it calls for averaging again, and says whether it did."""
        if not self._holds_stretch() or not self._is_outgrown():
            return False
        self._redo(self._best_length())
        self._return_to_longest()
        return True

    def _return_to_longest(self) -> None:
        """The longest stretch may turn out to hold changes of its own, once it is averaged alone."""
        while not self._live:
            latest = self._stretch.start, self._position
            if change := self._stretch.hindsight():
                self._note(change)
                latest = change.resume, self._position
            if not self._earlier:
                return
            start, self._end = max([*self._earlier, latest], key=lambda ends: ends[1] - ends[0])
            left_out = start - self._earlier[0][0] + self._position - self._end
            segments = math.ceil(2 * left_out / self._stretch.length)
            # A few odd segments at either end, as from a filter that settles, are a glitch.
            is_glitch = segments <= MOST_END_SEGMENTS and left_out < MOST_END_FRACTION * (self._end - start)
            if is_glitch:
                del self._changes[-len(self._earlier) :]
            self._earlier, self._position = [], self._end
            self._restart(start)
            self._false_starts = segments * is_glitch
            self._follow(self._since(start))

    def _follow(self, blocks: Iterable[Block]) -> list[Change]:
        changes = []
        while change := self._first_change(blocks):
            leaves_enough = self._live or self._end - change.resume >= 2 * self._stretch.length
            if self._stretch.is_false_start(change) and leaves_enough:
                self._false_starts += max(1, 2 * (change.resume - self._stretch.start) // self._stretch.length)
                self._begin(change.resume, self._stretch.length)
            else:
                changes.append(change)
                self._note(change)
                self._restart(change.resume)
            blocks = self._since(change.resume)
        return changes

    def _first_change(self, blocks: Iterable[Block]) -> Change | None:
        for block in blocks:
            if change := self._stretch.feed(block.first_sample, block.samples[0]):
                return change
        return None

    def _note(self, change: Change) -> None:
        if not self._live:
            self._earlier.append((self._stretch.start, change.steady_until))
            self._changes.append(change.sample)

    def _restart(self, start: int) -> None:
        self._restarts, self._false_starts = self._restarts + 1, 0
        self._begin(start)

    def _redo(self, length: int) -> list[Change]:
        """Averages the stretch again, from as much of it as the history holds."""
        self._begin(self._stretch.start, length)
        return self._follow(self._since(self._stretch.start))

    def _begin(self, start: int, length: int | None = None) -> None:
        expected = None if self._live else self._end - start
        # Live, segments start short, so that the first result comes soon, and double as the stretch grows.
        length = length or self._length_for(usual_length(self._rate_hz) if expected is None else expected)
        self._stretch = Stretch(
            start, self._rate_hz, length, self._settings, self._resolved_resonance(length), expected
        )
        self._viewed = None

    def _since(self, start: int) -> Iterable[Block]:
        start = min(max(start, self._history.span()[0]), self._position)
        return self._history.blocks(start, self._position, self._own)

    def _holds_stretch(self) -> bool:
        return self._history.span()[0] <= self._stretch.start

    def _current_advice(self) -> Advice:
        advice = self.advice
        return advice if advice.restarts == self._restarts else Advice(self._restarts)

    def _best_length(self) -> int:
        return self._length_for(self._stretch.runs.typical)

    def _length_for(self, run_length: float) -> int:
        if self._settings.averaging_s and (self._live or self._settings.averaging != "auto"):
            run_length = min(run_length, self._settings.averaging_s * self._rate_hz)
        return self._settings.segment_length or best_length(
            self._rate_hz, run_length, self._current_advice().resolution_hz
        )

    def _is_outgrown(self) -> bool:
        """Whether other segments, or a closer watch on a resonance, would serve better."""
        stretch, best = self._stretch, self._best_length()
        starved = stretch.runs.samples > SEGMENTS_PER_RUN * stretch.length > 2 * stretch.runs.typical
        unwatched = not stretch.resonance and self._resolved_resonance(stretch.length) and self._holds_stretch()
        return best > stretch.length or (starved and best < stretch.length) or bool(unwatched)

    def _resolved_resonance(self, length: int) -> Resonance | None:
        """The advised resonance, if segments of this length are long enough to see it independently of one another."""
        resonance = self._current_advice().resonance
        return resonance if resonance and resonance.linewidth_hz * length > 2 * self._rate_hz else None
