"""The spectrum with its fit, band and masks, over the residuals."""

import math
import time
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QObject, Qt, Signal

from livekappa.calibration import drawing
from livekappa.calibration.drawing import Range, SpectrumCurves
from livekappa.calibration.result import Result
from livekappa.clients.window.canvas import Plot
from livekappa.clients.window.theme import Theme, faded

_HOLD_S = 2.0  # a dropped handle stays put this long, unless the daemon confirms it sooner
_ZOOM_PER_WHEEL_DEGREE = 0.002
_NARROWEST_VIEW = 1e-7  # decades


class SpectrumPlots(QObject):
    """The plots' x coordinate is the decimal logarithm of the frequency, and the upper one's y that of the power."""

    band_dragged = Signal(float, float)

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.power = Plot(theme, drawing.frequency_text, drawing.power_text)
        self.residuals = Plot(theme, drawing.frequency_text)
        self.power.x_axis.setStyle(showValues=False)
        self.power.x_axis.setHeight(1)
        self.residuals.x_axis.set_title("Frequency (Hz)")
        self.residuals.y_axis.set_title("Resid. (σ)")
        self._plots = self.power, self.residuals
        self._outside = [plot.add("area", faded(theme.muted, 0.13)) for plot in self._plots]
        self._masks = [plot.add("area", faded(theme.mask, 0.2), 1) for plot in self._plots]
        self._unused, self._used = self.power.add("dots", theme.muted, 3), self.power.add("dots", theme.data, 3)
        self._fit = self.power.add("line", theme.fit, 1.5)
        self._zero, self._scores = self.residuals.add("line", theme.fit, 1), self.residuals.add("dots", theme.data, 3)
        self.handles = [self._handle(theme) for _ in range(2)]
        for plot in self._plots:
            plot.vb.wheelEvent = self._wheel
        self._result: Result | None = None
        self._whole = False
        self._zoom: Range | None = None  # chosen with the wheel
        self._band_hz: Range = (1, 10)
        self._held_until = -math.inf

    def show(self, result: Result | None, whole: bool) -> None:
        if whole != self._whole or not (result and self._result and result.channel == self._result.channel):
            self._zoom, self._held_until = None, -math.inf
        self._result, self._whole = result, whole
        spectrum = drawing.spectrum_curves(result) if result else None
        for plot in self._plots:
            plot.setVisible(spectrum is not None)
        if result is None or spectrum is None:
            return
        view = self._show_frequencies(result, spectrum)
        range_hz = 10 ** view[0], 10 ** view[1]
        reach = spectrum.residual_reach(range_hz)
        heights = (
            self.power.show_range(1, _log(spectrum.power_range(range_hz)), slack=0.04),
            self.residuals.show_range(1, (-1.2 * reach, 1.2 * reach)),
        )
        self.power.y_axis.set_title(f"PSD ({spectrum.unit})")
        self._show_curves(spectrum, range_hz)
        self._zero.set_shapes([(view, (0, 0))] if result.fit.band_hz else [])
        band = self._show_band(result, spectrum, view)
        masked = [
            _clipped(span, view) for span in result.fit.masked_hz if span[0] < range_hz[1] and span[1] > range_hz[0]
        ]
        for outside, masks, height in zip(self._outside, self._masks, heights, strict=True):
            outside.set_stripes([(view[0], band[0]), (band[1], view[1])], height)
            masks.set_stripes(masked, height)

    def reset_zoom(self) -> None:
        self._zoom = None
        self.show(self._result, self._whole)

    def _show_frequencies(self, result: Result, spectrum: SpectrumCurves) -> Range:
        """Nothing moves under a handle that is being dragged."""
        resonance_hz = None if self._whole else drawing.zoom_hz(result, spectrum)
        wanted = self._zoom or _log(resonance_hz or spectrum.whole_hz)
        slack = 0.08 if resonance_hz and not self._zoom else 0.0
        if self._is_dragging():
            wanted, slack = tuple(self.power.vb.viewRange()[0]), 0.0
        view = self.power.show_range(0, wanted, slack)
        return self.residuals.show_range(0, view)

    def _show_curves(self, spectrum: SpectrumCurves, range_hz: Range) -> None:
        inside = spectrum.within(range_hz)
        seen = slice(max(inside.start - 1, 0), inside.stop + 1)
        x, psd, residuals = (
            np.log10(spectrum.frequency_hz[seen]),
            np.log10(spectrum.psd[seen]),
            spectrum.residuals[seen],
        )
        is_used = spectrum.is_used[seen]
        self._used.set(x[is_used], psd[is_used])
        self._unused.set(x[~is_used], psd[~is_used])
        self._fit.set(x, np.log10(spectrum.fit[seen]))
        self._scores.set(x, residuals)

    def _show_band(self, result: Result, spectrum: SpectrumCurves, view: Range) -> Range:
        """An end of the band that is out of view has its handle at the edge, where it can still be grasped."""
        if result.settings.band_hz == self._band_hz:
            self._held_until = -math.inf
        if not self._is_dragging() and time.monotonic() > self._held_until:
            self._band_hz = result.fit.band_hz or result.settings.band_hz or tuple(spectrum.frequency_hz[[0, -1]])
            margin = 0.015 * (view[1] - view[0])
            for handle, end in zip(self.handles, _log(self._band_hz), strict=True):
                handle.setBounds((view[0] + margin, view[1] - margin))
                handle.setValue(end)
        return _clipped(self._band_hz, view)

    def _handle(self, theme: Theme) -> pg.InfiniteLine:
        pen = pg.mkPen(theme.muted, style=Qt.PenStyle.DashLine)
        handle = pg.InfiniteLine(movable=True, pen=pen, hoverPen=pg.mkPen(theme.ink, width=3))
        handle.addMarker("<|>", 0.07, 9)
        handle.setCursor(Qt.CursorShape.SizeHorCursor)
        handle.setToolTip("Drag to set this end of the fit band")
        handle.sigPositionChangeFinished.connect(self._dropped)
        self.power.vb.addItem(handle, ignoreBounds=True)
        return handle

    def _is_dragging(self) -> bool:
        return any(handle.moving for handle in self.handles)

    def _dropped(self, handle: pg.InfiniteLine) -> None:
        """The other end stays where it is, even if that is out of view."""
        low, high = self.power.vb.viewRange()[0]
        digits = 3 + max(0, math.ceil(-math.log10(high - low)))  # about a pixel's worth
        ends = list(map(float, self._band_hz))
        ends[self.handles.index(handle)] = float(f"{10 ** handle.value():.{digits}g}")
        if ends[0] != ends[1]:
            self._band_hz, self._held_until = (min(ends), max(ends)), time.monotonic() + _HOLD_S
            self.band_dragged.emit(*self._band_hz)

    def _wheel(self, event: Any) -> None:
        """Zooms the frequency axis about the pointer."""
        event.accept()
        if not (self._result and (spectrum := drawing.spectrum_curves(self._result))):
            return
        centre = self.power.vb.mapSceneToView(event.scenePos()).x()
        factor = math.exp(-_ZOOM_PER_WHEEL_DEGREE * event.delta())
        ends = centre + factor * (np.array(self.power.vb.viewRange()[0]) - centre)
        low, high = np.clip(ends, *_log(spectrum.whole_hz)).tolist()
        if high - low > _NARROWEST_VIEW:
            self._zoom = low, high
            self.show(self._result, self._whole)


def _clipped(span_hz: Range, view: Range) -> Range:
    low, high = (min(max(end, view[0]), view[1]) for end in _log(span_hz))
    return low, high


def _log(ends: Range) -> Range:
    """A band or a mask may start at zero."""
    return math.log10(max(ends[0], 1e-300)), math.log10(ends[1])
