"""Whether a function has an amplitude of its own, and so no use for the `scale` that its model gained."""

import math

import numpy as np

from livekappa.fit.curve import Curve
from livekappa.fit.solvers import column_norms, least_squares_step, norm
from livekappa.fit.steps import Steps, guarded
from livekappa.fit.uncertainty import STEP, placed
from livekappa.physics.arrays import Array

_ENOUGH_POINTS = 300


def hold_redundant_scales(curve: Curve, steps: Steps, nonlinear: np.ndarray) -> None:
    """Probes the `steps`, and holds at one each `scale` that other parameters can stand in for."""
    layout = curve.layout
    scales = [layout.index(n) for n, p in layout.parameters.items() if p.implicit and not p.frozen]
    values = np.where(layout.is_linear, 1.0, layout.start)
    response = curve(values)
    moves = steps.probe(curve.nearby, values, nonlinear, response, norm(response) or norm(curve.data.y))
    if not scales:
        return
    # A free scale would undo a frozen amplitude or offset. Other frozen values, such as x0 in (x/x0)ⁿ, it leaves alone.
    frozen = [layout.slices[name].start for name, p in layout.parameters.items() if p.frozen and not p.linear]
    effects = (linear_effect(curve, steps, values, index, abs(values[index]) or 1.0) for index in frozen)
    fixed = [STEP * effect * values[n] for n, effect in zip(frozen, effects, strict=True) if effect is not None]
    moves = np.column_stack([moves, *fixed]) if fixed else moves
    for columns, points in zip(curve.columns, curve.data.sets, strict=True):
        if not (moves.size and len(columns) and columns[0] in scales):
            continue
        rows = points.start + _telling_rows(response[points], moves[points])
        if _unspanned(response[rows], moves[rows]) > 0.01:
            continue
        # With the faint tails made to count, a peak that touches few points is not mistaken for an amplitude.
        sizes = np.abs(response[rows]) + np.abs(moves[rows]).sum(axis=1) / STEP
        seen = sizes > 1e-200 * sizes.max()
        rows, sizes = rows[seen], sizes[seen, None]
        target = response[rows] / sizes[:, 0]
        left = _unspanned(target, moves[rows] / sizes)
        if 1e-8 < left < 0.01 and len(nonlinear):  # an amplitude such as a² or eᵃ shows only in precise derivatives
            slopes = steps.jacobian(curve.nearby, values, nonlinear, norm(response))
            left = _unspanned(target, np.column_stack([slopes, *fixed])[rows] / sizes)
        if left <= 1e-8:
            curve.hold(columns[0], min(max(1.0, layout.lower[columns[0]]), layout.upper[columns[0]]))


def linear_effect(curve: Curve, steps: Steps, values: Array, index: int, size: float) -> Array | None:
    """The response's slope by a parameter, if that is the same over a step of `size`."""
    step, response = steps.inward(size, values[index], index), curve(values)
    half, whole = (guarded(curve.nearby, placed(values, index, values[index] + s)) - response for s in (step / 2, step))
    return whole / step if norm(whole - 2 * half) < 1e-9 * norm(whole) else None


def _telling_rows(response: Array, moves: Array) -> np.ndarray:
    """An even sample of the points, with the surroundings of each parameter's greatest effect."""
    even = np.arange(0, len(response), 1 + len(response) // _ENOUGH_POINTS)
    if len(even) == len(response):
        return even
    peaks = np.abs(moves.T).argmax(axis=1)
    return np.union1d(even, (peaks[:, None] + np.arange(-20, 21)) % len(response))


def _unspanned(response: Array, slopes: Array) -> float:
    """The fraction of the response that no change of the parameters can add to it."""
    norms, length = column_norms(slopes), norm(response)
    if not length or not math.isfinite(length + norms.sum()) or len(response) <= np.count_nonzero(norms):
        return float(length != 0)
    return norm(slopes @ least_squares_step(slopes, response, 1e-9) - response) / length
