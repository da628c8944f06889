"""The sample rate and the gaps, from a column of time stamps that may be rounded, repeated or jittery.

The work is done on ticks, the rows at which the stamp changes. A step from one tick to the next should take as long
as the rows that it covers; its excess over that, in samples, is either rounding and jitter or a gap.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livekappa.errors import InputError
from livekappa.formats.columns import Column, Runs, chunks
from livekappa.physics.arrays import Array

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

_BATCH = 2**17  # ticks judged together
_PARTS = 32  # of each batch, whose paces are compared
_WANDER = 0.02  # the share of its length by which a recording may run ahead of its average pace, or behind
_CATCH_UP = 32  # a late stamp is jitter if the clock makes up for it within this many ticks
_ROUNDING_PERIOD = 100  # double steps that recur regularly within this many rows come from rounding


class Timing(NamedTuple):
    interval: float  # between samples, in the column's unit
    tolerance: float  # relative uncertainty of the interval
    runs: Runs
    uneven: bool  # the stamps jitter by more than half a sample


def find_timing(column: Column, length: int) -> Timing:
    """Reads the column once, a chunk at a time."""
    gaps: list[tuple[int, int, float]] = []
    times, rows_passed = [], []  # of consecutive parts of the column, without its gaps
    scatter = jitter = 0.0
    ticks = backwards = 0
    for rows, stamps in _ticks(column, length):
        steps, counts = np.diff(stamps), np.diff(rows)
        is_gap, excess, noise = _find_gaps(steps, counts)
        steady = ~is_gap
        if not ticks and len(steps) > 1 and counts[:2].max() > 1 and 0 < steps[0] < 1.5 * steps[1]:
            steady[0] = is_gap[0] = False  # the file may begin anywhere within its first stamp
        gaps += zip(rows[:-1][is_gap].tolist(), counts[is_gap].tolist(), steps[is_gap].tolist(), strict=True)
        odd = np.flatnonzero(~steady)
        backwards += int(np.count_nonzero(steps[odd] < 0))
        excess[odd] = steps[odd] = counts[odd] = 0
        parts = np.arange(0, len(steps), len(steps) // _PARTS + 1)
        times += np.add.reduceat(steps, parts).tolist()
        rows_passed += np.add.reduceat(counts, parts).tolist()
        scatter = max(scatter, excess.max(), -excess.min(), counts.max() > 1)  # a shared stamp is a sample out
        jitter = max(jitter, noise if rows[-1] - rows[0] == len(steps) else 0.0)
        ticks += len(steps)
    covered = sum(rows_passed)
    if not covered or ticks < 3 or backwards > ticks / 20:
        raise InputError(
            f"the stamps in column {column.label!r} do not advance steadily; choose the signals with --column, and "
            "give --sample-rate-hz"
        )
    interval = math.fsum(times) / covered
    if np.abs(np.cumsum(np.divide(times, interval) - rows_passed)).max() > _WANDER * covered + 2 * _CATCH_UP:
        raise InputError(
            f"the stamps in column {column.label!r} change their pace part-way; save each recording, at one steady "
            "rate, in a file of its own"
        )
    tolerance = float(np.clip(2 * scatter * np.sqrt(len(gaps) + 1) / covered, 1e-10, 0.02))
    return Timing(float(interval), tolerance, _runs(gaps, interval, length), jitter > 0.5)


def roundest_rate(interval_s: float, tolerance: float = 1e-10) -> float:
    """The rate with the fewest digits, itself or as an interval, that the uncertainty allows."""
    rate = 1 / interval_s
    for digits in range(1, 13):
        for candidate in (float(f"{rate:.{digits}g}"), 1 / float(f"{interval_s:.{digits}g}")):
            if abs(candidate / rate - 1) <= tolerance:
                return float(f"{candidate:.13g}")
    return rate


def _ticks(column: Column, length: int) -> Iterator[tuple[Integers, Array]]:
    """Batches of ticks, each beginning with the last of the batch before."""
    rows, stamps = np.empty(0, np.int64), np.empty(0)
    direction = 0.0
    for start, stop in chunks(0, length, _BATCH):
        values = column.read(start, stop)
        places = np.arange(start, stop)
        if not (known := np.isfinite(values)).all():
            places, values = places[known], values[known]
        # A table sorted newest first has the same spectrum.
        direction = direction or np.sign(np.sign(np.diff(values[:4096])).sum() or np.diff(values).sum())
        rows, stamps = np.append(rows, places), np.append(stamps, -values if direction < 0 else values)
        if (repeated := stamps[1:] == stamps[:-1]).any():
            is_tick = np.append(True, ~repeated)
            rows, stamps = rows[is_tick], stamps[is_tick]
        if len(rows) > 1 and (stop == length or (len(rows) >= _BATCH and length - stop >= _BATCH)):
            yield rows, stamps
            rows, stamps = rows[-1:], stamps[-1:]


def _find_gaps(steps: Array, counts: Integers) -> tuple[Flags, Array, float]:
    """Which steps hold a gap, each step's excess in samples, and the size of the jitter."""
    excess = steps * (counts.sum() / (steps.sum() or np.inf)) - counts
    if steps.min() > 0 and np.ptp(excess) < 0.4:
        return np.zeros(len(steps), bool), excess, 0.0
    pace = steps / counts
    forward = pace > 0
    if not forward.any():
        return ~forward, np.zeros(len(steps)), 0.0
    usual = forward & (pace <= 2.5 * np.median(pace[forward]))
    for _ in range(2):  # the second pass has an interval that short gaps no longer bias
        excess = steps * (counts[usual].sum() / steps[usual].sum()) - counts
        # Rounding and jitter shorten steps as well as lengthening them; gaps only lengthen.
        noise = max(0.0, -float(np.quantile(excess[forward], 0.002, method="higher")))
        repeats = (counts > 1) | (np.roll(counts, 1) > 1) | (np.roll(counts, -1) > 1)
        is_gap = excess > np.maximum(np.where(repeats, 1.5, 0.5), 1.5 * noise)
        is_gap &= ~_lost_digit(steps, counts)
        late = np.flatnonzero(is_gap)
        is_gap[late[_is_rounding(late, excess) | _is_made_up(late, np.where(forward, excess, 0.0))]] = False
        is_gap |= ~forward
        if is_gap.all():
            break
        usual = ~is_gap
    return is_gap, excess, noise


