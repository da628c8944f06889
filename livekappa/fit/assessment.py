"""What a minimum is worth: the covariance of its parameters, and the statistics of its residuals."""

import math
from functools import cached_property

import numpy as np
from scipy.special import chdtr, chdtrc

from livekappa.fit.noise import ROUNDING
from livekappa.fit.problem import Problem
from livekappa.fit.regularization import information_criterion
from livekappa.fit.solvers import column_norms, norm, root_from_jacobian, triangular_factor
from livekappa.fit.uncertainty import FactoredUncertainty, placed
from livekappa.physics.arrays import Array

WILD = 4.0  # standard deviations, beyond which a robust fit counts a point out
_LEAST_OWN_DOF = 3  # with fewer, a data set cannot tell its own noise level, and all share one
_POINTS_PER_DIFFERENCE_DOF = 3.0  # how much χ² scatters when `noiselevel` gave the noise; found by simulation


class Assessment:
    """Arrays hold an entry for each data set, apart from `scores` and `counted`, which hold one for each point."""

    def __init__(self, problem: Problem, values: Array) -> None:
        self.problem, self.values, self.noise = problem, values, problem.noise
        self.data = data = problem.curve.data
        self.fitted, self.spread = problem.predict(values)
        self.scores = self.noise.scores(problem.y, self.fitted, self.spread)
        if norm(self.scores) * self.noise.gain.item(0) < 1e3 * ROUNDING * problem.steps.signal:
            self.scores = self._scores_without_rounding()
        self.counted, self.points, squares = np.ones(len(self.scores), dtype=bool), data.sizes, self.scores**2
        if problem.loss:
            tame = np.abs(self.scores) < WILD
            # Otherwise it is the model or the noise level that is wild, and χ² should say so.
            if (2 * data.sums(tame) >= data.sizes).all() and tame.sum() > len(problem.free):
                self.counted, self.points, squares = tame, data.sums(tame), np.where(tame, squares, 0)
        self.chi2 = data.sums(squares)

        slopes = problem.jacobian(values) if len(problem.free) else np.zeros((len(problem.y), 0))
        if problem.loss:
            slopes[: len(problem.y)][~self.counted] = 0
        # Finite differences are good to about ten digits, and a design matrix to all of them.
        is_exact = not (len(problem.nonlinear) or problem.penalises_linear)
        self.root, self.undetermined = root_from_jacobian(slopes, 1e-14 if is_exact else 1e-8)
        self._slopes = slopes[: len(problem.y)]
        if data.count == 1 and len(slopes) == len(problem.y) and not self.undetermined.any():
            self.parameters = np.array([float(len(problem.free))])
        else:
            # The trace of the influence matrix, which is less than the number of parameters once they are penalised.
            self.parameters = data.sums(column_norms(self.root.T @ self._slopes.T) ** 2)
            if len(slopes) == len(problem.y) and self.parameters.any():
                self.parameters *= round(self.parameters.sum()) / self.parameters.sum()
        self.dof = np.maximum(self.points - self.parameters, 0)
        self.is_pooled = self.dof.min() < _LEAST_OWN_DOF

    def _scores_without_rounding(self) -> Array:
        """Residuals this small are blurred by the model's own rounding, which averages out over neighbouring values."""
        problem, values, indices = self.problem, self.values, self.problem.nonlinear
        shifts = np.spacing(values[indices]) * np.random.default_rng(0).integers(-50, 51, (8, len(indices)))
        points = np.clip(values[indices] + np.vstack([shifts, -shifts]), *problem.bounds(indices))
        total = sum(self.noise.scores(problem.y, *problem.predict(placed(values, indices, point))) for point in points)
        return np.where(np.isfinite(total), total / len(points), self.scores)

    def scatter(self, squares: Array | None = None) -> Array:
        """The size of the residuals, in units of the noise level: the root of χ², or of `squares`, over the dof."""
        squares = self.chi2 if squares is None else squares
        return np.sqrt(np.full(len(squares), squares.sum() / self.dof.sum()) if self.is_pooled else squares / self.dof)

    def is_rounding(self, points: slice) -> bool:
        """Whether the residuals are too small to be anything but the arithmetic's."""
        y = self.problem.y[points]
        return bool(np.abs(y - self.fitted[points]).max() <= 1e3 * ROUNDING * np.abs(y).max())

    def uncertainty(self, from_residuals: bool) -> FactoredUncertainty:
        """Of the whole vector of parameters, with the noise as given or as the residuals show it."""
        problem, sizes = self.problem, self.data.sizes
        noise = self.noise.gain
        if problem.loss:
            # Huber's asymptotic variance: mean ρ'² over the square of mean ρ''.
            z = self.noise.deviations(problem.y, self.fitted, self.spread)
            curvature = max(problem.loss.curvature(z[self.counted]).mean(), 0.1)
            scatter = self.scatter(self.data.sums((z * problem.loss.weight(z)) ** 2)) / curvature
            noise = noise * (scatter if from_residuals else np.fmax(scatter, 1)).repeat(sizes)
        elif from_residuals:
            noise = noise * self.scatter().repeat(sizes)
        least = noise.min()
        root = least * self.root
        if noise.max() > least * (1 + 1e-12) and len(root):
            # The weights do not match the noise, which makes the covariance a sandwich.
            excess = np.sqrt(noise**2 - least**2)[:, None] * (self._slopes @ self.root)
            root = self.root @ triangular_factor(np.vstack([least * np.eye(len(root)), excess])).T
        whole = np.zeros((len(self.values), len(root)))
        whole[problem.free] = root
        dof = self.dof.sum() if self.is_pooled else self.dof.min()
        return FactoredUncertainty(self.values, whole, float(dof) if from_residuals else math.inf)

    @cached_property
    def noise_passed(self) -> Array:
        """How much each smoothed parameter would scatter on repeats. Its error also covers what smoothing hides."""
        passed = np.zeros(len(self.values))
        noise = norm(self.noise.gain * self.scatter().repeat(self.data.sizes)) / math.sqrt(len(self.scores))
        passed[self.problem.free] = noise * column_norms(triangular_factor(self._slopes @ self.root) @ self.root.T)
        return passed

    def step_scale(self) -> Array:
        """For derivatives of whatever is computed from the parameters."""
        problem, scale = self.problem, np.abs(self.values)
        errors_if_alone = (
            norm(self.noise.gain) / math.sqrt(len(problem.y)) / np.maximum(column_norms(self._slopes), 1e-300)
        )
        scale[problem.free] = np.maximum(scale[problem.free], np.where(self.undetermined, 0, errors_if_alone))
        scale[problem.nonlinear] = [problem.steps.scale(self.values[n], n) for n in problem.nonlinear.tolist()]
        return scale

    def criterion(self, name: str) -> float:
        """`aic`, `aicc`, `bic` or `icc`."""
        if name == "icc":
            correlation_root = self.root / np.linalg.norm(self.root, axis=1)[:, None]
            return float(self.chi2.sum() - 2 * np.linalg.slogdet(correlation_root)[1])
        return self._information_criteria(slice(None))[name]

    def _information_criteria(self, sets: slice) -> dict[str, float]:
        squares, points = self.chi2[sets], self.points[sets]
        count, parameters = float(points.sum()), float(self.parameters[sets].sum())
        if self.noise.origin == "given":
            fit_term = count * np.log(squares.sum() / count)
        else:
            # An estimated level differs from model to model, so take it back out.
            level = self.noise.level if self.noise.weights is None else self.noise.gain
            fit_term = points @ np.log(squares * [level[where.start] ** 2 for where in self.data.sets[sets]] / points)
        return {name: information_criterion(name, fit_term, count, parameters) for name in ("aic", "aicc", "bic")}

    def statistics(self, sets: slice) -> dict[str, float]:
        """The goodness of fit of some or all of the data sets."""
        chosen = self.data.sets[sets]
        points = slice(chosen[0].start, chosen[-1].stop)
        counted = self.counted[points] if self.problem.loss else slice(None)
        y, scores = self.problem.y[points][counted], self.scores[points][counted]
        residuals, centred, changes = y - self.fitted[points][counted], y - y.sum() / len(y), scores[1:] - scores[:-1]
        squares, dof = residuals @ residuals, self.dof[sets].sum()
        chi2 = dof if self.noise.origin == "residuals" else self.chi2[sets].sum()
        if dof < 0.5 or self.noise.origin == "residuals":
            probability = math.nan
        elif self.noise.origin == "given":
            probability = chdtrc(dof, chi2)
        else:
            level_dof = len(y) / _POINTS_PER_DIFFERENCE_DOF
            probability = chdtr(level_dof, level_dof * dof / chi2)
        statistics = {
            "chi2": chi2,
            "dof": dof,
            "chi2red": chi2 / dof if dof else math.nan,
            "p_value": probability,
            "sum_of_squares": squares,
            "rmsd": np.sqrt(squares / len(y)),
            "R2": 1 - squares / (centred @ centred),
            **self._information_criteria(sets),
            "autocorr": abs(2 - changes @ changes / (scores @ scores)) if scores.any() else 0.0,
        }
        return {name: float(value) for name, value in statistics.items()}
