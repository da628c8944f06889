"""How far to step each parameter for a derivative, learned from how strongly the model responds to it.

A parameter's own size is a poor guide when it starts at zero, or is the position of a peak far narrower than that.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from livekappa.errors import InputError
from livekappa.fit.layout import Layout
from livekappa.fit.solvers import column_norms, norm
from livekappa.fit.uncertainty import STEP, jacobian, placed
from livekappa.physics.arrays import Array

Rows = Callable[[Array], Array]

_ONE_SIDED_STEP = 3e-8


def guarded(function: Rows, values: Array) -> Array:
    """NaN where a trial step makes the user's function raise, as `math.sqrt` does and `np.sqrt` does not."""
    try:
        return function(values)
    except InputError:
        raise
    except (ArithmeticError, ValueError):
        return np.array([np.nan])


class Steps:
    def __init__(self, layout: Layout) -> None:
        self.lower, self.upper = layout.lower, layout.upper
        self.typical = np.zeros(len(layout.start))  # stands in for a value that passes near zero
        self.natural = np.full(len(layout.start), np.inf)  # the change that would alter the response by all of itself
        self.signal = 0.0

    def probe(self, function: Rows, values: Array, indices: np.ndarray, response: Array, signal: float) -> Array:
        """Finds for each parameter a step that moves the response measurably, yet only slightly. Returns the moves."""
        moves = np.zeros((len(indices), len(response)))
        for move, index in zip(moves, indices.tolist(), strict=True):
            size = self.typical[index] = abs(values[index]) or 1.0
            for _ in range(12):
                step = self.inward(STEP * size, values, index)
                np.subtract(guarded(function, placed(values, index, values[index] + step)), response, out=move)
                change = norm(move) / (signal or 1.0)
                if 1e-13 < change < 1e-2:
                    self.typical[index], self.natural[index] = size, abs(step) / change
                    break
                size *= 1e3 if change <= 1e-13 else 1e-3
        return moves.T

    def knows(self, indices: np.ndarray) -> bool:
        return bool(self.typical[indices].all())

    def assume(self, indices: np.ndarray, sizes: Array) -> None:
        self.typical[indices] = np.where(np.isfinite(sizes) & (sizes > 0), sizes, 1.0)
        self.natural[indices] = np.inf

    def sizes(self, point: Array, indices: np.ndarray) -> Array:
        """How far each parameter may sensibly move in one go."""
        return np.maximum(np.abs(point), np.minimum(self.typical[indices], self.natural[indices]))

    def scale(self, point: Array, indices: np.ndarray) -> Array:
        """The lengths of which a derivative's steps are a small fraction."""
        sizes = np.abs(point)
        return np.minimum(np.maximum(sizes, self.typical[indices]), np.maximum(self.natural[indices], 1e-7 * sizes))

    def jacobian(
        self, function: Rows, values: Array, indices: np.ndarray, signal: float, rows: Array | None = None
    ) -> Array:
        """The derivatives by `values[indices]` of a function whose response has the norm `signal`.

        Given the function's `rows` at `values`, the differences are one-sided: half the work, and seven digits.
        """
        point, scale = values[indices], self.scale(values[indices], indices)
        if rows is not None:
            slopes = np.empty((len(indices), len(rows))).T
            for column, index, size in zip(slopes.T, indices.tolist(), scale.tolist(), strict=True):
                moved = placed(values, index, values[index] + self.inward(_ONE_SIDED_STEP * size, values, index))
                np.subtract(guarded(function, moved), rows, out=column)
                column *= 1 / (moved[index] - values[index])
        if rows is None or not math.isfinite((norms := column_norms(slopes)).sum()):
            of_point = partial(guarded, lambda moved: function(placed(values, indices, moved)))
            slopes = jacobian(of_point, point, scale, (self.lower[indices], self.upper[indices]))
            if not math.isfinite((norms := column_norms(slopes)).sum()):
                slopes = np.nan_to_num(slopes, posinf=0, neginf=0)
        natural = signal / norms
        self.natural[indices], self.signal = np.where(natural > 0, natural, np.inf), signal
        return slopes

    def inward(self, step: float, values: Array, index: int) -> float:
        """A step of that length, or less, towards the side with more room."""
        above, below = self.upper[index] - values[index], values[index] - self.lower[index]
        return min(step, above) if above >= below else -min(step, below)
