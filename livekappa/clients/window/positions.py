"""Where the probe has been: one channel's histogram and Allan deviation, and two channels' cloud."""

from collections.abc import Sequence

import numpy as np

from livekappa.calibration import drawing
from livekappa.calibration.display import field_unit, position_unit
from livekappa.calibration.result import Result
from livekappa.clients.window.canvas import Plot
from livekappa.clients.window.theme import Theme, faded

_CIRCLE = np.array([np.cos(np.linspace(0, 2 * np.pi, 49)), np.sin(np.linspace(0, 2 * np.pi, 49))])
_LONGEST_NAME = 10  # letters that fit along an axis


class HistogramPlot(Plot):
    """The bars are scaled to their Gaussian, so the vertical axis would say nothing."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.hideAxis("left")
        self._bars, self._gaussian = self.add("area", faded(theme.data, 0.6)), self.add("line", theme.fit, 1.5)

    def show_result(self, result: Result | None) -> None:
        histogram = drawing.position_histogram(result) if result else None
        self.setVisible(histogram is not None)
        if histogram is None:
            return
        edges, peak = histogram.edges, max(histogram.counts.max(), histogram.gaussian.max())
        self.x_axis.set_title(f"{'Position' if histogram.unit == 'nm' else 'Signal'} about its mean ({histogram.unit})")
        self.show_range(0, (edges[0], edges[-1]), slack=0.05)
        self.show_range(1, (0, 1.08))
        self._bars.set_shapes([(edges.repeat(2), np.concatenate([[0], histogram.counts.repeat(2) / peak, [0]]))])
        self._gaussian.set(histogram.position, histogram.gaussian / peak)


class AllanPlot(Plot):
    LEAST_TICK = "0.03"

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme, drawing.power_text, drawing.short_text)
        self._dots, self._expected = self.add("dots", theme.data, 4), self.add("line", theme.fit, 1.5)
        self.x_axis.set_title("Averaging time (s)")

    def show_curves(self, allan: drawing.Allan) -> None:
        self.y_axis.set_title(f"Dev. ({allan.unit})")
        for axis, values in enumerate(([allan.time_s], [allan.deviation, allan.expected])):
            self.show_range(axis, tuple(np.log10(drawing.log_range(*values))), slack=0.03)
        self._dots.set(np.log10(allan.time_s), np.log10(allan.deviation))
        self._expected.set(np.log10(allan.time_s), np.log10(allan.expected))


class CloudPlot(Plot):
    """Recent positions about their mean, to one scale, with the ellipse at two standard deviations."""

    LEAST_TICK = "−100"

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self._dots, self._ellipse = self.add("dots", faded(theme.data, 0.7), 2), self.add("line", theme.fit, 1.5)
        self._reach = 1.0

    def show_results(self, across: Result, up: Result) -> str:
        """Returns what the picture leaves out: where the cloud is centred, and how it leans."""
        pair = across, up
        traces = np.array([result.curves["trace"] for result in pair])
        traces = traces[:, np.isfinite(traces).all(axis=0)]
        if traces.shape[1] < 2:
            return ""
        signal_units = [field_unit(result, result.signal_unit) for result in pair]
        units = [position_unit(result) for result in pair]
        if units[0][0] != units[1][0]:
            units = signal_units
        means = traces.mean(axis=1)
        points = (traces - means[:, None]) / [[size] for _, size in units]
        covariance = points @ points.T / points.shape[1]
        variances, directions = np.linalg.eigh(covariance)
        reach = 4 * np.sqrt(covariance.diagonal().max())
        if reach and not 0.7 * self._reach < reach < 1.15 * self._reach:
            self._reach = reach
        shape = self.vb.width() / max(self.vb.height(), 1)
        for n, (axis, stretch) in enumerate(((self.x_axis, shape), (self.y_axis, 1))):
            axis.set_title(f"{_shortened(pair[n].channel)} ({units[n][0]})")
            self.show_range(n, (-self._reach * stretch, self._reach * stretch))
        self._dots.set(*points)
        self._ellipse.set(*(2 * directions * np.sqrt(np.abs(variances))) @ _CIRCLE)
        centre = ", ".join(f"{mean / size:z.2g} {unit}" for mean, (unit, size) in zip(means, signal_units, strict=True))
        spread = np.sqrt(covariance[0, 0]) * np.sqrt(covariance[1, 1])
        return drawing.typeset(f"mean {centre}; r = {covariance[0, 1] / (spread or 1):+z.2f}")


def cloud_channels(channels: Sequence[str], selected: str | None) -> tuple[str, str] | None:
    """Two channels whose names differ by x and y, the selected one's if it has a partner. Else the first two."""
    pairs = [
        (name, partner)
        for name in channels
        for n, letter in enumerate(name)
        if letter in "xX" and (partner := name[:n] + chr(ord(letter) + 1) + name[n + 1 :]) in channels
    ]
    if not pairs:
        return (channels[0], channels[1]) if len(channels) > 1 else None
    return next((pair for pair in pairs if selected in pair), pairs[0])


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else "…" + name[1 - _LONGEST_NAME :]
