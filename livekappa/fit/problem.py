"""The cost of a fit, and its minimum for one choice of weights."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from livekappa.errors import InputError
from livekappa.fit.curve import Curve
from livekappa.fit.descent import Minimum, Objective, minimize
from livekappa.fit.noise import SD_PER_MEDIAN_DEVIATION, Loss, Noise
from livekappa.fit.penalty import PenaltyTerm
from livekappa.fit.solvers import Bounds, column_norms, norm, solve_linear
from livekappa.fit.steps import Rows, Steps, guarded
from livekappa.fit.uncertainty import STEP, placed, triangular_factor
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
        self._remembered: tuple[tuple[object, ...], Array, Array] | None = None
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
            return self.noise.plain_weights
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
        return design * weights[:, None], (self.y if offset is None else self.y - offset) * weights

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
        count, points = len(self.nonlinear), len(weights)
        design = self.curve.design(values)[0]
        if count:
            nonlinear = self._nonlinear_slopes(values, weights, self.steps.signal or norm(weights * self.y))
        rows = len(nonlinear) if count else len(self._with_extra_rows(weights, values))
        slopes = np.zeros((rows, len(self.free)), order="F")
        if count:
            slopes[:, :count] = nonlinear
        np.multiply(design, weights[:, None], out=slopes[:points, count:])
        if self.alpha:
            slopes[points : points + len(self.operator), count:] = self.alpha * self.operator
        return slopes

    def first_guess(self, values: Array) -> Array:
        """`values` with linear parameters that suit the nonlinear ones."""
        bounds = self.bounds(self.linear)
        if not len(self.linear):
            values = self._raised(values)
        if not self.noise.is_relative:
            values = self._project(values, self.noise.plain_weights, bounds)[0]
            for _ in range(20 if self.loss and len(self.linear) else 0):
                values = self._project(values, self.working_weights(values), bounds)[0]
            if self.noise.xerr is not None and not (self.loss or self.penalties):
                # Far from the data, χ² can also be lowered by growing steep, so first get near with y's errors alone.
                return _Separable(self, values).minimize(roughly=True).values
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

    def minimize(self, start: Array, roughly: bool = False) -> Minimum:
        """`roughly` is to a thousandth of a standard error, which is enough for a trial or a bootstrap sample."""
        if self.is_separable:
            return _Separable(self, start).minimize(roughly)
        if not len(self.free):
            return Minimum(start, norm(self.residuals(start)) ** 2, 0, True, "every parameter is frozen")
        place = partial(placed, start, self.free)
        objective = Objective(
            lambda point: guarded(self.residuals, place(point)),
            lambda point, rows: self._jointly(self.residuals, place(point), self.weights(place(point)), rows),
            lambda point: self.steps.sizes(point, self.free),
            lambda: self.steps.signal,
            roughly,
        )
        found = minimize(objective, start[self.free], self.bounds(self.free), self.max_iterations)
        return found._replace(values=place(found.values))

    def _raised(self, values: Array) -> Array:
        """If the response is far below the data, first solves for any parameters that turn out to be linear.

        Left to itself, a solver would sooner widen a peak out of all recognition than raise it a thousandfold.
        """
        response, weights = self.curve(values), self.noise.plain_weights
        if 10 * np.abs(response).max() > np.quantile(np.abs(self.y), 0.95 if self.loss else 1):
            return values
        columns = {}
        for index, size in zip(self.nonlinear.tolist(), self.steps.typical[self.nonlinear], strict=True):
            step = self.steps.inward(size, values, index)
            half, whole = (
                guarded(self.curve, placed(values, index, values[index] + s)) - response for s in (step / 2, step)
            )
            if norm(whole - 2 * half) < 1e-9 * norm(whole):
                columns[index] = weights * whole / step
        if not columns:
            return values
        indices = np.array(list(columns))
        lower, upper = self.bounds(indices)
        room = lower - values[indices], upper - values[indices]
        change = solve_linear(np.transpose(list(columns.values())), weights * (self.y - response), room)[0]
        raised = placed(values, indices, np.clip(values[indices] + change, lower, upper))
        if not norm(guarded(self.residuals, raised)) < norm(self.residuals(values)):
            return values
        self.steps.assume(indices, norm(weights * self.y) / np.array([norm(column) for column in columns.values()]))
        return raised

    def _jointly(self, function: Rows, values: Array, weights: Array, rows: Array | None = None) -> Array:
        signal = norm(weights * self.curve(values)) or norm(weights * self.y)
        if not self.steps.knows(self.linear):
            self.steps.assume(self.linear, signal / column_norms(self.linear_system(values, weights)[0]))
        return self.steps.jacobian(function, values, self.free, signal, rows)

    def _nonlinear_slopes(self, values: Array, weights: Array, signal: float) -> Array:
        """Remembered, because the solver's last Jacobian is the one that the covariance needs."""
        key = (values.tobytes(), id(weights), self.alpha, *self.penalty_weights)
        if self._remembered is None or self._remembered[0] != key:
            slopes = self.steps.jacobian(partial(self._weighted, weights), values, self.nonlinear, signal)
            self._remembered = key, slopes, weights  # holding the weights keeps their id from being reused
        return self._remembered[1]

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
        if len(self.linear) > 1 and not math.isfinite(matrix.sum() + target.sum()):
            return values, target * np.nan, matrix
        coefficients, basis = solve_linear(matrix, target, bounds)
        return placed(values, self.linear, coefficients), np.dot(matrix, coefficients) - target, basis

    def _hold_redundant_scales(self) -> None:
        """A function with its own amplitude has no use for the `scale` that it gained, so that stays at one."""
        layout, curve = self.layout, self.curve
        values = np.where(layout.is_linear, 1.0, layout.start)
        response = curve(values)
        moves = self.steps.probe(curve, values, self.nonlinear, response, norm(response) or norm(self.y))
        scales = [layout.index(n) for n, p in layout.parameters.items() if p.implicit and not p.frozen]
        slopes = None
        for columns, points in zip(curve.columns, curve.data.sets, strict=True):
            if (
                not (moves.size and len(columns) and columns[0] in scales)
                or _unspanned(response[points], moves[points]) > 0.01
            ):
                continue
            if slopes is None:
                slopes = self.steps.jacobian(curve, values, self.nonlinear, norm(response))
            # With the faint tails made to count, a peak that touches few points is not mistaken for an amplitude.
            sizes = np.abs(response[points]) + np.abs(moves[points]).sum(axis=1) / STEP
            seen = sizes > 1e-200 * sizes.max()
            if _unspanned(response[points][seen] / sizes[seen], slopes[points][seen] / sizes[seen, None]) < 1e-8:
                layout.is_free[columns[0]] = False
                layout.start[columns[0]] = np.clip(1, layout.lower[columns[0]], layout.upper[columns[0]])


