"""Drag on a sphere. A height is the distance from its centre to the wall; None means far from any wall."""

import math

import numpy as np

from livekappa.physics.arrays import Values
from livekappa.physics.fluids import Fluid

CLOSEST_HYDRODYNAMIC_HEIGHT_RADII = 1.5


def stokes_drag(radius_m: Values, viscosity_pa_s: Values) -> Values:
    """γ0, the steady drag far from walls, in kg/s."""
    return 6 * math.pi * viscosity_pa_s * radius_m


def faxen_factor(radius_m: Values, height_m: Values) -> Values:
    """γ/γ0 for steady motion along a wall (Schäffer et al. 2007)."""
    u = radius_m / height_m
    return 1 / (1 - 9 / 16 * u + u**3 / 8 - 45 / 256 * u**4 - u**5 / 16)


def brenner_factor(radius_m: Values, height_m: Values) -> Values:
    """γ/γ0 for steady motion towards a wall (Schäffer et al. 2007)."""
    u = radius_m / height_m
    return 1 / (1 - 9 / 8 * u + u**3 / 2 - 57 / 100 * u**4 + u**5 / 5 + 7 / 200 * u**11 - u**12 / 25)


def wall_factor(radius_m: Values, height_m: Values | None, axial: bool) -> Values:
    """γ/γ0 for steady motion in either direction. Never apply it on top of `complex_drag`, which includes the wall."""
    if height_m is None:
        return 1.0
    return (brenner_factor if axial else faxen_factor)(radius_m, height_m)


def complex_drag_holds(radius_m: float, height_m: float | None, axial: bool) -> bool:
    """Whether `complex_drag` applies: in bulk, or along a wall that is not too close."""
    # The margin admits a height of exactly 1.5 radii, whichever way its conversion to metres has rounded.
    return height_m is None or (not axial and height_m / radius_m > CLOSEST_HYDRODYNAMIC_HEIGHT_RADII - 1e-9)


def complex_drag(frequency_hz: Values, radius_m: Values, fluid: Fluid, height_m: Values | None = None) -> Values:
    """G = γ(f)/γ0 for a sphere that oscillates as exp(−2πift), parallel to any wall (Tolić-Nørrelykke et al. 2006)."""
    # The radius over the depth to which shear waves penetrate the fluid, sqrt(f/fν).
    s = radius_m * (math.pi * fluid.density_kg_m3 / fluid.viscosity_pa_s * frequency_hz) ** 0.5
    shear, inertia = (1 - 1j) * s, 2j / 9 * s**2
    bulk = 1 + shear - inertia
    if height_m is None:
        return bulk
    reflection = 1 - shear / 3 + inertia - 4 / 3 * (1 - np.exp(-shear * (2 * height_m / radius_m - 1)))
    return bulk / (1 - 9 / 16 * radius_m / height_m * reflection)


def inertial_frequency(radius_m: Values, bead_density_kg_m3: Values, viscosity_pa_s: Values) -> Values:
    """fm = γ0/(2π m), above which the bead's own mass matters more than its drag."""
    mass_kg = 4 / 3 * math.pi * radius_m**3 * bead_density_kg_m3
    return stokes_drag(radius_m, viscosity_pa_s) / (2 * math.pi * mass_kg)
