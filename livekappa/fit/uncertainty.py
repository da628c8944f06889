"""The one way to get and to propagate uncertainty. Nothing here depends on the parameters' units."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from livekappa.errors import InputError
from livekappa.physics.arrays import Array

Mask = NDArray[np.bool_]
VectorFunction = Callable[[Array], Any]

STEP = math.ulp(1.0) ** (1 / 3)  # balances the truncation and the rounding of a central difference
_LEAST_SINGULAR_VALUE = 1e-6  # its square is the least that an information matrix resolves above its rounding
NO_INFORMATION = 1e-75  # gives a variance that is huge yet finite, so that a zero derivative still cancels it


def jacobian(
    function: VectorFunction,
    point: ArrayLike,
    scale: ArrayLike | None = None,
    bounds: tuple[Array, ...] | None = None,
) -> Array:
    """The derivatives of `function` by central differences: a row per output and a column per parameter.

    Each step is 6e-6 of the parameter's `scale`, which is by default its own size, or 1 if that is zero. The
    difference is one-sided where a step would cross `bounds` or leave the region in which the function is finite.
    """
    point = np.atleast_1d(np.asarray(point, dtype=float))
    sizes = np.abs(point if scale is None else np.broadcast_to(np.asarray(scale, dtype=float), point.shape))
    steps = STEP * np.where(sizes > 0, sizes, 1.0)
    below, above = point - steps, point + steps
    if bounds is not None:
        below, above = np.maximum(below, bounds[0]), np.minimum(above, bounds[1])
    columns = []
    for index, (low, here, high) in enumerate(zip(below.tolist(), point.tolist(), above.tolist(), strict=True)):
        at_high = np.array(_moved(function, point, index, high))  # a copy, in case the function reuses its output
        at_low = _moved(function, point, index, low)
        column = at_high - at_low
        column /= high - low
        if not math.isfinite(column @ column):
            with np.errstate(all="ignore"):
                at_low, at_point = at_low.copy(), _moved(function, point, index, here)
                forward, backward = (at_high - at_point) / (high - here), (at_point - at_low) / (here - low)
            column = np.where(np.isfinite(column), column, np.where(np.isfinite(forward), forward, backward))
        columns.append(column)
    return np.array(columns).T


def placed(values: Array, indices: np.ndarray | int, entries: Array | float) -> Array:
    """A copy of `values` with some replaced."""
    values = values.copy()
    values[indices] = entries
    return values


def _moved(function: VectorFunction, point: Array, index: int, value: float) -> Array:
    return np.asarray(function(placed(point, index, value)), dtype=float).ravel()


def covariance_from_information(information: ArrayLike) -> tuple[Array, Mask]:
    """The inverse of a Fisher information matrix, and which parameters it leaves undetermined.

    Those get a huge but finite variance, so that any combination of them that is determined still propagates.
    """
    information = np.asarray(information, dtype=float)
    norms = np.sqrt(np.maximum(information.diagonal(), NO_INFORMATION**2))
    eigenvalues, directions = np.linalg.eigh(information / norms / norms[:, None])
    root, undetermined = inverse_root(np.sqrt(np.maximum(eigenvalues, 0)), directions, norms, _LEAST_SINGULAR_VALUE)
    return root @ root.T, undetermined


def inverse_root(singular_values: Array, directions: Array, norms: Array, least: float) -> tuple[Array, Mask]:
    """R, where the covariance is R Rᵀ, from the SVD of a Jacobian whose columns were divided by `norms`."""
    undetermined = (directions[:, singular_values < least] ** 2).sum(axis=1) > 1e-6
    return directions / np.maximum(singular_values, least) / norms[:, None], undetermined


class Uncertainty:
    """An estimate, which is a number or a vector, with its variance or covariance matrix.

    `dof` is finite when the noise level was itself estimated; intervals then follow Student's t.
    """

    __slots__ = ("_covariance", "dof", "lb", "mean", "ub")

    def __init__(self, mean: Any, covariance: Any, dof: float = math.inf) -> None:
        self.mean = mean
        self._covariance = covariance
        self.dof = dof
        self.lb: Any = -math.inf
        self.ub: Any = math.inf

    @property
    def covariance(self) -> Any:
        return self._covariance

    @property
    def std(self) -> Any:
        """The standard error of each element."""
        covariance = np.asarray(self._covariance)
        return np.sqrt(np.abs(covariance.diagonal() if covariance.ndim else covariance))

    def ci(self, coverage: float = 95) -> Array:
        """The interval that holds the truth `coverage` percent of the time: (low, high), or a row of them each."""
        if not (isinstance(coverage, Real) and 1 <= float(coverage) < 100):
            raise InputError(f"coverage is a percentage from 1 to below 100, such as 95, not {coverage!r}")
        ends = self._interval((1 - coverage / 100) / 2)
        return np.stack([np.clip(end, self.lb, self.ub) for end in ends], axis=-1)

    def p_value(self, value: float = 0.0) -> Any:
        """The chance of an estimate at least this far from `value`, were that the truth (two-sided t-test)."""
        from scipy.special import stdtr

        with np.errstate(all="ignore"):
            return 2 * stdtr(self.dof, -np.abs(self.mean - value) / self.std)

    def within(self, lb: ArrayLike | None, ub: ArrayLike | None) -> Uncertainty:
        """Declares the bounds of the quantity, at which its intervals stop, and returns this same object."""
        self.lb = -math.inf if lb is None else lb
        self.ub = math.inf if ub is None else ub
        return self

    def through(self, values: Any, jacobian: Array) -> Uncertainty:
        """The uncertainty of `values`, given their derivatives with respect to this vector."""
        return Uncertainty(values, jacobian @ self._covariance @ jacobian.T, self.dof)

    def propagate(self, function: VectorFunction, scale: ArrayLike | None = None) -> Uncertainty:
        """The uncertainty of `function(mean)`, correlations included. Memory is linear in the output's length.

        `scale` is as for `jacobian`.
        """
        scalar = np.ndim(self.mean) == 0
        of_vector = (lambda vector: function(vector[0])) if scalar else function
        point, root = np.atleast_1d(self.mean).astype(float), np.atleast_2d(self._root())
        values = np.asarray(of_vector(point.copy()), dtype=float)
        std, size = np.linalg.norm(root, axis=1), np.abs(point)
        if scale is None:
            # A step well inside the error suits a narrow peak far from zero, and a value that happens to be near zero.
            scale = np.clip(10 * std, 1e-3 * size, np.where(size < 1e-9 * std, np.inf, 10 * size))
        varies = np.flatnonzero(std > 0)
        bounds = tuple(np.broadcast_to(bound, point.shape)[varies] for bound in (self.lb, self.ub))
        slopes = np.zeros((values.size, 0))
        if len(varies):
            steps = np.broadcast_to(scale, point.shape)[varies]
            slopes = jacobian(lambda part: of_vector(placed(point, varies, part)), point[varies], steps, bounds)
        return FactoredUncertainty(values[()], (slopes @ root[varies]).reshape(*values.shape, root.shape[1]), self.dof)

    def __getitem__(self, index: Any) -> Uncertainty:
        """The uncertainty of one element, or of some."""
        lb, ub = (np.broadcast_to(bound, np.shape(self.mean))[index] for bound in (self.lb, self.ub))
        return self._part(index).within(lb, ub)

    def __repr__(self) -> str:
        return f"Uncertainty({self.mean} ± {self.std})"

    def _part(self, index: Any) -> Uncertainty:
        return FactoredUncertainty(np.asarray(self.mean)[index], self._root()[index], self.dof)

    def _root(self) -> Array:
        std = np.atleast_1d(self.std)
        norms = np.where(std > 0, std, 1.0)
        eigenvalues, directions = np.linalg.eigh(np.atleast_2d(self._covariance) / norms / norms[:, None])
        return directions * np.sqrt(np.maximum(eigenvalues, 0)) * std[:, None]

    def _interval(self, tail: float) -> tuple[Any, Any]:
        from scipy.special import stdtrit

        half_width = -stdtrit(self.dof, tail) * self.std
        return self.mean - half_width, self.mean + half_width


class FactoredUncertainty(Uncertainty):
    """Holds R, where the covariance is R Rᵀ, so that a long curve never needs a square matrix."""

    __slots__ = ("root",)

    def __init__(self, mean: Any, root: Array, dof: float = math.inf) -> None:
        super().__init__(mean, None, dof)
        self.root = root

    @property
    def covariance(self) -> Any:
        return np.inner(self.root, self.root)

    @property
    def std(self) -> Any:
        return np.sqrt(np.vecdot(self.root, self.root))

    def through(self, values: Any, jacobian: Array) -> Uncertainty:
        return FactoredUncertainty(values, jacobian @ self.root, self.dof)

    def _root(self) -> Array:
        return self.root


class SampledUncertainty(FactoredUncertainty):
    """Uncertainty as bootstrap `samples`, one a row: intervals are percentiles, and propagation is exact."""

    __slots__ = ("samples",)

    def __init__(self, mean: Any, samples: Array) -> None:
        super().__init__(mean, np.moveaxis(samples - samples.mean(axis=0), 0, -1) / math.sqrt(len(samples) - 1))
        self.samples = samples

    def propagate(self, function: VectorFunction, scale: ArrayLike | None = None) -> Uncertainty:
        samples = np.array([function(sample) for sample in self.samples], dtype=float)
        return SampledUncertainty(np.asarray(function(self.mean), dtype=float)[()], samples)

    def _part(self, index: Any) -> Uncertainty:
        return SampledUncertainty(self.mean[index], self.samples[:, index])

    def _interval(self, tail: float) -> tuple[Any, Any]:
        # With these plotting positions the coverage is right however few the samples are.
        low, high = np.quantile(self.samples, [tail, 1 - tail], axis=0, method="weibull")
        return low, high
