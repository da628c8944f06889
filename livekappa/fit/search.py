"""The loops around a minimisation: several starts, and the choice of noise levels and of every weight."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from livekappa.errors import InputError
from livekappa.fit.assessment import Assessment
from livekappa.fit.descent import Minimum
from livekappa.fit.guess import first_guess, scattered_starts
from livekappa.fit.noise import ROUNDING, robust_sd
from livekappa.fit.problem import Problem
from livekappa.fit.regularization import Smoothing
from livekappa.fit.solvers import column_norms, norm, search_weight
from livekappa.fit.steps import Steps
from livekappa.fit.uncertainty import placed
from livekappa.physics.arrays import Array

_MOST_ROUNDS = 50
_LEAST_FOR_A_MEDIAN = 10  # points, below which the data sets share one robust noise level
_LEAST_SCATTER = 0.5  # of a level from differences; below it, they measured a coarsely sampled signal and not the noise
_PENALTY_REACH = 1e3  # an unbounded weight is sought within this factor of the one that balances the data


class Search:
    """Changes the problem's weights and noise levels as it goes. `best` is the minimum for the current ones."""

    def __init__(self, problem: Problem, smoothing: Smoothing) -> None:
        self.problem, self.smoothing = problem, smoothing
        self.iterations = 0
        self.costs_of_starts: list[float] = []
        start = problem.layout.start
        problem.operator = smoothing.operator(problem.layout, lambda: problem.curve.design(start)[0])
        problem.alpha = smoothing.alpha if len(problem.operator) else 0.0
        self.selects_alpha = len(problem.operator) > 0 and smoothing.criterion is not None
        self.best = Minimum(start, math.inf, 0, False, "")

    def run(self, starts: int, seed: int | None) -> tuple[Minimum, Assessment]:
        problem = self.problem
        values = self.best.values
        if not problem.is_separable or problem.penalties or not len(problem.linear):
            values = first_guess(problem, values)
        for term in problem.penalties:
            term.check(values)
        if not problem.is_separable and not np.isfinite(problem.residuals(values)).all():
            raise InputError("the model or its slope is NaN or infinite with the start values")
        if problem.loss and problem.noise.origin != "given":
            self._update_noise(values)
        self._update_alpha(values)
        self._descend(values)
        self._try_other_starts(starts - 1, seed)
        self._settle()
        if any(term.low < term.high for term in problem.penalties):
            self._select_penalty_weights()
            self._settle()
        assessment = Assessment(problem, self.best.values)
        if problem.noise.origin == "differences" and assessment.scatter().min() < _LEAST_SCATTER:
            problem.noise = replace(problem.noise, origin="residuals")
            self._settle()
            assessment = Assessment(problem, self.best.values)
        return self.best._replace(iterations=self.iterations), assessment

    def _descend(self, values: Array) -> None:
        self.best = self.problem.minimize(values)
        self.iterations += self.best.iterations

    def _try_other_starts(self, count: int, seed: int | None) -> None:
        problem = self.problem
        if not count or not len(problem.nonlinear):
            return
        minima = [self.best]
        for point in scattered_starts(problem, count, np.random.default_rng(seed)):
            # A random start may lie where the model is not finite or not positive; the others carry on.
            with suppress(ArithmeticError, ValueError):
                values = first_guess(problem, placed(problem.layout.start, problem.nonlinear, point))
                if np.isfinite(problem.residuals(values)).all():
                    self._descend(values)
                    minima.append(self.best)
        self.costs_of_starts = [minimum.cost for minimum in minima]
        self._descend(min(minima, key=lambda minimum: minimum.cost).values)

    def _settle(self) -> None:
        """The noise levels and α depend on the minimum, and the minimum on them, so alternate until they rest."""
        problem = self.problem
        moves_minimum = (
            problem.loss
            or problem.noise.is_relative
            or (problem.curve.data.count > 1 and problem.noise.weights is None)
        )
        updates_noise = problem.noise.origin == "residuals" and moves_minimum
        updates_alpha = self.selects_alpha and (len(problem.nonlinear) or updates_noise or not problem.is_separable)
        for _ in range(_MOST_ROUNDS):
            changed = bool(updates_noise and self._update_noise(self.best.values))
            changed |= bool(updates_alpha and self._update_alpha(self.best.values))
            if not changed or not self.best.converged:
                return
            self._descend(self.best.values)

    def _update_noise(self, values: Array) -> bool:
        problem, noise, data = self.problem, self.problem.noise, self.problem.curve.data
        fitted = problem.curve(values)
        if problem.loss:
            scores = noise.scores(problem.y, fitted, None)
            groups = data.sets if data.sizes.min() >= _LEAST_FOR_A_MEDIAN else [slice(None)] * data.count
            factors = np.array([robust_sd(scores[points]) for points in groups])
        else:
            factors = Assessment(problem, values).scatter()
        floor = ROUNDING * (1 if noise.is_relative else np.abs(problem.y) + np.abs(problem.y).mean()) / noise.level
        factors = np.fmax(factors, [1e3 * floor[points].max() or 1.0 for points in data.sets])
        if np.abs(np.log(factors)).max() < 1e-4:
            return False
        problem.noise = replace(noise, level=noise.level * factors.repeat(data.sizes))
        return True

    def _update_alpha(self, values: Array) -> bool:
        if not self.selects_alpha:
            return False
        problem, previous = self.problem, self.problem.alpha
        weights = problem.working_weights(values)
        noise, weight = (norm(vector) / math.sqrt(len(vector)) for vector in (problem.noise.gain, weights))
        matrix, target = problem.linear_system(values, weights)
        alpha = self.smoothing.select(matrix, target, problem.operator, problem.bounds(problem.linear), noise, weight)
        if abs(alpha - previous) < 1e-2 * alpha:
            return False
        problem.alpha = alpha
        return True

    def _select_penalty_weights(self) -> None:
        """Each weight by its own criterion in turn, with the others held, until none moves."""
        problem = self.problem
        ranges = {n: self._weight_range(n) for n, term in enumerate(problem.penalties) if term.low < term.high}
        for n, (low, _) in ranges.items():
            problem.penalty_weights[n] = low
        for _ in range(1 if len(ranges) == 1 else 4):
            before = np.array(problem.penalty_weights)
            for n, (low, high) in ranges.items():
                problem.penalty_weights[n] = search_weight(
                    partial(self._score, n, self.best.values), low, high, per_decade=1, precision=0.03
                )
                self._descend(self.best.values)
            if np.allclose(problem.penalty_weights, before, rtol=0.05, atol=0):
                return

    def _score(self, n: int, start: Array, weight: float) -> float:
        problem = self.problem
        problem.penalty_weights[n] = weight
        trial = Assessment(problem, problem.minimize(start, roughly=True).values)
        return trial.criterion(problem.penalties[n].selection)

    def _weight_range(self, n: int) -> tuple[float, float]:
        problem, term, values = self.problem, self.problem.penalties[n], self.best.values
        if term.low > 0 and term.high < math.inf:
            return term.low, term.high
        pull = 0.0
        if len(problem.free):
            data_slopes = column_norms(problem.jacobian(values)[: len(problem.y)])
            steps = Steps(problem.layout)
            steps.assume(problem.free, norm(problem.noise.gain) / data_slopes)
            ratios = column_norms(steps.jacobian(term, values, problem.free, None)) / data_slopes
            pull = ratios[np.isfinite(ratios)].max(initial=0)
        balanced = np.clip(1 / (pull or 1.0), term.low, term.high)
        return (
            term.low if term.low > 0 else balanced / _PENALTY_REACH,
            term.high if term.high < math.inf else balanced * _PENALTY_REACH,
        )
