"""Finding lines, peaks, cliffs and the noise level in spectra that scipy made."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from livekappa.dsp import spurs
from livekappa.dsp.binning import Bins
from livekappa.dsp.cliffs import cliff_hz
from livekappa.dsp.peaks import find_peaks
from livekappa.dsp.scatter import estimate_covariance
from livekappa.dsp.spectrum import Resonance, hann_covariance, variance_of_mean, variance_per_bin

LENGTH, SEGMENTS = 4096, 127
COVARIANCE = hann_covariance(SEGMENTS, 1)
TIME = np.arange(64 * LENGTH) / LENGTH  # so that a frequency counts points


def white(seed=0):
    return np.random.default_rng(seed).normal(size=len(TIME))


def welch(samples, **options):
    return signal.welch(samples, LENGTH, nperseg=LENGTH, **options)[1]


def masked_points(psd):
    ratio = psd[2:-1] / spurs.baseline(psd[2:-1], COVARIANCE[0])
    return 2 + np.flatnonzero(spurs.mask_lines(ratio, spurs.find_lines(ratio, COVARIANCE[0])))


def test_noise_alone_has_no_lines():
    assert not any(masked_points(welch(white(seed))).size for seed in range(5))


@pytest.mark.parametrize("point", [3.0, 100.5, 2040.2])
@pytest.mark.parametrize("amplitude", [0.1, 10])
def test_a_tone_is_masked_with_its_leakage(point, amplitude):
    tone = amplitude * np.sin(2 * np.pi * point * TIME)
    masked = masked_points(welch(white() + tone))
    leaked = np.delete(welch(tone), [0, 1, -1, *masked])
    assert leaked.max() < 0.1 * 2 / LENGTH
    assert np.abs(masked - point).max() < 15


def test_a_resonance_has_skirts_and_a_tone_has_none():
    ringing = signal.lfilter(*signal.iirpeak(700, 700, fs=LENGTH), white(1))
    peaks = find_peaks(welch(white() + 100 * ringing + np.sin(2 * np.pi * 300.3 * TIME)), COVARIANCE)
    assert {round(peak.centre): peak.skirted for peak in peaks} == {300: False, 700: True}


@pytest.mark.parametrize("filtered", [True, False])
def test_an_anti_alias_cliff_is_told_from_a_natural_slope(filtered):
    samples = signal.lfilter([1], [1, -0.9], white())
    if filtered:
        samples = signal.sosfilt(signal.ellip(10, 0.01, 70, 1500, fs=LENGTH, output="sos"), samples)
    bins = Bins(np.arange(LENGTH / 2 + 1), slice(2, LENGTH // 2), np.zeros(LENGTH // 2 + 1, bool))
    variance = variance_of_mean(COVARIANCE, bins.counts[bins.band])
    found = cliff_hz(bins.frequency_hz[bins.band], bins.average(welch(samples))[bins.band], variance, 5.5)
    assert 1150 < found < 1500 if filtered else found is None


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, variance_per_bin(COVARIANCE)), ({"window": "boxcar", "noverlap": 0}, 1 / 64)],
)
def test_the_noise_of_a_foreign_spectrum_is_measured(options, expected):
    psd = welch(signal.lfilter([1], [1, -0.9], white()) + np.sin(2 * np.pi * 300 * TIME), **options)
    assert variance_per_bin(estimate_covariance(psd[2:-1], None)) == pytest.approx(expected, rel=0.25)


@given(points=st.integers(40, 5000), seed=st.integers(0, 1000), sharp=st.booleans())
def test_bins_tile_the_band_and_never_mix_masked_points_with_others(points, seed, sharp):
    rng = np.random.default_rng(seed)
    masked, band = rng.random(points) < 0.03, slice(rng.integers(1, 10), rng.integers(20, points))
    bins = Bins(np.arange(float(points)), band, masked, Resonance(points / 2, 2.0) if sharp else None)
    np.testing.assert_array_equal(bins.used.repeat(bins.counts[bins.band]), ~masked[band])
    values = rng.random(points)
    assert (bins.average(values) * bins.counts)[bins.band].sum() == pytest.approx(values[band].sum())
