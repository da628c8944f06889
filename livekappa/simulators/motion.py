"""The thermal motions that can be simulated, in volts: a trapped bead, and one mode of a lever."""

from dataclasses import dataclass, replace
from typing import Self

from livekappa.errors import InputError
from livekappa.physics import cantilever, drag, trap
from livekappa.physics.arrays import Array
from livekappa.physics.fluids import Fluid
from livekappa.simulators import langevin


@dataclass(frozen=True)
class Bead:
    """A trapped bead. With no fluid it is Lorentzian, and the fields after that one play no part."""

    natural_hz: float  # the corner frequency
    variance: float
    fluid: Fluid | None
    radius_m: float
    height_m: float | None
    inertial_hz: float

    def stiffened(self, factor: float) -> Self:
        return replace(self, natural_hz=self.natural_hz * factor, variance=self.variance / factor)

    def diffusion(self) -> float:
        return self.variance / trap.trap_variance(self.natural_hz, 1.0)

    def psd(self, frequency_hz: Array) -> Array:
        if self.fluid is None:
            return trap.lorentzian(frequency_hz, self.natural_hz, self.diffusion())
        ratio = drag.complex_drag(frequency_hz, self.radius_m, self.fluid, self.height_m)
        return trap.hydrodynamic_psd(
            frequency_hz, self.natural_hz, self.diffusion(), ratio.real, ratio.imag, self.inertial_hz
        )

    def recursion(self, sample_rate_hz: float) -> langevin.Recursion:
        """The motion under steady drag, which is all of it when there is no fluid."""
        steady = drag.complex_drag(0.0, self.radius_m, self.fluid, self.height_m).real if self.fluid else 1.0
        return langevin.overdamped(self.natural_hz / steady / sample_rate_hz, self.variance)

    def stage_response(self, drive_hz: float) -> complex:
        if self.fluid is None:
            return trap.stage_response(drive_hz, self.natural_hz)
        ratio = drag.complex_drag(drive_hz, self.radius_m, self.fluid, self.height_m)
        return trap.stage_response(drive_hz, self.natural_hz, ratio, self.inertial_hz)


@dataclass(frozen=True)
class LeverMode:
    """One flexural mode. With no fluid it is a second-order system; in one, its resonance and Q are Sader's."""

    natural_hz: float
    variance: float
    quality_factor: float
    fluid: Fluid | None
    width_m: float

    def stiffened(self, factor: float) -> Self:
        root = factor**0.5
        return replace(
            self,
            natural_hz=self.natural_hz * root,
            variance=self.variance / factor,
            quality_factor=self.quality_factor * root,
        )

    def psd(self, frequency_hz: Array) -> Array:
        if self.fluid is None:
            return cantilever.oscillator(frequency_hz, self.natural_hz, self.quality_factor, self.variance)
        at_peak, gamma = (
            cantilever.hydrodynamic_function(cantilever.reynolds_number(hz, self.width_m, self.fluid))
            for hz in (self.natural_hz, frequency_hz)
        )
        fluid_inertia = 1 / (self.natural_hz**2 * self.quality_factor * at_peak.imag)
        lever_inertia = 1 / self.natural_hz**2 - fluid_inertia * at_peak.real
        if lever_inertia < 0:
            raise InputError(
                f"a lever {self.width_m * 1e6:g} µm wide that resonates at {self.natural_hz:g} Hz in water has a Q "
                f"of at least {at_peak.real / at_peak.imag:.3g}, not {self.quality_factor:.3g}: raise quality_factor, "
                "or set liquid_line_shape = false"
            )
        return cantilever.immersed_oscillator(
            frequency_hz, lever_inertia, fluid_inertia, self.variance, gamma.real, gamma.imag
        )

    def recursion(self, sample_rate_hz: float) -> langevin.Recursion:
        """The motion as a second-order system, which is all of it when there is no fluid."""
        return langevin.second_order(self.natural_hz / sample_rate_hz, self.quality_factor, self.variance)


Motion = Bead | LeverMode
