"""Tells glitches and lasting changes from steady noise, by each segment's power in a dozen bands."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from livekappa.dsp.spectrum import Resonance, hann_covariance, variance_per_bin
from livekappa.physics.arrays import Array

Indices = NDArray[np.int64]

# Thresholds, in standard deviations. Thousands of comparisons are made each second, hence their height.
GLITCH = 6.0
CHANGE = 5.2
SUSPICION = 3.8
HINDSIGHT = 3.9  # one look at a finished record makes far fewer comparisons
# No single band may carry a finding, or every passing rumble would restart the average.
SUPPORT = 1.6
# Added to the noise of each comparison, so that a change in power of less than about 8% passes as drift.
TOLERATED_DRIFT = 0.015
LONGEST_GLITCH_SEGMENTS = 4  # one bad sample spoils two segments
SHORTEST_WINDOW_SEGMENTS = 4
REMEMBERED_SEGMENTS = 4096
TINY = 1e-150  # stands in for the power of a stuck signal
LOWEST_BIN = 3
SPUR_CAP = 8.0  # times a band's geometric mean; noise passes it in 1% of bins
FEWEST_FOR_CAP = 16  # bins

_ONE_SEGMENT = variance_per_bin(hann_covariance(1, 0))
_OVERLAP_INFLATION = variance_per_bin(hann_covariance(1, 1)) / _ONE_SEGMENT
_ACCEPTED, _GLITCH_RUN, _SUSPECT_UNTIL = range(3)


class Judgement(NamedTuple):
    """`steady` says which segments to average. It ends early at a change, which began `changed_ago` segments before."""

    steady: NDArray[np.bool_]
    changed_ago: int | None


class ChangeDetector:
    """Compares each segment, and ever longer windows of the latest, with those before."""

    def __init__(self, frequency_hz: Array, longest_window: float, resonance: Resonance | None = None) -> None:
        """`longest_window` counts segments. A `resonance` gets bands of its own."""
        self._bands = _bands(frequency_hz, resonance)
        self._longest_window = int(min(longest_window, REMEMBERED_SEGMENTS // 4))
        # Running sums over the accepted segments, of each band's power and of its variance, in a ring.
        self._sums = np.zeros((REMEMBERED_SEGMENTS, 2, len(self._bands)))
        self._counts = np.zeros(3, dtype=np.int64)

    def is_suspicious(self, harmless_run: int = 2) -> bool:
        """Whether the latest segments hint at a change. A run of so many odd ones is still taken for a glitch."""
        accepted, glitch_run, suspect_until = self._counts.tolist()
        return glitch_run > harmless_run or accepted < suspect_until

    def judge(self, power: Array) -> Judgement:
        steady = np.zeros(len(power), dtype=bool)
        levels = np.empty((len(power), 2, len(self._bands)))
        _band_levels(power, power.view(np.int64), self._bands, levels)
        judged, window = _judge(levels, self._sums, self._counts, self._longest_window, steady)
        if not window:
            return Judgement(steady, None)
        return Judgement(steady[:judged], self._locate(window) if window > 0 else -window)

    def hindsight(self) -> int | None:
        """How many segments ago the signal changed, if one last look at all of them shows that it did."""
        end = int(self._counts[_ACCEPTED])
        longest = min(end - SHORTEST_WINDOW_SEGMENTS, self._longest_window)
        if longest < SHORTEST_WINDOW_SEGMENTS:
            return None
        windows = np.unique(np.linspace(SHORTEST_WINDOW_SEGMENTS, longest, 24).astype(int)).tolist()
        score, window = max((abs(_contrast(self._sums, end, window)), window) for window in windows)
        return window if score > HINDSIGHT else None

    def _locate(self, window: int) -> int:
        """How many segments ago the change most likely began."""
        end = int(self._counts[_ACCEPTED])
        start = max(0, end - 4 * window + 1)
        sums = self._sums[np.arange(start, end + 1) % REMEMBERED_SEGMENTS]
        before = np.arange(1, end - start)[:, np.newaxis]
        after = end - start - before
        contrast = np.log(
            ((sums[-1, 0] - sums[1:-1, 0]) / after + TINY) / ((sums[1:-1, 0] - sums[0, 0]) / before + TINY)
        )
        evidence = (contrast**2 * before * after / (sums[-1, 1] - sums[0, 1])).sum(axis=1)
        return int(after[evidence.argmax(), 0])


def _bands(frequency_hz: Array, resonance: Resonance | None) -> Indices:
    """Start and stop bins, ordered so that what changes together is adjacent."""
    top = len(frequency_hz) - 1
    octaves = LOWEST_BIN * 2 ** np.arange(1, 30)
    edges = np.array([LOWEST_BIN, *octaves[octaves < top / 1.3], top])
    bands = np.column_stack([edges[:-1], edges[1:]])
    if resonance is None:
        return bands
    centre, width = np.array(resonance) / frequency_hz[1]
    edges = np.unique(np.clip(np.round(centre + max(width, 3) * np.array([-9, -3, -1, 0, 1, 3, 9])), LOWEST_BIN, top))
    close = np.column_stack([edges[:-1], edges[1:]]).astype(np.int64)
    apart = (bands[:, 1] <= edges[0]) | (bands[:, 0] >= edges[-1]) | (np.diff(bands)[:, 0] > 8 * np.ptp(edges))
    return np.vstack([close[np.argsort(np.abs(close.mean(axis=1) - centre))], bands[apart]])


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _band_levels(power: Array, bits: Indices, bands: Indices, levels: Array) -> None:
    """Each band's power, with spurs capped, and the variance that noise of this shape gives it."""
    for row in range(len(power)):
        for band in range(len(bands)):
            values, patterns = power[row, bands[band, 0] : bands[band, 1]], bits[row, bands[band, 0] : bands[band, 1]]
            count = len(values)
            # The top bits of a float are its base-2 logarithm to within 0.09, and cost nothing to get.
            # Only the band's start sets the cap: beyond an anti-alias filter its end is leakage, which moves as one.
            top_bits, sampled = 0, min(count, max(count // 4, FEWEST_FOR_CAP))
            for k in range(sampled):
                top_bits += patterns[k] >> 44
            unit = math.exp(math.log(2) * min(1023 - top_bits / (256 * sampled), 1000.0))
            total, squares, capped = 0.0, 0.0, 0.0
            for k in range(count):
                value = values[k] * unit
                capped += SPUR_CAP * (value > SPUR_CAP)  # a branch here would keep the loop from vectorising
                value = min(value, SPUR_CAP)
                total += value
                squares += value * value
            levels[row, 0, band] = total / unit
            # Exponential noise has a mean square of twice its variance. The last factor allows for few bins.
            spread = max((squares + 1e-9) / (2 * total * total + 1e-9), 1 / count)
            # What is capped moves with the cap, a geometric mean, in which each bin has a variance of π²/6.
            spread += (capped / (total + 1e-9)) ** 2 * 1.64 / sampled
            levels[row, 1, band] = _ONE_SEGMENT * spread * (1 + 1 / count)


@njit(nogil=True, cache=True, error_model="numpy")
def _judge(
    levels: Array, sums: Array, counts: Indices, longest_window: int, steady: NDArray[np.bool_]
) -> tuple[int, int]:
    """The number of segments judged, and 0 or the length of the window that changed: negative if it is exact."""
    for row in range(len(levels)):
        end = counts[_ACCEPTED] + 1
        for band in range(levels.shape[2]):
            for moment in range(2):
                previous = sums[(end - 1) % REMEMBERED_SEGMENTS, moment, band]
                sums[end % REMEMBERED_SEGMENTS, moment, band] = previous + levels[row, moment, band]
        window = 1
        while window < end and (window == 1 or window <= longest_window):
            # A long window moves little with each segment, so it is looked at less often.
            score = _contrast(sums, end, window) if end % max(1, window // 8) == 0 else 0.0
            if window == 1 and abs(score) > GLITCH:
                counts[_GLITCH_RUN] += 1
                if score < 0 and end <= 3:  # the glitch was in the very first segments
                    return row + 1, -1
                if counts[_GLITCH_RUN] > LONGEST_GLITCH_SEGMENTS:
                    return row + 1, -counts[_GLITCH_RUN]
                break
            if window > 1 and abs(score) > CHANGE:
                counts[_ACCEPTED] = end
                return row + 1, window
            if window > 1 and abs(score) > SUSPICION:
                counts[_SUSPECT_UNTIL] = max(counts[_SUSPECT_UNTIL], end + window // 2)
            window = max(window + window // 3, SHORTEST_WINDOW_SEGMENTS)
        else:
            counts[_ACCEPTED], counts[_GLITCH_RUN], steady[row] = end, 0, True
    return len(levels), 0


@njit(nogil=True, cache=True, error_model="numpy")
def _contrast(sums: Array, end: int, window: int) -> float:
    """The most significant rise or fall in the last `window` segments, over the first few bands or the last few."""
    before = min(end - window, max(64, 7 * window), REMEMBERED_SEGMENTS - 1 - window)
    last, split = sums[end % REMEMBERED_SEGMENTS], sums[(end - window) % REMEMBERED_SEGMENTS]
    first = sums[(end - window - before) % REMEMBERED_SEGMENTS]
    bands = sums.shape[2]
    scale = _OVERLAP_INFLATION / (window * before)
    best = 0.0
    for backwards in range(2):
        total, weights, strongest, strongest_weight = 0.0, 0.0, 0.0, 1.0
        for step in range(bands):
            band = bands - 1 - step if backwards else step
            rise = math.log(
                ((last[0, band] - split[0, band]) / window + TINY) / ((split[0, band] - first[0, band]) / before + TINY)
            )
            weight = 1 / (scale * (last[1, band] - first[1, band]))
            total += weight * rise
            weights += weight
            if weight * rise * rise * strongest_weight >= strongest * strongest:
                strongest, strongest_weight = weight * rise, weight
            score = total / math.sqrt(weights * (1 + weights * TOLERATED_DRIFT**2))
            if step and abs(score) > abs(best):
                support = (total - strongest) / math.sqrt(weights - strongest_weight)
                if support * score > SUPPORT * abs(score):
                    best = score
    return best
