"""scipy's solvers, set up so that no result depends on units: linear, nonlinear, and a search along one weight."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, leastsq, lsq_linear, minimize_scalar, nnls

from livekappa.physics.arrays import Array

Bounds = tuple[Array, Array]

_TOLERANCE = 1e-15
_MOST_STEPS_OUT_OF_BOUNDS = 6  # any more, and the minimum is likely to lie on a bound
_ROUNDS = 6


def norm(vector: Array) -> float:
    return math.sqrt(vector @ vector)


def column_norms(matrix: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def solve_linear(matrix: Array, target: Array, bounds: Bounds) -> tuple[Array, Array]:
    """The x within `bounds` that minimises |Ax − b|, and an orthonormal basis of the columns not held by a bound."""
    norms = column_norms(matrix)
    norms[norms == 0] = 1
    unit = matrix / norms  # without which a polynomial's small columns are lost in the rounding of its large ones
    lower, upper = bounds[0] * norms, bounds[1] * norms
    if len(norms) == 1:
        basis, solution = unit, target @ unit
    else:
        basis, inverse = _factorise(unit)
        solution = inverse @ (target @ basis)
    if ((solution < lower) | (solution > upper)).any():
        solution = solve_bounded(basis.T @ unit, target @ basis, (lower, upper))
        inside = (solution > lower) & (solution < upper)
        at_bounds = np.where(solution <= lower, bounds[0], bounds[1])
        return np.where(inside, solution / norms, at_bounds), _factorise(unit[:, inside])[0]
    return solution / norms, basis


def _factorise(matrix: Array) -> tuple[Array, Array]:
    """U and M, where M Uᵀ is the pseudoinverse."""
    left, singular_values, right = np.linalg.svd(matrix, full_matrices=False)
    rank = np.count_nonzero(singular_values > 1e-14)
    return left[:, :rank], right[:rank].T / singular_values[:rank]


def solve_bounded(matrix: Array, target: Array, bounds: Bounds) -> Array:
    """Bounded linear least squares for a matrix of few rows, whose columns are of like size."""
    lower, upper = bounds
    if len(lower) == 1 or not len(matrix):
        return np.clip(np.linalg.lstsq(matrix, target)[0], lower, upper)
    if np.isfinite(lower).all() and np.abs(matrix @ lower).max() < 1e3 * norm(target):
        # Non-negativity is the usual case, and has a much faster solver.
        solution = lower + nnls(matrix, target - matrix @ lower, maxiter=50 * len(lower))[0]
        if (solution <= upper).all():
            return solution
    size = norm(target) or 1.0
    found = lsq_linear(matrix, target / size, (lower / size, upper / size), "bvls", 1e-14, max_iter=50 * len(lower))
    return np.where(found.active_mask < 0, lower, np.where(found.active_mask > 0, upper, found.x * size))


@dataclass
class Objective:
    """A sum of squares. The two last members describe the point at which `jacobian` was last called."""

    residuals: Callable[[Array], Array]
    jacobian: Callable[[Array], Array]
    sizes: Callable[[Array], Array]  # how far each parameter may sensibly move
    rounding: Callable[[], float]  # the norm below which residuals are mere rounding


class Minimum(NamedTuple):
    values: Array
    cost: float
    iterations: int
    converged: bool
    message: str


class _Stop(Exception):
    """Ends a solver's run from inside the function that it calls."""


def minimize(objective: Objective, start: Array, bounds: Bounds, max_iterations: int) -> Minimum:
    """Levenberg-Marquardt, handing over to a reflective trust region once a bound is in the way."""
    descent = _Descent(objective, start, bounds, max_iterations)
    for _ in range(_ROUNDS):
        cost = descent.cost
        descent.run()
        if descent.is_stationary():
            return descent.outcome(True, "converged: no step lowers the cost any further")
        if descent.iterations >= max_iterations:
            return descent.outcome(False, f"stopped at the limit of {max_iterations} iterations")
        if descent.cost >= cost and descent.is_bounded:
            break
        descent.is_bounded |= descent.cost >= cost
    if descent.met_nan:
        return descent.outcome(False, "stopped because the model returns NaN or infinity just beyond these values")
    return descent.outcome(False, "stalled on a slope: the model may be noisy, or not smooth in its parameters")


