"""From blocks of samples to results, with no threads or sockets: the same object live and offline.

The daemon calls `push`, `snapshot`, `reset` and `configure` from one thread, and `fit` and `review` from another.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from livekappa.calibration.methods.active import doubt_passive_results
from livekappa.calibration.methods.crosstalk import Crosstalk
from livekappa.calibration.methods.joint import with_shared_diode
from livekappa.calibration.result import Result
from livekappa.calibration.setup import Setup
from livekappa.calibration.signals import Signals
from livekappa.calibration.tracking.ledger import averaged_stretch
from livekappa.calibration.tracking.stretch import Change
from livekappa.calibration.tracking.tracker import Tracker, View
from livekappa.calibration.tracking.wiring import NO_CROSSTALK, Shares
from livekappa.dsp.blocks import Block, History
from livekappa.errors import unknown
from livekappa.physics.arrays import Array

TRACE_POINTS, TRACE_RATE_HZ = 500, 2500.0
MOST_REFINEMENTS = 8


class Event(NamedTuple):
    kind: str
    channel: str
    sample: int
    message: str


class Snapshot(NamedTuple):
    views: list[View]
    setup: Setup
    trace: Array
    crosstalk: Shares  # that was taken out of these averages


class Pipeline:
    """Calibrates every channel of a stream. `history` must already hold each block when it is pushed."""

    def __init__(
        self,
        setup: Setup,
        sample_rate_hz: float,
        channels: Sequence[str],
        history: History,
        units: Sequence[str] | None = None,
        limits: tuple[float, float] | None = None,
        live: bool = True,
    ) -> None:
        self._signals = signals = Signals(setup, sample_rate_hz, channels, units, limits, history)
        self.channels, self._rate_hz = signals.calibrated, sample_rate_hz
        self._setup = self._fitted_setup = setup
        self._fitted_crosstalk = NO_CROSSTALK
        self._trackers = [
            Tracker(signals.row(name), sample_rate_hz, setup.for_channel(name)[1], signals.history, live)
            for name in self.channels
        ]
        self._fitters = [signals.fitter(name, setup) for name in self.channels]
        self._crosstalk = Crosstalk(signals.with_crosstalk(), setup.qpd.remove_crosstalk) if setup.qpd else None
        self._trace = np.empty((len(signals.names), 0))

    @property
    def advanced(self) -> bool:
        """Whether there is anything new to fit."""
        return any(tracker.advanced for tracker in self._trackers)

    def push(self, block: Block) -> list[Event]:
        self._remove_crosstalk()
        block = self._signals.push(block)
        picked = block.samples[:, :: max(1, round(self._rate_hz / TRACE_RATE_HZ))][:, -TRACE_POINTS:]
        self._trace = np.concatenate([self._trace, picked], axis=1)[:, -TRACE_POINTS:]
        trackers = zip(self.channels, self._trackers, strict=True)
        return [self._event(name, change) for name, tracker in trackers for change in tracker.push(block)]

    def snapshot(self) -> Snapshot:
        views = [tracker.view() for tracker in self._trackers]
        return Snapshot(views, self._setup, self._trace, self._signals.crosstalk)

    def reset(self, channel: str | None = None) -> None:
        """Starts the average again from now."""
        if channel is not None and channel not in self.channels:
            raise unknown("channel", channel, self.channels)
        for name, tracker in zip(self.channels, self._trackers, strict=True):
            if channel in (None, name):
                tracker.restart()

    def configure(self, setup: Setup) -> None:
        """Applies new probes and fit settings, also to the samples that have been averaged already."""
        self._signals.check(setup)
        self._setup = setup
        for name, tracker in zip(self.channels, self._trackers, strict=True):
            tracker.configure(setup.for_channel(name)[1])

    def fit(self, snapshot: Snapshot) -> list[Result]:
        self._adopt(snapshot.setup, snapshot.crosstalk)
        results = [self._fit(number, view, final=False) for number, view in enumerate(snapshot.views)]
        return self._judged(results, snapshot, final=False)

    def review(self) -> None:
        """Redoes the slow choices of one channel that is due. It is meant for the idle time after publishing."""
        any(fitter.review() for fitter in self._fitters)

    def finish(self) -> list[Result]:
        """The last results, from a cold start and with the best segments. Offline, of the longest steady stretch."""
        for tracker in self._trackers:
            tracker.wind_up()
        results = self._refined()
        return self._refined() if self._remove_crosstalk() else results

    def _refined(self) -> list[Result]:
        self._adopt(self._setup, self._signals.crosstalk)
        results = []
        for number, tracker in enumerate(self._trackers):
            for _ in range(MOST_REFINEMENTS):
                result = self._fit(number, tracker.view(), final=True)
                if not tracker.refine():
                    break
            results.append(result)
        return self._judged(results, self.snapshot(), final=True)

    def _fit(self, number: int, view: View, final: bool) -> Result:
        result = self._fitters[number].fit(view, final)
        if advice := self._fitters[number].advice():
            self._trackers[number].advice = advice
        return result

    def _judged(self, results: list[Result], snapshot: Snapshot, final: bool) -> list[Result]:
        results = with_shared_diode([fitter.calibrator for fitter in self._fitters], results)
        doubt_passive_results(results)
        if self._crosstalk:
            starts, stops = zip(*(averaged_stretch(view.spectrum) for view in snapshot.views[:2]), strict=True)
            self._crosstalk.measure(results[:2], (max(starts), min(stops)), final)
            self._crosstalk.annotate(results[:2], snapshot.crosstalk)
        for fitter, view, result in zip(self._fitters, snapshot.views, results, strict=True):
            result.curves["trace"] = snapshot.trace[self._signals.row(result.channel)]
            self._signals.annotate(result, view.spectrum)
            fitter.judge(result, final)
        return results

    def _remove_crosstalk(self) -> bool:
        """Takes up a new estimate, if the fits have made one, and says whether they had."""
        if self._crosstalk is None or (shares := self._crosstalk.to_remove) == self._signals.crosstalk:
            return False
        self._signals.remove(shares)
        for tracker in self._trackers[:2]:
            tracker.repeat()
        return True

    def _adopt(self, setup: Setup, crosstalk: Shares) -> None:
        if setup is not self._fitted_setup or crosstalk != self._fitted_crosstalk:
            for number, name in enumerate(self.channels):
                is_remixed = number < 2 and crosstalk != self._fitted_crosstalk
                if is_remixed or setup.for_channel(name) != self._fitted_setup.for_channel(name):
                    self._fitters[number] = self._signals.fitter(name, setup)
            self._fitted_setup, self._fitted_crosstalk = setup, crosstalk

    def _event(self, channel: str, change: Change) -> Event:
        message = f"The signal changed at {change.sample / self._rate_hz:.2f} s, so the average has restarted."
        return Event("change", channel, change.sample, message)
