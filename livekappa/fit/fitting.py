"""The `fit` function."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from livekappa.errors import InputError
from livekappa.fit.bootstrap import bootstrap_samples
from livekappa.fit.curve import Curve
from livekappa.fit.data import Data
from livekappa.fit.inputs import choice, whole_number
from livekappa.fit.losses import LOSSES
from livekappa.fit.model import Model, require_model
from livekappa.fit.noise import choose_noise
from livekappa.fit.penalty import Penalty, PenaltyTerm
from livekappa.fit.problem import Problem
from livekappa.fit.regularization import Smoothing
from livekappa.fit.result import FitResult
from livekappa.fit.search import Search
from livekappa.fit.uncertainty import SampledUncertainty, Uncertainty


def fit(
    model: Model,
    y: Any,
    *constants: Any,
    par0: Any = None,
    noise: str = "gaussian",
    noiselvl: Any = None,
    averages: Any = None,
    weights: Any = None,
    xerr: Any = None,
    reweight: bool | None = None,
    loss: str | None = None,
    mask: Any = None,
    masks: Any = None,
    reg: bool | str = "auto",
    regparam: float | str = "aic",
    regparamrange: Sequence[float] | None = None,
    penalties: Penalty | Sequence[Penalty] | None = None,
    starts: int = 1,
    max_iterations: int = 2000,
    bootstrap: int = 0,
    seed: int | None = 0,
) -> FitResult:
    """Fits `model` to `y`, which for a merged model is a list of data sets. Nothing passed in is altered.

    `noiselvl`, `averages`, `weights`, `xerr` and `mask` each take one value, or one for each point; for a merged
    model, a list of those.

    Args:
        constants: The model's constants, in the order of its signature.
        par0: Start values, by name or in the order of the parameters, in place of the model's own.
        noise: "gaussian", or for noise in proportion to the signal "gamma" (maximum likelihood) or "log".
        noiselvl: The standard deviation of y; for "gamma" and "log", as a fraction. Estimated if absent.
        averages: For "gamma" and "log", the number of independent periodograms averaged into each point.
        weights: Factors on the residuals, so 1/σ and not 1/σ². Only their ratios matter to the errors.
        xerr: The standard deviation of x, which is the first constant with a value for each point.
        reweight: Takes the noise level from the residuals. By default, only for a linear model with no `noiselvl`.
        loss: "huber" or "cauchy", to resist wild points.
        mask: True keeps a point. `masks` is the same option.
        reg: Whether to smooth the linear parameters; "auto" does so for a long, ill-conditioned vector of them.
        regparam: The regularisation weight, or the criterion that selects it within `regparamrange`.
        penalties: Extra terms in the cost.
        starts: How many starting points to try; those after the first are random.
        max_iterations: The limit for each minimisation.
        bootstrap: The number of refits from which to take the uncertainty, in place of the covariance.
        seed: For `starts` and `bootstrap`.
    """
    require_model(model)
    if mask is not None and masks is not None:
        raise InputError("mask= and masks= are the same option; give one")
    whole_number(starts, "starts", 1, 100_000)
    whole_number(max_iterations, "max_iterations", 1, 10_000_000)
    if bootstrap != 0:
        whole_number(bootstrap, "bootstrap", 2, 1_000_000)
    if reweight not in (None, True, False):
        raise InputError(f"reweight must be True or False, not {reweight!r}")
    robust = None if loss is None else LOSSES[choice(loss, "loss", list(LOSSES))]
    if robust and noise == "log":  # it would trim the logarithm's long lower tail, and come out up to 15% high
        raise InputError("a robust loss is biased in log space; use noise='gamma'")
    smoothing = Smoothing.from_options(reg, regparam, regparamrange)
    listed = penalties if isinstance(penalties, Sequence) else [] if penalties is None else [penalties]
    if seed is not None:
        whole_number(seed, "seed", 0, 2**64)

    # Trial steps overflow as a matter of course. What matters is checked, and reported in words.
    with np.errstate(all="ignore"):
        data = Data(y, len(model.parts), masks if mask is None else mask, weights)
        curve = Curve(model.as_fitted(), constants, par0, data)
        scatter = choose_noise(curve, noise, noiselvl, averages, weights, xerr)
        if reweight is None:
            reweight = scatter.origin != "given" and not (curve.layout.is_free & ~curve.layout.is_linear).any()
        if scatter.origin == "differences" and (reweight or robust):
            scatter = replace(scatter, origin="residuals")
        problem = Problem(curve, scatter, robust, [PenaltyTerm(p, curve.layout) for p in listed], max_iterations)
        search = Search(problem, smoothing)
        from_residuals = reweight or scatter.origin != "given"
        _require_enough_points(problem, from_residuals or robust is not None)
        minimum, assessment = search.run(starts, seed)
        uncertainty: Uncertainty
        if bootstrap:
            uncertainty = SampledUncertainty(
                minimum.values, bootstrap_samples(assessment, bootstrap, from_residuals, seed)
            )
        else:
            uncertainty = assessment.uncertainty(from_residuals)
        return FitResult(
            assessment, minimum, uncertainty, search.costs_of_starts, smoothing.wanted is None and search.selects_alpha
        )


def _require_enough_points(problem: Problem, needs_scatter: bool) -> None:
    unknowns = len(problem.free) - len(problem.operator)
    if len(problem.y) < unknowns + needs_scatter:
        also = " and a noise level" if needs_scatter else ""
        raise InputError(f"too few points: {len(problem.y)} cannot determine {unknowns} free parameters{also}")
