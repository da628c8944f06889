import copy
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import livekappa.fit as dl
from livekappa import InputError
from tests.fit import cases
from tests.fit.cases import codes, gaussian

X, Y = cases.noisy_peak()


def peak():
    return cases.peak(dl, X)


def full_peak(x, center, std, scale):
    return scale * gaussian(x, center, std)


def scipy_fit(function, x, y, start, **options):
    return optimize.curve_fit(function, x, y, start, method="trf", xtol=1e-14, ftol=1e-14, gtol=1e-14, **options)


def test_errors_on_each_point_and_relative_weights():
    sigma = 0.02 + 0.01 * X
    for options, absolute in (({"noiselvl": sigma}, True), ({"weights": 7 / sigma}, False)):
        values, covariance = scipy_fit(full_peak, X, Y, [5, 1, 1], sigma=sigma, absolute_sigma=absolute)
        result = dl.fit(peak(), Y, **options)
        assert_allclose(result.param, values, rtol=1e-7)
        assert_allclose(result.paramUncert.covariance, covariance, rtol=1e-4, atol=1e-10)


def test_weights_that_differ_from_the_noise_give_a_sandwich():
    sigma, inverse = 0.02 + 0.1 * X, np.linalg.pinv(np.column_stack([np.ones(200), X]))
    result = dl.fit_line(X, Y, noiselvl=sigma, weights=1)
    assert_allclose(result.param, inverse @ Y)
    assert_allclose(result.paramUncert.covariance, inverse * sigma**2 @ inverse.T)


def test_line_against_scipy():
    result, theirs = dl.fit_line(X, Y), stats.linregress(X, Y)
    assert_allclose([result.slope, result.slopeUncert.std], [theirs.slope, theirs.stderr])
    assert result.slopeUncert.p_value() == pytest.approx(theirs.pvalue)
    assert result.stats["R2"] == pytest.approx(theirs.rvalue**2)
    assert result.noiselvl == result.pseudo_error == pytest.approx(np.sqrt(result.stats["sum_of_squares"] / 198))
    assert result.stats["chi2red"] == 1
    assert math.isnan(result.stats["p_value"])


def test_two_points_with_errors_give_a_line():
    result = dl.fit_line([0, 2], [1, 5], noiselvl=0.1)
    assert_allclose([result.slope, result.slopeUncert.std], [2, 0.1 / np.sqrt(2)])
    assert "slope" in str(result)


def test_reweighting_is_an_option_for_nonlinear_fits():
    plain, reweighted = dl.fit(peak(), Y), dl.fit(peak(), Y, reweight=True)
    assert plain.noiselvl == pytest.approx(dl.noiselevel(Y))
    assert reweighted.noiselvl == pytest.approx(np.sqrt(np.sum(reweighted.residuals**2) / 197))
    assert reweighted.stats["chi2red"] == 1 != plain.stats["chi2red"]


def test_errors_in_both_coordinates_of_a_curve():
    rng, x = np.random.default_rng(0), np.linspace(0, 3, 25)
    y, x = 5 * np.exp(-x) + rng.normal(0, 0.03, 25), x + rng.normal(0, 0.03, 25)

    def effective(p):
        curve = p[1] * np.exp(-p[0] * x)
        return (y - curve) / np.hypot(0.03, p[0] * curve * 0.03)

    result = dl.fit(dl.Model(lambda x, rate=3: np.exp(-rate * x), "x"), y, x, noiselvl=0.03, xerr=0.03)
    assert_allclose(result.param, optimize.least_squares(effective, [1, 5], xtol=1e-14, ftol=1e-14).x, rtol=1e-6)


@pytest.mark.parametrize("lower", [(0, 0.7, -9), (5.1, 0.05, -9), (0, 0.05, 2.2), (5.1, 0.7, 2.2)])
def test_bounds_hold_and_the_rest_adapts(lower):
    def guarded_peak(center, std):
        assert center >= lower[0]
        assert std >= lower[1]
        return gaussian(X, center, std)

    model = dl.Model(guarded_peak)
    model.addlinear("height", lb=lower[2])
    model.center.set(lb=lower[0], par0=5.1)
    model.std.set(lb=lower[1], par0=1)
    result = dl.fit(model, Y)
    assert result.success
    assert "on_bound" in codes(result)
    assert_allclose(result.param, scipy_fit(full_peak, X, Y, [5.2, 1, 2.5], bounds=(lower, np.inf))[0], rtol=1e-6)
    assert (result.paramUncert.ci()[:, 0] >= lower).all()


