"""Extra terms in the cost."""

from collections.abc import Callable
from typing import Any

import numpy as np

from livekappa.errors import InputError, unknown
from livekappa.fit.inputs import choice, real_array
from livekappa.fit.layout import Layout
from livekappa.fit.model import Parameter, bounds_of, elements, function_arguments
from livekappa.physics.arrays import Array


class Penalty:
    """Adds weight² |p|² to the cost, where p is `function` of the parameters that its arguments name.

    `selection` (`aic`, `bic`, `aicc` or `icc`) chooses the weight within `weight`'s bounds, unless it is frozen.
    """

    def __init__(self, function: Callable[..., Any], selection: str = "aic", description: str | None = None) -> None:
        self.function = function
        self.signature = list(function_arguments(function))
        self.selection = choice(selection, "selection criterion", ("aic", "bic", "aicc", "icc"))
        self.weight = Parameter(lb=0.0, description=description)


class PenaltyTerm:
    """A penalty as a function of one model's vector of parameters."""

    def __init__(self, penalty: Penalty, layout: Layout) -> None:
        if not isinstance(penalty, Penalty):
            raise InputError("penalties must be Penalty objects: Penalty(function, 'aic')")
        for name in penalty.signature:
            if name not in layout.parameters:
                raise unknown("parameter in a penalty", name, layout.parameters)
        self.function, self.selection = penalty.function, penalty.selection
        self.indices = [layout.index(name) for name in penalty.signature]
        self.involves_linear = any((layout.is_linear & layout.is_free)[index].any() for index in self.indices)
        self.low, self.high = bounds_of(penalty.weight, "a penalty's weight")
        if penalty.weight.frozen:
            self.low = self.high = elements(penalty.weight.value, penalty.weight, "a penalty's weight")
        if self.high < 0 or self.low == np.inf:
            raise InputError("a penalty's weight must be finite and not negative")

    def __call__(self, values: Array) -> Array:
        return np.ravel(self.function(*[values[index] for index in self.indices]))

    def check(self, values: Array) -> None:
        if not np.isfinite(real_array(self(values), "a penalty")).all():
            raise InputError("a penalty returns NaN or infinity with the start values")
