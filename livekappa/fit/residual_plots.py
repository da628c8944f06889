"""Panels that compare standardised residuals with white noise. They need neither pyplot nor scipy."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from livekappa.fit.inputs import printable
from livekappa.physics.arrays import Array

FIT, _EXPECTED = "tab:blue", "0.85"
_MOST_LAGS = 50


def label_axes(panel: Axes, xlabel: str | None, ylabel: str | None) -> None:
    panel.set_xlabel(printable(xlabel or ""), parse_math=False)
    panel.set_ylabel(printable(ylabel or ""), parse_math=False)


def draw_histogram(panel: Axes, scores: Array) -> None:
    reach = float(np.clip(np.abs(scores).max(), 4, 10))
    z = np.linspace(-reach, reach, 200)
    panel.fill_between(z, np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi), color=_EXPECTED, label="Normal")
    bins = np.linspace(-reach, reach, round(np.clip(math.sqrt(len(scores)), 8, 40) * reach / 4) + 1)
    panel.hist(np.clip(scores, -reach, reach), bins.tolist(), density=True, color=FIT, alpha=0.55, label="Residuals")
    label_axes(panel, "Residual / noise level", "Density")
    panel.legend(frameon=False)


def draw_autocorrelogram(panel: Axes, scores: Array) -> None:
    centred = scores - scores.mean()
    lags = np.arange(1, min(_MOST_LAGS, len(scores) // 2) + 1)
    limit = 1.96 / math.sqrt(len(scores))
    panel.axhspan(-limit, limit, color=_EXPECTED, label="White noise, 95%")
    panel.vlines(lags, 0, [centred[lag:] @ centred[:-lag] / (centred @ centred or 1.0) for lag in lags], color=FIT)
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    reach = max(3 * limit, *np.abs(panel.get_ylim()))
    panel.set_ylim(-min(reach, 1.05), min(reach, 1.05))
    label_axes(panel, "Lag", "Autocorrelation")
    panel.legend(frameon=False)
