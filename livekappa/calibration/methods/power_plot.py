"""The picture of a power series."""

from collections.abc import Sequence

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from livekappa.calibration.display import printable
from livekappa.calibration.methods.power_series import MILLIWATT, PN_PER_NM, PowerSeries
from livekappa.calibration.report.sheet import BLUE, FAINT, ORANGE, STYLE

PANEL_INCHES = 5.2, 4.4


def draw_series(figure: Figure, series: Sequence[PowerSeries]) -> Figure:
    """Side by side: each channel's points, its line with the 95% band, and the residuals below."""
    figure.set_size_inches(PANEL_INCHES[0] * len(series), PANEL_INCHES[1])
    figure.set_layout_engine("constrained")
    with matplotlib.style.context(STYLE, after_reset=True):
        panels = figure.subplots(2, len(series), sharex="col", squeeze=False, height_ratios=[3.5, 1])
        for one, above, below in zip(series, *panels, strict=True):
            _draw_one(one, above, below)
    return figure


def _draw_one(series: PowerSeries, above: Axes, below: Axes) -> None:
    table = [(point.power, point.power_sd, point.stiffness, point.stderr, point.residual) for point in series.points]
    power, power_sd, stiffness, stderr, residuals = (
        np.array(table) / [MILLIWATT, MILLIWATT, PN_PER_NM, PN_PER_NM, 1]
    ).T
    along = np.linspace(0, 1.08 * (power + power_sd).max(), 100)
    line = series.line(along * MILLIWATT)
    above.fill_between(along, *line.ci(95).T / PN_PER_NM, color=ORANGE, alpha=0.2, linewidth=0)
    above.plot(along, line.mean / PN_PER_NM, color=ORANGE, linewidth=1)
    above.errorbar(power, stiffness, stderr, power_sd, fmt="o", color=BLUE, markersize=3.5, linewidth=1)
    title = f"Channel {printable(series.channel)[:50]}: {'doubtful' if series.reasons else 'good'}"
    above.set(title=title, ylabel="Stiffness (pN/nm)", xlim=(0, along[-1]), ylim=(0, None))
    text = "\n".join(f"{name}: {words}" for name, words in series.rows())
    above.text(0.02, 0.98, text, transform=above.transAxes, va="top", linespacing=1.5)
    above.set_ylim(top=1.15 * above.get_ylim()[1])  # room for that text
    reach = max(3.0, 1.2 * np.abs(residuals).max())
    below.axhline(0, color=ORANGE, linewidth=0.8)
    below.plot(power, residuals, "o", color=BLUE, markersize=3.5)
    below.set(xlabel="Laser power (mW)", ylabel="Residual (σ)", ylim=(-reach, reach))
    below.grid(axis="y", color=FAINT, linewidth=0.5)
