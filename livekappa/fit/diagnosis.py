"""What is wrong with a fit and what to try, in plain words. The words are ASCII, so that any console prints them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from livekappa.fit.noise import robust_sd
from livekappa.fit.uncertainty import Mask
from livekappa.physics.arrays import Array

if TYPE_CHECKING:
    from livekappa.fit.estimates import Estimates
    from livekappa.fit.result import FitResult

Severity = Literal["bad", "doubtful", "note"]

# Relative errors beyond which a curved valley makes a symmetric interval doubtful, and then meaningless.
_VAGUE, _HOPELESS = 0.1, 0.25
_LOCKSTEP = 0.99  # a correlation


class Diagnosis(NamedTuple):
    code: str
    severity: Severity
    message: str
    parameters: tuple[str, ...] = ()
    dataset: int | None = None  # counted from zero

    def __str__(self) -> str:
        return self.message


def gravest_first(found: list[Diagnosis]) -> list[Diagnosis]:
    return sorted(found, key=lambda diagnosis: ("bad", "doubtful", "note").index(diagnosis.severity))


def diagnose_fit(result: FitResult, costs_of_starts: list[float], smoothed_unasked: bool) -> list[Diagnosis]:
    assessment = result.assessment
    found = list(diagnose_parameters(result, assessment.undetermined))
    for n, points in enumerate(assessment.data.sets):
        if not assessment.is_rounding(points) or assessment.noise.origin == "given":
            prefix = f"Data set {n + 1}: " if assessment.data.count > 1 else ""
            found += [d._replace(message=prefix + d.message, dataset=n) for d in _diagnose_residuals(result, n)]
    if costs_of_starts:
        margin = 0.01 * np.mean(assessment.noise.gain**2)
        reached = sum(cost <= min(costs_of_starts) + margin for cost in costs_of_starts)
        if reached < len(costs_of_starts):
            message = f"Only {reached} of {len(costs_of_starts)} starts reached this minimum, the lowest found."
            advice = " A lower one may exist: try more starts, or tighter bounds." if reached == 1 else ""
            found.append(Diagnosis("several_minima", "doubtful" if advice else "note", message + advice))
    if smoothed_unasked:
        message = "The linear parameters are ill-conditioned, so they were smoothed. reg=False turns that off."
        found.append(Diagnosis("regularized", "note", message))
    for name, parameter in result.layout.parameters.items():
        if result.regparam and parameter.size > 2:
            where = result.layout.slices[name]
            if np.linalg.norm(assessment.noise_passed[where]) > _HOPELESS * np.linalg.norm(result.param[where]):
                message = f"Much of {name} is noise. Smooth it more: try regparam='srgcv', a regparamrange, or bounds."
                found.append(Diagnosis("undersmoothed", "doubtful", message, (name,)))
        if parameter.implicit and not parameter.frozen and not result.layout.is_free[result.layout.index(name)]:
            message = f"{name} was held at 1: it cannot be separated from the function's own amplitude."
            found.append(Diagnosis("scale_held", "note", message, (name,)))
    return gravest_first(found)


def diagnose_parameters(estimates: Estimates, undetermined: Mask) -> Iterator[Diagnosis]:
    """`undetermined` has an entry for each free element."""
    layout, values = estimates.layout, estimates.param
    if not estimates.success:
        advice = "Plot the starting guess, then try better start values, bounds, or a higher max_iterations."
        yield Diagnosis("not_converged", "bad", f"The solver {estimates.message}. {advice}")
    lost = np.zeros(len(values), dtype=bool)
    lost[layout.is_free] = undetermined
    told: set[str] = set()
    for diagnosis in _diagnose_inseparable(estimates, lost):
        told.update(diagnosis.parameters)
        yield diagnosis
    for name, parameter in layout.parameters.items():
        where = layout.slices[name]
        if name in told or not layout.is_free[where].any():
            continue
        if lost[where].any():
            advice = (
                "Use fewer elements, centre a polynomial's x on zero, or smooth them with reg=True."
                if parameter.size > 1
                else "Start it where it affects the curve, measure where it matters, or freeze it."
            )
            yield Diagnosis("undetermined", "bad", f"The data cannot determine {name}. {advice}", (name,))
        elif parameter.size == 1:
            yield from _diagnose_value(name, values[where.start], estimates, where.start)


def _diagnose_value(name: str, value: float, estimates: Estimates, index: int) -> Iterator[Diagnosis]:
    uncertainty = estimates.paramUncert[index]
    low, high = uncertainty.ci(95)
    for side, bound in (("lower", uncertainty.lb), ("upper", uncertainty.ub)):
        if abs(value - bound) <= 1e-4 * uncertainty.std:
            message = (
                f"{name} sits on its {side} bound, {bound:g}, so the errors are only rough. "
                "Widen the bound, or freeze it there if that is intended."
            )
            yield Diagnosis("on_bound", "doubtful", message, (name,))
            return
    if low <= 0 <= high and low < high:
        message = f"The 95% interval of {name} includes zero. If zero means no effect, try the model without it."
        yield Diagnosis("includes_zero", "note", message, (name,))


def _diagnose_inseparable(estimates: Estimates, lost: Mask) -> Iterator[Diagnosis]:
    """Parameters that move together without limit, or so far that each alone means little."""
    layout = estimates.layout
    scalars = {name: where.start for name, where in layout.slices.items() if layout.parameters[name].size == 1}
    relative = estimates.paramUncert.std / estimates.param
    names = [name for name, index in scalars.items() if lost[index] or abs(relative[index]) > _VAGUE]
    indices = np.array([scalars[name] for name in names], dtype=int)
    vague = estimates.paramUncert[indices]
    correlation = vague.covariance / vague.std / vague.std[:, None]
    together = np.abs(correlation) > np.where(np.outer(lost[indices], lost[indices]), 1e-3, _LOCKSTEP)
    count, labels = connected_components(together, directed=False)
    for group in (np.flatnonzero(labels == label) for label in range(count)):
        is_lost = lost[indices[group]].any()
        if len(group) < 2 or (layout.is_linear[indices[group]].all() and not is_lost):
            continue  # the intervals of linear parameters hold however wide they are
        is_bad = is_lost or np.abs(relative[indices[group]]).min() > _HOPELESS
        members = tuple(names[n] for n in group)
        combination = "a combination of them"
        if len(group) == 2:
            slope = np.sign(correlation[group[0], group[1]]) * relative[indices[group[0]]] / relative[indices[group[1]]]
            if abs(abs(slope) - 1) < 0.1:
                combination = "their ratio" if slope > 0 else "their product"
        message = (
            f"{', '.join(members[:-1])} and {members[-1]} cannot be separated{'' if is_bad else ' well'}: the data "
            f"determine {'only' if is_bad else 'mainly'} {combination}. "
            "Use a model with fewer parameters, freeze one of them, or measure over a wider range."
        )
        yield Diagnosis("inseparable", "bad" if is_bad else "doubtful", message, members)


def _diagnose_residuals(result: FitResult, n: int) -> Iterator[Diagnosis]:
    assessment, stats = result.assessment, result.per_set("stats")[n]
    noise, points = assessment.noise, assessment.data.sets[n]
    counted = assessment.counted[points]
    scores, probability = assessment.scores[points][counted], stats["p_value"]
    chi2 = f"reduced chi2 is {stats['chi2red']:.3g}"
    if probability < 0.01:
        message = (
            f"The fit is poor: {chi2}, which chance exceeds with probability {probability:.2g}. The model misses "
            "something, or the noise is larger than assumed. Look at plot(gof=True); extend the model or use mask=."
        )
        yield Diagnosis("poor_fit", "bad" if probability < 1e-3 else "doubtful", message)
    elif probability > 0.99 and noise.origin == "given":
        message = f"The fit is too good: {chi2}. The errors that were given are probably too large."
        yield Diagnosis("too_good", "bad" if probability > 1 - 1e-3 else "doubtful", message)
    if assessment.is_rounding(points):
        return

    # For white noise, autocorr has a standard deviation of 2/√N.
    if stats["autocorr"] > max(0.5, 2.58 * 2 / math.sqrt(len(scores))):
        window = " A windowed spectrum has correlated bins: fit every other one." if noise.is_relative else ""
        message = (
            f"Neighbouring residuals are correlated ({stats['autocorr']:.2f}), so the errors cannot be trusted. "
            f"The model misses a feature, or the noise is not white.{window}"
        )
        yield Diagnosis("correlated_residuals", "bad" if stats["autocorr"] > 1 else "doubtful", message)

    order = assessment.problem.curve.order(n)
    ratio = _change_of_size(assessment.scores[points][order][counted[order]])
    if ratio > 1.5:
        advice = (
            "check averages="
            if noise.is_relative
            else "give noiselvl= for each point, or for a spectrum use noise='gamma' or 'log'"
        )
        message = (
            f"The residuals' size changes along the axis, by a factor of {ratio:.3g}, so the points are wrongly "
            f"weighted and the errors cannot be trusted. If the model is right, {advice}."
        )
        yield Diagnosis("uneven_residuals", "bad" if ratio > 3 else "doubtful", message)

    if not counted.all():
        message = (
            f"{np.count_nonzero(~counted)} wild point(s) were given little weight, and left out of the statistics."
        )
        yield Diagnosis("wild_points", "note", message)
    elif ratio <= 1.5 and len(scores) >= 20:
        typical = robust_sd(scores)
        wild = np.count_nonzero(np.abs(scores) > (6 + 100 / len(scores)) * typical)
        if wild and typical:
            message = f"{wild} point(s) lie far from the rest and may be steering the fit. Try loss='cauchy', or mask=."
            yield Diagnosis("wild_points", "doubtful", message)


def _change_of_size(scores: Array) -> float:
    """The ratio of the largest to the smallest typical residual among four stretches, or 1 if chance explains it."""
    count = len(scores)
    if count < 16:
        return 1.0
    sizes = np.abs(scores)
    ranks = np.empty(count)
    ranks[sizes.argsort()] = np.arange(count) - (count - 1) / 2
    kruskal_wallis = 12 / (count * (count + 1)) * sum(r.sum() ** 2 / len(r) for r in np.array_split(ranks, 4))
    if chdtrc(3, kruskal_wallis) > 1e-3:
        return 1.0
    typical = [np.median(stretch) for stretch in np.array_split(sizes, 4)]
    return float(max(typical) / min(typical))
