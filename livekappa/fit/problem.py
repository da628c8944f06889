"""The cost of a fit, its derivatives, and its minimum for one choice of weights."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from livekappa.fit.curve import Curve
from livekappa.fit.descent import Minimum, Objective, minimize
from livekappa.fit.losses import Loss
from livekappa.fit.noise import Noise, robust_sd
from livekappa.fit.penalty import PenaltyTerm
from livekappa.fit.scales import hold_redundant_scales
from livekappa.fit.solvers import Bounds, column_norms, norm, solve_linear
from livekappa.fit.steps import Steps, background_of, guarded
from livekappa.fit.uncertainty import placed
from livekappa.physics.arrays import Array


class Problem:
    """The cost is the sum of squares of three sets of rows: the data's, the regularisation's and the penalties'."""

    def __init__(
        self, curve: Curve, noise: Noise, loss: Loss | None, penalties: list[PenaltyTerm], max_iterations: int
    ) -> None:
        layout = curve.layout
        self.curve, self.layout, self.y = curve, layout, curve.data.y
        self.noise, self.loss, self.penalties, self.max_iterations = noise, loss, penalties, max_iterations
        self.alpha = 0.0
        self.penalty_weights = [term.low if term.low == term.high else 0.0 for term in penalties]
        self.steps = Steps(layout, background_of(self.y))
        self.nonlinear = (layout.is_free & ~layout.is_linear).nonzero()[0]
        hold_redundant_scales(curve, self.steps, self.nonlinear)
        self.free = layout.is_free.nonzero()[0]
        self.linear = self.free[len(self.nonlinear) :]
        self.operator = np.zeros((0, len(self.linear)))
        self.penalises_linear = any(term.involves_linear for term in penalties)
        # Then the best linear parameters follow directly from the nonlinear ones.
        self.is_separable = not (noise.is_relative or noise.xerr is not None or loss or self.penalises_linear)
        self._last_slopes: dict[tuple[object, ...], Array] = {}  # the solver's last are those that the covariance needs

    def bounds(self, indices: np.ndarray) -> Bounds:
        return self.layout.lower[indices], self.layout.upper[indices]

    def predict(self, values: Array) -> tuple[Array, Array | None]:
        """The response, and the spread that errors in x give it."""
        curve, xerr = self.curve, self.noise.xerr
        return curve(values), None if xerr is None else curve.combine(values, curve.spreads(values, xerr))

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
            z = z / (robust_sd(z) or 1.0)
        return self.weights(values) * np.sqrt(self.loss.weight(z))

    def linear_system(self, values: Array, weights: Array | float) -> tuple[Array, Array]:
        design, offset = self.curve.design(values)
        return (design.T * weights).T, (self.y if offset is None else self.y - offset) * weights

    def residuals(self, values: Array) -> Array:
        z = self.noise.deviations(self.y, *self.predict(values))
        return self.with_extra_rows(-self.noise.gain * (self.loss.soften(z) if self.loss else z), values)

    def jacobian(self, values: Array, roughly: bool = False) -> Array:
        """The rows' derivatives by every free parameter, such that JᵀJ is the information. A linear one's are exact."""
        curve, xerr, count, points = self.curve, self.noise.xerr, len(self.nonlinear), len(self.y)
        weights, lean = self.weights(values), None
        if xerr is not None:
            # A steeper curve has a wider spread, which shrinks a residual just as moving the curve does.
            fitted, spread = self.predict(values)
            lean = (self.y - fitted) * np.asarray(spread) / self.noise.sd(fitted, spread) ** 2
        if count:
            known = self._last_slopes.get(self._state(values)) if xerr is None else None
            nonlinear = self.nonlinear_slopes(values, weights, roughly, lean) if known is None else known
            if not len(self.linear):
                return nonlinear.copy("F")
        slopes = np.zeros(
            (len(nonlinear if count else self.with_extra_rows(weights, values)), len(self.free)), order="F"
        )
        if count:
            slopes[:, :count] = nonlinear
        design = curve.design(values)[0]
        if xerr is not None and lean is not None:
            design = design + lean[:, None] * curve.design(values, curve.spreads(values, xerr))[0]
        np.multiply(design, weights[:, None], out=slopes[:points, count:])
        if not self.is_separable and len(self.linear) and not self.steps.typical[self.linear[0]]:
            signal = norm(weights * curve(values)) or norm(weights * self.y)
            self.steps.assume(self.linear, signal / column_norms(slopes[:points, count:]))
            self.steps.signal = signal
        if self.penalises_linear:
            extra = partial(self.with_extra_rows, np.zeros(0))
            slopes[points:, count:] = self.steps.jacobian(extra, values, self.linear, None)
        elif self.alpha:
            slopes[points : points + len(self.operator), count:] = self.alpha * self.operator
        return slopes

    def nonlinear_slopes(
        self, values: Array, weights: Array | float, roughly: bool, lean: Array | None = None
    ) -> Array:
        """The columns of `jacobian` for the nonlinear parameters. Rough ones take half the work."""
        curve, xerr, response = self.curve, self.noise.xerr, self.curve(values)
        signal = norm(weights * response) or norm(weights * self.y)

        def rows(moved: Array) -> Array:
            shifted = curve.nearby(moved)
            if xerr is not None and lean is not None:
                shifted = shifted + lean * curve.combine(moved, curve.spreads(moved, xerr))
            return self.with_extra_rows(weights * shifted, moved)

        if self.penalties or self.alpha or lean is not None:
            slopes = self.steps.jacobian(rows, values, self.nonlinear, signal, 1.0, rows(values) if roughly else None)
        else:
            slopes = self.steps.jacobian(
                curve.nearby, values, self.nonlinear, signal, weights, response if roughly else None
            )
        if not roughly:
            self._last_slopes = {self._state(values): slopes}
        return slopes

    def minimize(self, start: Array, roughly: bool = False) -> Minimum:
        """`roughly` is to a thousandth of a standard error, which is enough for a trial or a bootstrap sample."""
        if self.is_separable:
            return self.minimize_separably(start, roughly)
        if not len(self.free):
            return Minimum(start, norm(self.residuals(start)) ** 2, 0, True, "every parameter is frozen")
        place = partial(placed, start, self.free)
        objective = Objective(
            lambda point: guarded(self.residuals, place(point)),
            lambda point, rough: self._slopes_of_residuals(place(point), rough),
            partial(self.steps.sizes, self.free),
            lambda: self.steps.signal,
            roughly,
        )
        found = minimize(objective, start[self.free], self.bounds(self.free), self.max_iterations)
        return found._replace(values=place(found.values))

    def minimize_separably(self, start: Array, roughly: bool) -> Minimum:
        """With Gaussian errors in y alone."""
        projection, indices = _Projection(self, start), self.nonlinear
        if not len(indices):
            return Minimum(projection.values, norm(projection.residuals(start[:0])) ** 2, 0, True, "solved directly")
        objective = Objective(
            partial(guarded, projection.residuals),
            projection.jacobian,
            partial(self.steps.sizes, indices),
            lambda: self.steps.signal,
            roughly,
        )
        found = minimize(objective, start[indices], self.bounds(indices), self.max_iterations)
        projection.move_to(found.values)
        return found._replace(values=projection.values)

    def with_extra_rows(self, rows: Array, values: Array, regularised: bool = True) -> Array:
        extra = [self.alpha * (self.operator @ values[self.linear])] if self.alpha and regularised else []
        if self.penalties:
            extra += [weight * term(values) for weight, term in zip(self.penalty_weights, self.penalties, strict=True)]
        return np.concatenate([rows, *extra]) if extra else rows

    def project(self, values: Array, weights: Array | float, bounds: Bounds) -> tuple[Array, Array, Array | None]:
        """`values` with the best linear parameters, the rows that those act on, and the span that they can cancel."""
        if not len(self.linear):
            rows = self.curve(values) - self.y
            rows *= weights
            return values, rows, None
        matrix, target = self.linear_system(values, weights)
        if self.alpha:
            matrix = np.concatenate([matrix, self.alpha * self.operator])
            target = np.concatenate([target, np.zeros(len(self.operator))])
        if len(self.linear) > 1 and not math.isfinite(matrix.sum() + target.sum()):
            return values, target * np.nan, None
        coefficients, basis = solve_linear(matrix, target, bounds)
        rows = matrix.dot(coefficients)
        rows -= target
        return placed(values, self.linear, coefficients), rows, basis

    def _state(self, values: Array) -> tuple[object, ...]:
        return values.tobytes(), self.noise, self.alpha, *self.penalty_weights

    def _slopes_of_residuals(self, values: Array, roughly: bool) -> Array:
        """Unlike the information, these follow each residual's own bend under the noise model and the loss."""
        slopes = self.jacobian(values, roughly)
        if self.noise.is_relative or self.loss:
            fitted, spread = self.predict(values)
            z = self.noise.deviations(self.y, fitted, spread)
            bend = self.noise.bend(self.y, fitted, z) * (self.loss.bend(z) if self.loss else 1)
            slopes[: len(z)] *= np.reshape(bend, (-1, 1))
        return slopes


