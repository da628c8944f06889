"""The cost of a fit, and its minimum for one choice of weights."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from livekappa.errors import InputError
from livekappa.fit.curve import Curve
from livekappa.fit.noise import SD_PER_MEDIAN_DEVIATION, Loss, Noise
from livekappa.fit.penalty import PenaltyTerm
from livekappa.fit.solvers import Bounds, Minimum, Objective, column_norms, minimize, norm, solve_linear
from livekappa.fit.steps import Steps, guarded, placed
from livekappa.physics.arrays import Array


class Problem:
    """The cost is the sum of squares of three sets of rows: the data's, the regularisation's and the penalties'."""

    def __init__(
        self, curve: Curve, noise: Noise, loss: Loss | None, penalties: list[PenaltyTerm], max_iterations: int
    ) -> None:
        self.curve, self.layout, self.y = curve, curve.layout, curve.data.y
        self.noise, self.loss, self.penalties, self.max_iterations = noise, loss, penalties, max_iterations
        self.alpha = 0.0
        self.penalty_weights = [term.low if term.low == term.high else 0.0 for term in penalties]
        self.nonlinear = np.flatnonzero(self.layout.is_free & ~self.layout.is_linear)
        self.steps = Steps(self.layout)
        self._hold_redundant_scales()
        self.linear = np.flatnonzero(self.layout.is_free & self.layout.is_linear)
        self.free = np.flatnonzero(self.layout.is_free)
        self.operator = np.zeros((0, len(self.linear)))
        # Then the best linear parameters follow directly from the nonlinear ones.
        self.is_separable = not (
            noise.is_relative or noise.xerr is not None or loss or any(term.involves_linear for term in penalties)
        )

    def bounds(self, indices: np.ndarray) -> Bounds:
        return self.layout.lower[indices], self.layout.upper[indices]

    def predict(self, values: Array) -> tuple[Array, Array | None]:
        """The response, and the spread that errors in x give it."""
        xerr = self.noise.xerr
        return self.curve(values), None if xerr is None else self.curve.spread_from(xerr, values)

    def weights(self, values: Array) -> Array:
        """What multiplies a small residual in the cost, near `values`."""
        if self.is_separable:
            return self.noise.gain / self.noise.level
        return self.noise.gain / self.noise.sd(*self.predict(values))

    def working_weights(self, values: Array) -> Array:
        """The weights of the least-squares problem that stands in for this one near `values`."""
        if self.loss is None:
            return self.weights(values)
        z = self.noise.deviations(self.y, *self.predict(values))
        if self.noise.origin != "given":
            z = z / (SD_PER_MEDIAN_DEVIATION * np.median(np.abs(z)) or 1.0)
        return self.weights(values) * np.sqrt(self.loss.weight(z))

    def linear_system(self, values: Array, weights: Array) -> tuple[Array, Array]:
        design, offset = self.curve.design(values)
        return design * weights[:, None], (self.y - offset) * weights

    def residuals(self, values: Array, soften: bool = True) -> Array:
        z = self.noise.deviations(self.y, *self.predict(values))
        return self._with_extra_rows(-self.noise.gain * (self.loss.soften(z) if self.loss and soften else z), values)

    def jacobian(self, values: Array) -> Array:
        """The rows' derivatives by every free parameter, such that JᵀJ is the information."""
        weights = self.weights(values)
        if self.noise.xerr is not None:
            return self._jointly(partial(self.residuals, soften=False), values, weights)
        if any(term.involves_linear for term in self.penalties):
            return self._jointly(partial(self._weighted, weights), values, weights)
        design = self.curve.design(values)[0]
        rows = self._weighted(weights, values)
        slopes = np.zeros((len(rows), len(self.free)), order="F")
        count, points = len(self.nonlinear), len(weights)
        if count:
            weighted = partial(self._weighted, weights)
            slopes[:, :count] = self.steps.jacobian(weighted, values, self.nonlinear, norm(rows[:points]))
        slopes[:points, count:] = design * weights[:, None]
        if self.alpha:
            slopes[points : points + len(self.operator), count:] = self.alpha * self.operator
        return slopes

    def first_guess(self, values: Array) -> Array:
        """`values` with linear parameters that suit the nonlinear ones."""
        bounds = self.bounds(self.linear)
        if not self.noise.is_relative:
            values = self._project(values, self.noise.gain / self.noise.level, bounds)[0]
            for _ in range(20 if self.loss and len(self.linear) else 0):
                values = self._project(values, self.working_weights(values), bounds)[0]
            return values
        # The noise follows the model, which must therefore start positive; positive coefficients usually see to that.
        for limits in (bounds, (np.clip(0, *bounds), bounds[1])):
            guess, fitted = values, self.y
            for _ in range(3):
                guess = self._project(guess, 1 / (self.noise.level * np.abs(fitted)), limits)[0]
                fitted = self.curve(guess)
            if (fitted > 0).all():
                return guess
        if (self.curve(values) > 0).all():
            return values
        raise InputError("the log and gamma noise models need a model that is positive at every point from its start")

    def minimize(self, start: Array) -> Minimum:
        if self.is_separable:
            return _Separable(self, start).minimize()
        if not len(self.free):
            return Minimum(start, norm(self.residuals(start)) ** 2, 0, True, "every parameter is frozen")
        place = partial(placed, start, self.free)
        objective = Objective(
            lambda point: guarded(self.residuals, place(point)),
            lambda point: self._jointly(self.residuals, place(point), self.weights(place(point))),
            lambda point: self.steps.sizes(point, self.free),
            self.steps.rounding,
        )
        found = minimize(objective, start[self.free], self.bounds(self.free), self.max_iterations)
        return found._replace(values=place(found.values))

    def _jointly(self, rows: Callable[[Array], Array], values: Array, weights: Array) -> Array:
        signal = norm(weights * self.curve(values)) or norm(weights * self.y)
        if not self.steps.knows(self.linear):
            self.steps.assume(self.linear, signal / column_norms(self.linear_system(values, weights)[0]))
        return self.steps.jacobian(rows, values, self.free, signal)

    def _weighted(self, weights: Array, values: Array) -> Array:
        return self._with_extra_rows(weights * self.curve(values), values)

    def _with_extra_rows(self, rows: Array, values: Array, regularised: bool = True) -> Array:
        extra = [weight * term(values) for weight, term in zip(self.penalty_weights, self.penalties, strict=True)]
        if self.alpha and regularised:
            extra.insert(0, self.alpha * (self.operator @ values[self.linear]))
        return np.concatenate([rows, *extra]) if extra else rows

    def _project(self, values: Array, weights: Array, bounds: Bounds) -> tuple[Array, Array, Array]:
        """`values` with the best linear parameters, the rows that those act on, and the span that they can cancel."""
        if not len(self.linear):
            return values, weights * (self.curve(values) - self.y), np.zeros((len(weights), 0))
        matrix, target = self.linear_system(values, weights)
        if self.alpha:
            matrix = np.concatenate([matrix, self.alpha * self.operator])
            target = np.concatenate([target, np.zeros(len(self.operator))])
        if not np.isfinite(matrix.sum() + target.sum()):
            return values, target * np.nan, matrix
        coefficients, basis = solve_linear(matrix, target, bounds)
        return placed(values, self.linear, coefficients), matrix @ coefficients - target, basis

    def _hold_redundant_scales(self) -> None:
        """A function with its own amplitude has no use for the `scale` that it gained, so that stays at one."""
        layout, curve = self.layout, self.curve
        values = np.where(layout.is_linear, 1.0, layout.start)
        response = curve(values)
        self.steps.probe(curve, values, self.nonlinear, response, norm(response) or norm(self.y))
        scales = [layout.index(n) for n, p in layout.parameters.items() if p.implicit and not p.frozen]
        if not scales or not len(self.nonlinear):
            return
        slopes = self.steps.jacobian(curve, values, self.nonlinear, norm(response))
        for columns, points in zip(curve.columns, curve.data.sets, strict=True):
            if len(columns) and columns[0] in scales and _is_spanned(response[points], slopes[points]):
                layout.is_free[columns[0]] = False
                layout.start[columns[0]] = np.clip(1, layout.lower[columns[0]], layout.upper[columns[0]])