def _lost_digit(steps: Array, counts: Integers) -> Flags:
    """Where stamps with a fixed number of digits become coarser, as from 9.99999 to 10.0001."""
    following = np.append(steps[1:], np.nan)
    return (np.roll(counts, -1) > 1) & (steps > 1.5 * np.roll(steps, 1)) & (np.abs(following - steps) < 0.3 * steps)


def _is_rounding(late: Integers, excess: Array) -> Flags:
    """Stamps a little finer than the interval make a double step at regular, short distances."""
    spacing = np.diff(late)
    regular = (np.abs(np.diff(spacing)) <= 2) & (spacing[1:] < _ROUNDING_PERIOD)
    streak = np.flatnonzero(regular[:-2] & regular[1:-1] & regular[2:])
    rounding = np.zeros(len(late), bool)
    for member in range(5):
        rounding[streak + member] = True
    return rounding & (excess[late] < 1.1)


def _is_made_up(late: Integers, excess: Array) -> Flags:
    """Whether the delay at each late stamp was there shortly before, or is gone again soon after."""
    delay = np.concatenate([[0.0], np.cumsum(excess)])
    before, after = delay[late], delay[late + 1]
    for distance in range(1, _CATCH_UP):
        before = np.maximum(before, delay[np.maximum(late - distance, 0)])
        after = np.minimum(after, delay[np.minimum(late + 1 + distance, len(excess))])
    return after - before < 0.2 * excess[late]


def _runs(gaps: list[tuple[int, int, float]], interval: float, length: int) -> Runs:
    first_rows, first_samples = [0], [0]
    stop_rows: list[int] = []
    for row, count, step in gaps:
        lost = max(round(min(step / interval, 2**48)) - count, 1)
        resumes_at = first_samples[-1] + row + count - first_rows[-1] + lost
        # The gap may lie anywhere among rows that share a stamp, so all but their first are left out.
        if stop_rows and count > 1 and row == first_rows[-1]:  # the same gap, reaching into the next stamp
            del first_rows[-1], first_samples[-1]
        else:
            stop_rows.append(row + 1)
        first_rows.append(row + count)
        first_samples.append(resumes_at)
    return Runs(first_rows, [*stop_rows, length], first_samples)
