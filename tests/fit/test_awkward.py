"""Data and models as people really bring them."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import livekappa.fit as dl
from livekappa import InputError
from tests.fit import cases, nist
from tests.fit.cases import codes, gaussian

X, Y = cases.noisy_peak()
PEAK = dl.Model(lambda x, center=4.5, std=1: gaussian(x, center, std), "x")


def decay(x, height=1, tau=1, offset=0):
    return height * np.exp(-x / tau) + offset


DECAY = decay(X, 3, 2, 1) + dl.whitegaussnoise(X, 0.05, seed=1)


def test_the_gained_scale_does_not_undo_a_frozen_offset_or_amplitude():
    for name, function in (
        ("offset", lambda x, a, b: decay(x, a, b, 1.3)),
        ("height", lambda x, a, b: decay(x, 1.3, a, b)),
    ):
        model = dl.Model(decay, "x")
        getattr(model, name).freeze(1.3)
        result = dl.fit(model, DECAY, X)
        assert result.scale == 1
        assert_allclose(result.model, function(X, *optimize.curve_fit(function, X, DECAY)[0]), rtol=1e-3)


def test_a_frozen_reference_point_leaves_the_scale_free():
    model = dl.Model(lambda x, x0, power=1: (x / x0) ** power, "x")
    model.x0.freeze(2)
    assert_allclose(dl.fit(model, 7 * ((X + 1) / 2) ** 1.5, X + 1).param, [2, 1.5, 7])


@pytest.mark.parametrize("kind", [np.int16, np.uint16, np.int64, np.float32])
def test_the_type_of_x_does_not_matter(kind):
    x = np.arange(1, 400.0)
    model = dl.Model(lambda x, a=1e-20, b=1: a * x**8 + b * x**-2, "x")
    y = model(x, 1e-21, 2)
    for given in (x.astype(kind), x.astype(kind).tolist()):
        assert_allclose(dl.fit(model, y, given).param, [1e-21, 2, 1])


def test_the_order_of_the_points_does_not_hide_a_poor_fit():
    y, order = Y + 0.5 * gaussian(X, 7, 0.3), np.random.default_rng(0).permutation(len(X))
    shuffled = dl.fit(PEAK, y[order], X[order])
    assert shuffled.noiselvl == pytest.approx(dl.noiselevel(y))
    assert "poor_fit" in codes(shuffled)


def test_a_coarsely_sampled_signal_is_not_taken_for_noise():
    wave, coarse = dl.Model(lambda x, omega=3: np.sin(omega * x), "x"), X[::5]
    model = dl.link(dl.merge(wave, wave), omega=["omega_1", "omega_2"])
    y = [np.sin(3 * x) + dl.whitegaussnoise(x, sd, seed=0) for x, sd in ((coarse, 0.01), (X, 0.1))]
    result, informed = dl.fit(model, y, coarse, X), dl.fit(model, y, coarse, X, noiselvl=[0.01, 0.1])
    assert_allclose(result.noiselvl, [0.01, 0.1], rtol=0.3)
    assert result.omegaUncert.std == pytest.approx(informed.omegaUncert.std, rel=0.3)


@pytest.mark.parametrize("options", [{"noiselvl": 0.5, "xerr": 1}, {"noiselvl": 0.5, "xerr": 1e-5}, {"loss": "huber"}])
def test_a_line_against_time_stamps(options):
    near, far = (dl.fit_line(X + origin, DECAY, **options) for origin in (0, 1.7e9))
    assert far.success
    assert_allclose(far.slopeUncert.ci(), near.slopeUncert.ci(), rtol=1e-4)


@pytest.mark.parametrize(("background", "origin"), [(1e10, 0), (1e6, 1e5), (1e4, 1e9)])
def test_a_high_background_does_not_blur_the_errors(background, origin):
    model = dl.Model(lambda x, center, std, height, offset: height * gaussian(x, center, std) + offset, "x")
    plain, raised = (dl.fit(model, Y + b, X + c, par0=[c + 4.8, 0.8, 1, b]) for b, c in ((0, 0), (background, origin)))
    assert_allclose(raised.paramUncert.std, plain.paramUncert.std, rtol=2e-3)


def test_a_spectrum_need_not_start_in_the_right_units():
    model = dl.Model(lambda x, height=1, corner=3, floor=0.1: height / (1 + (x / corner) ** 2) + floor, "x")
    y = model(X, 1, 1, 0.02) * np.random.default_rng(0).gamma(50, 1 / 50, len(X))
    plain, tiny = (dl.fit(model, y * unit, X, noise="gamma") for unit in (1, 1e-20))
    assert_allclose(tiny.param / [1e-20, 1, 1e-20, 1], plain.param, rtol=1e-6)


def test_a_profile_with_more_elements_than_points_is_still_smoothed():
    r = np.linspace(0, 10, 50)
    matrix, truth = cases.kernel(X[::8], r), gaussian(r, 4, 0.7)
    for seed in range(5):
        y = matrix @ truth + dl.whitegaussnoise(X[::8], 0.01, seed)
        assert_allclose(dl.fit(cases.profile(dl, matrix), y).p, truth, atol=0.2)


def test_a_likelihood_climbs_from_a_start_of_the_wrong_size():
    samples = np.random.default_rng(0).normal(0, 1e12, 100)
    model = dl.Model(lambda x, sd=0.1: -np.log(sd) - (x / sd) ** 2 / 2, "x")
    assert dl.fit_likelihood(model, samples).sd == pytest.approx(np.sqrt(np.mean(samples**2)))


def test_a_tiny_width_has_its_interval():
    expected = np.sqrt(200 * Y.var() / stats.chi2.ppf([0.975, 0.025], 199))
    assert_allclose(dl.fit_gaussian(Y * 1e-100).sdUncert.ci(), expected * 1e-100)


def test_errors_near_rounding_do_not_depend_on_the_path(shared):
    x, y, table = nist.read(shared("data/nist/nonlinear/Lanczos1.dat"))
    model, rng = dl.Model(nist.NONLINEAR["Lanczos1"], "x", scale=False), np.random.default_rng(0)
    for _ in range(20):
        result = dl.fit(model, y, x, par0=table[1] * rng.normal(1, 1e-6, 6))
        assert nist.digits(result.paramUncert.std, table[3]) > 3.1


def test_only_some_data_sets_need_a_mask():
    result = dl.fit(dl.merge(PEAK, PEAK), [Y, Y], X, X, masks=[X < 9, None])
    assert [own["dof"] for own in result.stats] == pytest.approx([177, 197])


def test_a_derived_quantity_keeps_its_defaults():
    result = dl.fit(PEAK, Y, X)
    assert result.propagate(lambda std, factor=2.355: factor * std).std == pytest.approx(2.355 * result.stdUncert.std)


def test_a_masked_point_does_not_set_the_scale_of_the_plot():
    y = np.where(X == 0, -9999, Y)
    figure = dl.fit(PEAK, y, X, mask=y > -99).plot()
    assert figure.axes[0].get_ylim()[0] > -1
    plt.close(figure)


def shifting(x, center=4.5):
    x -= center
    return gaussian(x, 0, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dl.fit(dl.Model(shifting, "x"), Y, X), "must not alter its constants"),
        (lambda: dl.fit(dl.Model(lambda x, b, c=1: x * c + b, ["x", "b"]), Y, X, X[1:]), r"\(200,\) \(199,\)"),
        (lambda: dl.fit(PEAK, Y, np.ma.masked_greater(X, 9)), "x holds NaN, infinity or masked"),
        (lambda: dl.fit(PEAK, Y, X, mask=[[1, 0], [1]]), "rectangular"),
        (lambda: dl.fit(PEAK, Y * 1e-170, X), "change its units"),
        (lambda: dl.fit(PEAK, Y, X, reweight="no"), "True or False"),
        (lambda: dl.fit(PEAK, Y + 1, X, noise="log", loss="huber"), "biased in log space"),
        (lambda: dl.fit_line([0, 1], [1, 2], noiselvl=0.1, reweight=True), "too few points"),
        (lambda: dl.fit(PEAK, Y, X).propagate(lambda std: 1j * std), "real numbers"),
        (lambda: dl.fit(PEAK, Y, X).stdUncert.ci("95"), "percentage"),
        (lambda: dl.Model(3), "expected a function"),
        (lambda: dl.whitegaussnoise(200, 1), "must be the axis"),
        (lambda: dl.fit_gaussian(np.ma.masked_greater([1, 2, 3, 999], 9)), "masked"),
        (lambda: dl.fit_gaussian(Y + 1j), "real numbers"),
        (lambda: dl.fit_likelihood(dl.Model(lambda x, a=1: -((x - a) ** 2), "x"), []), "too few points"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
