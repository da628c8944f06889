"""A model's parameters as one vector, which is how the solvers see them."""

from typing import Any

import numpy as np

from livekappa.errors import InputError, unknown
from livekappa.fit.inputs import real_array
from livekappa.fit.model import MOST_PARAMETERS, Model, bounds_of, elements


class Layout:
    """Start values and bounds, checked. The nonlinear parameters come first, and frozen ones keep their place."""

    def __init__(self, model: Model, par0: Any = None) -> None:
        self.parameters = model.parameters
        self.slices: dict[str, slice] = {}
        size = 0
        for name, parameter in self.parameters.items():
            self.slices[name] = slice(size, size + parameter.size)
            size += parameter.size
        if size > MOST_PARAMETERS:
            raise InputError(f"the model has {size} parameters, and the limit is {MOST_PARAMETERS}")
        self.start, self.lower, self.upper = np.zeros((3, size))
        self.is_free, self.is_linear = np.zeros((2, size), dtype=bool)
        self.starts = {name: parameter.par0 for name, parameter in self.parameters.items()} | self._named(par0)
        for name in self.parameters:
            self._place(name)
        missing = [n for n, p in self.parameters.items() if not (p.linear or self.is_given(n))]
        if missing:
            raise InputError(
                f"no start value for {', '.join(missing)}: pass par0=, or call model.{missing[0]}.set(par0=...); "
                "an axis belongs in Model(function, constants=...)"
            )

    def is_given(self, name: str) -> bool:
        """Whether the user has said where the parameter starts or stays."""
        return self.starts[name] is not None or not self.is_free[self.slices[name]].any()

    def index(self, name: str) -> int | slice:
        """What picks a parameter out of the vector: as a number, unless it is itself a vector."""
        where = self.slices[name]
        return where.start if self.parameters[name].size == 1 else where

    def unpack(self, values: Any) -> dict[str, Any]:
        return {name: values[self.index(name)] for name in self.parameters}

    def _place(self, name: str) -> None:
        parameter, where = self.parameters[name], self.slices[name]
        lower, upper = self.lower[where], self.upper[where] = bounds_of(parameter, name)
        self.is_linear[where] = parameter.linear
        self.is_free[where] = (lower < upper) & (not parameter.frozen)
        given = parameter.value if parameter.frozen else self.starts[name]
        if given is None:
            self.start[where] = np.minimum(np.maximum(0, lower), upper)
            return
        what = f"the {'frozen' if parameter.frozen else 'start'} value of {name}"
        start = self.start[where] = elements(given, parameter, what)
        if np.count_nonzero(outside := (start < lower) | (start > upper) | (abs(start) == np.inf)):
            n = where.start + np.argmax(outside)
            raise InputError(f"{what}, {self.start[n]:g}, is outside its bounds [{self.lower[n]:g}, {self.upper[n]:g}]")

    def _named(self, par0: Any) -> dict[str, Any]:
        if par0 is None:
            return {}
        if hasattr(par0, "keys"):
            par0 = dict(par0)
            for name in par0:
                if name not in self.parameters:
                    raise unknown("parameter", str(name), self.parameters)
            return par0
        values = real_array(par0, "par0").ravel()
        nonlinear = [name for name, parameter in self.parameters.items() if not parameter.linear]
        if len(values) == len(self.start):
            return self.unpack(values)
        if len(values) != len(nonlinear):
            raise InputError(f"par0 has {len(values)} values, but needs one for each of: {', '.join(nonlinear)}")
        return dict(zip(nonlinear, values, strict=True))
