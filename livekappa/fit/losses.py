"""Losses that resist wild points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from livekappa.physics.arrays import Array


class Loss(NamedTuple):
    """A robust loss ρ(z) of a deviation z, which is z²/2 near zero."""

    rho: Callable[[Array], Array]
    weight: Callable[[Array], Array]  # ρ'(z)/z
    curvature: Callable[[Array], Array]  # ρ''(z)

    def soften(self, z: Array) -> Array:
        """Deviations whose sum of squares is the loss."""
        return np.copysign(np.sqrt(2 * self.rho(z)), z)

    def bend(self, z: Array) -> Array:
        """The slope of `soften`."""
        return np.where(np.abs(z) > 1e-8, z * self.weight(z) / self.soften(z), 1.0)


# These thresholds keep 95% of the efficiency of least squares on Gaussian noise.
_HUBER, _CAUCHY = 1.345, 2.385
LOSSES = {
    "huber": Loss(
        lambda z: np.where(np.abs(z) < _HUBER, z**2 / 2, _HUBER * (np.abs(z) - _HUBER / 2)),
        lambda z: _HUBER / np.maximum(np.abs(z), _HUBER),
        lambda z: np.where(np.abs(z) < _HUBER, 1.0, 0.0),
    ),
    "cauchy": Loss(
        lambda z: _CAUCHY**2 / 2 * np.log1p((z / _CAUCHY) ** 2),
        lambda z: 1 / (1 + (z / _CAUCHY) ** 2),
        lambda z: (1 - (z / _CAUCHY) ** 2) / (1 + (z / _CAUCHY) ** 2) ** 2,
    ),
}
