"""What detection and sampling do to a spectrum: filter first, then alias, then add the noise floor."""

import numpy as np
from numpy.polynomial.legendre import leggauss

from livekappa.physics.arrays import Array, Values

TAIL_NODES = 3


def diode_gain(frequency_hz: Values, cutoff_hz: Values, prompt_fraction: Values) -> Values:
    """Power gain of a silicon photodiode in the near infrared (Berg-Sørensen et al. 2006)."""
    prompt = prompt_fraction**2
    return prompt + (1 - prompt) / (1 + (frequency_hz / cutoff_hz) ** 2)


def exposure_gain(frequency_hz: Values, exposure_s: Values) -> Values:
    """Power gain of a camera that averages over its exposure."""
    return np.sinc(frequency_hz * exposure_s) ** 2


def lowpass_gain(frequency_hz: Values, cutoff_hz: Values, order: int) -> Values:
    """Power gain of a Butterworth filter."""
    return 1 / (1 + (frequency_hz / cutoff_hz) ** (2 * order))


def alias_nodes(frequency_hz: Array, sample_rate_hz: float, exact: int = 2) -> tuple[Array, Array]:
    """Frequencies and weights, one row per frequency up to Nyquist, such that Σ weights · P(frequencies) is P aliased.

    Column 0 is the frequency itself. Then come `exact` images on each side, and a few nodes for all the images beyond,
    where P must be smooth and fall at least as 1/f². Raise `exact` to cover a resonance or a short camera exposure.
    """
    x = np.asarray(frequency_hz, dtype=float)[:, np.newaxis] / sample_rate_hz
    orders = np.arange(1, exact + 1)
    images = np.hstack([x, orders - x, orders + x])

    # The far images' sum is nearly an integral, taken over t = f^(−1/2), in which the hydrodynamic tail is smooth too.
    # Its start is set so that a 1/f² tail comes out right, by the Euler-Maclaurin formula for Σ 1/(n ± x)².
    edges = exact + 0.5 + np.hstack([-x, x])
    inverse_squares = (1 / edges - 1 / (12 * edges**3) + 7 / (240 * edges**5)).sum(axis=1, keepdims=True)
    roots, root_weights = leggauss(TAIL_NODES)
    t = (roots + 1) / 2
    tail = 2 / (inverse_squares * t**2)
    tail_weights = inverse_squares * tail**2 * t * root_weights
    return np.hstack([images, tail]) * sample_rate_hz, np.hstack([np.ones_like(images), tail_weights])
