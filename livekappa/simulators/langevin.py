"""The Langevin equation, integrated exactly from one sample to the next.

Sampled at any rate, a trapped bead is an AR(1) process and an oscillator is ARMA(2, 1). The coefficients here come from
the equation's autocovariance, and owe nothing to the line shapes that the fits use.
"""

import cmath
import math
from typing import NamedTuple

import numba
import numpy as np

from livekappa.physics.arrays import Array


class Recursion(NamedTuple):
    """x[n] = a1 x[n−1] + a2 x[n−2] + b0 e[n] + b1 e[n−1], for kicks e of unit variance."""

    a1: float
    a2: float
    b0: float
    b1: float
    variance: float
    correlation: float  # between neighbouring samples

    def psd(self, cycles_per_sample: Array) -> Array:
        """The one-sided spectrum, at a sample rate of 1."""
        delay = np.exp(-2j * math.pi * cycles_per_sample)
        return 2 * np.abs((self.b0 + self.b1 * delay) / (1 - delay * (self.a1 + self.a2 * delay))) ** 2

    def equilibrium(self, random: np.random.Generator) -> Array:
        """A state (x[n−1], x[n−2], e[n−1]) drawn from the stationary distribution."""
        before, kick, rest = random.standard_normal(3)
        before *= self.variance**0.5
        unexplained = max(0.0, self.variance * (1 - self.correlation**2) - self.b0**2)
        return np.array([self.correlation * before + self.b0 * kick + unexplained**0.5 * rest, before, kick])

    def add_motion(self, kicks: Array, state: Array, out: Array) -> None:
        """Add the response to `kicks` to `out`, and advance `state`."""
        _integrate(self.a1, self.a2, self.b0, self.b1, kicks, state, out)


def overdamped(corner: float, variance: float) -> Recursion:
    """A bead without inertia. The corner frequency is in cycles per sample."""
    decay = 2 * math.pi * corner
    kept = math.exp(-decay)
    return Recursion(kept, 0.0, math.sqrt(-variance * math.expm1(-2 * decay)), 0.0, variance, kept)


def second_order(resonance: float, quality_factor: float, variance: float) -> Recursion:
    """A damped oscillator. The resonance frequency is in cycles per sample."""
    damping = 1 / (2 * quality_factor)
    # At critical damping the two rates coincide. Parting them by 1e-4 changes the spectrum by 1e-8.
    split = cmath.sqrt(damping**2 - 1 if abs(damping - 1) > 1e-8 else 1e-8)
    fast, slow = 2 * math.pi * resonance * (damping + split), 2 * math.pi * resonance / (damping + split)
    # The autocorrelation at a lag of k samples is Σ share · exp(−rate k).
    rates, shares = np.array([fast, slow]), np.array([-slow, fast]) / (fast - slow)
    poles = np.exp(-rates)
    # Its spectrum at zero and at Nyquist fixes b0 + b1 and b0 − b1.
    at_zero = math.sqrt(variance * abs((shares / np.tanh(rates / 2)).sum().real)) * np.expm1(-rates).prod().real
    at_nyquist = math.sqrt(variance * abs((shares * np.tanh(rates / 2)).sum().real)) * (1 + poles).prod().real
    b0, b1 = (at_zero + at_nyquist) / 2, (at_zero - at_nyquist) / 2
    return Recursion(poles.sum().real, -poles.prod().real, b0, b1, variance, (shares * poles).sum().real)


@numba.njit(nogil=True, cache=True)
def fill_normal(random: np.random.Generator, out: Array) -> Array:
    """As `random.standard_normal(out=out)`, which takes three times as long."""
    for n in range(out.size):
        out[n] = random.standard_normal()
    return out


@numba.njit(nogil=True, cache=True)
def _integrate(a1: float, a2: float, b0: float, b1: float, kicks: Array, state: Array, out: Array) -> None:
    last, before, last_kick = state[0], state[1], state[2]
    for n in range(kicks.size):
        # `last` enters at the end, so that the other terms need not wait for it.
        last, before = (b0 * kicks[n] + b1 * last_kick + a2 * before) + a1 * last, last
        last_kick = kicks[n]
        out[n] += last
    state[0], state[1], state[2] = last, before, last_kick