@given(st.integers(0, 1000), st.sampled_from([(0, np.inf), (-np.inf, 0.1), (-0.2, 0.2)]), st.sampled_from([1, 1e-24]))
def test_bounded_linear_fits_match_scipy(seed, bounds, unit):
    rng = np.random.default_rng(seed)
    matrix, y = rng.normal(size=(12, 5)), rng.normal(size=12)
    result = dl.fit(cases.profile(dl, matrix, lb=bounds[0] * unit, ub=bounds[1] * unit), y * unit)
    assert_allclose(result.p / unit, optimize.lsq_linear(matrix, y, bounds, "bvls").x, atol=1e-9)


def test_frozen_parameters():
    t = np.linspace(0, 8, 100)
    model = cases.ringdown(dl)
    y = model(t, 2.5, 3, 0.4, 1.5, 0.3) + dl.whitegaussnoise(t, 0.03, seed=1)
    model.phase.freeze(0.5)
    model.offset.freeze(0.25)
    result = dl.fit(model, y, t)
    values, covariance = scipy_fit(lambda t, tau, omega, a: model(t, tau, omega, 0.5, a, 0.25), t, y, [2, 3, 1])
    assert_allclose(result.param, [*values[:2], 0.5, values[2], 0.25], rtol=1e-6)
    assert_allclose(result.paramUncert.std[[0, 1, 3]], np.sqrt(covariance.diagonal()), rtol=1e-4)
    assert result.phaseUncert.std == result.offsetUncert.std == 0
    model.phase.unfreeze()
    assert dl.fit(model, y, t).phase == pytest.approx(0.4, abs=0.05)


def test_everything_frozen_only_judges_the_model():
    model = dl.Model(full_peak, "x")
    for name, value in {"center": 5, "std": 0.6, "scale": 2}.items():
        getattr(model, name).freeze(value)
    result = dl.fit(model, Y, X, noiselvl=0.05)
    assert result.stats["chi2"] == pytest.approx(np.sum((Y - full_peak(X, 5, 0.6, 2)) ** 2) / 0.05**2)
    assert not result.modelUncert.std.any()
    assert "(frozen)" in str(result)


def test_masked_points_have_no_say():
    keep = np.abs(X - 4.5) > 0.2
    expected, spoiled = dl.fit(cases.peak(dl, X[keep]), Y[keep]), np.where(keep, Y, np.nan)
    for y, options in (
        (spoiled, {"mask": keep}),
        (list(spoiled), {"masks": keep.tolist()}),
        (spoiled[:, None], {"weights": 1.0 * keep}),
        (np.ma.masked_invalid(spoiled), {}),
    ):
        result = dl.fit(peak(), y, **options)
        assert_allclose(result.paramUncert.ci(), expected.paramUncert.ci())
        assert result.stats == pytest.approx(expected.stats)
        assert len(result.model) == len(X)


def test_a_function_with_its_own_amplitude_is_not_scaled_twice():
    result = dl.fit(dl.Model(lambda height=1, center=4.5, std=1: full_peak(X, center, std, height)), Y)
    expected = dl.fit(peak(), Y)
    assert (result.scale, codes(result)) == (1, {"scale_held"})
    assert_allclose(result.heightUncert.ci(), expected.scaleUncert.ci())


@pytest.mark.parametrize("factor", [1e-24, 1e-9, 1e24])
@pytest.mark.parametrize("options", [{}, {"reweight": True}, {"loss": "huber"}, {"bootstrap": 20}, {"starts": 3}])
def test_the_units_of_y_change_nothing_else(factor, options):
    plain, scaled = dl.fit(peak(), Y, **options), dl.fit(peak(), Y * factor, **options)
    assert_allclose(scaled.paramUncert.ci() / [[1], [1], [factor]], plain.paramUncert.ci(), rtol=1e-6)
    for key in ("chi2red", "p_value", "R2", "autocorr"):
        assert scaled.stats[key] == pytest.approx(plain.stats[key], rel=1e-5, nan_ok=True)
    assert codes(scaled) == codes(plain)


@pytest.mark.parametrize("factor", [1e-24, 1e2, 1e4, 1e24])
def test_a_nonlinear_amplitude_need_not_start_in_the_right_units(factor):
    result = dl.fit(dl.Model(full_peak, "x"), Y * factor, X, par0=[4.8, 0.8, 1])
    assert result.success
    assert_allclose(result.paramUncert.ci() / [[1], [1], [factor]], dl.fit(peak(), Y).paramUncert.ci(), rtol=1e-6)


