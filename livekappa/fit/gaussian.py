"""The maximum-likelihood Gaussian of a set of samples, in closed form."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from livekappa.errors import InputError
from livekappa.fit.inputs import real_array
from livekappa.fit.uncertainty import Uncertainty
from livekappa.physics.arrays import Array


@dataclass(frozen=True, slots=True)
class GaussianFit:
    """`mean`, `sd` and `covariance` are numbers in one dimension, and arrays in several."""

    mean: Any
    covariance: Any
    count: float
    mean_is_known: bool = False

    @property
    def sd(self) -> Any:
        return np.sqrt(self.covariance.diagonal()) if np.ndim(self.mean) else math.sqrt(self.covariance)

    @property
    def dof(self) -> float:
        return self.count if self.mean_is_known else self.count - 1

    @property
    def meanUncert(self) -> Uncertainty:
        return Uncertainty(self.mean, self.covariance * (0 if self.mean_is_known else 1 / self.dof), self.dof)

    @property
    def sdUncert(self) -> Uncertainty:
        sd = self.sd
        return _WidthUncertainty(
            sd, (self.covariance / np.sqrt(np.multiply.outer(sd, sd))) ** 2 / (2 * self.count), self.dof
        )

    @property
    def covarianceUncert(self) -> Uncertainty:
        """Of the covariance's elements, row by row (Wishart)."""
        matrix = np.atleast_2d(self.covariance)
        pairs = np.einsum("ik,jl->ijkl", matrix, matrix) + np.einsum("il,jk->ijkl", matrix, matrix)
        elements = Uncertainty(matrix.ravel(), pairs.reshape(matrix.size, -1) / self.count, self.dof)
        return elements if np.ndim(self.mean) else elements[0]

    @property
    def log_likelihood(self) -> float:
        log_volume = np.linalg.slogdet(2 * math.pi * np.atleast_2d(self.covariance))[1]
        return float(-self.count / 2 * (log_volume + np.size(self.mean)))

    def pdf(self, x: ArrayLike) -> Array:
        """The probability density at `x`, which in several dimensions has a point in each row."""
        offset = np.asarray(x, dtype=float) - self.mean
        if np.ndim(self.mean) == 0:
            return np.exp(offset**2 / (-2 * self.covariance)) / math.sqrt(2 * math.pi * self.covariance)
        root = np.linalg.cholesky(self.covariance)
        distance_squared = ((offset @ np.linalg.inv(root).T) ** 2).sum(axis=-1)
        return np.exp(-distance_squared / 2) / np.prod(math.sqrt(2 * math.pi) * root.diagonal())


class _WidthUncertainty(Uncertainty):
    """A sample variance follows χ², which makes the width's interval exact however few the samples are."""

    __slots__ = ()

    def _interval(self, tail: float) -> tuple[Any, Any]:
        from scipy.special import chdtri

        root_sum_of_squares = self.mean**2 / (math.sqrt(2) * self.std)
        low, high = (root_sum_of_squares / math.sqrt(chdtri(self.dof, p)) for p in (tail, 1 - tail))
        return low, high


def fit_gaussian(samples: ArrayLike, weights: ArrayLike | None = None, *, mean: ArrayLike | None = None) -> GaussianFit:
    """The most likely Gaussian for `samples`: numbers, or points in several dimensions, one a row.

    `weights` says how often each sample occurred, as a histogram's counts do. Give `mean` if it is known.
    The errors assume independent samples.
    """
    values = real_array(samples, "samples")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim not in (1, 2):
        raise InputError(f"samples must be a vector, or a table with a point in each row, not of shape {values.shape}")
    if not np.isfinite(values).all():
        raise InputError("the samples contain NaN, infinity or masked entries")
    counts = np.ones(len(values)) if weights is None else real_array(weights, "weights")
    if counts.shape != (len(values),):
        raise InputError(f"there are {len(values)} samples but {counts.size} weights")
    count = float(counts.sum())
    if not math.isfinite(count) or (counts < 0).any():
        raise InputError("weights must be finite and not negative")
    dimensions = 1 if values.ndim == 1 else values.shape[1]
    if count < dimensions + 1:
        counted = "" if weights is None else " (weights are counts, not fractions)"
        raise InputError(f"too few samples: {count:g}, where at least {dimensions + 1} are needed{counted}")

    if mean is None:
        typical = values[counts.argmax()]  # averaging about a sample keeps the mean of equal samples exact
        centre = typical + counts @ (values - typical) / count
    elif np.size(mean) in (1, dimensions) and np.isfinite(real_array(mean, "mean")).all():
        centre = np.full(dimensions, mean, dtype=float).reshape(values.shape[1:])
    else:
        raise InputError(f"mean must be finite and have the samples' {dimensions} dimension(s)")
    offsets = values - centre
    covariance = (offsets.T * counts) @ offsets / count
    if values.ndim == 1:
        if covariance == 0:
            raise InputError("the samples are all equal, so they have no width")
        return GaussianFit(float(centre), float(covariance), count, mean is not None)
    sd = np.sqrt(covariance.diagonal())
    if not sd.all() or np.linalg.eigvalsh(covariance / sd / sd[:, None])[0] < 1e-13:
        raise InputError("the samples have no width in some direction: a column is constant or follows from the others")
    return GaussianFit(centre, covariance, count, mean is not None)
