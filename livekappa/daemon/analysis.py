"""The averager and fitter threads around the calibration pipeline."""

import math
import threading
import time
import traceback
from typing import TYPE_CHECKING

from livekappa.calibration.result import Result
from livekappa.calibration.setup import Setup
from livekappa.daemon.acquisition import Acquisition
from livekappa.daemon.outlet import Outlet
from livekappa.dsp.blocks import Block
from livekappa.dsp.ring import Ring
from livekappa.errors import InputError, unknown

if TYPE_CHECKING:
    from livekappa.calibration.pipeline import Pipeline, Snapshot

_MAX_FAILED_FITS = 10  # in a row
_LONGEST_REST_S, _WAKE_EARLY_S, _REST_SHARE_OF_RING = 0.1, 0.005, 0.002
_HARMLESS_SHARE_OF_RING = 0.1


class Analysis:
    """One thread calls `average` and another `fit`. Commands may come from a third."""

    def __init__(self, pipeline: "Pipeline", setup: Setup, ring: Ring, acquisition: Acquisition, outlet: Outlet):
        self.channels = tuple(pipeline.channels)
        self._pipeline, self._acquisition, self._outlet = pipeline, acquisition, outlet
        self._check(setup)
        self.setup = self._first_setup = setup
        self.reader = ring.reader()
        self.gaps = 0  # from falling behind
        self._averaging = threading.Lock()  # held for every call on the pipeline's averaging side
        self._publishing = threading.Lock()
        self._epoch = 0  # counts commands, so that a fit that was under way during one is not published after it
        self._offered = threading.Condition()
        self._newest: tuple[int, Snapshot] | None = None  # the epoch, and the snapshot to fit next
        self._stopped = False
        self._interval_s = self._shortest_interval()
        self._due_at = 0.0
        stream = acquisition.stream
        self._harmless_backlog = math.inf if stream.can_wait else ring.capacity * _HARMLESS_SHARE_OF_RING
        ring_s = ring.capacity / stream.sample_rate_hz
        self._longest_rest_s = 0.0 if stream.can_wait else min(_LONGEST_REST_S, ring_s * _REST_SHARE_OF_RING)

    def average(self) -> None:
        """Feed the pipeline until the ring is closed and empty, or until `stop`."""
        missed = 0
        try:
            while not self._stopped and (block := self.reader.read()):
                if (lapped := self.reader.missed - missed) > 0:
                    missed += lapped
                    self.gaps += 1
                    self._outlet.announce("gap", f"the averager fell behind, and missed {lapped} samples")
                with self._averaging:
                    self._push(block)
                self._rest()
        finally:
            self.reader.close()
            self.stop()

    def fit(self) -> None:
        """Fit and publish the newest snapshot, again and again, until `average` ends."""
        failures = 0
        while offer := self._take():
            epoch, snapshot = offer
            try:
                results = self._pipeline.fit(snapshot)
                with self._publishing:
                    if epoch == self._epoch:
                        self._outlet.publish(results, self._acquisition)
                # A review holds the interpreter, which an averager that lags needs more.
                if self.reader.backlog < self._harmless_backlog:
                    self._pipeline.review()
                failures = 0
            except Exception as error:
                # One odd spectrum should not end a day's acquisition and recording.
                failures += 1
                is_hopeless = failures >= _MAX_FAILED_FITS or isinstance(error, InputError)
                if is_hopeless and snapshot.setup is self._first_setup:  # what a command did, another can undo
                    raise
                if failures <= _MAX_FAILED_FITS:
                    where = traceback.extract_tb(error.__traceback__)[-1]
                    self._outlet.announce("error", f"a fit failed in {where.name}, line {where.lineno}: {error!r}")

    def finish(self) -> list[Result]:
        """Publish the last results, once both threads have ended."""
        results = self._pipeline.finish()
        self._outlet.publish(results, self._acquisition)
        return results

    def stop(self) -> None:
        with self._offered:
            self._stopped = True
            self._offered.notify()

    def reset(self, channel: str | None = None) -> None:
        with self._averaging:
            self._pipeline.reset(channel)
            self._start_over()

    def configure(self, setup: Setup) -> None:
        self._check(setup)
        with self._averaging:
            self._pipeline.configure(setup)
            self.setup = setup
            self._interval_s = self._shortest_interval()
            self._start_over()

    def resume(self) -> None:
        """End a freeze. What was averaged meanwhile was not thermal motion in a free trap, so it is dropped."""
        with self._averaging:
            self._pipeline.reset()
            self._start_over(unfreeze=True)

    def _check(self, setup: Setup) -> None:
        """Refuses what is wrong only for this stream."""
        for channel in setup.channels:
            if channel not in self.channels:
                raise InputError(f"[channels.{channel}]: {unknown('channel', channel, self.channels)}")
        nyquist_hz = self._acquisition.stream.sample_rate_hz / 2
        for channel in self.channels:
            if (band := setup.for_channel(channel)[1].band_hz) and band[0] >= nyquist_hz:
                raise InputError(f"band_hz = [{band[0]:g}, {band[1]:g}]: the spectrum ends at {nyquist_hz:g} Hz")

    def _push(self, block: Block) -> None:
        now = time.monotonic()
        is_due = now >= self._due_at and not self._outlet.frozen
        if is_due and self._pipeline.advanced:
            self._pipeline.snapshot()  # clears the flag: that segment has aged, so wait for the next to complete
        events = self._pipeline.push(block)
        if self._outlet.frozen:
            return
        for event in events:
            self._outlet.announce(event.kind, event.message, event.channel, event.sample)
        if events or (is_due and self._pipeline.advanced) or not self._due_at:
            # Keeps to the beat, although segments end between beats.
            self._due_at = min(max(self._due_at, now - self._interval_s / 2), now) + self._interval_s
            self._offer()

    def _rest(self) -> None:
        """Lets samples gather until just before the next refit, since a few large blocks cost far less than many."""
        rest_s = min(self._due_at - time.monotonic() - _WAKE_EARLY_S, self._longest_rest_s)
        if rest_s > 0 and not self.reader.backlog:
            time.sleep(rest_s)

    def _start_over(self, unfreeze: bool = False) -> None:
        with self._publishing:
            self._epoch += 1
            self._outlet.resume() if unfreeze else self._outlet.forget_results()
        self._due_at = time.monotonic()
        self._offer()

    def _offer(self) -> None:
        snapshot = self._pipeline.snapshot()
        with self._offered:
            self._newest = self._epoch, snapshot
            self._offered.notify()

    def _take(self) -> "tuple[int, Snapshot] | None":
        with self._offered:
            self._offered.wait_for(lambda: self._newest or self._stopped)
            offer, self._newest = self._newest, None
            return None if self._stopped else offer

    def _shortest_interval(self) -> float:
        return min(self.setup.for_channel(channel)[1].interval_s for channel in self.channels)
