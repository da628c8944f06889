"""How points scatter about a model: the noise models, the robust losses, and estimates of the noise level."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, poch, polygamma

from livekappa.errors import InputError
from livekappa.fit.data import Data
from livekappa.fit.inputs import choice, real_vector, require
from livekappa.physics.arrays import Array

SD_PER_MEDIAN_DEVIATION = 1.482602  # for a Gaussian
ROUNDING = 1e-15  # relative to the data: no noise level is taken to be lower
_LEAST_POINTS = 5


def noiselevel(y: ArrayLike) -> float:
    """The standard deviation of white noise on a smooth, finely sampled signal, from its second differences."""
    values = real_vector(y, "y")
    require(np.isfinite(values), values, "y", "finite")
    if len(values) < _LEAST_POINTS:
        raise InputError(f"too few points: a noise level needs at least {_LEAST_POINTS}")
    return _level_of_differences(values, np.ones(len(values)))


def _level_of_differences(y: Array, shape: Array) -> float:
    """The factor on `shape` that gives each point's noise."""
    if len(y) < _LEAST_POINTS:
        return 0.0
    expected = np.sqrt(4 * shape[2:-2] ** 2 + shape[:-4] ** 2 + shape[4:] ** 2)
    return SD_PER_MEDIAN_DEVIATION * float(np.median(np.abs(2 * y[2:-2] - y[:-4] - y[4:]) / expected))


def whitegaussnoise(x: ArrayLike, std: float, seed: int | None = None) -> Array:
    """Gaussian noise with a value for each of `x`."""
    if not np.all(np.asarray(std) >= 0):
        raise InputError(f"std must not be negative, but is {std}")
    return np.random.default_rng(seed).normal(0, std, np.shape(x))


# Where a noise level comes from: the user, the data's second differences, or the fit's own residuals.
Origin = Literal["given", "differences", "residuals"]


@dataclass(frozen=True)
class Noise:
    """Gaussian noise of standard deviation `level`. Below, `spread` is what errors in x add to it.

    The cost is χ², unless there are `weights` to multiply the residuals instead.
    """

    level: Array
    origin: Origin
    weights: Any = None
    xerr: Array | None = None
    is_relative = False

    @cached_property
    def gain(self) -> Array:
        """What a residual of one standard deviation amounts to in the cost."""
        return np.ones(len(self.level)) if self.weights is None else self.weights * self.level

    @cached_property
    def plain_weights(self) -> Array:
        """What multiplies each residual in the cost, if the noise does not depend on the model."""
        return self.gain / self.level

    def sd(self, fitted: Array, spread: Array | None) -> Array:
        """The change in y that moves a point by one standard deviation."""
        return self.level if spread is None else np.hypot(self.level, spread)

    def deviations(self, y: Array, fitted: Array, spread: Array | None) -> Array:
        """Their sum of squares is least at the estimate."""
        return (y - fitted) / self.sd(fitted, spread)

    def scores(self, y: Array, fitted: Array, spread: Array | None) -> Array:
        """Residuals that are standard normal if the model is right."""
        return self.deviations(y, fitted, spread)


class GammaNoise(Noise):
    """The noise of a mean of n periodograms, whose relative size `level` is 1/√n. Gives maximum likelihood."""

    is_relative = True

    @cached_property
    def averages(self) -> Array:
        return self.level**-2

    def sd(self, fitted: Array, spread: Array | None) -> Array:
        return self.level * fitted

    def deviations(self, y: Array, fitted: Array, spread: Array | None) -> Array:
        ratio = y / fitted
        return np.copysign(np.sqrt(2 * np.abs(ratio - 1 - np.log(ratio))), ratio - 1) / self.level

    def scores(self, y: Array, fitted: Array, spread: Array | None) -> Array:
        # The cube root of a gamma variable is close to normal even for n = 1 (Wilson and Hilferty).
        n = np.minimum(self.averages, 1e4)  # beyond which the exact moments cancel, and simply go as 1/n
        mean, shrink = poch(n, 1 / 3) / np.cbrt(n), n / self.averages
        variance = poch(n, 2 / 3) / np.cbrt(n) ** 2 - mean**2
        return (np.cbrt(y / fitted) - 1 + (1 - mean) * shrink) / np.sqrt(variance * shrink)


class LogNoise(GammaNoise):
    """The same noise, fitted by least squares in ln y, with the bias of the logarithm taken out."""

    @cached_property
    def _bias(self) -> Array:
        return digamma(self.averages) - np.log(self.averages)

    @cached_property
    def _log_sd(self) -> Array:
        return np.sqrt(polygamma(1, self.averages))

    def sd(self, fitted: Array, spread: Array | None) -> Array:
        return self._log_sd * fitted

    def deviations(self, y: Array, fitted: Array, spread: Array | None) -> Array:
        return (np.log(y / fitted) - self._bias) / self._log_sd


def choose_noise(data: Data, noise: str, noiselvl: Any, averages: Any, weights: Any, xerr: Any) -> Noise:
    """The noise model that `fit`'s options describe."""
    level = None if noiselvl is None else data.positive(noiselvl, "noiselvl")
    if choice(noise, "noise model", ("gaussian", "log", "gamma")) != "gaussian":
        if weights is not None or xerr is not None or (level is not None and averages is not None):
            raise InputError(
                f"noise={noise!r} takes either averages= or a relative noiselvl=, and no weights= or xerr="
            )
        for n, (y, keep) in enumerate(zip(data.whole, data.keep, strict=True)):
            require((y > 0) | ~keep, y, data.label("y", n), f"positive for noise={noise!r}, or left out with mask=")
        level = level if averages is None else data.positive(averages, "averages") ** -0.5
        kind = LogNoise if noise == "log" else GammaNoise
        return kind(np.ones(len(data.y)), "residuals") if level is None else kind(level, "given")

    if averages is not None:
        raise InputError("averages= belongs with noise='gamma' or noise='log'")
    if xerr is not None and level is None:
        raise InputError("xerr= needs the errors in y too; give them as noiselvl=")
    weights = None if weights is None else data.positive(weights, "weights")
    origin: Origin
    sigma, origin = _estimated_level(data, weights) if level is None else (level, "given")
    if weights is None and data.count == 1 and (sigma == sigma[0]).all():
        weights = 1.0  # so that regularisation and penalty weights are in the data's own units
    return Noise(sigma, origin, weights, None if xerr is None else data.positive(xerr, "xerr", or_zero=True))


def _estimated_level(data: Data, weights: Array | None) -> tuple[Array, Origin]:
    shape = np.ones(len(data.y)) if weights is None else 1 / weights
    levels = np.array([_level_of_differences(data.y[points], shape[points]) for points in data.sets])
    sizes = np.array([np.abs(data.y[points] / shape[points]).max() for points in data.sets])
    if not (levels > 10 * ROUNDING * sizes).all():
        # Too few points, or too coarse a digitiser. The level is then only a unit, until the residuals give one.
        return shape * (sizes.max() or 1.0), "residuals"
    return shape * levels.repeat(data.sizes), "differences"


class Loss(NamedTuple):
    """A robust loss ρ(z) of a deviation z, which is z²/2 near zero."""

    rho: Callable[[Array], Array]
    weight: Callable[[Array], Array]  # ρ'(z)/z
    curvature: Callable[[Array], Array]  # ρ''(z)

    def soften(self, z: Array) -> Array:
        """Deviations whose sum of squares is the loss."""
        return np.copysign(np.sqrt(2 * self.rho(z)), z)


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
