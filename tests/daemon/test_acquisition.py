import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livekappa.daemon.acquisition import Acquisition, StreamChanged
from livekappa.drivers.source import DeviceLost, Reading, Stream
from livekappa.dsp.ring import Ring
from livekappa.errors import InputError

STREAM = Stream(1000.0, ("x", "y"))


class Script:
    """Gives, or raises, each of `readings` and `openings` in turn."""

    def __init__(self, readings, openings=(STREAM,)):
        self._readings, self._openings = iter(readings), iter(openings)
        self.closes = 0

    def open(self):
        return self._play(next(self._openings))

    def read(self):
        return self._play(next(self._readings, None))

    def close(self):
        self.closes += 1

    def _play(self, step):
        if isinstance(step, Exception):
            raise step
        return step


class Patient(threading.Event):
    """Notes each wait, and skips it."""

    waits = ()

    def wait(self, timeout):
        self.waits += (timeout,)
        return False


def ones(count, **fields):
    return Reading(np.ones((2, count)), **fields)


def acquire(source, halt=None):
    events, ring = [], Ring(2, 100_000)
    acquisition = Acquisition(source, lambda kind, message, **where: events.append((kind, message)))
    assert acquisition.run(ring, halt or threading.Event())
    return acquisition, [(first, samples.shape[1]) for first, samples in ring.blocks(*ring.span())], events


def test_losses_with_no_sample_between_them_are_one_gap():
    readings = [ones(10), ones(0, lost=3, notice="overrun"), ones(5, lost=4), ones(5), ones(1, lost=1)]
    acquisition, blocks, events = acquire(Script(readings))
    assert blocks == [(0, 10), (17, 10), (28, 1)]
    assert (acquisition.samples, acquisition.lost_samples, acquisition.gaps) == (21, 8, 2)
    assert events[0] == ("gap", "overrun")


@given(st.lists(st.sampled_from([1.0, 1.0, np.nan, np.inf]), min_size=1, max_size=60), st.integers(1, 9))
def test_nan_is_counted_alike_however_the_stream_is_cut(values, size):
    samples = np.stack([np.ones(len(values)), values])
    acquisition, _, _ = acquire(Script(Reading(samples[:, at : at + size]) for at in range(0, len(values), size)))
    marks = "".join("." if value == 1 else "x" for value in values)
    assert (acquisition.samples, acquisition.lost_samples) == (marks.count("."), marks.count("x"))
    assert acquisition.gaps == len(marks.replace(".", " ").split())


def test_a_gap_of_unknown_length_is_timed():
    def readings():
        yield ones(10)
        yield ones(0, lost=5)
        yield ones(0, lost=None)
        time.sleep(0.1)
        yield ones(10)

    started = time.monotonic()
    acquisition, blocks, _ = acquire(Script(readings()))
    assert 90 <= acquisition.lost_samples <= 1000 * (time.monotonic() - started)
    assert blocks == [(0, 10), (10 + acquisition.lost_samples, 10)]
    assert acquisition.gaps == 1


def test_a_lost_device_is_reopened_with_back_off():
    openings = [STREAM, *[DeviceLost("absent")] * 5, InputError("no such channel"), STREAM, STREAM]
    source, halt = Script([ones(10), DeviceLost("gone"), ones(10), DeviceLost("gone"), ones(1)], openings), Patient()
    acquisition, blocks, events = acquire(source, halt)
    assert halt.waits == (0.1, 0.2, 0.4, 0.8, 1.6, 2.0, 2.0, 0.1)
    assert source.closes == 8
    assert (len(blocks), acquisition.gaps, acquisition.state) == (3, 2, "streaming")
    assert events.count(("reconnect", "absent")) == 1


def test_a_device_that_returns_at_another_rate_ends_the_run():
    with pytest.raises(StreamChanged, match="2000 Hz"):
        acquire(Script([ones(10), DeviceLost("gone")], [STREAM, Stream(2000.0, ("x", "y"))]), Patient())


@pytest.mark.parametrize(
    ("opening", "cause"),
    [
        (DeviceLost("no serial port COM9"), "COM9"),
        (Stream(1e3, tuple(map(str, range(65)))), "1 to 64"),
        (Stream(1e3, ("x", "x")), "same name"),
        (Stream(float("inf"), ("x",)), "sample_rate_hz"),
    ],
)
def test_a_source_that_is_wrong_from_the_start_is_bad_input(opening, cause):
    with pytest.raises(InputError, match=cause):
        acquire(Script([], [opening]))


def test_one_row_is_not_spread_over_two_channels():
    with pytest.raises(ValueError, match="shaped"):
        acquire(Script([Reading(np.ones(10))]))


def test_a_sample_is_stamped_with_the_arrival_of_its_own_block():
    def readings():
        for _ in range(3):
            time.sleep(0.02)
            times.append(time.time())
            yield ones(10)

    times = []
    acquisition, _, _ = acquire(Script(readings()))
    assert times[0] <= acquisition.arrival_time(9) < times[1] <= acquisition.arrival_time(10) < times[2]
