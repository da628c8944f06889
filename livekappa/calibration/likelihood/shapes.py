"""A probe's line shape as the numbers that the fitting kernel needs."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from livekappa.calibration.likelihood.scoring import BEAD, IMMERSED, OSCILLATOR
from livekappa.calibration.probes import Cantilever, Trap
from livekappa.calibration.setup import FitSettings
from livekappa.physics import cantilever, detectors, drag, fluids
from livekappa.physics.arrays import Array, Values

MICROMETRE = 1e-6


@dataclass(frozen=True)
class Shape:
    """A line shape that needs nothing but its fitted parameters."""

    name: str
    kernel: int
    constants: tuple[float, ...] = (math.inf,)

    def response(self, frequency_hz: Values) -> Values:
        """The fluid's complex response, which the fitted parameters do not change."""
        return 1.0

    @property
    def steady_drag(self) -> float:
        """What a bead's slow motion feels, over the drag that its corner and diffusion refer to."""
        return float(np.real(self.response(0.0)))


@dataclass(frozen=True, kw_only=True)
class HydrodynamicBead(Shape):
    radius_m: float
    fluid: fluids.Fluid
    height_m: float | None

    def response(self, frequency_hz: Array) -> Array:
        return drag.complex_drag(frequency_hz, self.radius_m, self.fluid, self.height_m)


@dataclass(frozen=True, kw_only=True)
class ImmersedLever(Shape):
    reynolds_per_hz: float

    def response(self, frequency_hz: Array) -> Array:
        return cantilever.hydrodynamic_function(np.clip(self.reynolds_per_hz * frequency_hz, 1e-6, 1e4))


LORENTZIAN = Shape("Lorentzian", BEAD)
SECOND_ORDER = Shape("oscillator", OSCILLATOR)


class Bead(NamedTuple):
    """A trap's settings in SI."""

    radius_m: float
    fluid: fluids.Fluid
    height_m: float | None
    hydrodynamic: bool


def liquid_of(trap: Trap) -> fluids.Fluid | None:
    if trap.viscosity_pa_s:  # the fluid need not be water then, and its density hardly matters
        return fluids.water(20.0, trap.nacl_mol_per_l)._replace(viscosity_pa_s=trap.viscosity_pa_s)
    return None if trap.temperature_c is None else fluids.water(trap.temperature_c, trap.nacl_mol_per_l)


def bead_of(trap: Trap) -> Bead | None:
    """None if the drag cannot be known."""
    if trap.bead_diameter_um is None or (fluid := liquid_of(trap)) is None:
        return None
    radius_m, height_m = trap.bead_diameter_um / 2 * MICROMETRE, trap.height_um and trap.height_um * MICROMETRE
    holds = drag.complex_drag_holds(radius_m, height_m, trap.axial)
    return Bead(radius_m, fluid, height_m, trap.hydrodynamics and holds)


def fluid_of(lever: Cantilever) -> fluids.Fluid | None:
    if lever.temperature_c is None or lever.fluid not in ("air", "water"):
        return None
    return fluids.air(lever.temperature_c) if lever.fluid == "air" else fluids.water(lever.temperature_c)


def trap_shape(trap: Trap) -> Shape:
    if (bead := bead_of(trap)) is None or not bead.hydrodynamic:
        return LORENTZIAN
    inertial_hz = drag.inertial_frequency(bead.radius_m, trap.bead_density_kg_m3, bead.fluid.viscosity_pa_s)
    return HydrodynamicBead(
        "hydrodynamic", BEAD, (inertial_hz,), radius_m=bead.radius_m, fluid=bead.fluid, height_m=bead.height_m
    )


def immersed_shape(reynolds: float, resonance_hz: float) -> Shape:
    """A lever's shape in a fluid, for this Reynolds number at its resonance."""
    below, here, above = cantilever.hydrodynamic_function(reynolds * np.exp([-0.1, 0, 0.1]))
    slopes = np.log([above.real / below.real, above.imag / below.imag]) / 0.2
    constants = (resonance_hz, here.real, slopes[0], here.imag, slopes[1])
    return ImmersedLever("oscillator in liquid", IMMERSED, constants, reynolds_per_hz=reynolds / resonance_hz)


def hann_rule() -> tuple[Array, Array]:
    """Offsets, in standard deviations, and weights that follow a Hann window's blur closely enough for a sharp peak."""
    points = np.arange(-3, 3.1, 0.25)
    weights = (np.sinc(points) + (np.sinc(points - 1) + np.sinc(points + 1)) / 2) ** 2
    kept = weights > 1e-12
    return points[kept] * math.sqrt(3), weights[kept] / weights.sum()


TWO_POINT_RULE = np.array([-1.0, 1.0]), np.array([0.5, 0.5])  # exact wherever the spectrum is a cubic across the bin
HANN_RULE = hann_rule()


def known_gain(frequency_hz: Values, exposure_s: float | None, settings: FitSettings) -> Values:
    """The power gain of the filters that are stated, and not fitted."""
    gain = detectors.exposure_gain(frequency_hz, exposure_s) if exposure_s else 1.0
    if settings.lowpass_hz:
        return gain * detectors.lowpass_gain(frequency_hz, settings.lowpass_hz, settings.lowpass_order)
    return gain


def nodes_for(
    shape: Shape,
    frequency_hz: Array,
    spread_hz: Array,
    rule: tuple[Array, Array],
    alias_rate_hz: float | None,
    exposure_s: float | None,
    settings: FitSettings,
) -> Array:
    """The kernel's `nodes` for bins at these frequencies, each spread over a standard deviation of `spread_hz`."""
    hz = np.abs(frequency_hz + np.outer(rule[0], spread_hz))
    weights = np.broadcast_to(rule[1][:, np.newaxis], hz.shape)
    if alias_rate_hz:
        # A short exposure only begins to bite many images out.
        exact = min(math.ceil(2 / (exposure_s * alias_rate_hz)) + 2, 40) if exposure_s else 2
        images_hz, image_weights = detectors.alias_nodes(frequency_hz, alias_rate_hz, exact)
        hz, weights = np.vstack([hz, images_hz.T[1:]]), np.vstack([weights, image_weights.T[1:]])
    weights = weights * known_gain(hz, exposure_s, settings)
    nodes = np.empty((4, *hz.shape))
    response = shape.response(hz)
    nodes[0], nodes[1], nodes[2], nodes[3] = hz, weights, np.real(response), np.imag(response)
    return nodes
