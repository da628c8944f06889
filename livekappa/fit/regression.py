"""Linear fits, which need no start values. Each takes the options of `fit`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from livekappa.errors import InputError
from livekappa.fit.fitting import fit
from livekappa.fit.inputs import real_array, real_vector, whole_number
from livekappa.fit.model import Model
from livekappa.fit.result import FitResult
from livekappa.physics.arrays import Array

Basis = Sequence[Callable[[Array], Any]]


def fit_line(x: ArrayLike, y: ArrayLike, **options: Any) -> FitResult:
    """y = `intercept` + `slope` x. `result.slopeUncert.p_value()` tests whether the slope is zero."""
    model = Model(partial(_powers, 1), "x")
    model.addlinear("intercept")
    model.addlinear("slope")
    return _fit(model, real_vector(x, "x"), y, options)


def fit_polynomial(x: ArrayLike, y: ArrayLike, degree: int, **options: Any) -> FitResult:
    """y = Σ `coefficients`[k] x^k."""
    model = Model(partial(_powers, whole_number(degree, "degree", 0, 100)), "x")
    model.addlinear("coefficients", degree + 1)
    return _fit(model, real_vector(x, "x"), y, options)


def fit_basis(x: ArrayLike, y: ArrayLike, basis: Basis, **options: Any) -> FitResult:
    """y = Σ `coefficients`[k] basis[k](x). With several predictors, x has a row for each point."""
    if not isinstance(basis, Sequence) or not basis or not all(map(callable, basis)):
        raise InputError("basis must be a list of functions of x")
    model = Model(partial(_columns, tuple(basis)), "x")
    model.addlinear("coefficients", len(basis))
    return _fit(model, np.atleast_1d(real_array(x, "x")), y, options)


def _fit(model: Model, x: Array, y: ArrayLike, options: dict[str, Any]) -> FitResult:
    length = len(real_vector(y, "y"))
    if len(x) != length:
        raise InputError(f"x has length {len(x)}, but y has length {length}")
    options.setdefault("reg", False)
    return fit(model, y, x, **options)


def _powers(degree: int, x: Array) -> Array:
    return np.reshape(np.polynomial.polynomial.polyvander(x, degree), (*np.shape(x), degree + 1)).astype(
        float, copy=False
    )


def _columns(basis: Basis, x: Array) -> Array:
    columns = [real_array(function(x), "a basis function") for function in basis]
    if any(column.shape not in ((), (len(x),)) for column in columns):
        raise InputError("each basis function must return a number, or one for each point")
    return np.column_stack([np.broadcast_to(column, len(x)) for column in columns])