@given(st.integers(-12, 12), st.sampled_from([0, -5, -4.5, 1e5]))
def test_the_units_and_origin_of_x_change_nothing_else(exponent, shift):
    unit, expected = 10.0**exponent, dl.fit(peak(), Y)
    result = dl.fit(dl.Model(gaussian, "x"), Y, (X + shift) * unit, par0=[(4.5 + shift) * unit, unit])
    assert result.success
    assert_allclose(result.param / [unit, unit, 1] - [shift, 0, 0], expected.param, rtol=1e-6)
    assert_allclose(result.paramUncert.std / [unit, unit, 1], expected.paramUncert.std, rtol=1e-5)
    assert_allclose(result.modelUncert.std, expected.modelUncert.std, rtol=1e-4, atol=1e-9)


def test_several_starts_escape_a_local_minimum():
    model = dl.Model(lambda omega: np.sin(omega * X))
    model.omega.set(lb=0.1, ub=10, par0=1)
    y = np.sin(7 * X) + dl.whitegaussnoise(X, 0.1, seed=0)
    assert "poor_fit" in codes(dl.fit(model, y, noiselvl=0.1))
    result = dl.fit(model, y, noiselvl=0.1, starts=30)
    assert result.omega == pytest.approx(7, abs=0.01)
    assert "several_minima" in codes(result)


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
@pytest.mark.parametrize("size", [3, 1e6])
def test_a_robust_loss_resists_wild_points(loss, size):
    wild = Y.copy()
    wild[[20, 95, 110, 111]] += size
    clean = dl.fit(peak(), Y)
    for options in ({}, {"noiselvl": 0.05}):
        result = dl.fit(peak(), wild, loss=loss, **options)
        assert (np.abs(result.param - clean.param) < 2 * clean.paramUncert.std).all()
        assert [d.message[:6] for d in result.diagnoses] == ["4 wild"]


def test_the_solver_says_why_it_stopped():
    result = dl.fit(peak(), Y, max_iterations=2)
    assert (result.success, result.iterations) == (False, 2)
    assert "limit of 2 iterations" in result.message
    assert "not_converged" in codes(result)
    walled = dl.fit(dl.Model(lambda std=1: gaussian(X, 5, std) + 0 * math.sqrt(std - 0.8)), Y)
    assert not walled.success
    assert "NaN" in walled.message


def test_extra_parameters_are_not_rewarded():
    y = 1 + X + dl.whitegaussnoise(X, 0.1, seed=3)
    for options in ({}, {"noiselvl": 0.1}):
        line, quintic = (dl.fit_polynomial(X, y, degree, **options).stats for degree in (1, 5))
        assert all(line[name] < quintic[name] for name in ("aic", "aicc", "bic"))
    stats = dl.fit_line(X, y).stats
    assert stats["bic"] == pytest.approx(200 * np.log(stats["sum_of_squares"] / 200) + 2 * np.log(200))


def test_residuals_that_sum_to_zero_are_no_perfect_fit():
    stats = dl.fit_polynomial(X, np.tile([1.0, -1.0], 100), 0, noiselvl=0.1).stats
    assert (stats["chi2"], stats["rmsd"], stats["R2"]) == pytest.approx((20_000, 1, 0))


def test_nothing_passed_in_is_altered():
    model, penalty = dl.Model(gaussian, "x"), cases.roughness(dl, X, "aic")
    arrays = {"noiselvl": np.full(200, 0.05), "mask": X < 9, "par0": np.array([4.5, 1])}
    x, y = X.copy(), Y.copy()
    for array in (x, y, *arrays.values()):
        array.flags.writeable = False
    before = copy.deepcopy((vars(model), penalty.weight))
    result = dl.fit(model, y, x, penalties=penalty, bootstrap=3, **arrays)
    assert (vars(model), penalty.weight) == before
    model.center.freeze(1)
    assert "(frozen)" not in str(result)


def test_a_result_outlives_the_buffers_that_it_was_fitted_to():
    x, y = X.copy(), Y.copy()
    result = dl.fit(dl.Model(gaussian, "x"), y, x, par0=[4.5, 1])
    x[:], y[:] = 0, 0
    assert_array_equal(result.modelUncert.mean, result.model)


