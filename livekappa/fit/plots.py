"""Pictures of a fit, and of the guess that it starts from."""

from __future__ import annotations

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from livekappa.errors import InputError
from livekappa.fit.curve import Curve
from livekappa.fit.data import Data
from livekappa.fit.guess import first_guess
from livekappa.fit.inputs import real_vector
from livekappa.fit.model import Model, require_model
from livekappa.fit.noise import choose_noise
from livekappa.fit.problem import Problem
from livekappa.fit.residual_plots import FIT, draw_autocorrelogram, draw_histogram, label_axes
from livekappa.fit.result import FitResult
from livekappa.physics.arrays import Array

_DATA = "0.35"
_MOST_ERROR_BARS = 100
_MOST_BAND_POINTS = 4000


def plot_guess(
    model: Model,
    y: Any,
    *constants: Any,
    par0: Any = None,
    mask: Any = None,
    axis: Any = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    log: bool = False,
) -> Figure:
    """The data with the model at its start values. Linear parameters with no start value are matched to the data."""
    require_model(model)
    with np.errstate(all="ignore"):
        data = Data(y, len(model.parts), mask)
        curve = Curve(model.as_fitted(), constants, par0, data)
        for name, where in curve.layout.slices.items():
            if curve.layout.parameters[name].linear and curve.layout.is_given(name):
                curve.hold(where, curve.layout.start[where])
        noise = choose_noise(curve, "gamma" if log and (data.y > 0).all() else "gaussian")
        responses = curve.responses(first_guess(Problem(curve, noise, None, [], 1), curve.layout.start))
    axes = _axes(curve, axis)
    figure, panels = _figure(data.count, 1)
    for n, (x, (panel,)) in enumerate(zip(axes, panels, strict=True)):
        order = np.argsort(x)
        _draw_data(panel, data, n, x)
        panel.plot(x[order], responses[n][order], "--", color="tab:orange", label="Starting guess")
        _finish(panel, x[data.rows[n]], xlabel, ylabel, log)
    return figure


def plot_fit(
    result: FitResult, axis: Any, xlabel: str | None, ylabel: str | None, gof: bool, log: bool | None
) -> Figure:
    assessment = result.assessment
    data, noise = assessment.data, assessment.noise
    log = noise.is_relative if log is None else log
    axes = _axes(assessment.problem.curve, axis)
    scatter = assessment.scatter() if noise.origin == "residuals" else np.ones(data.count)
    figure, panels = _figure(data.count, 4 if gof else 1)
    for n, (x, row, points) in enumerate(zip(axes, panels, data.sets, strict=True)):
        kept = x[data.rows[n]]
        _draw_data(row[0], data, n, x)
        if noise.origin == "given" and len(kept) <= _MOST_ERROR_BARS:
            yerr = noise.sd(assessment.fitted, None)[points]
            own_axis = assessment.problem.curve.axis(n)
            xerr = noise.xerr[points] if noise.xerr is not None and (x == own_axis).all() else None
            row[0].errorbar(kept, data.y[points], yerr, xerr, fmt="none", color=_DATA, linewidth=0.8)
        _draw_fit(row[0], result, n, x)
        _finish(row[0], kept, xlabel, ylabel, log)
        if gof:
            scores = assessment.scores[points] / (scatter[n] or 1.0)
            _draw_residuals(row[1], kept, scores)
            label_axes(row[1], xlabel, "Residual / noise level")
            row[1].set_xscale(row[0].get_xscale())
            draw_histogram(row[2], scores)
            draw_autocorrelogram(row[3], scores[assessment.counted[points]])
    return figure


def _figure(rows: int, columns: int) -> tuple[Figure, Any]:
    size = (6.4, 4.2 * rows) if columns == 1 else (3.7 * columns, 3.4 * rows)
    return plt.subplots(rows, columns, squeeze=False, figsize=size, layout="constrained")


def _axes(curve: Curve, axis: Any) -> list[Array]:
    data = curve.data
    if axis is None:
        own = [curve.axis(n) for n in range(data.count)]
        return [np.arange(len(y), dtype=float) if x is None else x for x, y in zip(own, data.whole, strict=True)]
    listed = isinstance(axis, list | tuple) and len(axis) == data.count and np.ndim(axis[0])
    axes = [real_vector(x, "axis") for x in (axis if listed else [axis] * data.count)]
    for n, (x, y) in enumerate(zip(axes, data.whole, strict=True)):
        if len(x) != len(y):
            raise InputError(f"{data.label('axis', n)} has length {len(x)}, but y has length {len(y)}")
    return axes


def _marker_size(points: int) -> float:
    return float(np.clip(70 / math.sqrt(points), 1.5, 8))


def _draw_data(panel: Axes, data: Data, n: int, x: Array) -> None:
    y, keep = data.whole[n], data.keep[n]
    size, label = _marker_size(len(y)), f"Data set {n + 1}" if data.count > 1 else "Data"
    panel.plot(x[keep], y[keep], ".", color=_DATA, markersize=size, label=label)
    if not keep.all():
        limits = panel.dataLim.intervaly.copy()  # a point is often masked because it is far off the scale
        panel.plot(x[~keep], y[~keep], ".", color="tab:red", alpha=0.35, markersize=size, label="Masked")
        panel.dataLim.intervaly = limits


def _draw_fit(panel: Axes, result: FitResult, n: int, x: Array) -> None:
    order = np.argsort(x)
    panel.plot(x[order], result.per_set("model")[n][order], color=FIT, label="Fit")
    # A band that is far wider than the data should not squash them.
    limits = panel.dataLim.frozen()
    order = order[np.unique(np.linspace(0, len(x) - 1, _MOST_BAND_POINTS).astype(int))]
    low, high = result.per_set("modelUncert")[n][order].ci(95).T
    panel.fill_between(x[order], low, high, color=FIT, alpha=0.25, linewidth=0, label="95% interval")
    panel.dataLim.set(limits)


def _finish(panel: Axes, x: Array, xlabel: str | None, ylabel: str | None, log: bool) -> None:
    if log:
        panel.set(xscale="log" if (x >= 0).all() else "linear", yscale="log")
    panel.autoscale_view()
    label_axes(panel, xlabel, ylabel)
    place: Any = "best" if len(x) < 20_000 else "upper right"  # the search for "best" is slow
    panel.legend(frameon=False, loc=place, fontsize="small", handlelength=1.2)


def _draw_residuals(panel: Axes, x: Array, scores: Array) -> None:
    panel.plot(x, scores, ".", color=_DATA, markersize=_marker_size(len(x)))
    panel.axhline(scores.mean(), color=FIT)
    for level in (-1, 1):
        panel.axhline(scores.mean() + level, color=FIT, linestyle="--", linewidth=1)
