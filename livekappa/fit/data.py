"""The data sets of a fit, checked, masked and joined into one vector."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from livekappa.errors import InputError
from livekappa.fit.inputs import real_array, real_vector, require
from livekappa.physics.arrays import Array


class Data:
    """`whole` holds each data set as given. `y` joins the points that count, and `sets` slices it."""

    def __init__(self, y: Any, count: int, mask: Any = None, weights: Any = None) -> None:
        first: Any = next(iter(y), None) if _is_sequence(y) else None
        given = list(y) if _is_sequence(first) and (count > 1 or np.size(first) > 1) else [y]
        if len(given) != count:
            raise InputError(f"y holds {len(given)} data set(s), but the model gives {count} response(s)")
        self.count = count
        self.whole = [real_vector(values, self.label("y", n)) for n, values in enumerate(given)]
        self.keep = [
            ~np.ma.getmaskarray(values).ravel() if np.ma.isMaskedArray(values) else np.ones(len(whole), dtype=bool)
            for values, whole in zip(given, self.whole, strict=True)
        ]
        if mask is not None:
            for keep, chosen in zip(self.keep, self._spread(mask, "mask"), strict=True):
                require((chosen == 0) | (chosen == 1), chosen, "mask", "True (keep the point) or False")
                keep &= chosen == 1
        if weights is not None:
            for keep, weight in zip(self.keep, self._spread(weights, "weights"), strict=True):
                keep &= weight != 0
        for n, (values, keep) in enumerate(zip(self.whole, self.keep, strict=True)):
            require(np.isfinite(values) | ~keep, values, self.label("y", n), "finite, or left out with mask=")
            if not np.count_nonzero(keep):
                raise InputError(f"too few points: {self.label('y', n)} has none to fit")
        sizes = [int(np.count_nonzero(keep)) for keep in self.keep]
        self.sizes = np.array(sizes)
        self.sets = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.rows = [slice(None) if size == len(keep) else keep for size, keep in zip(sizes, self.keep, strict=True)]
        self.y = self.join(self.whole)
        if (size := np.abs(self.y).max()) and not 1e-120 < size < 1e120:
            raise InputError(f"y is of size {size:.0e}, whose squares are out of range; change its units")

    def label(self, name: str, n: int) -> str:
        return f"{name} of data set {n + 1}" if self.count > 1 else name

    def join(self, arrays: Sequence[Array]) -> Array:
        """The points that count, from an array for each data set."""
        if self.count == 1:
            return arrays[0][self.rows[0]]
        return np.concatenate([array[rows] for array, rows in zip(arrays, self.rows, strict=True)])

    def sums(self, values: np.ndarray) -> Array:
        """The total over each data set of a joined vector."""
        return np.add.reduceat(values, [points.start for points in self.sets], dtype=float)

    def positive(self, value: Any, name: str, or_zero: bool = False) -> Array:
        """An option that is one number, or one for each data set, or one for each point, as a joined vector."""
        arrays = self._spread(value, name)
        for n, (array, keep) in enumerate(zip(arrays, self.keep, strict=True)):
            good = np.isfinite(array) & (array >= 0 if or_zero else array > 0)
            require(good | ~keep, array, self.label(name, n), f"finite and {'not negative' if or_zero else 'positive'}")
        return self.join(arrays)

    def _spread(self, value: Any, name: str) -> list[Array]:
        if _is_sequence(value) and len(value) == self.count:
            each = list(value)
        elif self.count == 1 or not _is_sequence(value):
            each = [value] * self.count
        else:
            raise InputError(f"{name} has {len(value)} entries, but there are {self.count} data sets")
        each = [True if entry is None and name == "mask" else entry for entry in each]
        arrays = [real_array(entry, name, bools=True).ravel() for entry in each]
        for n, (array, y) in enumerate(zip(arrays, self.whole, strict=True)):
            if array.size not in (1, len(y)):
                raise InputError(f"{self.label(name, n)} has length {array.size}, but y has length {len(y)}")
        return [a if a.size == len(y) else a.repeat(len(y)) for a, y in zip(arrays, self.whole, strict=True)]


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0
