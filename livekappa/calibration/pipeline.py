"""From blocks of samples to results, with no threads or sockets: the same object live and offline.

The daemon calls `push`, `snapshot`, `reset` and `configure` from one thread, and `fit` and `review` from another.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from livekappa.calibration import reasons
from livekappa.calibration.calibrator import Calibrator, conclude
from livekappa.calibration.histogram import Inspection, inspect
from livekappa.calibration.result import Result
from livekappa.calibration.setup import Setup
from livekappa.calibration.tracker import Advice, Change, Tracker, View
from livekappa.dsp.blocks import Block, History
from livekappa.errors import unknown
from livekappa.physics.arrays import Array

TRACE_POINTS = 500
INSPECTION_INTERVAL_S = 1.0
YOUNG_SEGMENTS, LONGEST_SETTLING_S = 12, 120.0
MANY_GLITCHES = 0.3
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


class ChannelFitter:
    """Turns one channel's views into results."""

    def __init__(self, calibrator: Calibrator, limits: tuple[float, float] | None) -> None:
        self.calibrator, self._limits = calibrator, limits
        self.view: View | None = None
        self._inspection, self._inspected_s = Inspection([], {}), -math.inf

    def fit(self, view: View, final: bool = False) -> Result:
        if final or (self.view and view.stretch != self.view.stretch):
            self.calibrator.reset()
            self._inspected_s = -math.inf
        self.view = view
        result = self.calibrator.fit(view.spectrum)
        if not 0 <= view.steady_s - self._inspected_s < min(INSPECTION_INTERVAL_S, view.steady_s / 2):
            self._inspect(view, result)
        result.curves.update(self._inspection.curves)
        result.fit = msgspec.structs.replace(result.fit, dropped_segments=view.dropped_segments)
        found = self._inspection.reasons.copy()
        if reasons.FLAT_SIGNAL in found:
            result.reasons, result.values = [], {}
        if view.dropped_fraction > MANY_GLITCHES and view.dropped_segments > 5:
            found.append(reasons.many_glitches(view.dropped_fraction))
        if view.suspicious and not final and reasons.CHANGING not in result.reasons:
            found.append(reasons.CHANGING)
        if view.changes:
            found.append(_changed(view, result))
        # A young average may not show yet what is there.
        young = not final and view.spectrum.averages < YOUNG_SEGMENTS and reasons.FLAT_SIGNAL not in found
        conclude(result, not final and view.steady_s < LONGEST_SETTLING_S, found)
        if young and result.verdict == "invalid" and view.steady_s < 1:
            result.verdict = "settling"
        if result.seconds_to_target and not _is_within_reach(result, view):
            result.seconds_to_target = None
        return result

    def advice(self) -> Advice | None:
        plan = self.calibrator.plan
        return Advice(self.view.stretch, plan.wanted_resolution_hz, plan.resonance) if plan and self.view else None

    def _inspect(self, view: View, result: Result) -> None:
        plan, independent = self.calibrator.plan, None
        if plan and result.values:
            # How many independent values a second gives to a fourth moment: 1/∫ρ⁴dt.
            corner = result.values.get("corner_frequency")
            per_second = 4 * math.pi * corner.value if corner else _lever_rate(result)
            independent = per_second * min(view.steady_s, view.horizon_s)
        self._inspection = inspect(view.kept, self._limits, independent, plan.foreign_fraction if plan else 0.0)
        self._inspected_s = view.steady_s


def _lever_rate(result: Result) -> float:
    resonance_hz, quality = result.values["resonance_frequency"].value, result.values["quality_factor"].value
    return min(16 * resonance_hz / quality, 4 * math.pi * resonance_hz * min(quality, 1))


def _changed(view: View, result: Result) -> reasons.Reason:
    rate_hz, first, last = result.sample_rate_hz, result.first_sample, result.last_sample
    assert rate_hz
    restarted = result.settings.averaging == "auto" and first is not None and last is not None
    return reasons.changed(
        [sample / rate_hz for sample in view.changes], (first / rate_hz, last / rate_hz) if restarted else None
    )


