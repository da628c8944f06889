"""From blocks of samples to results, with no threads or sockets: the same object live and offline.

The daemon calls `push`, `snapshot`, `reset` and `configure` from one thread, and `fit` and `review` from another.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from livekappa.calibration.calibrator import Calibrator
from livekappa.calibration.channel_fitter import ChannelFitter
from livekappa.calibration.result import Result
from livekappa.calibration.setup import Setup
from livekappa.calibration.stretch import Change
from livekappa.calibration.tracker import Tracker, View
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
        self.channels = tuple(channels)
        self._setup = self._fitted_setup = setup
        self._rate_hz, self._units, self._limits = sample_rate_hz, units or ["V"] * len(channels), limits
        self._trackers = [
            Tracker(row, sample_rate_hz, setup.for_channel(name)[1], history, live) for row, name in enumerate(channels)
        ]
        self._fitters = [self._new_fitter(row, setup) for row in range(len(channels))]
        self._trace = np.empty((len(channels), 0))

    @property
    def advanced(self) -> bool:
        """Whether there is anything new to fit."""
        return any(tracker.advanced for tracker in self._trackers)

    def push(self, block: Block) -> list[Event]:
        picked = block.samples[:, :: max(1, round(self._rate_hz / TRACE_RATE_HZ))][:, -TRACE_POINTS:]
        self._trace = np.concatenate([self._trace, picked], axis=1)[:, -TRACE_POINTS:]
        trackers = zip(self.channels, self._trackers, strict=True)
        return [self._event(name, change) for name, tracker in trackers for change in tracker.push(block)]

    def snapshot(self) -> Snapshot:
        return Snapshot([tracker.view() for tracker in self._trackers], self._setup, self._trace)

    def reset(self, channel: str | None = None) -> None:
        """Starts the average again from now."""
        if channel is not None and channel not in self.channels:
            raise unknown("channel", channel, self.channels)
        for name, tracker in zip(self.channels, self._trackers, strict=True):
            if channel in (None, name):
                tracker.restart()

    def configure(self, setup: Setup) -> None:
        """Applies new settings, also to the samples that have been averaged already."""
        self._setup = setup
        for name, tracker in zip(self.channels, self._trackers, strict=True):
            tracker.configure(setup.for_channel(name)[1])

    def fit(self, snapshot: Snapshot) -> list[Result]:
        self._adopt(snapshot.setup)
        return [self._fit(row, view, snapshot.trace, final=False) for row, view in enumerate(snapshot.views)]

    def review(self) -> None:
        """Redoes the slow choices of one channel that is due. It is meant for the idle time after publishing."""
        any(fitter.review() for fitter in self._fitters)

    def finish(self) -> list[Result]:
        """The last results, from a cold start and with the best segments. Offline, of the longest steady stretch."""
        self._adopt(self._setup)
        results = []
        for row, tracker in enumerate(self._trackers):
            tracker.wind_up()
            for _ in range(MOST_REFINEMENTS):
                result = self._fit(row, tracker.view(), self._trace, final=True)
                if not tracker.refine():
                    break
            results.append(result)
        return results

    def _fit(self, row: int, view: View, trace: Array, final: bool) -> Result:
        result = self._fitters[row].fit(view, final)
        result.curves["trace"] = trace[row]
        if advice := self._fitters[row].advice():
            self._trackers[row].advice = advice
        return result

    def _adopt(self, setup: Setup) -> None:
        if setup is not self._fitted_setup:
            for row, name in enumerate(self.channels):
                if setup.for_channel(name) != self._fitted_setup.for_channel(name):
                    self._fitters[row] = self._new_fitter(row, setup)
            self._fitted_setup = setup

    def _new_fitter(self, row: int, setup: Setup) -> ChannelFitter:
        probe, settings = setup.for_channel(self.channels[row])
        keywords = msgspec.structs.asdict(settings)
        calibrator = Calibrator(probe, signal_unit=self._units[row], channel=self.channels[row], **keywords)
        return ChannelFitter(calibrator, self._limits)

    def _event(self, channel: str, change: Change) -> Event:
        message = f"The signal changed at {change.sample / self._rate_hz:.2f} s, so the average has restarted."
        return Event("change", channel, change.sample, message)
