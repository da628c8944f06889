"""Maximum likelihood: the Gaussian in closed form, and the user's own log-likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import livekappa.fit as dl
from livekappa import InputError
from tests.fit.cases import codes

SAMPLES = 2.179 * np.random.RandomState(0).randn(100, 1)


def normal(samples, mean, sd):
    return -np.log(2 * np.pi * sd**2) / 2 - (samples - mean) ** 2 / (2 * sd**2)


def test_gaussian_with_a_known_mean():
    result = dl.fit_gaussian(SAMPLES, mean=0)
    assert result.sd == pytest.approx(2.2000387, abs=1e-7)
    assert result.log_likelihood == pytest.approx(-220.741347, abs=1e-6)
    assert result.sdUncert.std == pytest.approx(2.2000387 / np.sqrt(200))
    assert result.meanUncert.std == 0


def test_counts_are_repeated_samples():
    centres, counts = np.linspace(-1, 3, 9) * 1e-24, np.array([0, 1, 4, 9, 20, 11, 5, 2, 0])
    binned, samples = dl.fit_gaussian(centres, counts), centres.repeat(counts)
    assert_allclose([binned.mean, binned.sd], stats.norm.fit(samples))
    assert_allclose(binned.meanUncert.std, stats.sem(samples))
    assert_allclose(binned.pdf(centres), stats.norm.pdf(centres, binned.mean, binned.sd))


def test_gaussian_in_several_dimensions():
    rng, truth = np.random.default_rng(0), np.array([[2, 1.2], [1.2, 1]])
    sets = rng.multivariate_normal([1, -1], truth, (2000, 100))
    result, theirs = dl.fit_gaussian(sets[0]), stats.multivariate_normal(sets[0].mean(0), np.cov(sets[0].T, ddof=0))
    assert_allclose(result.covariance, theirs.cov)
    assert_allclose(result.pdf(sets[1]), theirs.pdf(sets[1]))
    assert result.log_likelihood == pytest.approx(theirs.logpdf(sets[0]).sum())
    fits = [dl.fit_gaussian(samples) for samples in sets]
    for name in ("mean", "sd", "covariance"):
        scatter = np.std([getattr(f, name).ravel() for f in fits], axis=0)
        assert_allclose(np.mean([getattr(f, f"{name}Uncert").std for f in fits], axis=0), scatter, rtol=0.06)


def test_gaussian_intervals_cover_with_five_samples():
    fits = [dl.fit_gaussian(samples) for samples in np.random.default_rng(1).normal(3, 2, (2000, 5))]
    for intervals, truth in (([f.meanUncert.ci() for f in fits], 3), ([f.sdUncert.ci() for f in fits], 2)):
        assert 0.93 <= np.mean([low < truth < high for low, high in intervals]) <= 0.97


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, np.nan, 2],), "NaN"),
        (([1],), "too few"),
        (([0.1] * 7,), "all equal"),
        (([1, 2, 3], [1, 1]), "3 samples but 2 weights"),
        (([1, 2, 3], [5, -1, 5]), "not negative"),
        (([[1, 2], [2, 4], [3, 6], [5, 10]],), "no width"),
    ],
)
def test_gaussian_refuses(arguments, message):
    with pytest.raises(InputError, match=message):
        dl.fit_gaussian(*arguments)


@pytest.mark.parametrize("unit", [1, 1e-24])
@pytest.mark.parametrize("start", [(0, 0.1), (50, 1e-3), (-1e3, 1e4)])
def test_own_likelihood_from_a_poor_start(start, unit):
    model = dl.Model(normal, "samples")
    model.sd.set(lb=0)
    result = dl.fit_likelihood(model, SAMPLES * unit, par0=np.array(start) * unit)
    assert result.success
    assert_allclose(result.param / unit, [SAMPLES.mean(), SAMPLES.std()], rtol=1e-6)
    assert_allclose(result.paramUncert.std / unit, SAMPLES.std() / np.sqrt([100, 200]), rtol=1e-4)


def test_own_likelihood_with_a_frozen_mean():
    model = dl.Model(normal, "samples")
    model.mean.freeze(0)
    model.sd.set(par0=0.1, lb=0)
    result = dl.fit_likelihood(model, SAMPLES)
    assert result.sd == pytest.approx(2.2000387, abs=1e-6)
    assert result.log_likelihood == pytest.approx(-220.741347, abs=1e-6)
    assert result.propagate(lambda sd: sd**2).std == pytest.approx(2 * result.sd * result.sdUncert.std)
    assert "-220.741347" in str(result)


def test_own_likelihood_against_scipy():
    samples = np.random.default_rng(2).gamma(3, 2, 500)
    model = dl.Model(lambda x, shape=0.2, size=40: stats.gamma.logpdf(x, shape, scale=size), "x")
    assert_allclose(dl.fit_likelihood(model, samples).param, stats.gamma.fit(samples, floc=0)[::2], rtol=1e-6)


def test_own_likelihood_reports_trouble():
    model = dl.Model(normal, "samples")
    assert not dl.fit_likelihood(model, SAMPLES, par0=[50, 0.1], max_iterations=5).success
    assert not dl.fit_likelihood(dl.Model(lambda a=1: a)).success
    redundant = dl.Model(lambda x, a=1, b=2: normal(x, a + b, 2), "x")
    assert "inseparable" in codes(dl.fit_likelihood(redundant, SAMPLES))
    model.sd.set(lb=0, ub=1.5)
    held = dl.fit_likelihood(model, SAMPLES, par0=[0, 1])
    assert held.sd == 1.5
    assert held.mean == pytest.approx(SAMPLES.mean(), abs=1e-3)
    assert "on_bound" in codes(held)
    with pytest.raises(InputError, match="samples holds NaN"):
        dl.fit_likelihood(model, [1, np.nan], par0=[0, 1])
