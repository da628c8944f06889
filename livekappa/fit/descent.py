"""Nonlinear least squares: Gauss-Newton and scipy's solvers, kept within bounds and checked for convergence."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import least_squares, leastsq

from livekappa.fit.solvers import Bounds, column_norms, least_squares_step, norm, triangular_factor
from livekappa.physics.arrays import Array

_TOLERANCE = 1e-15
_MOST_STEPS_OUT_OF_BOUNDS = 6  # any more, and the minimum is likely to lie on a bound
_ROUNDS = 8
_KEPT_PROMISE = 0.75
_LEAST_PART = 0.3  # of an undamped step; if less of it is within reach, its direction is not to be trusted


class _Stride(NamedTuple):
    first_step: float  # relative to the parameters; MINPACK's default of 100 leaps onto plateaus
    by_slope: bool  # whether steps are measured by their effect on the residuals, or by the parameters' sizes
    is_bold: bool = False  # whether undamped steps come first


# A path can end on a plateau, where some parameter no longer matters. Another stride then takes another path.
_STRIDES = (_Stride(0.1, by_slope=True, is_bold=True), _Stride(0.1, by_slope=False), _Stride(1, by_slope=True))


@dataclass
class Objective:
    """A sum of squares."""

    residuals: Callable[[Array], Array]
    jacobian: Callable[[Array, bool], Array]  # if true, a rough one at half the work
    sizes: Callable[[Array], Array]  # how far each parameter may sensibly move
    signal: Callable[[], float]  # the response's norm, which sets the rounding of the residuals
    roughly: bool  # a thousandth of a standard error is near enough


class Minimum(NamedTuple):
    values: Array
    cost: float
    iterations: int
    converged: bool
    message: str


def minimize(objective: Objective, start: Array, bounds: Bounds, max_iterations: int) -> Minimum:
    """Gauss-Newton while that goes well, then Levenberg-Marquardt, or a trust region once a bound is in the way."""
    best, iterations = Minimum(start, math.inf, 0, False, ""), 0
    for stride in _STRIDES:
        descent = _Descent(objective, start, bounds, max_iterations - iterations, stride)
        found = descent.minimize()
        iterations += found.iterations
        if not found.cost >= best.cost * (1 - 1e-6):
            best = found
        if iterations >= max_iterations or (found.converged and (objective.roughly or not descent.is_degenerate())):
            break
    if not best.converged and iterations >= max_iterations:
        best = best._replace(message=f"stopped at the limit of {max_iterations} iterations")
    return best._replace(iterations=iterations)


class _Stop(Exception):
    """Ends a solver's run from inside the function that it calls."""