class _Separable:
    """Variable projection: the solver sees only the nonlinear parameters."""

    def __init__(self, problem: Problem, start: Array) -> None:
        self.problem, self.weights, self.start = problem, problem.noise.plain_weights, start
        self.target = self.weights * problem.y
        self.linear_bounds = problem.bounds(problem.linear)
        self.values, self.rows, self.basis = problem._project(start, self.weights, self.linear_bounds)

    def minimize(self, roughly: bool) -> Minimum:
        problem, indices = self.problem, self.problem.nonlinear
        if not len(indices):
            return Minimum(self.values, norm(self._residuals(self.start[indices])) ** 2, 0, True, "solved directly")
        objective = Objective(
            partial(guarded, self._residuals),
            self._jacobian,
            lambda point: problem.steps.sizes(point, indices),
            lambda: problem.steps.signal,
            roughly,
        )
        found = minimize(objective, self.start[indices], problem.bounds(indices), problem.max_iterations)
        self._move_to(found.values)
        return found._replace(values=self.values)

    def _move_to(self, point: Array) -> None:
        problem = self.problem
        if point.tobytes() != self.values[problem.nonlinear].tobytes():
            values = placed(self.values, problem.nonlinear, point)
            self.values, self.rows, self.basis = problem._project(values, self.weights, self.linear_bounds)

    def _residuals(self, point: Array) -> Array:
        self._move_to(point)
        return self.problem._with_extra_rows(self.rows, self.values, regularised=False)

    def _jacobian(self, point: Array, residuals: Array | None) -> Array:
        """Kaufman's form, which needs no further linear solves and still gives the exact gradient."""
        self._move_to(point)
        problem, points = self.problem, len(self.weights)
        rows = (self.rows if residuals is None else residuals).copy()
        rows[:points] += self.target
        signal = norm(rows[:points])
        if residuals is None or signal < 0.1 * norm(self.target):  # else the response is lost in the data's rounding
            slopes = problem._nonlinear_slopes(self.values, self.weights, signal).copy("F")
        else:
            function = partial(problem._weighted, self.weights)
            slopes = problem.steps.jacobian(function, self.values, problem.nonlinear, signal, rows)
        if self.basis.size:
            acted_on = slopes[: len(self.basis)].T
            overlap = acted_on @ self.basis
            acted_on -= np.dot(overlap, self.basis.T)
            # Where the linear parameters can undo a nonlinear one, all that is left of its column is rounding.
            slopes[:, column_norms(slopes) < 1e-9 * column_norms(overlap.T)] = 0
        return slopes


def _unspanned(response: Array, slopes: Array) -> float:
    """The fraction of the response that no change of the parameters can add to it."""
    matrix = np.concatenate([slopes.T, response[None]]).T
    if not math.isfinite(matrix.sum()) or len(matrix) <= np.count_nonzero(slopes.any(axis=0)):
        return float(response.any())
    triangle = triangular_factor(matrix)
    triangle /= np.maximum(column_norms(triangle), 1e-300)
    others, last = triangle[:, :-1], triangle[:, -1]
    return norm(others @ np.linalg.lstsq(others, last, rcond=1e-9)[0] - last)
