"""What a result offers: derived quantities, diagnoses, the summary and the plots."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import livekappa.fit as dl
from livekappa import InputError
from tests.fit import cases
from tests.fit.cases import codes, gaussian

X, Y = cases.noisy_peak()
RED, YELLOW = "\x1b[31m", "\x1b[33m"


@pytest.fixture
def result():
    yield dl.fit(cases.peak(dl, X), Y, noiselvl=0.05)
    plt.close("all")


def test_evaluate_and_propagate(result):
    area = dl.Model(lambda factor, scale, std: factor * scale * std, "factor")
    slopes = 2.5 * np.array([0, result.scale, result.std])
    assert result.evaluate(area, 2.5) == pytest.approx(2.5 * result.scale * result.std)
    assert result.propagate(area, 2.5).std == pytest.approx(np.sqrt(slopes @ result.paramUncert.covariance @ slopes))
    assert_allclose(result.evaluate(gaussian, X), result.model / result.scale)
    assert result.propagate(gaussian, X).ci().min() < 0 == result.propagate(gaussian, X, lb=np.zeros(200)).ci().min()
    with pytest.raises(InputError, match="'width' is neither"):
        result.evaluate(lambda width: width)
    with pytest.raises(AttributeError, match="did you mean 'center'"):
        _ = result.centre


def test_the_fitted_model_keeps_its_scale_on_a_new_axis():
    model = dl.Model(gaussian, "x")
    result = dl.fit(model, Y, X, par0=[4, 1])
    assert_allclose(result.evaluate(model, X[::2]), result.model[::2])
    assert_allclose(result.propagate(model, X[::2]).std, result.modelUncert.std[::2])
    line = dl.fit_line(X, Y)
    assert line.modelUncert.std[0] == pytest.approx(line.interceptUncert.std)


def test_a_merged_model_propagates_to_a_list():
    model = cases.linked_peaks(dl, X, X[::2])
    result = dl.fit(model, [Y, Y[::2]])
    assert [len(band.std) for band in result.propagate(model)] == [200, 100]
    assert_allclose(result.propagate(model)[1].ci(), result.modelUncert[1].ci())


@pytest.mark.parametrize(
    ("noiselvl", "expected", "colour"),
    [(0.048, set(), None), (0.042, {"poor_fit"}, YELLOW), (0.02, {"poor_fit"}, RED), (0.1, {"too_good"}, RED)],
)
def test_chi2_is_flagged_both_ways(noiselvl, expected, colour):
    result = dl.fit(cases.peak(dl, X), Y, noiselvl=noiselvl)
    assert codes(result) == expected
    text = result.summary(color=True)
    assert f"{colour}{result.stats['chi2red']:.3f}" in text if colour else "\x1b" not in text
    assert "\x1b" not in result.summary(color=False)


def test_residual_diagnoses():
    noise = dl.whitegaussnoise(X, 1, seed=0)
    assert codes(dl.fit_line(X, 9 + X + noise)) == set()
    assert codes(dl.fit_line(X, 9 + X + noise * np.exp(-X / 3))) == {"uneven_residuals"}
    assert codes(dl.fit_line(X, 9 + X + noise + 15 * (np.arange(200) == 50))) == {"wild_points"}
    curved = dl.fit_line(X, 9 + X + noise + 3 * np.sin(3 * X))
    assert codes(curved) == {"correlated_residuals"}
    assert f"{RED}{curved.stats['autocorr']:.3f}" in curved.summary(color=True)
    assert codes(dl.fit_line(X, 9 + noise)) == {"includes_zero"}


def test_exact_data_raise_no_alarm():
    assert not dl.fit(cases.peak(dl, X), gaussian(X, 5, 0.6)).diagnoses
    assert not dl.fit_line(X, 1 + 2 * X).diagnoses
    for options in ({}, {"loss": "huber"}, {"bootstrap": 5}):
        assert not dl.fit_line(X, 0 * X, **options).paramUncert.std.any()


def test_a_line_far_from_the_origin_is_not_called_inseparable():
    assert codes(dl.fit_line(X + 2000, 0.1 * X + dl.whitegaussnoise(X, 1, seed=1))) == set()


def test_parameters_that_the_data_cannot_determine():
    def messages(function):
        result = dl.fit(dl.Model(function), Y)
        assert result.success
        assert result.scaleUncert.std == pytest.approx(dl.fit(cases.peak(dl, X), Y).scaleUncert.std, rel=0.01)
        assert "not determined" in str(result)
        return [d.message.split(". ")[0] for d in result.diagnoses]

    assert messages(lambda center=4, std=1, idle=3: gaussian(X, center, std)) == ["The data cannot determine idle"]
    assert messages(lambda center=4, a=1, b=2: gaussian(X, center, a * b)) == [
        "a and b cannot be separated: the data determine only their product"
    ]
    assert "undetermined" in codes(dl.fit_basis(X, Y, [np.sin, np.sin]))
    assert "undetermined" in codes(dl.fit(dl.Model(gaussian, "x"), Y, X, par0=[500, 0.1]))


def test_users_text_stays_text():
    model = cases.peak(dl, X)
    model.center.set(unit="[red]:smile:\x1b[2J", description="$a^{")
    result = dl.fit(model, Y)
    assert "[red]:smile: [2J" in result.summary(color=True)
    figure = result.plot(xlabel="$a^{$")
    figure.savefig(io.BytesIO())
    assert figure.axes[0].get_xlabel() == "$a^{$"
    plt.close(figure)


def test_the_summary_prints_on_any_console(result):
    assert str(result).isascii()
    assert f"({result.centerUncert.ci()[0]:.4f}, " in str(result)


def test_plots_show_the_fit(result):
    main, residuals, _, correlogram = result.plot(axis=X, xlabel="x", gof=True).axes
    assert_allclose(main.lines[1].get_xydata().T, [X, result.model])
    assert main.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(result.modelUncert.ci().max())
    assert_allclose(residuals.lines[0].get_ydata(), result.residuals / 0.05)
    centred = result.residuals - result.residuals.mean()
    lag_one = correlogram.collections[0].get_segments()[0][1, 1]
    assert lag_one == pytest.approx(centred[1:] @ centred[:-1] / (centred @ centred))
    with pytest.raises(InputError, match="axis has length 5"):
        result.plot(X[:5])


def test_other_plots(result):
    merged = dl.fit(cases.linked_peaks(dl, X, X[::2]), [Y, Y[::2]], mask=[X < 9, True])
    assert len(merged.plot([X, X[::2]], gof=True).axes) == 8
    bars = dl.fit_line([3, 1, 2], [3, 1, 2.2], noiselvl=0.1, xerr=0.2).plot().axes[0].containers[0]
    assert (bars.has_xerr, bars.has_yerr) == (True, True)
    guess = dl.plot_guess(cases.peak(dl, X), Y, par0={"scale": 3}).axes[0].lines[1]
    assert_allclose(guess.get_ydata(), 3 * gaussian(X, 4.5, 1))