def _is_within_reach(result: Result, view: View) -> bool:
    """Whether the average can still grow enough. One that forgets exponentially is worth twice its time constant."""
    assert result.seconds_to_target and result.fit.segment_length and result.sample_rate_hz
    averaged_s = result.fit.averages * result.fit.segment_length / 2 / result.sample_rate_hz
    return averaged_s + result.seconds_to_target < view.horizon_s * (1 if result.settings.averaging == "sliding" else 2)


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
        self.channels, self.setup = tuple(channels), setup
        self._rate_hz, self._history, self._limits, self._live = sample_rate_hz, history, limits, live
        self._units = units or ["V"] * len(channels)
        self._trackers = [
            Tracker(row, sample_rate_hz, setup.for_channel(name)[1], history, live) for row, name in enumerate(channels)
        ]
        self._fitted_setup = setup
        self._fitters = [self._new_fitter(row, setup) for row in range(len(channels))]
        self._trace = np.empty((len(channels), 0))

    @property
    def advanced(self) -> bool:
        """Whether there is anything new to fit."""
        return any(tracker.advanced for tracker in self._trackers)

    def push(self, block: Block) -> list[Event]:
        # Some 5000 points a second, which keeps most of them independent.
        picked = block.samples[:, :: max(1, round(self._rate_hz / 5000))][:, -TRACE_POINTS:]
        self._trace = np.concatenate(
            [self._trace[:, max(0, self._trace.shape[1] + picked.shape[1] - TRACE_POINTS) :], picked], axis=1
        )
        trackers = zip(self.channels, self._trackers, strict=True)
        return [self._event(name, change) for name, tracker in trackers for change in tracker.push(block)]

    def snapshot(self) -> Snapshot:
        return Snapshot([tracker.view() for tracker in self._trackers], self.setup, self._trace)

    def reset(self, channel: str | None = None) -> None:
        """Starts the average again from now."""
        if channel is not None and channel not in self.channels:
            raise unknown("channel", channel, self.channels)
        for name, tracker in zip(self.channels, self._trackers, strict=True):
            if channel in (None, name):
                tracker.restart(tracker.position)

    def configure(self, setup: Setup) -> None:
        """Applies new settings to the samples that have been averaged already, as far as the history holds them."""
        self.setup = setup
        for name, tracker in zip(self.channels, self._trackers, strict=True):
            old, tracker.settings = tracker.settings, setup.for_channel(name)[1]
            tracker.advanced = True
            if any(
                getattr(old, key) != getattr(tracker.settings, key)
                for key in ("averaging", "averaging_s", "segment_length")
            ):
                tracker.redo(tracker.start, tracker.position)

    def fit(self, snapshot: Snapshot, final: bool = False) -> list[Result]:
        if snapshot.setup is not self._fitted_setup:
            for row, name in enumerate(self.channels):
                if snapshot.setup.for_channel(name) != self._fitted_setup.for_channel(name):
                    self._fitters[row] = self._new_fitter(row, snapshot.setup)
            self._fitted_setup = snapshot.setup
        results = [self._fit_one(row, view, final) for row, view in enumerate(snapshot.views)]
        for result, trace in zip(results, snapshot.trace, strict=True):
            result.curves["trace"] = trace
        return results

    def review(self) -> None:
        """Redoes the slow choices of one channel that is due. It is meant for the idle time after publishing."""
        for fitter in self._fitters:
            if fitter.view and fitter.calibrator.plan and fitter.calibrator.is_due(fitter.view.spectrum):
                fitter.calibrator.survey(fitter.view.spectrum)
                return

    def finish(self) -> list[Result]:
        """The last results, from a cold start and with the best segments. Offline, of the longest steady stretch."""
        results = []
        for row, tracker in enumerate(self._trackers):
            if self._live and self._history.span()[0] <= tracker.start:  # so that it ends as `analyze` would
                tracker.advice = Advice(-1)
                tracker.redo(tracker.start, tracker.position, tracker.offline_length())
            for _ in range(MOST_REFINEMENTS):
                tracker.return_to_longest()
                result = self._fit_one(row, tracker.view(), final=True)
                if not tracker.refine():
                    break
            result.curves["trace"] = self._trace[row]
            results.append(result)
        return results

    def _fit_one(self, row: int, view: View, final: bool) -> Result:
        result = self._fitters[row].fit(view, final)
        if advice := self._fitters[row].advice():
            self._trackers[row].advice = advice
        return result

    def _new_fitter(self, row: int, setup: Setup) -> ChannelFitter:
        probe, settings = setup.for_channel(self.channels[row])
        keywords = msgspec.structs.asdict(settings)
        return ChannelFitter(
            Calibrator(probe, signal_unit=self._units[row], channel=self.channels[row], **keywords), self._limits
        )

    def _event(self, channel: str, change: Change) -> Event:
        message = f"The signal changed at {change.sample / self._rate_hz:.2f} s, so the average has restarted."
        return Event("change", channel, change.sample, message)
