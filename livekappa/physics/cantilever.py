"""A cantilever's thermal peak and the stiffness that follows from it. `area` is the peak's, in signal units squared.

The line shapes are plain arithmetic, so that numba can compile them as they are.
"""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval

from livekappa.physics.arrays import Values
from livekappa.physics.constants import thermal_energy
from livekappa.physics.fluids import Fluid

# The roots of cos a cosh a = −1. In vacuum, the modes' frequencies go as their squares.
MODE_ROOTS = (1.8751040687119611, 4.694091132974175, 7.854757438237613)

# Sader's (1998) correction from a cylinder to a thin blade. Rows are powers of log10 Re; columns are the numerator and
# denominator of the real part, then of the imaginary part.
_BLADE_POLYNOMIALS = np.array(
    [
        [0.91324, 1, -0.024134, 1],
        [-0.48274, -0.56964, -0.029256, -0.59702],
        [0.46842, 0.48690, 0.016294, 0.55182],
        [-0.12886, -0.13444, -0.00010961, -0.18357],
        [0.044055, 0.045155, 0.000064577, 0.079156],
        [-0.0035117, -0.0035862, -0.000044510, -0.014369],
        [0.00069085, 0.00069085, 0, 0.0028361],
    ]
)


def oscillator(frequency_hz: Values, resonance_hz: Values, quality_factor: Values, area: Values) -> Values:
    """The spectrum of a damped second-order system, at any Q."""
    x2 = (frequency_hz / resonance_hz) ** 2
    return 2 * area * quality_factor / (math.pi * resonance_hz * ((quality_factor * (1 - x2)) ** 2 + x2))


def immersed_oscillator(
    frequency_hz: Values,
    lever_inertia_s2: Values,
    fluid_inertia_s2: Values,
    area: Values,
    gamma_real: Values,
    gamma_imag: Values,
) -> Values:
    """The spectrum in a liquid, from the fluctuation-dissipation theorem, given the parts of `hydrodynamic_function`.

    The lever's inertia is 1/f² at its resonance in vacuum; the fluid's is that times πρb²/4μ (μ: mass per length).
    """
    elastic = 1 - frequency_hz**2 * (lever_inertia_s2 + fluid_inertia_s2 * gamma_real)
    viscous = frequency_hz * fluid_inertia_s2 * gamma_imag
    return 2 * area * viscous / (math.pi * (elastic**2 + (frequency_hz * viscous) ** 2))


def mode_factor(mode: int) -> float:
    """C in k = C kB T/<z²> for an optical lever with its spot at the free end (Butt and Jaschke 1995)."""
    a = MODE_ROOTS[mode - 1]
    return 16 / (3 * a**2) * (math.sin(a) * math.sinh(a) / (math.sin(a) + math.sinh(a))) ** 2


def tilt_factor(tilt_deg: Values) -> Values:
    """The vertical stiffness of a tilted lever over its stiffness normal to itself."""
    return np.cos(tilt_deg * (math.pi / 180)) ** -2


def equipartition_stiffness(area: Values, sensitivity: Values, temperature_c: Values, factor: Values = 1.0) -> Values:
    """k in N/m, from the static sensitivity in metres per unit of signal (Hutter and Bechhoefer 1993)."""
    return factor * thermal_energy(temperature_c) / (sensitivity**2 * area)


def higgins_sensitivity(area: Values, stiffness: Values, temperature_c: Values, factor: Values) -> Values:
    """Equipartition solved for the sensitivity, with the stiffness from Sader's method (Higgins et al. 2006)."""
    return (factor * thermal_energy(temperature_c) / (stiffness * area)) ** 0.5


def reynolds_number(frequency_hz: Values, width_m: Values, fluid: Fluid) -> Values:
    return math.pi * fluid.density_kg_m3 * frequency_hz * width_m**2 / (2 * fluid.viscosity_pa_s)


def hydrodynamic_function(reynolds: Values) -> Values:
    """Γ of a thin rectangular beam (Sader 1998): the real part is added mass, the imaginary part is damping."""
    from scipy.special import kve  # scaled alike, so the ratio survives where K itself would underflow

    z = (1j * reynolds) ** 0.5
    cylinder = 1 + 4j * kve(1, -1j * z) / (z * kve(0, -1j * z))
    real_above, real_below, imag_above, imag_below = polyval(np.log10(reynolds), _BLADE_POLYNOMIALS)
    return cylinder * (real_above / real_below + 1j * imag_above / imag_below)


def sader_stiffness(
    resonance_hz: Values, quality_factor: Values, length_m: Values, width_m: Values, fluid: Fluid
) -> Values:
    """k in N/m of a rectangular lever, from its first mode (Sader, Chon and Mulvaney 1999).

    It assumes Q ≫ 1, damping by the fluid alone, and no surface nearby.
    """
    damping = hydrodynamic_function(reynolds_number(resonance_hz, width_m, fluid)).imag
    angular = 2 * math.pi * resonance_hz
    return 0.1906 * fluid.density_kg_m3 * width_m**2 * length_m * quality_factor * angular**2 * damping
