import math

import numpy as np
import pytest
from scipy.signal import lfilter

from livekappa.physics import cantilever, trap
from livekappa.simulators import langevin


@pytest.mark.parametrize("corner", [2e-7, 1e-3, 0.25, 3.0])
def test_overdamped_spectrum_is_the_closed_form(corner):
    cycles = np.geomspace(1e-8, 0.5, 50)
    recursion = langevin.overdamped(corner, trap.trap_variance(corner, 1.0))
    np.testing.assert_allclose(recursion.psd(cycles), trap.sampled_lorentzian(cycles, corner, 1.0, 1.0), rtol=1e-8)


@pytest.mark.parametrize("quality_factor", [0.3, 0.5, 0.5000001, 2, 100, 50_000])
@pytest.mark.parametrize("resonance", [2e-4, 0.01, 0.25, 0.5, 1.0, 1.3])
def test_second_order_spectrum_is_the_aliased_oscillator(resonance, quality_factor):
    peak = abs(resonance - round(resonance)) + resonance / quality_factor * np.linspace(-2, 2, 9)
    cycles = np.append(np.geomspace(1e-6, 0.5, 30), peak)
    images = cycles[:, None] + np.arange(-1000, 1001)
    expected = cantilever.oscillator(images, resonance, quality_factor, 2.0).sum(axis=1)
    np.testing.assert_allclose(langevin.second_order(resonance, quality_factor, 2.0).psd(cycles), expected, rtol=1e-4)


def test_the_kernel_is_the_recursion():
    recursion = langevin.second_order(0.1, 3, 1.0)
    kicks, out, state = np.random.default_rng(0).standard_normal(100), np.ones(100), np.zeros(3)
    recursion.add_motion(kicks[:37], state, out[:37])
    recursion.add_motion(kicks[37:], state, out[37:])
    expected = lfilter([recursion.b0, recursion.b1], [1, -recursion.a1, -recursion.a2], kicks)
    np.testing.assert_allclose(out - 1, expected, atol=1e-12)


@pytest.mark.parametrize(
    "recursion",
    [langevin.overdamped(0.01, 2.0), *(langevin.second_order(0.05, q, 2.0) for q in (0.3, 2, 50_000))],
)
def test_the_variance_is_steady_from_the_first_sample(recursion):
    random, runs = np.random.default_rng(1), np.zeros((5000, 12))
    for run in runs:
        recursion.add_motion(random.standard_normal(run.size), recursion.equilibrium(random), run)
    np.testing.assert_allclose((runs**2).mean(axis=0), 2.0, rtol=4 * math.sqrt(2 / len(runs)))
