"""The line shapes against their integrals, brute-force sums and scipy."""

import math

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from scipy.integrate import trapezoid

from livekappa.physics import cantilever, detectors, drag, fluids, trap

WATER = fluids.water(20)
WIDE_HZ = np.geomspace(1e-6, 1e12, 200_001)
BAND = np.linspace(0, 0.5, 11)


def decades(low, high):
    return st.floats(low, high).map(lambda power: 10**power)


def area_under(psd):
    return trapezoid(psd * WIDE_HZ, np.log(WIDE_HZ))


def hydrodynamic(frequency_hz, corner_hz, radius_m):
    ratio = drag.complex_drag(frequency_hz, radius_m, WATER)
    inertial_hz = drag.inertial_frequency(radius_m, 1060, WATER.viscosity_pa_s)
    return trap.hydrodynamic_psd(frequency_hz, corner_hz, 1.0, ratio.real, ratio.imag, inertial_hz)


def aliased(psd, sample_rate_hz=1.0, exact=2):
    nodes, weights = detectors.alias_nodes(BAND * sample_rate_hz, sample_rate_hz, exact)
    return (weights * psd(nodes)).sum(axis=1)


def brute_force(psd, sample_rate_hz=1.0):
    """Leaves out at most 2e-5 of the total."""
    return psd(np.abs(BAND[:, None] + np.arange(-10_000, 10_001)) * sample_rate_hz).sum(axis=1)


def test_trap_shapes_obey_equipartition():
    variance = trap.trap_variance(500, 1.0)
    assert area_under(trap.lorentzian(WIDE_HZ, 500, 1.0)) == pytest.approx(variance, rel=1e-6)
    assert area_under(hydrodynamic(WIDE_HZ, 500, 2e-6)) == pytest.approx(variance, rel=1e-6)


@pytest.mark.parametrize("quality_factor", [0.1, 0.5, 2, 300])
def test_oscillator_has_its_area(quality_factor):
    assert area_under(cantilever.oscillator(WIDE_HZ, 1e4, quality_factor, 3.0)) == pytest.approx(3, rel=1e-6)


def test_immersed_oscillator_has_its_area():
    frequency_hz = np.geomspace(0.01, 1e7, 20_001)
    gamma = cantilever.hydrodynamic_function(cantilever.reynolds_number(frequency_hz, 30e-6, WATER))
    psd = cantilever.immersed_oscillator(frequency_hz, 2e-9, 2e-8, 3.0, gamma.real, gamma.imag)
    # Sader's correction to Γ is a fit, causal to about 0.1%.
    assert trapezoid(psd, frequency_hz) == pytest.approx(3, rel=2e-3)


def test_immersed_oscillator_is_second_order_under_plain_friction():
    frequency_hz = np.geomspace(10, 1e6, 50)
    psd = cantilever.immersed_oscillator(frequency_hz, 1e-8, 1.0, 3.0, 0.0, 1 / (frequency_hz * 1e4 * 7))
    np.testing.assert_allclose(psd, cantilever.oscillator(frequency_hz, 1e4, 7, 3.0), rtol=1e-12)


@given(corner=decades(-7, math.log10(0.25)))
def test_alias_nodes_match_the_closed_form(corner):
    expected = trap.sampled_lorentzian(BAND, corner, 1.0, 1.0)
    np.testing.assert_allclose(aliased(lambda f: trap.lorentzian(f, corner, 1.0)), expected, rtol=1e-4)


@given(corner=decades(-3, math.log10(0.25)), cutoff=decades(-2, 2), prompt=st.floats(0, 1))
def test_alias_nodes_with_a_diode(corner, cutoff, prompt):
    def psd(f):
        return trap.lorentzian(f, corner, 1.0) * detectors.diode_gain(f, cutoff, prompt)

    np.testing.assert_allclose(aliased(psd), brute_force(psd), rtol=2e-3)


@pytest.mark.parametrize("radius_m", [0.25e-6, 2.2e-6])
@pytest.mark.parametrize("sample_rate_hz", [100, 2e4, 1e6])
def test_alias_nodes_with_hydrodynamics(radius_m, sample_rate_hz):
    def psd(f):
        return hydrodynamic(f, min(sample_rate_hz / 4, 1e4), radius_m)

    np.testing.assert_allclose(aliased(psd, sample_rate_hz), brute_force(psd, sample_rate_hz), rtol=1e-3)


@pytest.mark.parametrize("exposure", [0.01, 0.1, 0.4, 1])
def test_more_exact_images_cover_an_exposure(exposure):
    def psd(f):
        return trap.lorentzian(f, 0.05, 1.0) * detectors.exposure_gain(f, exposure)

    np.testing.assert_allclose(aliased(psd, exact=8), brute_force(psd), rtol=1e-3)


@pytest.mark.parametrize("order", [1, 4, 8])
def test_lowpass_is_butterworth(order):
    frequency_hz, response = signal.freqs(*signal.butter(order, 3.0, analog=True), np.geomspace(0.1, 30, 20))
    np.testing.assert_allclose(detectors.lowpass_gain(frequency_hz, 3.0, order), abs(response) ** 2, rtol=1e-9)


@pytest.mark.parametrize("averaging_s", [1e-5, 1e-3, 0.1])
def test_allan_variance_is_the_filtered_spectrum(averaging_s):
    frequency_hz = np.linspace(0, 2000 / averaging_s, 400_001)
    x = frequency_hz * averaging_s
    filtered = trap.lorentzian(frequency_hz, 500, 1.0) * 2 * (np.sin(np.pi * x) * np.sinc(x)) ** 2
    assert trap.allan_variance(averaging_s, 500, 1.0) == pytest.approx(trapezoid(filtered, frequency_hz), rel=1e-4)


def test_the_range_of_the_complex_drag():
    assert drag.complex_drag_holds(2.2e-6, None, axial=True)
    assert drag.complex_drag_holds(4.4 * 0.5e-6, 3.3 * 1e-6, axial=False)
    assert not drag.complex_drag_holds(2.2e-6, 3.2e-6, axial=False)
    assert not drag.complex_drag_holds(2.2e-6, 10e-6, axial=True)


@pytest.mark.parametrize(
    ("shape", "arguments"),
    [
        (trap.lorentzian, (3.0, 2.0, 1.0)),
        (trap.hydrodynamic_psd, (3.0, 2.0, 1.0, 1.1, -0.1, 50.0)),
        (detectors.diode_gain, (3.0, 2.0, 0.3)),
        (cantilever.oscillator, (3.0, 2.0, 5.0, 1.0)),
        (cantilever.immersed_oscillator, (3.0, 0.1, 0.2, 1.0, 2.0, 1.5)),
    ],
)
def test_numba_compiles_the_shapes_as_they_are(shape, arguments):
    assert numba.njit(shape)(*arguments) == pytest.approx(shape(*arguments), rel=1e-14)