class _Descent:
    """Keeps the best point so far, and stands between scipy and points that the model cannot take."""

    def __init__(self, objective: Objective, start: Array, bounds: Bounds, max_iterations: int) -> None:
        self.objective, self.bounds, self.max_iterations = objective, bounds, max_iterations
        self.best, self.best_residuals = start, objective.residuals(start)
        self.cost = float(self.best_residuals @ self.best_residuals)
        self.iterations = self.steps_out = 0
        self.is_bounded = self.met_nan = False
        self.slopes_at, self.slopes = start, self._finite_jacobian(start)

    def outcome(self, converged: bool, message: str) -> Minimum:
        return Minimum(self.best, self.cost, self.iterations, converged, message)

    def run(self) -> None:
        self.met_nan = False
        for solver in (self._levenberg_marquardt, self._trust_region):
            if self.cost > 0 and self.is_bounded == (solver == self._trust_region):
                with suppress(_Stop):
                    solver(self.objective.sizes(self.best))

    def is_stationary(self) -> bool:
        """Solvers also stop when they are stuck, so look at the slope itself."""
        gradient = self.best_residuals @ self.slopes
        held = np.where(gradient > 0, self.best <= self.bounds[0], self.best >= self.bounds[1])
        reach = column_norms(self.slopes) * (1e-5 * math.sqrt(self.cost) + self.objective.rounding())
        is_flat = np.abs(gradient) * self.objective.sizes(self.best) <= 1e-10 * self.cost
        if (held | is_flat | (np.abs(gradient) <= reach)).all():
            return True
        if (self.slopes_at == self.best).all():
            return False
        self.slopes_at, self.slopes = self.best, self._finite_jacobian(self.best)
        return self.is_stationary()

    def _levenberg_marquardt(self, sizes: Array) -> None:
        # MINPACK bounds its first step by factor × |x/sizes|. One size is bold enough; its default leaps into plateaus.
        factor = 1 / (norm(self.best / sizes) or 1.0)
        leastsq(
            self._residuals,
            self.best,
            Dfun=lambda point: self._jacobian(point).T,
            full_output=True,
            col_deriv=True,
            ftol=_TOLERANCE,
            xtol=_TOLERANCE,
            maxfev=100 + 10 * self.max_iterations,
            factor=factor,
            diag=1 / sizes,
        )

    def _trust_region(self, sizes: Array) -> None:
        origin, unit, (lower, upper) = self.best, math.sqrt(self.cost), self.bounds
        found = least_squares(
            lambda step: self._residuals(np.clip(origin + (step - 1) * sizes, lower, upper)) / unit,
            np.ones(len(origin)),
            lambda step: self._jacobian(np.clip(origin + (step - 1) * sizes, lower, upper)) * (sizes / unit),
            (1 + (lower - origin) / sizes, 1 + (upper - origin) / sizes),
            ftol=_TOLERANCE,
            xtol=_TOLERANCE,
            gtol=None,
            max_nfev=100 + 10 * self.max_iterations,
        )
        # This solver stays strictly inside, so finish the way to each bound that it is pressing against.
        bound = np.where(found.grad > 0, lower, upper)
        self._residuals(np.where(np.abs(self.best - bound) < 1e-7 * sizes, bound, self.best), slack=1e-9)

    def _residuals(self, point: Array, slack: float = 0.0) -> Array:
        if (point == self.best).all():
            return self.best_residuals.copy()
        if ((point < self.bounds[0]) | (point > self.bounds[1])).any():
            self.steps_out += 1
            if self.steps_out > _MOST_STEPS_OUT_OF_BOUNDS:
                self.is_bounded = True
                raise _Stop
            return self._wall()
        residuals = self.objective.residuals(point)
        cost = float(residuals @ residuals)
        if not math.isfinite(cost):
            self.met_nan = True
            return self._wall()
        if cost < self.cost * (1 + slack):
            self.best, self.best_residuals, self.cost = point.copy(), residuals.copy(), cost
        return residuals

    def _wall(self) -> Array:
        """Residuals large enough to turn a solver back."""
        return np.full(len(self.best_residuals), 100 * math.sqrt(self.cost))

    def _jacobian(self, point: Array) -> Array:
        if (point != self.slopes_at).any():
            self.iterations += 1
            if self.iterations >= self.max_iterations:
                raise _Stop
            self.slopes_at, self.slopes = point.copy(), self._finite_jacobian(point)
        return self.slopes

    def _finite_jacobian(self, point: Array) -> Array:
        slopes = self.objective.jacobian(point)
        slopes[~np.isfinite(slopes)] = 0
        return slopes


def search_weight(criterion: Callable[[float], float], low: float, high: float, per_decade: float) -> float:
    """The weight that minimises `criterion`: a logarithmic grid finds the deepest valley, and Brent its floor."""
    grid = np.geomspace(low, high, max(3, math.ceil(per_decade * math.log10(high / low)) + 1))
    scores = np.nan_to_num([criterion(weight) for weight in grid], nan=np.inf)
    best = int(scores.argmin())
    valley = np.log(grid[[max(best - 1, 0), min(best + 1, len(grid) - 1)]])
    found = minimize_scalar(lambda log: criterion(math.exp(log)), bounds=valley, options={"xatol": 1e-3})
    return math.exp(found.x) if found.fun < scores[best] else float(grid[best])
