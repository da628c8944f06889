import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from livekappa import InputError
from livekappa.dsp import Welch
from livekappa.dsp.spectrum import variance_of_mean

RATE = 1000.0


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def periodograms(samples, length):
    """scipy's, one a row."""
    return signal.spectrogram(samples, RATE, "hann", length, length // 2)[2].T


def fed(welch, samples, cuts):
    for block in np.split(samples, sorted(cuts), axis=-1):
        welch.update(block)
    return welch.spectrum()


@given(
    length=st.sampled_from([16, 63, 100, 256, 1001, 2048]),
    shape=st.sampled_from([(), (1,), (3,)]),
    offset=st.sampled_from([0, 5, 1e5]),
    cuts=st.lists(st.integers(0, 9000), max_size=12),
    seed=st.integers(0, 1000),
)
def test_it_equals_scipy_however_the_stream_is_cut(length, shape, offset, cuts, seed):
    samples = noise(seed, *shape, 9000).cumsum(axis=-1) + offset
    frequency_hz, psd = signal.welch(samples, RATE, nperseg=length)
    spectrum = fed(Welch(RATE, length), samples, cuts)
    np.testing.assert_allclose(spectrum.frequency_hz, frequency_hz)
    np.testing.assert_allclose(spectrum.psd, psd, rtol=1e-6)
    assert spectrum.averages == (9000 - length) // (length - length // 2) + 1


@pytest.mark.parametrize("length", [8192, 65536, 2**18])
def test_long_segments_equal_scipy(length):
    samples = noise(1, 700_001) * 1e-3 + 9
    spectrum = fed(Welch(RATE, length), samples, [5, 300_000])
    np.testing.assert_allclose(spectrum.psd, signal.welch(samples, RATE, nperseg=length)[1], rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.float32])
def test_any_real_type_is_taken_as_it_is_and_left_unchanged(dtype):
    samples = (noise(2, 4000) * 1000 + 20_000).astype(dtype)[::2]
    samples.flags.writeable = False
    expected = signal.welch(samples.astype(float), RATE, nperseg=128)[1]
    np.testing.assert_allclose(fed(Welch(RATE, 128), samples, []).psd, expected, rtol=1e-6)


@given(start=st.integers(200, 1500), missing=st.integers(1, 200), as_nan=st.booleans())
def test_no_segment_spans_a_gap(start, missing, as_nan):
    samples, stop = noise(3, 2000), start + missing
    samples[stop:] += 1000  # a segment across the gap would be ruled by this jump
    welch = Welch(RATE, 128)
    welch.update(samples[:start])
    if as_nan:
        welch.update(np.concatenate([np.full(missing, np.nan), samples[stop:]]))
    else:
        welch.update(samples[stop:], first_sample=stop)
    expected = np.vstack([periodograms(samples[:start], 128), periodograms(samples[stop:], 128)])
    np.testing.assert_allclose(welch.spectrum().psd, expected.mean(axis=0), rtol=1e-6)
    assert (welch.spectrum().averages, welch.lost_samples) == (len(expected), missing)


@given(cuts=st.lists(st.integers(0, 6400), max_size=8))
def test_a_sliding_window_holds_the_latest_segments(cuts):
    samples = noise(4, 6400)
    spectrum = fed(Welch(RATE, 128, "sliding", averaging_s=20 * 64 / RATE), samples, cuts)
    np.testing.assert_allclose(spectrum.psd, periodograms(samples, 128)[-20:].mean(axis=0), rtol=1e-6)
    assert (spectrum.first_sample, spectrum.last_sample) == (6400 - 21 * 64, 6399)


@given(cuts=st.lists(st.integers(0, 6400), max_size=8))
def test_exponential_averaging_forgets_with_its_time_constant(cuts):
    samples = noise(5, 6400)
    rows = periodograms(samples, 128)
    weights = 0.9 ** np.minimum(np.arange(len(rows))[::-1], len(rows) - 10)
    spectrum = fed(Welch(RATE, 128, "exponential", averaging_s=10 * 64 / RATE), samples, cuts)
    np.testing.assert_allclose(spectrum.psd, weights @ rows / weights.sum(), rtol=1e-6)
    assert spectrum.averages == pytest.approx(weights.sum() ** 2 / (weights @ weights))


@pytest.mark.parametrize(("averaging", "averaging_s"), [("all", None), ("sliding", 100), ("exponential", 60)])
@pytest.mark.parametrize("width", [1, 2, 8])
def test_the_stated_noise_is_the_real_scatter_of_binned_points(averaging, averaging_s, width):
    spectrum = fed(Welch(RATE, 2**14, averaging, averaging_s), noise(6, 16, 2**18), [])
    binned = spectrum.psd[:, 8:8008].reshape(-1, width).mean(axis=1) * RATE / 2
    assert binned.var() == pytest.approx(variance_of_mean(spectrum.covariance, np.array([width]))[0], rel=0.04)


def test_a_spectrum_is_a_snapshot_and_starts_empty():
    welch = Welch(RATE, 128)
    welch.update(np.empty(0))
    welch.update(noise(7, 127))
    assert welch.spectrum().averages == 0
    welch.update([0.5])
    first = welch.spectrum()
    before = first.psd.copy()
    welch.update(noise(8, 1000))
    assert first.averages == 1
    np.testing.assert_array_equal(first.psd, before)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Welch(-1), "sample_rate_hz"),
        (lambda: Welch(float("inf")), "sample_rate_hz"),
        (lambda: Welch(RATE, 2**40), "segment_length"),
        (lambda: Welch(RATE, averaging="sliding"), "averaging_s"),
        (lambda: Welch(RATE).update(np.ones((1000, 2))), r"\(channels, n\)"),
        (lambda: Welch(RATE).update(np.ones(9, complex)), "real numbers"),
        (lambda: fed(welch := Welch(RATE), np.ones((2, 9)), []) and welch.update(np.ones(9)), "earlier ones had 2"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()