class _Projection:
    """Variable projection: the solver sees only the nonlinear parameters."""

    def __init__(self, problem: Problem, start: Array) -> None:
        weights = problem.noise.plain_weights
        self.weights = weights.item(0) if problem.noise.is_uniform else weights
        self.problem, self.linear_bounds = problem, problem.bounds(problem.linear)
        self.key = start[problem.nonlinear].tobytes()
        self.values, self.rows, self.basis = problem.project(start, self.weights, self.linear_bounds)

    def move_to(self, point: Array) -> None:
        if point.tobytes() != self.key:
            values = placed(self.values, self.problem.nonlinear, point)
            self.values, self.rows, self.basis = self.problem.project(values, self.weights, self.linear_bounds)
            self.key = point.tobytes()

    def residuals(self, point: Array) -> Array:
        self.move_to(point)
        return self.problem.with_extra_rows(self.rows, self.values, regularised=False)

    def jacobian(self, point: Array, roughly: bool) -> Array:
        """Kaufman's form, which needs no further linear solves and still gives the exact gradient."""
        self.move_to(point)
        slopes = self.problem.nonlinear_slopes(self.values, self.weights, roughly)
        if self.basis is not None and self.basis.size:
            slopes = slopes if roughly else slopes.copy("F")
            acted_on = slopes[: len(self.basis)].T
            overlap = acted_on.dot(self.basis)
            acted_on -= overlap.dot(self.basis.T)
            # Where the linear parameters can undo a nonlinear one, all that is left of its column is rounding.
            is_rounding = np.vecdot(slopes.T, slopes.T) < 1e-18 * np.vecdot(overlap, overlap)
            if np.count_nonzero(is_rounding):
                slopes[:, is_rounding] = 0
        return slopes
