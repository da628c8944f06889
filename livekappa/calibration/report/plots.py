"""The plots of a page: the spectrum over its residuals, and a row or two of small ones."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from livekappa.calibration import drawing
from livekappa.calibration.drawing import Allan, Histogram, Range, SpectrumCurves
from livekappa.calibration.report.sheet import BLUE, FAINT, MARGIN, MUTED, ORANGE, PURPLE, Sheet
from livekappa.calibration.result import Result
from livekappa.fit.residual_plots import draw_autocorrelogram, draw_histogram
from livekappa.physics.arrays import Array

# Inches. Each panel has room for its labels to the left and below, and for its title above.
_LEFT, _BELOW, _ABOVE = 0.62, 0.42, 0.24
_SMALL_HEIGHT, _RESIDUALS_HEIGHT, _LEAST_SPECTRUM_HEIGHT = 1.0, 0.75, 1.6
_BETWEEN = 0.58  # small plots
_MOST_COLUMNS = 4
_FEWEST_RESIDUALS = 8

SmallPlot = Callable[[Axes], None]


def draw_plots(sheet: Sheet, result: Result, top: float, width: float, bottom: float) -> float:
    """Fills the page's left side down to `bottom`, or further if it must. Returns where it ends."""
    spectrum = drawing.spectrum_curves(result)
    zoom_hz = drawing.zoom_hz(result, spectrum) if spectrum else None
    rows = _in_rows(_small_plots(result, spectrum, zoom_hz))
    row_height = _ABOVE + _SMALL_HEIGHT + _BELOW
    small_height = row_height * len(rows)
    x, y = MARGIN + _LEFT, top + _ABOVE
    if spectrum is None:
        y = sheet.write(MARGIN, top, "There is no spectrum to draw.", width, 10, color=MUTED) + 0.2
    else:
        range_hz = zoom_hz or spectrum.whole_hz
        has_fit = not np.isnan(spectrum.residuals).all()
        below = _BELOW + has_fit * (_RESIDUALS_HEIGHT + 0.1)
        height = max(bottom - small_height - y - below, _LEAST_SPECTRUM_HEIGHT)
        panel = sheet.panel(x, y, width - _LEFT, height)
        _draw_spectrum(panel, result, spectrum, range_hz, most_ticks=8)
        panel.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, borderaxespad=0.1, columnspacing=1.2)
        panel.set_title("Around the resonance" if zoom_hz else "Spectrum")
        if has_fit:
            panel.set_xlabel("")
            panel.tick_params(labelbottom=False)
            panel = sheet.panel(x, y + height + 0.1, width - _LEFT, _RESIDUALS_HEIGHT)
            _draw_residuals(panel, result, spectrum, range_hz)
        y += height + below
    for row in rows:
        cell = (width - _LEFT + _BETWEEN) / max(len(row), 2)
        for column, draw in enumerate(row):
            draw(sheet.panel(x + column * cell, y + _ABOVE, cell - _BETWEEN, _SMALL_HEIGHT))
        y += row_height
    return max(y, bottom)


def _in_rows(plots: list[SmallPlot]) -> list[list[SmallPlot]]:
    half = math.ceil(len(plots) / 2)
    return [plots[:half], plots[half:]] if len(plots) > _MOST_COLUMNS else [plots] if plots else []


def _small_plots(result: Result, spectrum: SpectrumCurves | None, zoom_hz: Range | None) -> list[SmallPlot]:
    plots: list[SmallPlot] = []
    if spectrum and len(scores := spectrum.residuals[~np.isnan(spectrum.residuals)]) >= _FEWEST_RESIDUALS:
        plots += [partial(_draw_residual_histogram, scores), partial(_draw_residual_correlation, scores)]
    if histogram := drawing.position_histogram(result):
        plots.append(partial(_draw_positions, histogram))
    if spectrum and zoom_hz:
        plots.append(partial(_draw_overview, result, spectrum))
    if allan := drawing.allan_curves(result):
        plots.append(partial(_draw_allan_deviation, allan))
    return plots


def _draw_spectrum(panel: Axes, result: Result, spectrum: SpectrumCurves, range_hz: Range, most_ticks: int) -> None:
    frequency_hz, is_small = spectrum.frequency_hz, most_ticks < 5
    is_used = spectrum.is_used
    for chosen, colour, name in ((is_used, BLUE, "data"), (~is_used, "#9AA3AB", "not fitted")):
        if chosen[spectrum.within(range_hz)].any():
            size = 1.5 if is_small else 4.5
            panel.plot(frequency_hz[chosen], spectrum.psd[chosen], ".", color=colour, ms=size, mew=0, label=name)
    if not np.isnan(spectrum.fit).all():
        panel.plot(frequency_hz, spectrum.fit, color=ORANGE, linewidth=0.6 if is_small else 1.1, label="fit")
    _frequency_axis(panel, result, range_hz, most_ticks)
    power_range = spectrum.power_range(range_hz)
    panel.set(yscale="log", ylim=power_range, ylabel=f"PSD ({spectrum.unit})")
    _log_ticks(panel.yaxis, power_range, most_ticks, drawing.power_text)