class _Separable:
    """Variable projection: the solver sees only the nonlinear parameters."""

    def __init__(self, problem: Problem, start: Array) -> None:
        self.problem, self.weights, self.start = problem, problem.weights(start), start
        self.linear_bounds = problem.bounds(problem.linear)
        self.values, self.rows, self.basis = problem._project(start, self.weights, self.linear_bounds)

    def minimize(self) -> Minimum:
        problem, indices = self.problem, self.problem.nonlinear
        if not len(indices):
            return Minimum(self.values, norm(self._residuals(self.start[indices])) ** 2, 0, True, "solved directly")
        objective = Objective(
            partial(guarded, self._residuals),
            self._jacobian,
            lambda point: problem.steps.sizes(point, indices),
            problem.steps.rounding,
        )
        found = minimize(objective, self.start[indices], problem.bounds(indices), problem.max_iterations)
        self._move_to(found.values)
        return found._replace(values=self.values)

    def _move_to(self, point: Array) -> None:
        problem = self.problem
        if (point != self.values[problem.nonlinear]).any():
            values = placed(self.values, problem.nonlinear, point)
            self.values, self.rows, self.basis = problem._project(values, self.weights, self.linear_bounds)

    def _residuals(self, point: Array) -> Array:
        self._move_to(point)
        return self.problem._with_extra_rows(self.rows, self.values, regularised=False)

    def _jacobian(self, point: Array) -> Array:
        """Kaufman's form, which needs no further linear solves and still gives the exact gradient."""
        self._move_to(point)
        problem, points = self.problem, len(self.weights)
        signal = norm(self.rows[:points] + self.weights * problem.y)
        slopes = problem.steps.jacobian(
            partial(problem._weighted, self.weights), self.values, problem.nonlinear, signal
        )
        if self.basis.size:
            before, acted_on = column_norms(slopes), slopes[: len(self.basis)]
            acted_on -= np.dot(self.basis, self.basis.T @ acted_on)
            slopes[:, column_norms(slopes) < 1e-9 * before] = 0  # all that is left of these is rounding
        return slopes


def _is_spanned(response: Array, slopes: Array) -> bool:
    """Whether some change of the parameters multiplies the response, in its faint tails as in its peaks."""
    matrix = np.column_stack([slopes, response])
    matrix /= np.maximum(column_norms(matrix), 1e-300)
    sizes = np.abs(matrix).max(axis=1)
    matrix = matrix[sizes > 1e-200] / sizes[sizes > 1e-200, None]
    if len(matrix) <= np.count_nonzero(slopes.any(axis=0)) or not np.isfinite(matrix).all():
        return False
    rest = matrix[:, :-1] @ np.linalg.lstsq(matrix[:, :-1], matrix[:, -1], rcond=1e-9)[0] - matrix[:, -1]
    return norm(rest) <= 1e-8 * norm(matrix[:, -1])
