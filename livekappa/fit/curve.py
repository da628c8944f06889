"""A model with its constants filled in: the response at the data's points, as a function of one vector."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from livekappa.errors import InputError
from livekappa.fit.data import Data
from livekappa.fit.inputs import cause_of_nan, printable
from livekappa.fit.layout import Layout
from livekappa.fit.model import Model
from livekappa.physics.arrays import Array

_MOST_DERIVATIVES = 200_000_000  # points times parameters; a fit holds several such matrices, of 1.6 GB each
_ONE = np.float64(1)  # unlike Python's, it promotes whatever it multiplies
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
        slices = self.layout.slices
        self.columns = [
            np.array([n for name in part.linear for n in range(slices[name].start, slices[name].stop)], dtype=int)
            for part in model.parts
        ]
        self._axis_names = [self._find_axis(n) for n in range(data.count)]
        outputs = [self._checked_start(n) for n in range(data.count)]
        self._latest = self.layout.start[: self._nonlinear_count].tobytes(), outputs
        self._note_free()

    def hold(self, where: int | slice, value: Any) -> None:
        """Keeps linear parameters at `value`."""
        self.layout.is_free[where], self.layout.start[where] = False, value
        self._note_free()

    def axis(self, n: int) -> Array | None:
        """The x of data set `n`: the first of its constants that has a number for each point."""
        name = self._axis_names[n]
        return None if name is None else self.constants[name]

    def order(self, n: int) -> slice | np.ndarray:
        """What sorts the points that count of data set `n` along its x."""
        if (axis := self.axis(n)) is None:
            return slice(None)
        x = axis[self.data.rows[n]]
        return x.argsort(kind="stable") if np.count_nonzero(x[1:] < x[:-1]) else slice(None)

    def __call__(self, values: Array) -> Array:
        outputs = self._outputs(values)
        return outputs[0][self.data.rows[0]] if self._is_response else self.combine(values, outputs)

    def nearby(self, values: Array) -> Array:
        """Like a call, for a point that will not be needed again. The next call may overwrite what this returns."""
        if self.data.count > 1:
            return self.combine(values, self._evaluate(values, self.constants))
        output = self._output(0, values, self.constants)
        return (output if self._is_response else self._response(0, values, output))[self.data.rows[0]]

    def responses(self, values: Array) -> list[Array]:
        """The response for each data set, masked points included."""
        return [self._response(n, values, output) for n, output in enumerate(self._outputs(values))]

    def combine(self, values: Array, outputs: list[Array]) -> Array:
        """The functions' outputs times the linear parameters, at the points that count."""
        if self.data.count == 1:
            return self._response(0, values, outputs[0])[self.data.rows[0]]
        return self.data.join([self._response(n, values, output) for n, output in enumerate(outputs)])

    def design(self, values: Array, outputs: list[Array] | None = None) -> tuple[Array, Array | None]:
        """A and b, where the response is A times the free linear parameters, plus b if there is one."""
        data, outputs = self.data, outputs or self._outputs(values)
        if self._is_design:
            return outputs[0][data.rows[0]].reshape(len(data.y), -1), None
        matrix, offset = np.zeros((len(data.y), len(self._slots)), order="F"), np.zeros(len(data.y))
        for columns, points, output, rows in zip(self.columns, data.sets, outputs, data.rows, strict=True):
            if not len(columns):
                offset[points] = output[rows]
            for index, column in zip(columns.tolist(), np.atleast_2d(output[rows].T), strict=False):
                if index in self._slots:
                    matrix[points, self._slots[index]] += column
                else:
                    offset[points] += values[index] * column
        return matrix, offset

    def spreads(self, values: Array, xerr: Array) -> list[Array]:
        """How much an error in x changes each function's output: its slope times `xerr`."""
        above, below, factors = dict(self.constants), dict(self.constants), []
        for n, name in enumerate(self._axis_names):
            if name is None:
                raise InputError("xerr needs x as a constant of the model, with one value for each point")
            x, error = self.constants[name], np.zeros(len(self.data.whole[n]))
            error[self.data.rows[n]] = xerr[self.data.sets[n]]
            step = np.maximum(_AXIS_STEP * error, 1e-12 * np.abs(x))
            above[name], below[name] = x + step, x - step
            factors.append(np.where(error > 0, error / (above[name] - below[name]), 0))
        spreads = []
        for n, (high, low) in enumerate(zip(self._evaluate(values, above), self._evaluate(values, below), strict=True)):
            change = high - low
            if not math.isfinite(change.sum()):  # at the edge of the domain, such as √x at zero, only one side exists
                here = self._outputs(values)[n]
                change = np.where(np.isfinite(change), change, 2 * np.where(np.isfinite(high), high - here, here - low))
            spreads.append((change.T * factors[n]).T)
        return spreads

    def _note_free(self) -> None:
        free = (self.layout.is_free & self.layout.is_linear).nonzero()[0].tolist()
        self._slots = {index: slot for slot, index in enumerate(free)}
        # In the usual cases, the one function's output needs no further work.
        is_alone, columns = self.data.count == 1, self.columns[0].tolist()
        self._is_design = is_alone and columns == free != []
        is_unscaled = not free and self.layout.start[columns].tolist() in ([], [1.0])
        self._is_response = is_alone and is_unscaled and self._latest[1][0].ndim == 1

    def _outputs(self, values: Array) -> list[Array]:
        """Remembered, since the residuals, their derivatives and the result all need those of the same point."""
        key = values[: self._nonlinear_count].tobytes()
        if key != self._latest[0]:
            self._latest = key, self._evaluate(values, self.constants)
        return self._latest[1]

    def _evaluate(self, values: Array, constants: dict[str, Any]) -> list[Array]:
        """Copies, in case a function reuses its output."""
        return [np.array(self._output(n, values, constants), dtype=float) for n in range(self.data.count)]

    def _output(self, n: int, values: Array, constants: dict[str, Any]) -> Array:
        arguments = (*values[: self._nonlinear_count], *constants.values())
        return np.asarray(self.model.parts[n].function(*map(arguments.__getitem__, self._places[n])))

    def _response(self, n: int, values: Array, output: Array) -> Array:
        """Always a new array."""
        columns = self.columns[n]
        if output.ndim == 2:
            return output.dot(values[columns])
        return output * (values[columns[0]] if len(columns) else _ONE)

    def _own_constants(self, n: int) -> dict[str, Array]:
        named = {name: self.constants.get(name) for name in self.model.parts[n].arguments}
        return {name: v for name, v in named.items() if isinstance(v, np.ndarray) and v.dtype.kind == "f"}

    def _find_axis(self, n: int) -> str | None:
        return next((name for name, v in self._own_constants(n).items() if v.shape == self.data.whole[n].shape), None)

    def _checked_start(self, n: int) -> Array:
        try:
            output = np.array(self._output(n, self.layout.start, self.constants))
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            cause = f"{type(error).__name__}: {printable(error).strip()}"
            if "read-only" in cause:
                cause = "it must not alter its constants"
            raise InputError(f"the model fails with the start values: {cause}") from error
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
        if not math.isfinite(output[self.data.rows[n]].sum()):
            good = np.isfinite(output).reshape(length, -1).all(axis=1) | ~self.data.keep[n]
            cause = cause_of_nan(self._own_constants(n))
            raise InputError(f"{model} returns NaN or infinity at index {good.argmin()}{cause}")
        return output.astype(float, copy=False)
