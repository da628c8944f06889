"""Tikhonov regularisation and penalties, against the textbook formulas written with full matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import livekappa.fit as dl
from livekappa.fit.regularization import CRITERIA
from tests.fit import cases
from tests.fit.cases import gaussian

S, R = np.linspace(0, 10, 60), np.linspace(0, 10, 30)
A, L = cases.kernel(S, R), np.diff(np.eye(30), 2, axis=0)
TRUTH = gaussian(R, 4, 0.7) + 0.5 * gaussian(R, 6.5, 0.8)
Y = A @ TRUTH + dl.whitegaussnoise(S, 0.01, seed=0)
X, PEAK = cases.noisy_peak(points=100, sigma=0.2)


def textbook(alpha):
    b = np.linalg.solve(A.T @ A + alpha**2 * L.T @ L, A.T)
    h, n = A @ b, len(Y)
    r, t = h @ Y - Y, np.trace(h)
    s, eigenvalues = r @ r, np.linalg.eigvalsh(np.eye(n) - h)[2:]
    gcv, power = s / (1 - t / n) ** 2, np.cumsum(np.abs(np.fft.rfft(r)[1:]) ** 2)
    return {
        "aic": n * np.log(s / n) + 2 * t,
        "bic": n * np.log(s / n) + t * np.log(n),
        "aicc": n * np.log(s / n) + 2 * n * t / (n - t - 1),
        "cv": np.sum((r / (1 - h.diagonal())) ** 2),
        "gcv": gcv,
        "rgcv": gcv * (0.9 + 0.1 * np.trace(h @ h) / n),
        "srgcv": gcv * (0.8 + 0.2 * np.trace(b.T @ b) / n),
        "gml": -Y @ r / np.exp(np.log(eigenvalues).mean()),
        "mcl": s + 2 * 0.01**2 * t,
        "rm": s / np.linalg.norm(A.T @ (np.eye(n) - h)),
        "ee": s / np.linalg.norm(A.T @ r),
        "ncp": np.linalg.norm(power / power[-1] - np.arange(1, 31) / 30),
        "residual": np.log(s) / 2,
        "roughness": np.log(np.linalg.norm(L @ b @ Y)),
    }


@pytest.fixture(scope="module")
def best_alphas():
    alphas = np.geomspace(1e-3, 1e2, 600)
    rows = [textbook(alpha) for alpha in alphas]
    scores = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    u, v = scores["residual"], scores["roughness"]
    scores["lr"] = ((u - u.min()) / np.ptp(u)) ** 2 + ((v - v.min()) / np.ptp(v)) ** 2
    du, dv = np.gradient(u), np.gradient(v)
    scores["lc"] = -(du * np.gradient(dv) - dv * np.gradient(du)) / np.hypot(du, dv) ** 3
    return {name: alphas[score.argmin()] for name, score in scores.items()}


@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_criterion(best_alphas, criterion):
    assert len(CRITERIA) == 14
    options = {"regparam": criterion, "regparamrange": [1e-3, 1e2]}
    result = dl.fit(cases.profile(dl, A), Y, noiselvl=0.01, **options)
    assert result.regparam == pytest.approx(best_alphas[criterion], rel=0.08 if criterion in ("lr", "lc") else 0.015)
    tiny = dl.fit(cases.profile(dl, A), Y * 1e-24, noiselvl=1e-26, **options)
    assert tiny.regparam == pytest.approx(result.regparam, rel=1e-3)
    for lb in (None, 0):
        assert np.abs(dl.fit(cases.profile(dl, A, lb=lb), Y, regparam=criterion).p - TRUTH).max() < 0.2


def test_the_range_limits_the_search_and_follows_the_kernel():
    assert dl.fit(cases.profile(dl, A), Y, regparamrange=[1e-5, 1e-3]).regparam == pytest.approx(1e-3)
    plain, tiny = (dl.fit(cases.profile(dl, A * unit), Y * unit) for unit in (1, 1e-24))
    assert_allclose(tiny.p, plain.p, atol=1e-6)


def test_only_ill_conditioned_profiles_are_smoothed_unasked():
    x = np.linspace(100, 110, 40)
    y = 1 - 2 * x + 3 * x**2 + dl.whitegaussnoise(x, 0.1, seed=0)
    quadratic = cases.profile(dl, np.vander(x, 3))
    assert_allclose(dl.fit(quadratic, y).p, np.polyfit(x, y, 2), rtol=1e-6)
    assert dl.fit(quadratic, y, reg=True).regparam > 0
    assert dl.fit(cases.profile(dl, np.random.default_rng(0).normal(size=(60, 30))), Y).regparam == 0
    assert "regularized" in cases.codes(dl.fit(cases.profile(dl, A), Y))
    assert dl.fit(cases.profile(dl, A), Y, reg=False).regparam == 0
    assert dl.fit(cases.peak(dl, X), PEAK, reg=True, regparam="gcv").regparam == 0
    assert dl.fit(dl.Model(lambda std=1: gaussian(X, 5, std), scale=False), PEAK, reg=True).regparam == 0


def test_a_chance_dip_at_a_tiny_weight_is_passed_over_and_too_little_smoothing_is_named():
    chosen, dip = (dl.fit(cases.profile(dl, A), Y, regparamrange=ends) for ends in (None, [1e-8, 3e-6]))
    assert dip.stats["aic"] < chosen.stats["aic"]
    assert "undersmoothed" in cases.codes(dip) - cases.codes(chosen)


def test_more_unknowns_than_points():
    result = dl.fit(cases.profile(dl, A[::3], lb=0), Y[::3], noiselvl=0.01, regparam="gcv")
    assert np.abs(result.p - TRUTH).max() < 0.15


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}])
def test_a_smoothed_profile_beside_other_parameters(options):
    model = dl.Model(lambda rate=0.5: np.column_stack([A, np.exp(-rate * S)]))
    model.addlinear("p", vec=30, lb=0, ub=np.where(R < 2, 0, np.inf))
    model.addlinear("background")
    result = dl.fit(model, Y + 3 * np.exp(-2 * S), **options)
    assert result.success
    assert_allclose([result.rate, result.background], [2, 3], rtol=0.02)
    assert np.abs(result.p - TRUTH).max() < 0.1


def test_regoperator_differentiates_on_any_axis():
    x = np.array([0, 0.5, 2, 2.2, 5])
    assert_allclose(dl.regoperator(x, 2) @ (3 * x**2 + x), 6)
    assert_allclose(dl.regoperator(x, 1) @ (4 * x), 4)
    assert_allclose(dl.regoperator(np.arange(30), 2), L)


def fixed(function, weight):
    penalty = dl.Penalty(function, "aic")
    penalty.weight.freeze(weight)
    return penalty


@pytest.mark.parametrize("count", [1, 2, 3])
def test_every_penalty_acts(count):
    penalties = [fixed(lambda center: center - 4, 2), fixed(lambda std: [std - 1], 3), fixed(lambda scale: scale, 1)]

    def rows(p):
        return np.hstack([p[2] * gaussian(X, *p[:2]) - PEAK, [2 * (p[0] - 4), 3 * (p[1] - 1), p[2]][:count]])

    expected = optimize.least_squares(rows, [5, 1, 2], xtol=1e-14, ftol=1e-14, gtol=1e-14)
    result = dl.fit(cases.peak(dl, X), PEAK, noiselvl=0.2, penalties=penalties[:count])
    assert_allclose(result.param, expected.x, rtol=1e-6)
    assert_allclose(result.paramUncert.covariance, 0.04 * np.linalg.inv(expected.jac.T @ expected.jac), atol=1e-7)


@pytest.mark.parametrize("selection", ["aic", "bic", "aicc"])
def test_a_selected_weight_minimises_its_criterion(selection):
    model, penalty = cases.peak(dl, X), cases.roughness(dl, X, selection)
    result = dl.fit(model, PEAK, penalties=penalty)
    scan = [dl.fit(model, PEAK, penalties=fixed(penalty.function, w)).stats[selection] for w in np.logspace(-3, 2, 30)]
    assert result.stats[selection] <= min(scan) + 1e-3
    assert 0.01 < result.penweights[0] < 90


def test_icc_minimises_chi2_plus_complexity():
    def icc(result):
        std = result.paramUncert.std
        return result.stats["chi2"] - np.linalg.slogdet(result.paramUncert.covariance / np.outer(std, std))[1]

    model, penalty = cases.peak(dl, X), cases.roughness(dl, X, "icc")
    scan = [
        icc(dl.fit(model, PEAK, noiselvl=0.2, penalties=fixed(penalty.function, w))) for w in np.logspace(-3, 2, 30)
    ]
    assert icc(dl.fit(model, PEAK, noiselvl=0.2, penalties=penalty)) <= min(scan) + 1e-3


@pytest.mark.parametrize("unit", [1, 1e-24])
def test_several_unbounded_weights_keep_good_advice_and_drop_bad(unit):
    free = dl.fit(cases.peak(dl, X), PEAK)
    good = free.center + 0.3 * free.centerUncert.std
    penalties = [dl.Penalty(lambda center: center - good, "bic"), dl.Penalty(lambda std: std - 2, "aic")]
    result = dl.fit(cases.peak(dl, X), PEAK * unit, penalties=penalties)
    assert abs(result.center - good) < 0.01 * free.centerUncert.std
    assert abs(result.std - free.std) < 0.1 * free.stdUncert.std
