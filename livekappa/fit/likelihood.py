"""Maximum likelihood for the user's own log-likelihood."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize

from livekappa.errors import InputError
from livekappa.fit.diagnosis import diagnose_parameters, gravest_first
from livekappa.fit.estimates import Estimates
from livekappa.fit.inputs import cause_of_nan, real_array, whole_number
from livekappa.fit.layout import Layout
from livekappa.fit.model import Model, require_model
from livekappa.fit.steps import guarded
from livekappa.fit.uncertainty import STEP, Mask, Uncertainty, covariance_from_information, jacobian, placed
from livekappa.physics.arrays import Array

_CURVATURE_STEP = 0.01  # of a standard error: the likelihood is a parabola there, and still well above its rounding
_SLOPE_STEP = 0.001
_ROUNDS = 30


class LikelihoodResult(Estimates):
    """The parameters as in `FitResult`, with the `log_likelihood` at its maximum."""

    def __init__(
        self, model: Model, layout: Layout, uncertainty: Uncertainty, peak: float, undetermined: Mask, failure: str
    ) -> None:
        self.log_likelihood = peak
        self.diagnoses = []
        super().__init__(model, layout, uncertainty, not failure, failure or "converged: no step raises the likelihood")
        self.diagnoses = gravest_first(list(diagnose_parameters(self, undetermined)))


def fit_likelihood(model: Model, *constants: Any, par0: Any = None, max_iterations: int = 20_000) -> LikelihoodResult:
    """Maximises a model whose function returns the log-likelihood, in total or sample by sample.

    The samples are among the `constants`. The errors come from the curvature at the maximum.
    """
    require_model(model)
    if len(model.parts) > 1 or model.parts[0].linear:
        raise InputError("a log-likelihood is one function with no linear parameters")
    whole_number(max_iterations, "max_iterations", 1, 10_000_000)
    layout = Layout(model, par0)
    if not layout.is_free.any():
        raise InputError("the log-likelihood has no free parameter")
    with np.errstate(all="ignore"):
        surface = _Surface(model, layout, model.name_constants(constants))
        point, failure = surface.descend(max_iterations)
        information = surface.curvature(point)
        part, undetermined = covariance_from_information(information)
        point, failure = surface.polish(point, part, undetermined, failure)
        covariance = np.zeros((len(layout.start),) * 2)
        covariance[np.ix_(surface.free, surface.free)] = part
        uncertainty = Uncertainty(placed(layout.start, surface.free, point), covariance)
        return LikelihoodResult(model, layout, uncertainty, -surface.cost(point), undetermined, failure)


class _Surface:
    """Minus the log-likelihood, as a function of the free parameters."""

    def __init__(self, model: Model, layout: Layout, constants: dict[str, Any]) -> None:
        self.part, self.layout, self.constants = model.parts[0], layout, constants
        self.free = np.flatnonzero(layout.is_free)
        self.bounds = layout.lower[self.free], layout.upper[self.free]
        self.start = layout.start[self.free]
        self.widths = np.where(self.start == 0, 1.0, np.abs(self.start))
        terms = real_array(self._terms(self.start), "the log-likelihood")
        if not terms.size:
            raise InputError("too few points: the log-likelihood has no terms")
        if not np.isfinite(terms).all():
            raise InputError(f"the log-likelihood is NaN or infinite{cause_of_nan(constants)}")

    def cost(self, point: Array) -> float:
        if ((point < self.bounds[0]) | (point > self.bounds[1])).any():
            return math.inf
        total = float(np.sum(guarded(self._terms, point)))
        return -total if math.isfinite(total) else math.inf

    def descend(self, max_iterations: int) -> tuple[Array, str]:
        """Nelder-Mead copes with the cliffs around a poor start. It can collapse early, so it is restarted."""
        point, cost, left = self.start, self.cost(self.start), max_iterations
        sizes = self.widths / 2
        simplex = np.vstack([np.zeros(len(point)), np.eye(len(point))])
        for attempt in range(_ROUNDS):
            sizes = np.where(point + sizes > self.bounds[1], -sizes, sizes)
            options = {
                "initial_simplex": simplex,
                "xatol": math.inf,
                "fatol": 1e-7 + 1e-13 * abs(cost),
                "maxiter": left,
            }
            options["adaptive"] = len(point) > 2
            found = minimize(partial(self._cost_from, point, sizes), simplex[0], method="Nelder-Mead", options=options)
            point, gain, cost, left = point + found.x * sizes, cost - found.fun, found.fun, left - found.nit
            self._measure_widths(point)
            sizes = self.widths
            if left <= 0:
                return point, f"stopped at the limit of {max_iterations} iterations"
            if np.abs(point).max() > 1e150:
                break
            if attempt and gain < 1e-6 + 1e-12 * abs(cost):
                return point, ""
        return point, "stopped while the likelihood was still rising; it may have no maximum"

    def slope(self, point: Array, step: float) -> Array:
        return jacobian(self.cost, point, self.widths * step / STEP, self.bounds)[0]

    def curvature(self, point: Array) -> Array:
        reach = 2.1 * _CURVATURE_STEP * self.widths  # differences of differences need this much room
        inside = np.clip(point, self.bounds[0] + reach, self.bounds[1] - reach)
        second = jacobian(partial(self.slope, step=_CURVATURE_STEP), inside, self.widths * _CURVATURE_STEP / STEP)
        return np.nan_to_num(second + second.T, posinf=0, neginf=0) / 2

    def polish(self, point: Array, covariance: Array, undetermined: Mask, failure: str) -> tuple[Array, str]:
        """Newton's steps give the digits that comparing costs cannot, and show whether this is a smooth maximum."""
        near = [np.abs(point - bound) < 1e-4 * self.widths for bound in self.bounds]
        if failure or undetermined.any():
            return point, failure
        if np.any(near):
            on_bound = np.where(near[0], self.bounds[0], np.where(near[1], self.bounds[1], point))
            return on_bound if self.cost(on_bound) < math.inf else point, ""
        for _ in range(2):
            slope = self.slope(point, _SLOPE_STEP)
            moved = point - covariance @ slope
            if not self.cost(moved) <= self.cost(point) + 1e-6:
                return point, "stopped at a corner or an edge of the likelihood, where its curvature gives no errors"
            point = moved
        return point, ""

    def _terms(self, point: Array) -> Any:
        return self.part.response(self.layout.unpack(placed(self.layout.start, self.free, point)) | self.constants)

    def _cost_from(self, origin: Array, sizes: Array, step: Array) -> float:
        return self.cost(origin + step * sizes)

    def _measure_widths(self, point: Array) -> None:
        """The change in each parameter that costs about a half, which is its error if the others are held."""
        cost, widths = self.cost(point), self.widths.copy()
        unit = max(1, 1e-9 * abs(cost))  # far from the maximum, a half is lost in the cost's rounding
        for n, width in enumerate(widths):
            for _ in range(40):
                rises = [self.cost(placed(point, n, point[n] + sign * width)) - cost for sign in (-1, 1)]
                rise = max((abs(rise) / unit for rise in rises if rise < math.inf), default=math.inf)
                if 0.1 < rise < 2.5:
                    widths[n] = width
                    break
                width *= np.clip(math.sqrt(0.5 / (rise + 1e-300)), 0.03, 10)
        self.widths = widths
