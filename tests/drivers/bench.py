"""A signal that numbers its own samples, and ways to read it from a driver."""

import time
from dataclasses import dataclass

import numpy as np

PERIOD = 30011  # a prime, so that no buffer's size can hide a jump
STEP_V = 10 / 2**15  # one step of the stand-in card on its widest range
DEADLINE_S = 30


@dataclass
class Staircase:
    """Climbs one step a sample; the channels are 100 steps apart."""

    sample_rate_hz: float
    channels: tuple = ("x", "y")
    samples_read: int = 0

    def read(self, count):
        steps = np.arange(self.samples_read, self.samples_read + count) % PERIOD
        self.samples_read += count
        return (steps + 100 * np.arange(len(self.channels))[:, np.newaxis]) * STEP_V


def read_until(source, enough):
    """Readings, with their samples copied, until `enough(readings)`."""
    readings, deadline = [], time.monotonic() + DEADLINE_S
    while not (readings and enough(readings)):
        assert time.monotonic() < deadline, f"gave up after {count_samples(readings)} samples: {readings[-1]}"
        reading = source.read()
        readings.append(type(reading)(reading.samples.copy(), reading.lost, reading.notice, reading.doubt))
    return readings


def read_samples(source, count):
    return read_until(source, lambda readings: count_samples(readings) >= count)


def read_for(source, seconds):
    end = time.monotonic() + seconds
    return read_until(source, lambda readings: time.monotonic() >= end)


def read_past_gap(source, samples_after=500):
    return read_until(source, lambda readings: gaps(readings)) + read_samples(source, samples_after)


def count_samples(readings):
    return sum(reading.samples.shape[1] for reading in readings)


def joined(readings):
    return np.hstack([reading.samples for reading in readings])


def gaps(readings):
    return [reading for reading in readings if reading.lost != 0]


def assert_staircase(readings):
    """Every sample is exact, and every jump is reported, with the right size if it has one."""
    expected = None
    for reading in readings:
        if reading.samples.size:
            steps = np.rint(reading.samples / STEP_V).astype(int)
            first = steps[0, 0] if expected is None or reading.lost is None else expected + reading.lost
            truth = Staircase(1, ("",) * len(steps), first).read(steps.shape[1])
            np.testing.assert_allclose(reading.samples, truth, rtol=1e-12)
            expected = first + steps.shape[1]
        else:
            assert reading.lost == 0
    assert expected is not None