class _Descent:
    """Keeps the best point so far, and stands between scipy and points that the model cannot take.

    scipy sees the problem rotated so that the residuals lie along the first axis, which leaves one row more than there
    are parameters. Its steps are the same, and its work no longer grows with the data.
    """

    def __init__(
        self, objective: Objective, start: Array, bounds: Bounds, max_iterations: int, stride: _Stride
    ) -> None:
        self.objective, self.bounds, self.max_iterations = objective, bounds, max_iterations
        self.stride, self.limits = stride, np.transpose(bounds).tolist()
        self.best, self.residuals = start, objective.residuals(start)
        self.length = norm(self.residuals)
        self.step, self.in_errors = np.zeros(len(start)), math.inf
        self.first_axis = np.array([1.0] + [0.0] * len(start))
        self.iterations = self.steps_out = 0
        self.is_near = False  # to the minimum, from where on the derivatives are central differences
        self.is_bounded = self.has_arrived = self.met_nan = False
        self.slopes, self.slopes_for = np.zeros((0, 0)), (b"", False)  # for which point, and whether central

    def minimize(self) -> Minimum:
        for _ in range(_ROUNDS):
            length, mode, self.met_nan = self.length, (self.is_bounded, self.is_near), False
            solver = self._trust_region if self.is_bounded else self._levenberg_marquardt
            with suppress(_Stop):
                self._gauss_newton()
                solver(self.objective.sizes(self.best))
            if self.iterations >= self.max_iterations and not self.has_arrived:
                return self._outcome(False, "ran out of iterations")
            if self.is_bounded != mode[0]:
                continue
            if self.has_arrived or (self.is_near and self._is_stationary()):
                self._polish()
                return self._outcome(True, "converged: no step lowers the cost any further")
            # With no progress, try precise derivatives, then the other solver, and then give up.
            if self.length >= length and all(mode):
                break
            self.is_bounded |= self.length >= length and self.is_near
            self.is_near = True
        if self.met_nan:
            return self._outcome(False, "stopped because the model returns NaN or infinity just beyond these values")
        return self._outcome(False, "stalled on a slope: the model may be noisy, or not smooth in its parameters")

    def is_degenerate(self) -> bool:
        """Whether some sensible move of the parameters leaves the residuals all but unchanged."""
        effects = lapack.dgesvd(self.slopes * self.objective.sizes(self.best), compute_uv=False)[1]
        return bool(effects[-1] < 1e-7 * effects[0] + 1e-3 * self.length / math.sqrt(len(self.residuals)))

    def _outcome(self, converged: bool, message: str) -> Minimum:
        return Minimum(self.best, self.length**2, self.iterations, converged, message)

    def _is_outside(self, point: Array) -> bool:
        return any(x < low or x > high for x, (low, high) in zip(point.tolist(), self.limits, strict=True))

    def _is_stationary(self) -> bool:
        """Solvers also stop when they are stuck, so look at the slope itself."""
        self._update_slopes(self.best)
        gradient = self.slopes[0]  # of the residuals' length
        is_held = np.where(gradient > 0, self.best <= self.bounds[0], self.best >= self.bounds[1])
        is_flat = np.abs(gradient) * self.objective.sizes(self.best) <= 1e-10 * self.length
        reach = column_norms(self.slopes) * (1e-5 * self.length + 1e-13 * self.objective.signal())
        return bool((is_held | is_flat | (np.abs(gradient) * self.length <= reach)).all())

    def _polish(self) -> None:
        """Comparing costs gives out at half the digits. Gauss-Newton steps gain more, for as long as they shrink."""
        for _ in range(5):
            before, point, distance = (self.best, self.residuals, self.length), self.best - self.step, self.in_errors
            if self.has_arrived or distance > 1e-2 or self._is_outside(point):
                return
            self._residuals(point, slack=1e-6)
            self._update_slopes(self.best)
            if not self.in_errors < distance:
                self.best, self.residuals, self.length = before
                return

    def _gauss_newton(self) -> None:
        """Undamped steps, for as long as each gains most of what it promises: from a fair start, all the way."""
        while True:
            self._jacobian(self.best)
            start = self.best
            part = 1 / max(1, *map(abs, (self.step / self.objective.sizes(start)).tolist()))
            point = start - part * self.step
            promise = part * (2 - part) * self.in_errors**2 / len(self.residuals)  # as a fraction of the cost
            if not self.stride.is_bold or part < _LEAST_PART or self._is_outside(point):
                return
            # A gain within the cost's rounding cannot be checked, and the step is then the better judge.
            self._residuals(point, slack=math.sqrt(max(1 - _KEPT_PROMISE * promise, 0)) - 1 + 1e-14)
            if self.best is start:
                return

    def _levenberg_marquardt(self, sizes: Array) -> None:
        units = column_norms(self.slopes) if self.stride.by_slope else 1 / sizes
        leastsq(
            self._residuals,
            self.best,
            Dfun=self._jacobian,
            full_output=True,
            ftol=_TOLERANCE,
            xtol=_TOLERANCE,
            maxfev=100 + 10 * self.max_iterations,
            factor=self.stride.first_step * norm(units * sizes) / (norm(units * self.best) or 1.0),
            diag=None if self.stride.by_slope else units,
        )

    def _trust_region(self, sizes: Array) -> None:
        origin, unit, (lower, upper) = self.best, self.length, self.bounds
        self.is_near = True
        found = least_squares(
            lambda step: self._residuals(np.clip(origin + (step - 1) * sizes, lower, upper)) / unit,
            np.ones(len(origin)),
            lambda step: self._jacobian(np.clip(origin + (step - 1) * sizes, lower, upper)) * (sizes / unit),
            (1 + (lower - origin) / sizes, 1 + (upper - origin) / sizes),
            ftol=_TOLERANCE,
            xtol=_TOLERANCE,
            gtol=None,
            x_scale="jac" if self.stride.by_slope else 1.0,
            max_nfev=100 + 10 * self.max_iterations,
        )
        # This solver stays strictly inside, so finish the way to each bound that it is pressing against.
        bound = np.where(found.grad > 0, lower, upper)
        self._residuals(np.where(np.abs(self.best - bound) < 1e-7 * sizes, bound, self.best), slack=1e-9)

    def _residuals(self, point: Array, slack: float = 0.0) -> Array:
        if point.tobytes() == self.best.tobytes():
            return self.length * self.first_axis
        wall = 100 * self.length  # enough to turn a solver back
        if self._is_outside(point):
            self.steps_out += 1
            if self.steps_out > _MOST_STEPS_OUT_OF_BOUNDS:
                self.is_bounded = True
                raise _Stop
            return wall * self.first_axis
        residuals = self.objective.residuals(point)
        length = norm(residuals)
        if length < self.length * (1 + slack):
            self.best, self.residuals, self.length = point.copy(), residuals, length
        self.met_nan |= not math.isfinite(length)
        return (length if length < wall else wall) * self.first_axis

    def _jacobian(self, point: Array) -> Array:
        if point.tobytes() != self.slopes_for[0] or (self.is_near and not self.slopes_for[1]):
            self._update_slopes(point)
            self.iterations += 1
            if self.has_arrived or self.iterations >= self.max_iterations:
                raise _Stop
        return self.slopes

    def _update_slopes(self, point: Array) -> None:
        is_best = point.tobytes() == self.best.tobytes()
        residuals = self.residuals if is_best else self.objective.residuals(point)
        slopes = self.objective.jacobian(point, not self.is_near)
        rotated = triangular_factor(slopes, first=residuals)
        self.slopes, self.slopes_for = rotated[:, 1:], (point.tobytes(), self.is_near)

        # The Gauss-Newton step says how far there is to go, both in digits and in standard errors.
        step = least_squares_step(self.slopes, rotated[:, 0], 1e-12)
        change = max(norm(self.slopes.dot(step)) - 1e-15 * self.objective.signal(), 0.0)
        in_errors = change * math.sqrt(len(residuals)) / (self.length or 1.0)
        in_digits = max(map(abs, (step / point).tolist())) if in_errors < 1 else math.inf
        # The next step will shrink about as this one did, which tells when precise derivatives are due.
        rate = min(in_errors / (self.in_errors or 1.0), 1) if self.in_errors < math.inf else 1
        self.step, self.in_errors = step, in_errors
        self.has_arrived = self.is_near and is_best and (in_errors < 1e-7 or (in_errors < 1e-3 and in_digits < 3e-8))
        self.has_arrived |= self.objective.roughly and is_best and in_errors < 1e-3
        self.is_near |= in_errors < 1e-5 or (rate * in_errors < 1e-3 and rate * in_digits < 3e-8)
