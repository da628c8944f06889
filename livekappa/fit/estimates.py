"""Fitted parameters with their uncertainty, and whatever can be computed from them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from livekappa.errors import InputError, unknown
from livekappa.fit.inputs import real_array
from livekappa.fit.layout import Layout
from livekappa.fit.model import Model, function_arguments, refuse_hidden
from livekappa.fit.uncertainty import Uncertainty
from livekappa.physics.arrays import Array


class Estimates:
    """Each parameter is an attribute, and `<name>Uncert` is its `Uncertainty`. `param` is all of them as a vector."""

    def __init__(self, model: Model, layout: Layout, uncertainty: Uncertainty, success: bool, message: str) -> None:
        self._fitted_model, self.layout = model, layout
        self.param: Array = uncertainty.mean.copy()
        self.paramUncert = uncertainty.within(layout.lower, layout.upper)
        self.success, self.message = success, message
        refuse_hidden(layout.parameters, self)

    def __getattr__(self, name: str) -> Any:
        parameters = vars(self)["layout"].parameters if "layout" in vars(self) else {}
        if name in parameters:
            value = self.param[self.layout.index(name)]
            return value.copy() if value.ndim else float(value)
        if name.removesuffix("Uncert") in parameters:
            return self.paramUncert[self.layout.index(name.removesuffix("Uncert"))]
        raise AttributeError(str(unknown("attribute", name, self.__dir__())))

    def __dir__(self) -> list[str]:
        parameters = vars(self)["layout"].parameters if "layout" in vars(self) else {}
        return [*super().__dir__(), *parameters, *(f"{name}Uncert" for name in parameters)]

    def __repr__(self) -> str:
        return self.summary()

    def summary(self, color: bool | None = None) -> str:
        """The tables that `print` shows. They are coloured on a terminal, unless `color` says otherwise."""
        from livekappa.fit.summary import render

        return render(self, color)

    def evaluate(self, model: Model | Callable[..., Any], *constants: Any) -> Any:
        """A model, or a plain function, of the fitted parameters. A function's other arguments are its constants."""
        return self._bind(model, constants)(self.param.copy())

    def propagate(
        self,
        model: Model | Callable[..., Any],
        *constants: Any,
        lb: ArrayLike | None = None,
        ub: ArrayLike | None = None,
    ) -> Any:
        """The `Uncertainty` of what `evaluate` gives, with its intervals kept within `lb` and `ub`."""
        return self._propagate(self._bind(model, constants), lb, ub)

    def _step_scale(self) -> Array | None:
        return None

    def _propagate(self, function: Callable[[Array], Any], lb: Any = None, ub: Any = None) -> Any:
        with np.errstate(all="ignore"):
            response = function(self.param.copy())
            if not (isinstance(response, list) and np.ndim(response[0])):
                real_array(response, "what is propagated", bools=True)
                return _bounded(self.paramUncert.propagate(function, self._step_scale()), lb, ub)
            joined = _bounded(
                self.paramUncert.propagate(lambda values: np.concatenate(function(values)), self._step_scale()), lb, ub
            )
        ends = np.cumsum([len(part) for part in response])
        return [joined[end - len(part) : end] for part, end in zip(response, ends, strict=True)]

    def _bind(self, model: Model | Callable[..., Any], constants: Sequence[Any]) -> Callable[[Array], Any]:
        known = self.layout.parameters
        if not isinstance(model, Model):
            arguments = function_arguments(model)
            others = [name for name in arguments if name not in known]
            defaults = takewhile(lambda value: value is not None, map(arguments.get, others[len(constants) :]))
            constants = [*constants, *defaults]
            model = Model(model, others[: len(constants)])
        if [part.function for part in model.parts] == [part.function for part in self._fitted_model.parts]:
            model = model.as_fitted() if "scale" in known else model  # the fitted model itself keeps its scale
        frozen = {}
        for name, parameter in model.parameters.items():
            if name not in known:
                if not parameter.frozen:
                    raise InputError(f"{name!r} is neither a constant that was given nor one of {', '.join(known)}")
                frozen[name] = parameter.value
        return partial(self._call, model, frozen | model.name_constants(constants))

    def _call(self, model: Model, given: dict[str, Any], values: Array) -> Any:
        return model(
            **{name: values[self.layout.index(name)] for name in model.parameters if name not in given}, **given
        )


def _bounded(uncertainty: Uncertainty, lb: Any, ub: Any) -> Uncertainty:
    lb, ub = (np.hstack(bound) if isinstance(bound, list) else bound for bound in (lb, ub))
    for name, bound in (("lb", lb), ("ub", ub)):
        if np.ndim(bound) and np.shape(bound) != np.shape(uncertainty.mean):
            raise InputError(f"{name} has shape {np.shape(bound)}, but the response has {np.shape(uncertainty.mean)}")
    return uncertainty.within(lb, ub)
