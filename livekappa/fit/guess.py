"""Where a search starts: linear parameters that suit the user's nonlinear ones, and further starts at random."""

import math

import numpy as np

from livekappa.errors import InputError
from livekappa.fit.problem import Problem
from livekappa.fit.scales import linear_effect
from livekappa.fit.solvers import column_norms, norm, solve_linear
from livekappa.fit.steps import guarded
from livekappa.fit.uncertainty import placed
from livekappa.physics.arrays import Array


def first_guess(problem: Problem, values: Array) -> Array:
    """`values` with linear parameters that suit the nonlinear ones."""
    noise, bounds = problem.noise, problem.bounds(problem.linear)
    if not len(problem.linear):
        values = _brought_near(problem, values)
    if noise.is_relative:
        return _positive(problem, values)
    if len(problem.linear):
        values = problem.project(values, noise.plain_weights, bounds)[0]
        for _ in range(20 if problem.loss else 0):
            values = problem.project(values, problem.working_weights(values), bounds)[0]
    if noise.xerr is not None and not (problem.loss or problem.penalties):
        # Far from the data, χ² can also be lowered by growing steep, so first get near with y's errors alone.
        return problem.minimize_separably(values, roughly=True).values
    return values


def _positive(problem: Problem, values: Array) -> Array:
    """The noise follows the model, which must therefore start positive; positive coefficients usually see to that."""
    lower, upper = problem.bounds(problem.linear)
    for bounds in ((lower, upper), (np.clip(0, lower, upper), upper)):
        guess, fitted = values, problem.y
        for _ in range(3):
            guess = problem.project(guess, 1 / (problem.noise.level * np.abs(fitted)), bounds)[0]
            fitted = problem.curve(guess)
        if (fitted > 0).all():
            return guess
    if (problem.curve(values) > 0).all():
        return values
    raise InputError("the log and gamma noise models need a model that is positive at every point from its start")


def _brought_near(problem: Problem, values: Array) -> Array:
    """If the response is of quite another size than the data, first adjusts any parameters that turn out to be linear.

    Left to itself, a solver would sooner widen a peak out of all recognition than raise it a thousandfold.
    """
    curve, steps, y, weights = problem.curve, problem.steps, problem.y, problem.noise.plain_weights
    response = curve(values)
    if problem.noise.is_relative:
        factor = np.exp(np.log(y / response).mean())
        if not (factor < 0.1 or factor > 10):
            return values
    elif 10 * np.abs(response).max() > (np.quantile(np.abs(y), 0.95) if problem.loss else np.abs(y).max()):
        return values
    effects = {n: linear_effect(curve, steps, values, n, steps.typical[n]) for n in problem.nonlinear.tolist()}
    columns = {n: weights * effect for n, effect in effects.items() if effect is not None}
    if not columns:
        return values
    indices, matrix = np.array(list(columns)), np.transpose(list(columns.values()))
    lower, upper = problem.bounds(indices)
    start = values[indices]
    if problem.noise.is_relative:
        found = factor * start
    else:
        found = start + solve_linear(matrix, weights * (y - response), (lower - start, upper - start))[0]
    moved = placed(values, indices, np.clip(found, lower, upper))
    if not norm(problem.residuals(values)) > norm(guarded(problem.residuals, moved)):
        return values
    sizes = norm(weights * y) / column_norms(matrix)
    steps.assume(indices, np.where(problem.noise.is_relative & (found != 0), np.abs(found), sizes))
    return moved


def scattered_starts(problem: Problem, count: int, rng: np.random.Generator) -> Array:
    """Starts in a Latin hypercube: between the bounds, or within a factor of ten of the start where there are none."""
    layout, columns = problem.layout, []
    for index in problem.nonlinear:
        low, start, high = layout.lower[index], layout.start[index], layout.upper[index]
        fractions = (rng.permutation(count) + rng.random(count)) / count
        if not math.isfinite(high - low):
            reach = 10 * problem.steps.typical[index]
            ends = sorted([start / 10, start * 10]) if start else [-reach, reach]
            low, high = max(low, ends[0]), min(high, ends[1])
        is_wide = low * high > 0 and not 1 / 30 < high / low < 30
        columns.append(low * (high / low) ** fractions if is_wide else low + (high - low) * fractions)
    return np.array(columns).T
