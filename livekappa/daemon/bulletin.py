"""Decides what goes out as a channel's result, so that an old one never passes for fresh."""

import time
from collections import Counter
from collections.abc import Iterable

import msgspec

from livekappa.calibration.result import Reason, Result
from livekappa.daemon.acquisition import Acquisition

_REPEAT_FROZEN_S = 1.0
_GRACE_S = 2.0


class Bulletin:
    """Each channel's last fit. Its methods return the results to publish, stamped and numbered. For one thread."""

    def __init__(self, run: str) -> None:
        self.frozen = False
        self._run = run
        self._fits: dict[str, Result] = {}
        self._warned: dict[str, set[str]] = {}  # the codes of the reasons that were added to it
        self._stale: dict[str, tuple[int, Reason]] = {}  # the sample that a fit must reach to be fresh, and why
        self._counts: Counter[str] = Counter()
        self._repeat_at = 0.0

    def accept(self, results: Iterable[Result], acquisition: Acquisition) -> list[Result]:
        """New fits. While frozen they are dropped, unless a command had just withdrawn the one to hold."""
        issued = []
        for result in results:
            if self.frozen and result.channel in self._fits:
                continue
            acquired_at = None if result.last_sample is None else acquisition.arrival_time(result.last_sample)
            self._fits[result.channel] = fit = _changed(result, run=self._run, acquired_at=acquired_at)
            issued.append(self._issue(fit, self._warnings(fit, acquisition)))
        return issued

    def reconsider(self, acquisition: Acquisition) -> list[Result]:
        """The fits that have gone stale or into doubt since they were published, or all frozen ones once a second."""
        repeat = self.frozen and time.monotonic() >= self._repeat_at
        if repeat:
            self._repeat_at = time.monotonic() + _REPEAT_FROZEN_S
        issued = []
        for channel, fit in self._fits.items():
            warnings = self._warnings(fit, acquisition)
            if repeat or {reason.code for reason in warnings} - self._warned[channel]:
                issued.append(self._issue(fit, warnings))
        return issued

    def freeze(self) -> None:
        self.frozen, self._repeat_at = True, 0.0

    def forget(self) -> None:
        self._fits.clear()

    def _issue(self, fit: Result, warnings: list[Reason]) -> Result:
        self._counts[fit.channel] += 1
        self._warned[fit.channel] = {reason.code for reason in warnings}
        return _changed(_doubted(fit, warnings), seq=self._counts[fit.channel], frozen=self.frozen)

    def _warnings(self, fit: Result, acquisition: Acquisition) -> list[Reason]:
        warnings = [Reason("source", acquisition.doubt)] if acquisition.doubt else []
        last_sample = acquisition.next_sample - 1 if fit.last_sample is None else fit.last_sample
        if not self.frozen and (why := acquisition.problem or _why_overdue(fit, acquisition)):
            stale = Reason("stale", f"This result is out of date ({why}). Check the instrument and its cable.")
            self._stale[fit.channel] = acquisition.next_sample if acquisition.problem else last_sample + 1, stale
        # Only newer samples renew a result: not a device that has reopened, a refit with other settings, or a freeze.
        fresh_from, reason = self._stale.get(fit.channel, (0, None))
        return [*warnings, reason] if reason and last_sample < fresh_from else warnings


def _why_overdue(fit: Result, acquisition: Acquisition) -> str | None:
    """Samples may keep coming without renewing the fit, as when every segment has a gap in it."""
    if fit.last_sample is None or fit.acquired_at is None:
        return None
    rate_hz = acquisition.stream.sample_rate_hz
    patience_s = _GRACE_S + 2 * (fit.settings.interval_s + (fit.fit.segment_length or 0) / rate_hz)
    # By both clocks, since a replay may run faster or slower than real time.
    age_s = min(time.time() - fit.acquired_at, (acquisition.next_sample - fit.last_sample) / rate_hz)
    return "no usable segment has come in since" if age_s > patience_s else None


def _doubted(result: Result, reasons: list[Reason]) -> Result:
    if not reasons:
        return result
    verdict = "doubtful" if result.verdict == "good" else result.verdict
    return _changed(result, verdict=verdict, reasons=[*reasons, *result.reasons])


def _changed(result: Result, **fields: object) -> Result:
    copy = msgspec.structs.replace(result, **fields)
    copy.curves.update(result.curves)
    return copy
