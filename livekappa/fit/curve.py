"""A model with its constants filled in: the response at the data's points, as a function of one vector."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from livekappa.errors import InputError
from livekappa.fit.data import Data
from livekappa.fit.layout import Layout
from livekappa.fit.model import Model
from livekappa.physics.arrays import Array

_MOST_DERIVATIVES = 200_000_000  # points times parameters; a fit holds several such matrices, of 1.6 GB each
_AXIS_STEP = 0.01  # of a point's error in x: short against the curve's bends, long against rounding


class Curve:
    def __init__(self, model: Model, constants: Sequence[Any], par0: Any, data: Data) -> None:
        self.model, self.data = model, data
        self.layout = Layout(model, par0)
        self.constants = model.name_constants(constants)
        if len(data.y) * len(self.layout.start) > _MOST_DERIVATIVES:
            raise InputError(f"points times parameters is over the limit of {_MOST_DERIVATIVES:,}; bin the data")
        nonlinear = [name for name, parameter in model.parameters.items() if not parameter.linear]
        self._nonlinear_count = len(nonlinear)
        places = {name: place for place, name in enumerate([*nonlinear, *self.constants])}
        self._places = [[places[name] for name in part.arguments] for part in model.parts]
        positions = np.arange(len(self.layout.start))
        self.columns = [
            np.concatenate([positions[:0], *(positions[self.layout.slices[name]] for name in part.linear)])
            for part in model.parts
        ]
        self._is_in_order = bool((np.diff(self.columns[0]) > 0).all())  # unless linking has made two columns share
        self._axis_names = [self._find_axis(n) for n in range(data.count)]
        for n in range(data.count):
            self._check_start(n)

    def axis(self, n: int) -> Array | None:
        """The x of data set `n`: the first of its constants that has a number for each point."""
        name = self._axis_names[n]
        return None if name is None else np.array(self.constants[name], dtype=float)

    def responses(self, values: Array, constants: dict[str, Any] | None = None) -> list[Array]:
        """The response for each data set, masked points included."""
        responses = []
        for n, columns in enumerate(self.columns):
            output = self._output(n, values, constants or self.constants)
            if output.ndim == 2:
                responses.append(output @ values[columns])
            else:
                responses.append(output * values[columns[0]] if len(columns) else output)
        return responses

    def __call__(self, values: Array) -> Array:
        return self.data.join(self.responses(values))

    def design(self, values: Array) -> tuple[Array, Array | None]:
        """A and b, where the response is A times the free linear parameters, plus b if there is one."""
        layout, data = self.layout, self.data
        free = layout.is_free & layout.is_linear
        if data.count == 1 and len(self.columns[0]) == np.count_nonzero(free) > 0 and self._is_in_order:
            return self._output(0, values, self.constants)[data.rows[0]].reshape(len(data.y), -1), None
        slots = np.cumsum(free) - 1
        matrix, offset = np.zeros((len(data.y), np.count_nonzero(free)), order="F"), np.zeros(len(data.y))
        for n, (columns, points) in enumerate(zip(self.columns, data.sets, strict=True)):
            output = self._output(n, values, self.constants)[data.rows[n]]
            if not len(columns):
                offset[points] = output
            for index, column in zip(columns.tolist(), np.atleast_2d(output.T), strict=False):
                if free[index]:
                    matrix[points, slots[index]] += column
                else:
                    offset[points] += values[index] * column
        return matrix, offset

    def spread_from(self, xerr: Array, values: Array) -> Array:
        """The error in y that amounts to an error in x: the slope times `xerr`."""
        above, below = dict(self.constants), dict(self.constants)
        for n, name in enumerate(self._axis_names):
            if name is None:
                raise InputError("xerr needs x as a constant of the model, with one value for each point")
            step = np.zeros(len(self.data.whole[n]))
            step[self.data.rows[n]] = _AXIS_STEP * xerr[self.data.sets[n]]
            above[name], below[name] = self.constants[name] + step, self.constants[name] - step
        high, low = (self.data.join(self.responses(values, moved)) for moved in (above, below))
        spread = (high - low) / (2 * _AXIS_STEP)
        if np.isfinite(spread).all():
            return spread
        # At the edge of the model's domain, such as √x at zero, only one side exists.
        one_sided = (np.where(np.isfinite(high), high, low) - self(values)) / _AXIS_STEP
        return np.where(np.isfinite(spread), spread, one_sided)

    def _output(self, n: int, values: Array, constants: dict[str, Any]) -> Array:
        arguments = [*values[: self._nonlinear_count], *constants.values()]
        return np.asarray(self.model.parts[n].function(*[arguments[place] for place in self._places[n]]))

    def _own_constants(self, n: int) -> dict[str, Array]:
        named = {name: self.constants.get(name) for name in self.model.parts[n].arguments}
        return {name: v for name, v in named.items() if isinstance(v, np.ndarray) and v.dtype.kind in "fiu"}

    def _find_axis(self, n: int) -> str | None:
        return next((name for name, v in self._own_constants(n).items() if v.shape == self.data.whole[n].shape), None)

    def _check_start(self, n: int) -> None:
        output = self._output(n, self.layout.start, self.constants)
        length, width, model = len(self.data.whole[n]), len(self.columns[n]), self.data.label("the model", n)
        if output.dtype.kind not in "fiub" or output.ndim not in (1, 2):
            raise InputError(f"{model} must return a real vector or matrix, not {output.dtype} of shape {output.shape}")
        if len(output) != length:
            raise InputError(f"{model} returns length {len(output)}, but y has length {length}")
        if output.shape[1:] != (width,) and (output.ndim == 2 or width > 1):
            raise InputError(
                f"{model} returns shape {output.shape}, but needs a column for each of its {width} linear "
                "parameter(s); declare them with model.addlinear"
            )
        good = np.isfinite(output).reshape(length, -1).all(axis=1) | ~self.data.keep[n]
        if not good.all():
            faulty = [name for name, value in self._own_constants(n).items() if not np.isfinite(value).all()]
            cause = f"because {faulty[0]} holds NaN or infinity" if faulty else "with the start values"
            raise InputError(f"{model} returns NaN or infinity at index {good.argmin()}, {cause}")
