"""scipy's solvers, set up so that no result depends on units: linear least squares, and a search along one weight."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import lsq_linear, minimize_scalar, nnls

from livekappa.fit.uncertainty import NO_INFORMATION, Mask, inverse_root
from livekappa.physics.arrays import Array

Bounds = tuple[Array, Array]


def norm(vector: Array) -> float:
    return math.sqrt(vector.dot(vector))


def column_norms(matrix: Array) -> Array:
    return np.sqrt(np.vecdot(matrix.T, matrix.T))


def triangular_factor(matrix: Array, first: Array | None = None) -> Array:
    """The square R of A = QR, with no negative number on its diagonal. `first` is a column to put before the rest."""
    gram = matrix.T.dot(matrix)
    if first is not None:
        inner, gram = gram, np.zeros((len(gram) + 1,) * 2)
        gram[0, 0], gram[0, 1:], gram[1:, 1:] = first.dot(first), first.dot(matrix), inner
    triangle, failed = lapack.dpotrf(gram)
    # Many times faster than QR, and good to ten digits while the columns are this far from dependent.
    if not failed and math.prod((triangle.diagonal() ** 2 / gram.diagonal()).tolist()) > 1e-5:
        return triangle
    triangle = np.zeros(gram.shape)
    if first is not None:
        matrix = np.concatenate([first[None], matrix.T]).T
    if matrix.size:
        triangle[: len(matrix)] = np.triu(lapack.dgeqrf(matrix, 32 * len(gram))[0][: len(gram)])
    return triangle * np.copysign(1, triangle.diagonal())[:, None]


def root_from_jacobian(whitened: Array, resolution: float) -> tuple[Array, Mask]:
    """Like `covariance_from_information` of JᵀJ, but giving R with covariance R Rᵀ, and twice the digits.

    `resolution` is the relative accuracy of J: a direction that is weaker than that counts as undetermined.
    """
    triangle = triangular_factor(whitened)
    norms = column_norms(triangle)
    norms[norms < 1e-140] = NO_INFORMATION  # any smaller, and the variance would overflow
    _, singular_values, directions = np.linalg.svd(triangle / norms)
    return inverse_root(singular_values, directions.T, norms, resolution)


def least_squares_step(matrix: Array, target: Array, resolution: float) -> Array:
    """For a small, tall matrix, on which numpy's `lstsq` spends most of its time outside LAPACK."""
    norms = column_norms(matrix) + 1e-300
    if not math.isfinite(norms.dot(norms)):
        return norms * math.nan
    return lapack.dgelss(matrix / norms, target, resolution)[1][: len(norms)] / norms


def solve_linear(matrix: Array, target: Array, bounds: Bounds) -> tuple[Array, Array]:
    """The x within `bounds` that minimises |Ax − b|, and an orthonormal basis of the columns not held by a bound."""
    if matrix.shape[1] == 1:  # as for most models, whose only linear parameter is their scale
        length = norm(matrix[:, 0]) or 1.0
        basis = matrix * (1 / length)
        solution = target.dot(basis) / length
        if bounds[0][0] <= solution[0] <= bounds[1][0]:
            return solution, basis
        return np.clip(solution, *bounds), basis[:, :0]
    norms = column_norms(matrix)
    norms[norms == 0] = 1
    unit = matrix / norms  # without which a polynomial's small columns are lost in the rounding of its large ones
    lower, upper = bounds[0] * norms, bounds[1] * norms
    basis, inverse = _factorise(unit)
    solution = inverse @ (target @ basis)
    if ((solution < lower) | (solution > upper)).any():
        solution = solve_bounded(basis.T @ unit, target @ basis, (lower, upper))
        inside = (solution > lower) & (solution < upper)
        at_bounds = np.where(solution <= lower, bounds[0], bounds[1])
        return np.where(inside, solution / norms, at_bounds), _factorise(unit[:, inside])[0]
    return solution / norms, basis


def _factorise(matrix: Array) -> tuple[Array, Array]:
    """U and M, where M Uᵀ is the pseudoinverse."""
    left, singular_values, right = np.linalg.svd(matrix, full_matrices=False)
    rank = np.count_nonzero(singular_values > 1e-14)
    return left[:, :rank], right[:rank].T / singular_values[:rank]


def solve_bounded(matrix: Array, target: Array, bounds: Bounds) -> Array:
    """Bounded linear least squares for a matrix of few rows, whose columns are of like size."""
    lower, upper = bounds
    if not len(matrix):
        return np.clip(0, lower, upper)
    if np.isfinite(lower).all() and np.abs(matrix @ lower).max() < 1e3 * norm(target):
        # Non-negativity is the usual case, and has a much faster solver.
        solution = lower + nnls(matrix, target - matrix @ lower, maxiter=50 * len(lower))[0]
        if (solution <= upper).all():
            return solution
    size = norm(target) or 1.0
    found = lsq_linear(matrix, target / size, (lower / size, upper / size), "bvls", 1e-14, max_iter=50 * len(lower))
    return np.where(found.active_mask < 0, lower, np.where(found.active_mask > 0, upper, found.x * size))


def search_weight(
    criterion: Callable[[float], float], low: float, high: float, per_decade: float, precision: float, tie: float = 0.0
) -> float:
    """The weight that minimises `criterion`: a logarithmic grid finds the valley, and Brent's method its floor.

    Of valleys that are within `tie` of the deepest, the one of greatest weight is taken.
    """
    grid = np.geomspace(low, high, max(3, math.ceil(per_decade * math.log10(high / low)) + 1))
    scores = np.nan_to_num([criterion(weight) for weight in grid], nan=np.inf)
    is_floor = np.append(True, scores[1:] <= scores[:-1])
    best = int(np.flatnonzero(is_floor & (scores <= scores.min() + tie))[-1])
    valley = np.log(grid[[max(best - 1, 0), min(best + 1, len(grid) - 1)]])
    found = minimize_scalar(lambda log: criterion(math.exp(log)), bounds=valley, options={"xatol": precision})
    return math.exp(found.x) if found.fun < scores[best] else float(grid[best])
