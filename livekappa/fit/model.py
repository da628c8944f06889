"""Models and their parameters, and how models are joined."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from livekappa.dsp import blocks
from livekappa.errors import InputError, unknown
from livekappa.fit.inputs import real_array, whole_number

MOST_PARAMETERS = 5000
_SETTABLE = ("lb", "ub", "par0", "unit", "description")


@dataclass
class Parameter:
    """Bounds, start value and labels. A vector of linear parameters takes a number or a vector for each value."""

    lb: Any = -math.inf
    ub: Any = math.inf
    par0: Any = None
    unit: str | None = None
    description: str | None = None
    linear: bool = False
    size: int = 1
    value: Any = None  # only while frozen
    implicit: bool = False  # the `scale` that a model gains

    @property
    def frozen(self) -> bool:
        return self.value is not None

    def set(self, **attributes: Any) -> None:
        """Changes any of `lb`, `ub`, `par0`, `unit` and `description`."""
        for name in attributes:
            if name not in _SETTABLE:
                raise unknown("parameter attribute", name, _SETTABLE)
        vars(self).update(attributes)

    def freeze(self, value: Any) -> None:
        """Holds the parameter at `value` in every fit."""
        self.value = real_array(value, "a frozen value")[()]

    def unfreeze(self) -> None:
        self.value = None


@dataclass(frozen=True)
class Part:
    """One response: `function` of the named `arguments`, times the `linear` parameters if there are any."""

    function: Callable[..., Any]
    arguments: tuple[str, ...]
    linear: tuple[str, ...] = ()

    def renamed(self, names: Mapping[str, str]) -> Part:
        return Part(self.function, tuple(names[n] for n in self.arguments), tuple(names[n] for n in self.linear))

    def response(self, values: Mapping[str, Any]) -> Any:
        output = np.asarray(self.function(*(values[name] for name in self.arguments)))
        if not self.linear:
            return output[()]
        coefficients = np.hstack([values[name] for name in self.linear])
        if len(coefficients) == 1 and output.ndim < 2:
            return output * coefficients[0]
        if output.shape[-1:] != coefficients.shape:
            raise InputError(f"the model returns shape {output.shape} for {len(coefficients)} linear parameters")
        return output @ coefficients


class Model:
    """A function whose arguments are its parameters, apart from those named as `constants`.

    The function returns the response, or a matrix with a column for each parameter added by `addlinear`. Each
    parameter is an attribute, and an argument's default is its start value. In a fit, a model with no linear
    parameter gains a linear `scale` unless `scale` is False.
    """

    def __init__(
        self, function: Callable[..., Any], constants: str | Sequence[str] | None = None, *, scale: bool = True
    ) -> None:
        arguments = function_arguments(function)
        named = [constants] if isinstance(constants, str) else list(constants or ())
        for name in named:
            if name not in arguments:
                raise unknown("constant", str(name), arguments)
        self.signature = list(arguments)
        self.constants = [name for name in arguments if name in named]
        self.parts = [Part(function, tuple(arguments))]
        self.gains_scale = scale
        self.parameters = {name: Parameter(par0=par0) for name, par0 in arguments.items() if name not in named}
        refuse_hidden(self.parameters, self)

    def __getattr__(self, name: str) -> Parameter:
        parameters = vars(self).get("parameters", {})
        if name not in parameters:
            raise AttributeError(str(unknown("parameter", name, parameters)))
        return parameters[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("parameters", ()):
            raise InputError(f"use model.{name}.set(par0=...) or model.{name}.freeze(...) to give {name} a value")
        super().__setattr__(name, value)

    def addlinear(self, name: str, vec: int = 1, **attributes: Any) -> None:
        """Adds a linear parameter, or `vec` of them, for the next columns of the function's matrix."""
        if len(self.parts) > 1:
            raise InputError("add linear parameters to each model before merging")
        if name in self.signature:
            raise InputError(f"the model already has a parameter or constant named {name!r}")
        refuse_hidden([name], self)
        parameter = Parameter(linear=True, size=whole_number(vec, "vec", 1, MOST_PARAMETERS))
        parameter.set(**attributes)
        self.parameters[name] = parameter
        self.signature.append(name)
        (part,) = self.parts
        self.parts = [Part(part.function, part.arguments, (*part.linear, name))]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The response, or a list of them if merged. Arguments follow `signature`: linear parameters come last."""
        values = dict(zip(self.signature, args, strict=False))
        if len(args) + len(kwargs) != len(self.signature) or {*values, *kwargs} != set(self.signature):
            raise InputError(f"the model takes exactly these arguments: {', '.join(self.signature)}")
        values = {name: as_argument(value) for name, value in (values | kwargs).items()}
        responses = [part.response(values) for part in self.parts]
        return responses if len(responses) > 1 else responses[0]

    def __repr__(self) -> str:
        return f"Model({', '.join(self.signature)})"

    def as_fitted(self) -> Model:
        """A copy, with the `scale` that it gains in a fit."""
        model = _assemble([(self, {name: name for name in self.signature})])
        if self.gains_scale and "scale" not in self.signature and not self.parts[0].linear:
            model.addlinear("scale", description="Scaling factor")
            model.scale.implicit = True
        return model

    def name_constants(self, constants: Sequence[Any]) -> dict[str, Any]:
        if len(constants) != len(self.constants):
            names = ", ".join(self.constants) or "none; name them with Model(function, constants=...)"
            raise InputError(f"{len(constants)} constant(s) were given, but the model's constants are: {names}")
        arguments = dict(zip(self.constants, map(as_argument, constants), strict=True))
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                # A copy, since a result evaluates the model later, when the caller may have reused its buffers.
                arguments[name] = value.copy("K")
                arguments[name].flags.writeable = False
        return arguments


def merge(*models: Model) -> Model:
    """One model with a response for each of `models`, whose names gain `_1`, `_2` and so on."""
    if not models or not all(isinstance(model, Model) for model in models):
        raise InputError("merge takes models as separate arguments: merge(model_a, model_b)")
    scaled = [model.as_fitted() for model in models]
    merged = _assemble([(m, {name: f"{name}_{n}" for name in m.signature}) for n, m in enumerate(scaled, 1)])
    merged.signature = [*merged.constants, *merged.parameters]
    return merged


def link(model: Model, /, **links: Sequence[str]) -> Model:
    """A model in which each group of parameters is one, as in `link(model, width=["width_1", "width_2"])`.

    The new parameter takes its start value and labels from the first of its group, and keeps the bounds of them all.
    """
    names = {name: name for name in model.signature}
    for new, group in links.items():
        if isinstance(group, str) or not group:
            raise InputError(f"{new} must be a list of the parameters to link")
        for old in group:
            if old not in model.parameters:
                raise unknown("parameter", old, model.parameters)
            if names[old] != old:
                raise InputError(f"{old} is linked twice")
            names[old] = new
        if new in model.signature and new not in group:
            raise InputError(f"the model already has a parameter or constant named {new!r}")
    refuse_hidden(links, model)
    linked = _assemble([(model, names)])
    linked.gains_scale = model.gains_scale
    for new, group in links.items():
        linked.parameters[new] = _shared(new, [model.parameters[old] for old in group])
    return linked


def _shared(name: str, group: list[Parameter]) -> Parameter:
    shared = copy(group[0])
    shared.implicit = False
    for other in group[1:]:
        if (other.linear, other.size) != (shared.linear, shared.size):
            raise InputError(f"the parameters linked as {name} must be all nonlinear, or all linear and of one length")
        if other.frozen and shared.frozen and np.any(other.value != shared.value):
            raise InputError(f"the parameters linked as {name} are frozen at different values")
        (lower, upper), (other_lower, other_upper) = bounds_of(shared, name), bounds_of(other, name)
        shared.lb, shared.ub = np.maximum(lower, other_lower), np.minimum(upper, other_upper)
        shared.value = shared.value if shared.frozen else other.value
        shared.par0 = other.par0 if shared.par0 is None else shared.par0
    return shared


def _assemble(sources: list[tuple[Model, dict[str, str]]]) -> Model:
    """A new model of the sources' responses, each under new names, with copies of their parameters."""
    model = Model.__new__(Model)
    parameters = [(names[name], copy(p)) for source, names in sources for name, p in source.parameters.items()]
    vars(model).update(
        signature=list(dict.fromkeys(names[name] for source, names in sources for name in source.signature)),
        constants=[names[name] for source, names in sources for name in source.constants],
        parameters=dict(sorted(parameters, key=lambda item: item[1].linear)),
        parts=[part.renamed(names) for source, names in sources for part in source.parts],
        gains_scale=False,
    )
    return model


