"""The noise models of spectra, the ready models, and the worked example."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, signal

import livekappa.fit as dl
from tests.fit.cases import codes

F = np.linspace(5, 3000, 400)


def test_ready_models_against_the_transfer_function():
    w0 = 2 * np.pi * 700
    for zeta in (0.01, 1, 50):
        response = signal.freqs([w0**2], [1, 2 * zeta * w0, w0**2], 2 * np.pi * F)[1]
        assert_allclose(dl.second_order_system()(F, 700, zeta, 3e-20), 3e-20 * np.abs(response) ** 2)
    assert_allclose(dl.overdamped_system()(F, 200, 3), dl.second_order_system()(F, 2e7, 5e4, 3), rtol=1e-6)


@pytest.mark.parametrize("unit", [1, 1e-24])
def test_gamma_is_maximum_likelihood_with_averages_for_each_point(unit):
    shape = dl.second_order_system()
    model = dl.Model(lambda f, f0=1300, zeta=0.3: np.column_stack([shape(f, f0, zeta, 1), np.ones(len(f))]), "f")
    model.addlinear("P0")
    model.addlinear("floor")
    averages = np.geomspace(1, 50, 400)
    y = model(F, 1000, 0.02, 1, 0.05) * np.random.default_rng(0).gamma(averages, 1 / averages)

    def cost(logs):
        expected = model(F, *np.exp(logs))
        return averages @ (y / expected + np.log(expected))

    best = optimize.minimize(cost, np.log([1000, 0.02, 1, 0.05]), method="Nelder-Mead", tol=1e-9)
    result = dl.fit(model, y * unit, F, noise="gamma", averages=averages)
    assert_allclose(result.param / [1, 1, unit, unit], np.exp(best.x), rtol=1e-5)
    assert not result.diagnoses


@pytest.mark.parametrize("noise", ["log", "gamma"])
@pytest.mark.parametrize("options", [{"averages": 2}, {"noiselvl": 0.5**0.5}, {}])
def test_few_averages_leave_no_bias(noise, options):
    """Uncorrected, the log fit would be 24% low."""
    f, model = np.linspace(1, 1000, 20_000), dl.overdamped_system()
    y = model(f, 300, 1) * np.random.default_rng(0).gamma(2, 0.5, len(f))
    result = dl.fit(model, y, f, par0=[3000], noise=noise, **options)
    assert (np.abs(result.param - [300, 1]) < 3 * result.paramUncert.std).all()
    assert result.P0Uncert.std < 0.015
    assert result.noiselvl == pytest.approx(0.5**0.5, rel=0.02)


@pytest.mark.parametrize("noise", ["gamma", "log"])
@pytest.mark.parametrize("start", [(70_010, 1e-3), (70_300, 1e-2)])
def test_a_sharp_resonance_from_a_broad_start(noise, start):
    f, model = np.linspace(69e3, 71e3, 4000), dl.second_order_system()
    y = model(f, 70e3, 2e-5, 1e-30) * np.random.default_rng(0).gamma(5, 1 / 5, len(f))
    result = dl.fit(model, y, f, par0=start, noise=noise, averages=5)
    assert result.success
    assert (np.abs(result.param - [70e3, 2e-5, 1e-30]) < 3 * result.paramUncert.std).all()


def test_a_robust_loss_resists_spurs():
    model = dl.overdamped_system()
    y = model(F, 300, 1) * np.random.default_rng(0).gamma(50, 1 / 50, 400)
    y[::40] *= 100
    result = dl.fit(model, y, F, par0=[500], noise="gamma", averages=50, loss="cauchy")
    assert (np.abs(result.param - [300, 1]) < 3 * result.paramUncert.std).all()


def test_the_example_tells_its_story(capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "second_order_system.py"))
    linear, log, overdamped = example["attempts"]()[1].values()
    assert "uneven_residuals" in codes(linear)
    assert [(d.code, d.parameters) for d in log.diagnoses] == [("inseparable", ("f0", "zeta"))]
    assert not overdamped.diagnoses
    low, high = overdamped.fcUncert.ci(95)
    assert low < example["CORNER_HZ"] < high < 1.1 * low

    # What the data do determine survives, and so does the band.
    corner = log.propagate(lambda f0, zeta: f0 / (2 * zeta))
    assert corner.mean == pytest.approx(overdamped.fc, rel=0.01)
    assert_allclose(log.modelUncert.std, overdamped.modelUncert.std, rtol=3)

    example["main"]()
    assert "only their ratio" in capsys.readouterr().out
    plt.close("all")
