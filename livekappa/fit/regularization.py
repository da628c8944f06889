"""Tikhonov regularisation: minimise |Ax − y|² + α²|Lx|², and the criteria that choose α."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from livekappa.errors import InputError
from livekappa.fit.inputs import choice, real_array, real_vector, whole_number
from livekappa.fit.layout import Layout
from livekappa.fit.solvers import Bounds, column_norms, norm, search_weight, solve_bounded
from livekappa.physics.arrays import Array

CRITERIA = ("aic", "bic", "aicc", "cv", "gcv", "rgcv", "srgcv", "gml", "mcl", "rm", "ee", "ncp", "lr", "lc")

# Towards α = 0 a criterion wanders by chance, and a dip there gives a wildly oscillating answer. So a valley at smaller
# α must be deeper by this much, on the scale of the AIC, to be preferred.
_CHANCE_DIP = 10.0
_SEARCH_RANGE = np.array([1e-8, 1e3])
_ILL_CONDITIONED = 1e3
_SHORTEST_PROFILE = 12  # a shorter vector is more likely to hold coefficients, which must never be smoothed unasked


def regoperator(x: ArrayLike, order: int = 2) -> Array:
    """The matrix that takes the derivative of that `order` of values on the axis `x`, evenly spaced or not."""
    axis = real_vector(x, "x")
    steps = np.diff(axis)
    if not ((steps > 0).all() or (steps < 0).all()):
        raise InputError("x must rise or fall throughout, with no NaN and no value repeated")
    operator = np.eye(len(axis))
    for k in range(1, whole_number(order, "order", 0, len(axis) - 1) + 1):
        operator = k * np.diff(operator, axis=0) / (axis[k:] - axis[:-k])[:, None]
    return operator


def information_criterion(name: str, fit_term: float, points: float, parameters: float) -> float:
    """`aic`, `aicc` or `bic`, given N ln(S/N) and the effective number of parameters."""
    if name == "aicc":
        spare = points - parameters - 1
        return fit_term + 2 * points * parameters / spare if spare > 0 else math.inf
    return fit_term + parameters * (2 if name == "aic" else math.log(points))


class _Family:
    """The solutions for every α. A and L are diagonalised together once, so no step needs an N × N matrix."""

    def __init__(self, matrix: Array, y: Array, operator: Array, bounds: Bounds, noise: float) -> None:
        self.matrix, self.y, self.operator, self.bounds, self.noise = matrix, y, operator, bounds, noise
        self.size = float(np.linalg.norm(matrix)) or 1.0
        self.balance = self.size / np.linalg.norm(operator)
        orthogonal, self.triangle = np.linalg.qr(matrix)
        self.reduced_y = y @ orthogonal
        left, singular_values, right = np.linalg.svd(np.vstack([self.triangle, self.balance * operator]), False)
        rank = np.count_nonzero(singular_values > 1e-14 * singular_values[0])
        top, bottom = np.split(left[:, :rank], [len(self.triangle)])
        basis, self.cosines, rotation = np.linalg.svd(top, full_matrices=False)
        self.sines = column_norms(bottom @ rotation.T)
        self.basis = orthogonal @ basis
        self.modes = right[:rank].T / singular_values[:rank] @ rotation.T
        self.projections = y @ self.basis

    def score(self, criterion: str, alpha: float) -> float:
        return _Trial(self, alpha).score(criterion)


class _Trial:
    """The solution at one α. H is the influence matrix, with eigenvalues `passed`, and B gives x = By."""

    def __init__(self, family: _Family, alpha: float) -> None:
        self.family, self.points = family, len(family.y)
        damping = (alpha / family.balance * family.sines) ** 2
        self.gains = family.cosines / (family.cosines**2 + damping)
        self.passed, self.stopped = self.gains * family.cosines, damping / (family.cosines**2 + damping)
        self.trace = float(self.passed.sum())
        self.x = family.modes @ (self.gains * family.projections)
        if ((self.x < family.bounds[0]) | (self.x > family.bounds[1])).any():
            stacked = np.vstack([family.triangle, alpha * family.operator]) / family.size
            target = np.concatenate([family.reduced_y, np.zeros(len(family.operator))]) / family.size
            self.x = solve_bounded(stacked, target, family.bounds)
        self.residuals = family.matrix @ self.x - family.y
        self.squares = self.residuals @ self.residuals

    def score(self, criterion: str) -> float:
        """On the scale of the AIC, whichever the criterion."""
        if criterion in ("aic", "bic", "aicc"):
            fit_term = self.points * np.log(self.squares / self.points)
            return information_criterion(criterion, fit_term, self.points, self.trace)
        return self.points * np.log(getattr(self, criterion)())

    def cv(self) -> float:
        return np.sum((self.residuals / (1 - self.family.basis**2 @ self.passed)) ** 2)

    def gcv(self) -> float:
        return self.squares / np.square(1 - self.trace / self.points)

    def rgcv(self) -> float:
        return self.gcv() * (0.9 + 0.1 * norm(self.passed) ** 2 / self.points)

    def srgcv(self) -> float:
        return self.gcv() * (0.8 + 0.2 * np.sum((self.family.modes * self.gains) ** 2) / self.points)

    def gml(self) -> float:
        is_zero = self.family.sines < 1e-10  # what L leaves alone
        log_mean = np.log(self.stopped[~is_zero]).sum() / (self.points - is_zero.sum())
        return -(self.family.y @ self.residuals) / np.exp(log_mean)

    def mcl(self) -> float:
        return self.squares + 2 * self.family.noise**2 * self.trace

    def rm(self) -> float:
        return self.squares / np.linalg.norm(self.family.matrix.T @ self.family.basis * self.stopped)

    def ee(self) -> float:
        return self.squares / norm(self.residuals @ self.family.matrix)

    def ncp(self) -> float:
        cumulative = np.cumsum(np.abs(np.fft.rfft(self.residuals)[1:]) ** 2)
        return norm(cumulative / cumulative[-1] - np.arange(1, len(cumulative) + 1) / len(cumulative))


def _corner_of_l_curve(family: _Family, criterion: str, low: float, high: float) -> float:
    alphas = np.geomspace(low, high, max(20, math.ceil(20 * math.log10(high / low))))
    trials = (_Trial(family, alpha) for alpha in alphas)
    curve = np.log([(norm(trial.residuals), norm(family.operator @ trial.x)) for trial in trials])
    curve = np.maximum(curve, curve.max(axis=0) - 35)  # a norm of zero, or of mere rounding, has no logarithm to trust
    if criterion == "lr":
        scores = (((curve - curve.min(axis=0)) / np.ptp(curve, axis=0)) ** 2).sum(axis=1)
    else:
        velocity = np.gradient(curve, axis=0)
        turn, speed = np.gradient(velocity, axis=0), np.hypot(*velocity.T)
        curvature = (velocity[:, 0] * turn[:, 1] - turn[:, 0] * velocity[:, 1]) / speed**3
        scores = np.where(speed > 1e-2 * speed.max(), -curvature, np.inf)  # where the curve rests, any kink is sharp
    return float(alphas[np.nan_to_num(scores, nan=np.inf).argmin()])


@dataclass(frozen=True)
class Smoothing:
    """What `fit` was told about regularisation."""

    wanted: bool | None  # None leaves it to the condition number
    criterion: str | None
    alpha: float
    search_range: Array | None

    @classmethod
    def from_options(cls, reg: Any, regparam: Any, regparamrange: Any) -> Smoothing:
        if np.ndim(reg) or reg not in (True, False, "auto"):
            raise InputError(f"reg must be True, False or 'auto', not {reg!r}")
        wanted = None if reg == "auto" else bool(reg)
        ends = None if regparamrange is None else real_array(regparamrange, "regparamrange")
        if ends is not None and not (ends.shape == (2,) and 0 < ends[0] < ends[1] < math.inf):
            raise InputError("regparamrange must be [low, high], with 0 < low < high")
        if isinstance(regparam, str):
            return cls(wanted, choice(regparam, "criterion", CRITERIA), 0.0, ends)
        alpha = real_array(regparam, "regparam")
        if alpha.ndim or not 0 <= alpha < math.inf:
            raise InputError(f"regparam must name a criterion or be a number from zero up, not {regparam!r}")
        return cls(wanted if alpha > 0 else False, None, float(alpha), ends)

    def operator(self, layout: Layout, design: Callable[[], Array]) -> Array:
        """L, over the free linear parameters: second differences within each vector that is to be smoothed."""
        free = np.flatnonzero(layout.is_free & layout.is_linear)
        spans = [where for where in layout.slices.values() if where.stop - where.start > 2]
        groups = [np.flatnonzero((free >= where.start) & (free < where.stop)) for where in spans]
        if self.wanted is False:
            groups = []
        elif self.wanted and not groups:
            groups = [np.arange(len(free))]
        elif self.wanted is None and self.criterion is not None:
            groups = [g for g in groups if len(g) >= _SHORTEST_PROFILE and _is_ill_conditioned(design()[:, g])]
        blocks = [np.diff(np.eye(len(free))[group], 2, axis=0) for group in groups]
        return np.concatenate([np.zeros((0, len(free))), *blocks])

    def select(self, matrix: Array, y: Array, operator: Array, bounds: Bounds, noise: float, weight: float) -> float:
        """α for a system whose rows have been multiplied by weights of about `weight`."""
        assert self.criterion is not None
        family = _Family(matrix / weight, y / weight, operator, bounds, noise / weight)
        if self.search_range is None:
            # The range follows the matrix's order of magnitude, or a kernel in SI units would fall outside it.
            low, high = _SEARCH_RANGE * 10.0 ** round(math.log10(np.linalg.norm(family.triangle, 2) or 1.0))
        else:
            low, high = self.search_range / weight
        if self.criterion in ("lr", "lc"):
            return weight * _corner_of_l_curve(family, self.criterion, low, high)
        for criterion in (self.criterion, "aicc"):
            alpha = search_weight(partial(family.score, criterion), low, high, 2, precision=2e-3, tie=_CHANCE_DIP)
            # These two fall without limit as the fit comes to pass through every point, which the corrected AIC avoids.
            if criterion not in ("aic", "bic") or _Trial(family, alpha).trace < 0.75 * len(y):
                break
        return weight * alpha


def _is_ill_conditioned(matrix: Array) -> bool:
    norms = column_norms(matrix)
    return len(matrix) < len(norms) or not norms.all() or np.linalg.cond(matrix / norms) > _ILL_CONDITIONED
