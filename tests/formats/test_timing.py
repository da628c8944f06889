import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livekappa.errors import InputError
from livekappa.formats.columns import Column
from livekappa.formats.timing import find_timing, roundest_rate

RATES = st.sampled_from([1000.0, 17559.26, 20_000.0, 44_100.0, 78_125.0, 96_000.0, 2.5e6])


def timing_of(stamps):
    timing = find_timing(Column("t", stamps), len(stamps))
    return roundest_rate(timing.interval, timing.tolerance), timing.runs


def indices(runs, count):
    """Each row's place in the stream, and −1 for a row that is left out."""
    places = np.full(count, -1)
    for first, stop, sample in zip(runs.first_rows, runs.stop_rows, runs.first_samples, strict=True):
        places[first:stop] = sample + np.arange(stop - first)
    return places


@given(rate=RATES, coarseness=st.integers(-3, 2), start=st.floats(0, 100), cut=st.sampled_from([np.round, np.floor]))
def test_rounded_and_repeated_stamps_give_the_rate_and_no_gap(rate, coarseness, start, cut):
    quantum = 10.0 ** (np.floor(np.log10(1 / rate)) + coarseness)
    if np.isclose(quantum * rate, 1):  # then a stamp on the edge is a tie, and could go either way
        start, cut = 0.0, np.round
    found, runs = timing_of(cut((start + np.arange(50_000) / rate) / quantum) * quantum)
    assert found == pytest.approx(rate, rel=1e-4)
    assert len(runs.first_rows) == 1


@given(rate=RATES, digits=st.integers(1, 4), seed=st.integers(0, 1000), longest=st.sampled_from([1, 3, 5000]))
def test_every_gap_is_found_with_its_length(rate, digits, seed, longest):
    random = np.random.default_rng(seed)
    steps = np.ones(20_000, int)
    steps[random.choice(np.arange(1, 20_000), 12, replace=False)] += random.integers(1, longest + 1, 12)
    truth = np.cumsum(steps) - 1
    found, runs = timing_of(np.round(truth / rate, digits - int(np.floor(np.log10(1 / rate)))))
    assert found == pytest.approx(rate, rel=5e-5)
    np.testing.assert_array_equal(indices(runs, len(truth)), truth)


@pytest.mark.parametrize("spell", [np.float32, lambda t: np.array([float(f"{value:.6g}") for value in t])])
def test_stamps_that_grow_coarser(spell):
    start_s = 125 if spell is np.float32 else 8
    found, runs = timing_of(spell(start_s + np.arange(400_000) / 78125))
    assert (found, len(runs.first_rows)) == (78125, 1)


def test_no_run_spans_a_gap_among_repeated_stamps():
    truth = np.delete(np.arange(60_000), np.s_[30_010:31_000])
    found, runs = timing_of(np.round(truth / 78125, 3))
    places = indices(runs, len(truth))
    assert (found, len(runs.first_rows)) == (78125, 2)
    assert np.abs(places - truth)[places >= 0].max() <= 78
    assert runs.stop_rows[0] <= 30_010 <= runs.first_rows[1]


def test_regular_losses_are_gaps():
    truth = np.flatnonzero(np.arange(50_000) % 1000 != 999)
    found, runs = timing_of(truth / 1e5)
    assert found == 1e5
    np.testing.assert_array_equal(indices(runs, len(truth)), truth)


def test_jitter_is_no_gap_but_a_dropped_frame_is():
    random = np.random.default_rng(3)
    truth = np.delete(np.arange(20_000), [7000])
    stamps = truth + random.normal(0, 0.05, len(truth))
    stamps[[100, 9000]] += 0.8  # late, and made up for at once
    found, runs = timing_of(stamps / 500)
    assert found == 500
    np.testing.assert_array_equal(indices(runs, len(truth)), truth)


def test_a_clock_that_starts_again_is_a_gap():
    found, runs = timing_of(np.tile(np.arange(1000) / 1e4, 3))
    assert (found, runs.first_rows) == (1e4, [0, 1000, 2000])


def test_newest_first():
    assert timing_of(np.arange(1000)[::-1] / 1e4)[0] == 1e4


def test_a_gap_between_batches():
    truth = np.delete(np.arange(400_000), [2**17])
    np.testing.assert_array_equal(indices(timing_of(truth / 1e5)[1], len(truth)), truth)


@pytest.mark.parametrize("stamps", [np.zeros(100), np.random.default_rng(0).random(100)])
def test_stamps_that_tell_nothing(stamps):
    with pytest.raises(InputError, match="--sample-rate-hz"):
        timing_of(stamps)
