"""Plays samples at the rate at which an instrument would deliver them."""

import time


class Pacer:
    """A clock that starts when it is made. A speed of 1 is real time, and 0 is flat out."""

    def __init__(self, sample_rate_hz: float, speed: float) -> None:
        self._samples_per_s = sample_rate_hz * speed
        self._started = time.perf_counter()

    def wait_for(self, sample_count: int, timeout_s: float = 0.2) -> bool:
        """Sleep until `sample_count` samples since the start are due; False if the timeout came first.

        Each deadline counts from the start, so that late wake-ups do not add up.
        """
        if not self._samples_per_s:
            return True
        remaining_s = self._started + sample_count / self._samples_per_s - time.perf_counter()
        if remaining_s > 0:
            time.sleep(min(remaining_s, timeout_s))
        return remaining_s <= timeout_s
