"""Checks a serial device's configured sample rate against the host's clock, because a wrong rate is a wrong stiffness.

Samples reach us late by a delay that varies but is never negative. So the rate is measured between the least delayed
arrivals near each end of the last few seconds, which a busy host does not disturb.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

TOLERANCE = 0.005  # half of the 1% that a calibration aims for
LEAST_SPAN_S = 2.0
MOST_SPAN_S = 10.0
JITTER_S = 0.02  # how well the least delay is known: one read, plus one USB transfer
JUDGE_EVERY_S = 0.25
UNCHECKED = "The sample rate is still being checked against this computer's clock. Wait a few seconds."


class Arrival(NamedTuple):
    time_s: float
    samples: int  # in all, by then


class RateCheck:
    """`doubt` is None only once the samples have been seen to arrive at the configured rate."""

    def __init__(self, sample_rate_hz: float) -> None:
        self.doubt: str | None = UNCHECKED
        self._rate_hz = sample_rate_hz
        self._arrivals: deque[Arrival] = deque()
        self._samples = 0
        self._judged_at_s = -float("inf")

    def add(self, time_s: float, samples: int) -> None:
        """Count samples that have just arrived, or that are known to have been lost."""
        self._samples += samples
        self._arrivals.append(Arrival(time_s, self._samples))
        while time_s - self._arrivals[0].time_s > MOST_SPAN_S:
            self._arrivals.popleft()
        if self._span_s >= LEAST_SPAN_S and time_s - self._judged_at_s >= JUDGE_EVERY_S:
            self._judged_at_s = time_s
            self._judge()

    def restart(self) -> None:
        """Measure afresh after a pause. The last judgement stands meanwhile."""
        self._arrivals.clear()

    def skip(self) -> None:
        """Note a loss of unknown size. Frequent ones count against the rate, or it would never be judged."""
        if self._span_s >= LEAST_SPAN_S:
            self.restart()

    @property
    def _span_s(self) -> float:
        return self._arrivals[-1].time_s - self._arrivals[0].time_s if self._arrivals else 0.0

    def _judge(self) -> None:
        rough_hz, _ = self._measure(self._rate_hz)
        measured_hz, elapsed_s = self._measure(rough_hz)
        error = abs(measured_hz / self._rate_hz - 1)
        if error <= TOLERANCE:
            self.doubt = None
        elif error > TOLERANCE + JITTER_S / elapsed_s:
            self.doubt = (
                f"Samples arrive at about {float(f'{measured_hz:.3g}'):.10g} Hz, but sample_rate_hz is "
                f"{self._rate_hz:.7g}. Correct it, or raise baud if the line is too slow: "
                "a wrong rate gives a wrong stiffness."
            )

    def _measure(self, assumed_hz: float) -> tuple[float, float]:
        """The rate, and the time that it was measured over. Telling which arrivals were prompt takes a guess at it."""
        times_s, samples = map(np.array, zip(*self._arrivals, strict=True))
        delays_s = times_s - samples / assumed_hz
        quarter_s = self._span_s / 4
        early = np.where(times_s <= times_s[0] + quarter_s, delays_s, np.inf).argmin()
        late = np.where(times_s >= times_s[-1] - quarter_s, delays_s, np.inf).argmin()
        elapsed_s = times_s[late] - times_s[early]
        return (samples[late] - samples[early]) / elapsed_s, elapsed_s
