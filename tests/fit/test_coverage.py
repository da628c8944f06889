"""95% intervals must hold the truth 93 to 97% of the time. With 1000 trials, that is ±2.9 standard errors."""

from functools import partial

import numpy as np
import pytest

import livekappa.fit as dl
from tests.fit import cases

X = np.linspace(0, 10, 60)
PEAK = 2 * cases.gaussian(X, 5, 0.6)
F = np.linspace(5, 3000, 100)
SPECTRUM = 1e-20 / (1 + (F / 400) ** 2)
AVERAGES = np.linspace(4, 40, 100)


def peak(rng, **options):
    return dl.fit(cases.peak(dl, X), PEAK + rng.normal(0, 0.05, 60), par0=[5, 0.6], **options)


def spectrum(rng, **options):
    y = SPECTRUM * rng.gamma(AVERAGES, 1 / AVERAGES)
    return dl.fit(dl.overdamped_system(), y, F, par0=[400], averages=AVERAGES, **options)


def line_with_both_errors(rng):
    return dl.fit_line(X + rng.normal(0, 0.2, 60), 1 + X + rng.normal(0, 0.1, 60), noiselvl=0.1, xerr=0.2)


SIMULATIONS = {
    "noise given": (lambda rng: peak(rng, noiselvl=0.05), [5, 0.6, 2]),
    "noise estimated": (peak, [5, 0.6, 2]),
    "lone linear parameter": (lambda rng: dl.fit(dl.Model(lambda: PEAK), PEAK + rng.normal(0, 0.05, 60)), [1]),
    "five points": (lambda rng: dl.fit_line(X[:5], 1 + X[:5] + rng.normal(0, 0.1, 5)), [1, 1]),
    "errors in x": (line_with_both_errors, [1, 1]),
    "gamma": (lambda rng: spectrum(rng, noise="gamma"), [400, 1e-20]),
    "log": (lambda rng: spectrum(rng, noise="log"), [400, 1e-20]),
}


@pytest.mark.parametrize("name", SIMULATIONS)
def test_intervals_cover_and_the_chi2_probability_is_honest(name):
    (simulate, truth), rng = SIMULATIONS[name], np.random.default_rng(0)
    results = [simulate(rng) for _ in range(1000)]
    low, high = np.moveaxis([result.paramUncert.ci(95) for result in results], -1, 0)
    coverage = np.mean((low < truth) & (truth < high), axis=0)
    assert ((coverage >= 0.93) & (coverage <= 0.97)).all(), coverage
    probabilities = np.array([result.stats["p_value"] for result in results])
    assert np.mean(probabilities < 0.01) < 0.02
    if results[0].assessment.noise.origin == "given":
        assert np.histogram(probabilities, 4, (0, 1))[0] == pytest.approx([250] * 4, abs=45)


@pytest.mark.parametrize(
    "simulate", [peak, partial(peak, noiselvl=0.1), lambda rng, **options: spectrum(rng, noise="gamma", **options)]
)
def test_bootstrap_agrees_with_the_covariance(simulate):
    plain, sampled = (simulate(np.random.default_rng(1), bootstrap=count) for count in (0, 600))
    std = plain.paramUncert.std
    difference = (sampled.paramUncert.covariance - plain.paramUncert.covariance) / np.outer(std, std)
    assert np.abs(difference).max() < 0.2
    assert sampled.param.tolist() == plain.param.tolist()
    assert sampled.modelUncert.std.max() == pytest.approx(plain.modelUncert.std.max(), rel=0.1)