def function_arguments(function: Callable[..., Any]) -> dict[str, Any]:
    """The positional arguments, each with its default or None."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        raise InputError(f"expected a function with named arguments, not {type(function).__name__}") from None
    arguments = {}
    for name, argument in signature.parameters.items():
        default = None if argument.default is argument.empty else argument.default
        if argument.kind in (argument.POSITIONAL_ONLY, argument.POSITIONAL_OR_KEYWORD):
            arguments[name] = default
        elif argument.kind != argument.VAR_KEYWORD and argument.default is argument.empty:
            raise InputError(f"the function must name each parameter as a positional argument, unlike {name!r}")
    return arguments


def as_argument(value: Any) -> Any:
    """Lists and arrays of real numbers, and the columns of tables, become doubles: integers overflow in silence."""
    if isinstance(value, list | tuple | range):
        if not all(isinstance(v, int | float | np.number) for v in value):
            return value
        value = np.asarray(value)
    elif hasattr(value, "to_numpy") and not hasattr(value, "columns"):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "fiu":
        return blocks.real_array("a constant", value).astype(float, copy=False)
    return value


def elements(value: Any, parameter: Parameter, name: str) -> Any:
    """One of a parameter's values: a number, or a vector with an entry for each of its elements."""
    if isinstance(value, float | int) and value == value:
        return float(value)
    array = real_array(value, name).ravel()
    if array.size not in (1, parameter.size):
        raise InputError(f"{name} has {array.size} values, not {parameter.size}")
    if np.isnan(array).any():
        raise InputError(f"{name} is NaN")
    return array if array.size > 1 else array.item()


def bounds_of(parameter: Parameter, name: str) -> tuple[Any, Any]:
    lower = elements(-math.inf if parameter.lb is None else parameter.lb, parameter, f"the lower bound of {name}")
    upper = elements(math.inf if parameter.ub is None else parameter.ub, parameter, f"the upper bound of {name}")
    if np.count_nonzero(lower > upper):
        raise InputError(f"the lower bound of {name} is above its upper bound")
    return lower, upper


def refuse_hidden(names: Iterable[str], owner: object) -> None:
    """Parameters are reached as attributes, so none may share a name with a real one."""
    for name in names:
        if name in vars(owner) or hasattr(type(owner), name):
            raise InputError(f"a parameter cannot be named {name!r}, which {type(owner).__name__} uses; rename it")


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise InputError(f"the first argument must be a Model, not {type(model).__name__}; use Model(function)")
