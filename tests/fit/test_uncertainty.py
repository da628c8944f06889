import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from livekappa import InputError
from livekappa.fit.uncertainty import SampledUncertainty, Uncertainty, covariance_from_information, jacobian

COVARIANCE = np.array([[0.04, 0.03], [0.03, 0.09]])
exponents = st.integers(-30, 30)


@given(exponents, exponents)
def test_jacobian_is_free_of_units(first, second):
    a, b = 2 * 10.0**first, 3 * 10.0**second
    found = jacobian(lambda p: [p[0] * p[1], np.log(p[0] / p[1])], [a, b])
    assert_allclose(found, [[b, a], [1 / a, -1 / b]], rtol=1e-7)


def test_jacobian_takes_a_scale_and_stays_where_the_function_exists():
    assert jacobian(lambda p: np.sin(p - 1e6), [1e6], scale=1).item() == pytest.approx(1)
    assert jacobian(lambda p: 3 * p if p >= 0 else np.nan, [0.0]).item() == pytest.approx(3)
    assert jacobian(np.abs, [0.0], bounds=(np.zeros(1), np.ones(1))).item() == pytest.approx(1)


@given(exponents, exponents)
def test_covariance_is_free_of_units(first, second):
    units = np.outer(*[10.0 ** np.array([first, second])] * 2)
    covariance, undetermined = covariance_from_information(np.linalg.inv(COVARIANCE) / units)
    assert_allclose(covariance / units, COVARIANCE)
    assert not undetermined.any()


def test_undetermined_parameters_are_named_and_spoil_no_others():
    covariance, undetermined = covariance_from_information([[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 4, 0], [0, 0, 0, 0]])
    assert undetermined.tolist() == [True, True, False, True]
    derived = Uncertainty(np.ones(4), covariance).through(np.zeros(2), np.array([[1, 1, 0, 0], [0, 0, 1, 0]]))
    assert_allclose(derived.std, [1, 0.5], rtol=1e-3)


def test_propagation_keeps_correlations():
    source = Uncertainty(np.array([2.0, 3.0]), COVARIANCE)
    slopes = np.array([[3, 2], [1, -1]])
    derived = source.propagate(lambda p: [p[0] * p[1], p[0] - p[1]])
    assert_allclose(derived.covariance, slopes @ COVARIANCE @ slopes.T)
    assert_allclose(derived.covariance, source.through(derived.mean, slopes).covariance)
    assert derived[1].propagate(lambda value: 2 * value).std == pytest.approx(2 * np.sqrt(0.07))


@pytest.mark.parametrize(("mean", "std"), [(1e6, 1e-3), (1e-17, 1e-3), (0.0, 1e-3)])
def test_propagation_finds_its_own_step(mean, std):
    assert Uncertainty(mean, std**2).propagate(lambda p: 1 + np.sin(p - mean)).std == pytest.approx(std, rel=1e-4)


def test_intervals():
    assert_allclose(Uncertainty(1.0, 4.0).ci(95), stats.norm(1, 2).interval(0.95))
    assert_allclose(Uncertainty(1.0, 4.0, dof=3).ci(68), stats.t(3, 1, 2).interval(0.68))
    assert Uncertainty(np.zeros(2), COVARIANCE).within(0, None).ci()[:, 0].tolist() == [0, 0]
    with pytest.raises(InputError, match="percentage"):
        Uncertainty(1.0, 4.0).ci(0.95)


def test_samples_have_the_same_interface():
    samples = np.random.default_rng(0).multivariate_normal([2, 3], COVARIANCE, 4000)
    sampled = SampledUncertainty(np.array([2.0, 3.0]), samples)
    assert_allclose(sampled.covariance, np.cov(samples.T))
    assert_allclose(sampled.propagate(lambda p: np.exp(p[0])).ci(), np.exp(sampled[0].ci()), rtol=1e-5)
    assert_allclose(sampled.ci(), Uncertainty(sampled.mean, COVARIANCE).ci(), atol=0.03)


def test_the_live_path_loads_no_heavy_library_and_no_module_hides_a_function():
    script = """
import sys, pkgutil, livekappa.fit.gaussian, livekappa.fit.uncertainty, livekappa.fit as dl
assert not {"scipy", "matplotlib", "rich", "numba"} & set(sys.modules)
assert not {module.name for module in pkgutil.iter_modules(dl.__path__)} & set(dl.__all__)
dl.fit_line([0, 1, 2], [0, 1, 3])
assert not {"matplotlib", "rich", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
