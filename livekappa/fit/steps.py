"""How far to step each parameter for a derivative, learned from how strongly the model responds to it.

A parameter's own size is a poor guide when it starts at zero, or is the position of a peak far narrower than that.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from livekappa.errors import InputError
from livekappa.fit.layout import Layout
from livekappa.fit.solvers import column_norms, norm
from livekappa.fit.uncertainty import STEP, jacobian
from livekappa.physics.arrays import Array

Rows = Callable[[Array], Array]


def placed(values: Array, indices: np.ndarray | int, entries: Array | float) -> Array:
    """A copy of `values` with some replaced."""
    values = values.copy()
    values[indices] = entries
    return values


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

    def probe(self, function: Rows, values: Array, indices: np.ndarray, response: Array, signal: float) -> None:
        """Finds for each parameter a step that moves the response measurably, yet only slightly."""
        for index in indices.tolist():
            size = self.typical[index] = abs(values[index]) or 1.0
            room_above, room_below = self.upper[index] - values[index], values[index] - self.lower[index]
            for _ in range(12):
                step = min(STEP * size, room_above) if room_above >= room_below else -min(STEP * size, room_below)
                change = norm(guarded(function, placed(values, index, values[index] + step)) - response) / (signal or 1)
                if 1e-13 < change < 1e-2:
                    self.typical[index], self.natural[index] = size, abs(step) / change
                    break
                size *= 1e3 if change <= 1e-13 else 1e-3

    def knows(self, indices: np.ndarray) -> bool:
        return bool(self.typical[indices].all())

    def assume(self, indices: np.ndarray, sizes: Array) -> None:
        self.typical[indices] = np.where(np.isfinite(sizes) & (sizes > 0), sizes, 1.0)

    def sizes(self, point: Array, indices: np.ndarray) -> Array:
        """How far each parameter may sensibly move in one go."""
        return np.maximum(np.abs(point), np.minimum(self.typical[indices], self.natural[indices]))

    def rounding(self) -> float:
        return 1e-13 * self.signal

    def jacobian(self, function: Rows, values: Array, indices: np.ndarray, signal: float) -> Array:
        """The derivatives by `values[indices]` of rows whose response has the norm `signal`."""
        point = values[indices]
        sizes = np.abs(point)
        scale = np.minimum(np.maximum(sizes, self.typical[indices]), np.maximum(self.natural[indices], 1e-8 * sizes))
        of_point = partial(guarded, lambda moved: function(placed(values, indices, moved)))
        slopes = jacobian(of_point, point, scale, (self.lower[indices], self.upper[indices]))
        natural = signal / column_norms(slopes)
        self.natural[indices], self.signal = np.where(natural > 0, natural, np.inf), signal
        return slopes
