"""Turning what the user passes into checked arrays of our own."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from livekappa.dsp import blocks
from livekappa.errors import InputError, unknown
from livekappa.physics.arrays import Array


def real_array(value: Any, name: str, bools: bool = False) -> Array:
    """A copy as floats, in which the hidden entries of a masked array are NaN."""
    with suppress(ValueError):  # ragged, which is reported below
        if bools and np.asarray(value).dtype == bool:
            return np.array(value, dtype=float)
    return np.array(blocks.real_array(name, value), dtype=float)


def real_vector(value: Any, name: str) -> Array:
    array = real_array(value, name)
    if array.ndim == 0 or array.size not in array.shape:
        raise InputError(f"{name} must be a vector, not of shape {array.shape}")
    return array.ravel()


def require(good: Any, values: Array, name: str, demand: str) -> None:
    """Refuses the first of `values` that is not `good`."""
    if np.count_nonzero(good) < len(good):
        index = int(good.argmin())
        found = "NaN" if np.isnan(values[index]) else f"{values[index]:g}"
        raise InputError(f"{name} is {found} at index {index}, but must be {demand}")


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def choice(value: Any, name: str, known: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise unknown(name, str(value), known)
    return value


def printable(text: object) -> str:
    """Users' text with no control characters, for a terminal or a plot."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def cause_of_nan(constants: Mapping[str, Any]) -> str:
    """How to end the message that a function returns NaN."""
    for name, value in constants.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and not np.isfinite(value).all():
            return f", because {name} holds NaN, infinity or masked entries"
    return ", with the start values"
