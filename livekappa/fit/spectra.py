"""Ready models of thermal spectra. Each takes the frequency as its constant, and needs start values."""

import math

from livekappa.fit.model import Model
from livekappa.physics.arrays import Array
from livekappa.physics.cantilever import oscillator
from livekappa.physics.trap import lorentzian


def second_order_system() -> Model:
    """P0 / ((1 − (f/f0)²)² + (2 `zeta` f/f0)²): a mass on a spring with a damper, driven by white noise."""
    model = Model(_second_order, "frequency_hz")
    model.f0.set(lb=0, unit="Hz", description="Undamped natural frequency")
    model.zeta.set(lb=0, description="Damping ratio")
    return _with_plateau(model)


def overdamped_system() -> Model:
    """P0 / (1 + (f/`fc`)²): the limit of heavy damping, in which fc = f0/(2 zeta)."""
    model = Model(_overdamped, "frequency_hz")
    model.fc.set(lb=0, unit="Hz", description="Corner frequency")
    return _with_plateau(model)


def _with_plateau(model: Model) -> Model:
    model.addlinear("P0", lb=0, description="Power density at low frequency")
    return model


def _second_order(frequency_hz: Array, f0: float, zeta: float) -> Array:
    quality_factor = 1 / (2 * zeta)
    return oscillator(frequency_hz, f0, quality_factor, area=math.pi / 2 * f0 * quality_factor)


def _overdamped(frequency_hz: Array, fc: float) -> Array:
    return lorentzian(frequency_hz, fc, diffusion=(math.pi * fc) ** 2)
