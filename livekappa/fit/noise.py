"""How points scatter about a model: the noise models, and estimates of the noise level."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, poch, polygamma

from livekappa.errors import InputError
from livekappa.fit.curve import Curve
from livekappa.fit.inputs import choice, real_array, real_vector, require
from livekappa.physics.arrays import Array

_SD_PER_MEDIAN_DEVIATION = 1.482602  # for a Gaussian
ROUNDING = 1e-15  # relative to the data: no noise level is taken to be lower
_LEAST_POINTS = 5


def noiselevel(y: ArrayLike) -> float:
    """The standard deviation of white noise on a smooth, finely sampled signal, from its second differences."""
    values = real_vector(y, "y")
    require(np.isfinite(values), values, "y", "finite")
    if len(values) < _LEAST_POINTS:
        raise InputError(f"too few points: a noise level needs at least {_LEAST_POINTS}")
    return _level_of_differences(values, None)


def robust_sd(deviations: Array) -> float:
    """The standard deviation about zero, from the median size."""
    sizes, middle = np.abs(deviations), len(deviations) // 2
    sizes.partition(middle)  # np.median takes several times as long
    return _SD_PER_MEDIAN_DEVIATION * float(sizes[middle] + sizes[: len(sizes) - middle].max()) / 2


def _level_of_differences(y: Array, shape: Array | None) -> float:
    """The factor on `shape` that gives each point's noise."""
    if len(y) < _LEAST_POINTS:
        return 0.0
    variance = 6 if shape is None else 4 * shape[2:-2] ** 2 + shape[:-4] ** 2 + shape[4:] ** 2
    return robust_sd((2 * y[2:-2] - y[:-4] - y[4:]) / variance**0.5)


def whitegaussnoise(x: ArrayLike, std: ArrayLike, seed: int | None = None) -> Array:
    """Gaussian noise with a value for each of `x`."""
    sd = real_array(std, "std")
    if not np.ndim(x) or sd.shape not in ((), np.shape(x)):
        raise InputError("x must be the axis, and std one number or one for each of its points")
    require(sd.ravel() >= 0, sd.ravel(), "std", "not negative")
    return np.random.default_rng(seed).normal(0, sd, np.shape(x))


# Where a noise level comes from: the user, the data's second differences, or the fit's own residuals.
Origin = Literal["given", "differences", "residuals"]


@dataclass(frozen=True, eq=False)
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
        return np.broadcast_to(1.0, self.level.shape) if self.is_uniform else self.gain / self.level

    @property
    def is_uniform(self) -> bool:
        """Whether the cost is the plain sum of squares."""
        return isinstance(self.weights, float)

    def sd(self, fitted: Array, spread: Array | None) -> Array:
        """The change in y that moves a point by one standard deviation."""
        return self.level if spread is None else np.hypot(self.level, spread)

    def deviations(self, y: Array, fitted: Array, spread: Array | None) -> Array:
        """Their sum of squares is least at the estimate."""
        return (y - fitted) / self.sd(fitted, spread)

    def bend(self, y: Array, fitted: Array, deviations: Array) -> Array | float:
        """How fast the deviations change with the model, in units of 1/`sd`."""
        return 1.0

    def scores(self, y: Array, fitted: Array, spread: Array | None) -> Array:
        """Residuals that are standard normal if the model is right."""
        return self.deviations(y, fitted, spread)


class _RelativeNoise(Noise):
    """The noise of a mean of n periodograms, whose relative size `level` is 1/√n."""

    is_relative = True

    @cached_property
    def averages(self) -> Array:
        return self.level**-2

    def scores(self, y: Array, fitted: Array, spread: Array | None) -> Array:
        # The cube root of a gamma variable is close to normal even for n = 1 (Wilson and Hilferty).
        n = np.minimum(self.averages, 1e4)  # beyond which the exact moments cancel, and simply go as 1/n
        mean, shrink = poch(n, 1 / 3) / np.cbrt(n), n / self.averages
        variance = poch(n, 2 / 3) / np.cbrt(n) ** 2 - mean**2
        return (np.cbrt(y / fitted) - 1 + (1 - mean) * shrink) / np.sqrt(variance * shrink)


class GammaNoise(_RelativeNoise):
    """Fitted by maximum likelihood."""

    def sd(self, fitted: Array, spread: Array | None) -> Array:
        return self.level * fitted

    def deviations(self, y: Array, fitted: Array, spread: Array | None) -> Array:
        ratio = y / fitted
        return np.copysign(np.sqrt(2 * np.abs(ratio - 1 - np.log(ratio))), ratio - 1) / self.level

    def bend(self, y: Array, fitted: Array, deviations: Array) -> Array:
        excess = y / fitted - 1
        return np.where(np.abs(excess) > 1e-6, excess / (self.level * deviations), 1.0)


class LogNoise(_RelativeNoise):
    """Fitted by least squares in ln y, with the bias of the logarithm taken out."""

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


def choose_noise(
    curve: Curve,
    noise: str,
    noiselvl: Any = None,
    averages: Any = None,
    weights: Any = None,
    xerr: Any = None,
) -> Noise:
    """The noise model that `fit`'s options describe."""
    data = curve.data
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
    sigma, origin = _estimated_level(curve, weights) if level is None else (level, "given")
    if weights is None and data.count == 1 and (sigma == sigma[0]).all():
        weights = 1.0  # so that regularisation and penalty weights are in the data's own units
    return Noise(sigma, origin, weights, None if xerr is None else data.positive(xerr, "xerr", or_zero=True))


def _estimated_level(curve: Curve, weights: Array | None) -> tuple[Array, Origin]:
    data, levels, sizes = curve.data, [], []
    for n, points in enumerate(data.sets):
        y, shape, order = data.y[points], None if weights is None else 1 / weights[points], curve.order(n)
        level = _level_of_differences(y, shape)
        if not isinstance(order, slice):  # the signal adds to the differences, and least in its smoothest order
            level = min(level, _level_of_differences(y[order], None if shape is None else shape[order]))
        levels.append(level)
        sizes.append(np.abs(y if shape is None else y / shape).max())
    is_seen = all(level > 10 * ROUNDING * size for level, size in zip(levels, sizes, strict=True))
    # With too few points, or too coarse a digitiser, the level is only a unit until the residuals give one.
    sigma = np.array(levels if is_seen else [max(sizes) or 1.0] * data.count).repeat(data.sizes)
    return sigma if weights is None else sigma / weights, "differences" if is_seen else "residuals"
