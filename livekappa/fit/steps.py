"""Derivatives by differences, with steps learned from how strongly the model responds to each parameter.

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
    except (ArithmeticError, LookupError, ValueError):
        return np.array([np.nan])


def background_of(response: Array) -> float:
    """How far beyond the ordinary a response exceeds its own variation. Its rounding then calls for longer steps."""
    size, variation = norm(response), norm(response - response.sum() / len(response))
    return max(size / variation / 100, 1.0) if variation > 1e-12 * size else 1.0


class Steps:
    """Holds lists, since for a handful of parameters numpy would cost more than the model does."""

    def __init__(self, layout: Layout, background: float = 1.0) -> None:
        self.background, self.boost = background, background ** (1 / 3)
        self.lower, self.upper = layout.lower.tolist(), layout.upper.tolist()
        self.typical = [0.0] * len(self.lower)  # stands in for a value that passes near zero
        self.natural = [math.inf] * len(self.lower)  # the change that would alter the response by all of its variation
        self.signal = 0.0

    def probe(self, function: Rows, values: Array, indices: np.ndarray, response: Array, signal: float) -> Array:
        """Finds for each parameter a step that moves the response measurably, yet only slightly. Returns the moves."""
        moves = np.empty((len(indices), len(response)))
        background = min(self.background, background_of(response)) if self.background > 1 else 1.0
        boost = math.sqrt(background)
        for move, index in zip(moves, indices.tolist(), strict=True):
            value = values.item(index)
            size = self.typical[index] = abs(value) or 1.0
            for _ in range(12):
                step = self.inward(STEP * boost * size, value, index)
                np.subtract(guarded(function, placed(values, index, value + step)), response, out=move)
                change = norm(move) / (signal or 1.0)
                if 1e-13 < change < 1e-2 * boost / background:
                    self.typical[index], self.natural[index] = size, abs(step) / change / background
                    break
                size *= 1e3 if change <= 1e-13 else 1e-3
        return moves.T

    def assume(self, indices: np.ndarray, sizes: Array) -> None:
        for index, size in zip(indices.tolist(), sizes.tolist(), strict=True):
            self.typical[index], self.natural[index] = size if 0 < size < math.inf else 1.0, math.inf

    def sizes(self, indices: np.ndarray, point: Array) -> Array:
        """How far each parameter may sensibly move in one go."""
        return np.maximum(np.abs(point), [min(self.typical[n], self.natural[n]) for n in indices.tolist()])

    def scale(self, value: float, index: int) -> float:
        """The length of which a derivative's step is a small fraction."""
        size = max(abs(value), self.typical[index])
        return min(size * self.boost, max(self.natural[index] * self.boost, 1e-7 * abs(value)))

    def jacobian(
        self,
        function: Rows,
        values: Array,
        indices: np.ndarray,
        signal: float | None,
        weights: Array | float = 1.0,
        rows: Array | None = None,
    ) -> Array:
        """The derivatives by `values[indices]` of `weights` times a function. Its norm, `signal`, tunes later steps.

        Given the function's `rows` at `values`, the differences are one-sided: half the work, and seven digits.
        """
        slopes, scales = np.empty((0, 0)), []
        for n, index in enumerate(indices.tolist()):
            value = values.item(index)
            scales.append(self.scale(value, index))
            if rows is None:
                step = STEP * scales[n]
                start, end = max(value - step, self.lower[index]), min(value + step, self.upper[index])
                before = np.array(guarded(function, placed(values, index, start)), dtype=float)
            else:
                start, end, before = value, value + self.inward(_ONE_SIDED_STEP * scales[n], value, index), rows
            after = guarded(function, placed(values, index, end))
            if not n:
                slopes = np.empty((len(indices), max(len(before), len(after), np.size(weights))))
            column = np.subtract(after, before, out=slopes[n])
            column *= weights / (end - start or math.nan)
        norms = column_norms(slopes.T).tolist()
        if not math.isfinite(sum(norms)):  # at the edge of the model's domain, where only one side exists
            of_point = partial(guarded, lambda moved: function(placed(values, indices, moved)))
            bounds = np.take(self.lower, indices), np.take(self.upper, indices)
            slopes[:] = np.nan_to_num(jacobian(of_point, values[indices], scales, bounds).T * weights, True, 0, 0, 0)
            norms = column_norms(slopes.T).tolist()
        if signal is not None:
            self.signal = signal
            for index, length in zip(indices.tolist(), norms, strict=True):
                self.natural[index] = (length and signal / length / self.background) or math.inf
        return slopes.T

    def inward(self, step: float, value: float, index: int) -> float:
        """A step of that length, or less, towards the side with more room."""
        above, below = self.upper[index] - value, value - self.lower[index]
        return min(step, above) if above >= below else -min(step, below)