def test_memory_is_linear_in_the_points():
    peaks = []
    for points in (20_000, 200_000):
        x, y = cases.noisy_peak(points=points)
        tracemalloc.start()
        result = dl.fit(cases.peak(dl, x), y)
        assert result.modelUncert.ci().shape == (points, 2)
        assert not result.diagnoses
        peaks.append(tracemalloc.get_traced_memory()[1] / points)
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0] < 500


def spoiled(array, value=np.nan):
    return np.where(np.arange(len(array)) == 7, value, array)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dl.fit(peak(), Y[:-1]), "returns length 200, but y has length 199"),
        (lambda: dl.fit_line(X[:-1], Y), "x has length 199, but y has length 200"),
        (lambda: dl.fit(peak(), Y, noiselvl=Y[:5] ** 2), "noiselvl has length 5"),
        (lambda: dl.fit(peak(), Y, mask=[True, False]), "mask has length 2"),
        (lambda: dl.fit(peak(), Y, mask=np.arange(200)), "mask is 2 at index 2"),
        (lambda: dl.fit(peak(), Y, mask=X < 0), "too few points"),
        (lambda: dl.fit(peak(), [Y, Y]), "2 data set"),
        (lambda: dl.fit(dl.merge(peak(), peak()), Y), "2 response"),
        (lambda: dl.fit(dl.merge(peak(), peak()), [Y, spoiled(Y)]), "y of data set 2 is NaN at index 7"),
        (lambda: dl.fit(peak(), spoiled(Y, np.inf)), "y is inf at index 7"),
        (lambda: dl.fit(peak(), Y + 0j), "real numbers"),
        (lambda: dl.fit(peak(), "y"), "real numbers"),
        (lambda: dl.fit(peak(), []), "too few points"),
        (lambda: dl.fit_line(spoiled(X), Y), "because x holds NaN"),
        (lambda: dl.fit(peak(), Y, noiselvl=0), "noiselvl is 0"),
        (lambda: dl.fit(peak(), Y, par0=[11, 1]), r"center, 11, is outside its bounds \[0, 10\]"),
        (lambda: dl.fit(peak(), Y, par0=[np.nan, 1]), "start value of center is NaN"),
        (lambda: dl.fit(peak(), Y, par0=[1]), "one for each of: center, std"),
        (lambda: dl.fit(dl.Model(gaussian, "x"), Y, X), "no start value for center, std"),
        (lambda: dl.fit(cases.ringdown(dl), Y), "constants are: t"),
        (lambda: dl.fit(cases.peak(dl, X[:2]), Y[:2]), "too few points: 2 cannot determine 3"),
        (lambda: dl.fit_line([0, 1], [0, 1]), "and a noise level"),
        (lambda: dl.fit(dl.Model(lambda a=1: np.sqrt(X - a)), Y), "returns NaN or infinity at index 0"),
        (lambda: dl.fit(dl.Model(lambda a=1: None), Y), "must return a real vector"),
        (lambda: dl.fit(dl.Model(lambda: np.ones((200, 2))), Y), "addlinear"),
        (lambda: dl.fit(gaussian, Y), "must be a Model"),
        (lambda: dl.fit(peak(), Y, noise="gama"), "did you mean 'gamma'"),
        (lambda: dl.fit(peak(), Y, noise="log"), "must be positive"),
        (lambda: dl.fit(dl.Model(lambda a=1: X - a), Y + 1, noise="gamma"), "model that is positive"),
        (lambda: dl.fit(peak(), Y, averages=4), "averages= belongs"),
        (lambda: dl.fit(peak(), Y, xerr=0.1), "errors in y too"),
        (lambda: dl.fit(peak(), Y, xerr=0.1, noiselvl=1), "x as a constant"),
        (lambda: dl.fit(peak(), Y, regparam="gvc"), "unknown criterion"),
        (lambda: dl.fit(peak(), Y, regparamrange=[1, 0.1]), "0 < low < high"),
        (lambda: dl.fit(peak(), Y, bootstrap=-1), "whole number"),
        (lambda: dl.fit(peak(), Y, penalties=dl.Penalty(lambda centre: centre)), "did you mean 'center'"),
        (lambda: dl.fit(peak(), Y, penalties=dl.Penalty(lambda std: std * np.nan)), "penalty returns NaN"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message) as caught:
        call()
    assert "\n" not in str(caught.value)