def _draw_overview(result: Result, spectrum: SpectrumCurves, panel: Axes) -> None:
    _draw_spectrum(panel, result, spectrum, spectrum.whole_hz, most_ticks=3)
    panel.set_title("Whole spectrum")


def _draw_residuals(panel: Axes, result: Result, spectrum: SpectrumCurves, range_hz: Range) -> None:
    reach = spectrum.residual_reach(range_hz)
    panel.axhline(0, color=ORANGE, linewidth=0.8)
    panel.plot(spectrum.frequency_hz, spectrum.residuals, ".", color=BLUE, markersize=4, markeredgewidth=0)
    _frequency_axis(panel, result, range_hz, most_ticks=8)
    panel.set(ylim=(-reach, reach), yticks=np.array([-0.6, 0, 0.6]) * reach, ylabel="Residual (σ)")
    panel.grid(axis="y", color=FAINT, linewidth=0.5)


def _frequency_axis(panel: Axes, result: Result, range_hz: Range, most_ticks: int) -> None:
    """With what lies outside the band greyed, and masks as stripes that keep an outline however narrow they are."""
    panel.set(xscale="log", xlim=range_hz, xlabel="Frequency (Hz)", axisbelow=True)
    _log_ticks(panel.xaxis, range_hz, most_ticks, drawing.frequency_text)
    low, high = range_hz
    band = result.fit.band_hz or range_hz
    for name, spans, colour in (
        ("outside the band", [(low, band[0]), (band[1], high)], "#EEF0F2"),
        ("masked", result.fit.masked_hz, (PURPLE, 0.3)),
    ):
        if seen := [(start, stop - start) for start, stop in spans if start < high and stop > low]:
            across = panel.get_xaxis_transform()
            panel.broken_barh(seen, (0, 1), transform=across, color=colour, linewidth=0.7, zorder=0, label=name)


def _log_ticks(axis: Axis, limits: Range, most: int, text: Callable[[float], str]) -> None:
    ticks = drawing.log_ticks(*limits, most)
    axis.set_ticks(ticks, [text(tick) for tick in ticks])
    axis.set_minor_locator(NullLocator())
    axis.grid(color=FAINT, linewidth=0.5)
    if most > 5:  # one line of markers, because matplotlib's own ticks cost a millisecond each; 3 points down, 0 left
        panel, minor = axis.axes, drawing.minor_ticks(*limits)
        if axis is panel.xaxis:
            marks = Line2D(minor, 0 * minor, marker=3, transform=panel.get_xaxis_transform())
        else:
            marks = Line2D(0 * minor, minor, marker=0, transform=panel.get_yaxis_transform())
        panel.add_artist(marks).set(linestyle="", color=MUTED, markersize=1.5, markeredgewidth=0.4, clip_on=False)


def _draw_residual_histogram(scores: Array, panel: Axes) -> None:
    draw_histogram(panel, scores)
    _drop_legend(panel)
    panel.set(title="Residual histogram", xlabel="Residual (σ)", ylabel="Density (1/σ)")
    panel.locator_params(nbins=4)


def _draw_residual_correlation(scores: Array, panel: Axes) -> None:
    draw_autocorrelogram(panel, scores)
    _drop_legend(panel)
    panel.set(title="Residual correlation", xlabel="Lag (bins)")
    panel.locator_params(nbins=4, steps=[1, 2, 5, 10])


def _drop_legend(panel: Axes) -> None:
    """It would cover so small a plot. The footer says what the grey is."""
    if legend := panel.get_legend():
        legend.remove()


def _draw_positions(histogram: Histogram, panel: Axes) -> None:
    percent = 100 / histogram.counts.sum()
    panel.stairs(percent * histogram.counts, histogram.edges, fill=True, color=BLUE, alpha=0.5)
    panel.plot(histogram.position, percent * histogram.gaussian, color=ORANGE, linewidth=1)
    ticks = drawing.linear_ticks(histogram.edges[0], histogram.edges[-1], 3)
    panel.set_xticks(ticks, drawing.linear_texts(ticks.tolist()))
    panel.set(title="Signal histogram", xlabel=f"From the mean ({histogram.unit})", ylabel="Samples (%)")
    panel.locator_params("y", nbins=4, steps=[1, 2, 5, 10])


def _draw_allan_deviation(allan: Allan, panel: Axes) -> None:
    panel.loglog(allan.time_s, allan.deviation, ".", color=BLUE, markersize=4.5, markeredgewidth=0)
    panel.plot(allan.time_s, allan.expected, color=ORANGE, linewidth=1)
    times, deviations = drawing.log_range(allan.time_s), drawing.log_range(allan.deviation, allan.expected)
    panel.set(title="Allan deviation", xlabel="Averaging time (s)", ylabel=f"Deviation ({allan.unit})")
    panel.set(xlim=times, ylim=deviations)
    _log_ticks(panel.xaxis, times, 3, drawing.power_text)
    _log_ticks(panel.yaxis, deviations, 4, drawing.short_text)
