"""A bead in a harmonic trap. `diffusion` is in the signal's units squared per second, and drag in kg/s.

With hydrodynamics, `drag_real` and `drag_imag` are the parts of `complex_drag`, `inertial_hz` is `inertial_frequency`,
and the corner frequency, diffusion and drag all refer to Stokes' drag in bulk. The line shapes are plain arithmetic, so
that numba can compile them as they are.
"""

import math

import numpy as np

from livekappa.physics.arrays import Values
from livekappa.physics.constants import thermal_energy


def lorentzian(frequency_hz: Values, corner_hz: Values, diffusion: Values) -> Values:
    """The spectrum of an overdamped bead (Berg-Sørensen and Flyvbjerg 2004)."""
    return diffusion / (math.pi**2 * (corner_hz**2 + frequency_hz**2))


def hydrodynamic_psd(
    frequency_hz: Values,
    corner_hz: Values,
    diffusion: Values,
    drag_real: Values,
    drag_imag: Values,
    inertial_hz: Values,
) -> Values:
    """The spectrum with the inertia of bead and fluid (Tolić-Nørrelykke et al. 2006)."""
    elastic = corner_hz + frequency_hz * (drag_imag - frequency_hz / inertial_hz)
    viscous = frequency_hz * drag_real
    return diffusion * drag_real / (math.pi**2 * (elastic**2 + viscous**2))


def sampled_lorentzian(frequency_hz: Values, corner_hz: Values, diffusion: Values, sample_rate_hz: Values) -> Values:
    """The Lorentzian with all of its aliases, as sampled with no filter."""
    # Written with sinh and sin², because the usual 1 + c² − 2c cos cancels to nothing for a weak trap.
    decay = math.pi * corner_hz / sample_rate_hz
    shape = np.sinh(2 * decay) / (np.sinh(decay) ** 2 + np.sin(math.pi * frequency_hz / sample_rate_hz) ** 2)
    return trap_variance(corner_hz, diffusion) * shape / sample_rate_hz


def trap_variance(corner_hz: Values, diffusion: Values) -> Values:
    """The area under either line shape."""
    return diffusion / (2 * math.pi * corner_hz)


def trap_stiffness(corner_hz: Values, drag: Values) -> Values:
    """κ in N/m."""
    return 2 * math.pi * drag * corner_hz


def passive_sensitivity(diffusion: Values, drag: Values, temperature_c: Values) -> Values:
    """Metres per unit of signal, from Einstein's relation. Times the stiffness, it is the force sensitivity."""
    return (thermal_energy(temperature_c) / (drag * diffusion)) ** 0.5


def einstein_drag(diffusion: Values, sensitivity: Values, temperature_c: Values) -> Values:
    """The drag, where the sensitivity is known by other means."""
    return thermal_energy(temperature_c) / (sensitivity**2 * diffusion)


def stage_response(
    drive_hz: Values, corner_hz: Values, drag_ratio: Values = 1.0, inertial_hz: Values = math.inf
) -> Values:
    """The bead's complex amplitude over the stage's, both as exp(−2πift). `drag_ratio` is `complex_drag`."""
    friction = -1j * drive_hz * drag_ratio
    return friction / (corner_hz - drive_hz**2 / inertial_hz + friction)


def drive_power(
    drive_hz: Values,
    amplitude_m: Values,
    corner_hz: Values,
    drag_real: Values = 1.0,
    drag_imag: Values = 0.0,
    inertial_hz: Values = math.inf,
) -> Values:
    """The mean square motion, in m², that a sinusoidal stage gives the bead (Tolić-Nørrelykke et al. 2006).

    The sensitivity is the square root of this over the tone's power in the signal.
    """
    return abs(amplitude_m * stage_response(drive_hz, corner_hz, drag_real + 1j * drag_imag, inertial_hz)) ** 2 / 2


def allan_variance(averaging_s: Values, corner_hz: Values, diffusion: Values) -> Values:
    """The Allan variance of an overdamped bead's position (Lansdorp and Saleh 2012)."""
    x = 2 * math.pi * corner_hz * averaging_s
    decayed = -np.expm1(-x)
    return trap_variance(corner_hz, diffusion) * (2 * (x - decayed) - decayed**2) / x**2
