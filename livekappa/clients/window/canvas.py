"""What every plot is made of: pyqtgraph's views and axes, with marks that cost far less than its general curves."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPen, QPolygonF, QResizeEvent
from PySide6.QtWidgets import QApplication, QGraphicsItem

from livekappa.calibration import drawing
from livekappa.calibration.display import escaped
from livekappa.calibration.drawing import Range
from livekappa.clients.window.theme import Theme, faded
from livekappa.physics.arrays import Array

TickText = Callable[[float], str]

_GAP = 6  # pixels above a plot, for half of its topmost tick's label
_OVERHANG = 10  # pixels to the right of a plot, into which its last tick's label may reach


class Axis(pg.AxisItem):
    """Has as many ticks as there is room for, and is painted again only when it changes.

    With `log_text` it is logarithmic: the plot's coordinate is then the decimal logarithm of what the ticks say.
    """

    def __init__(self, side: str, log_text: TickText | None, theme: Theme) -> None:
        super().__init__(side, pen=theme.faint, textPen=theme.muted, tickPen=theme.muted, maxTickLength=-4)
        self._log_text, self._title = log_text, ""
        font = QApplication.font()
        font.setPointSizeF(0.85 * font.pointSizeF())
        self._metrics = QFontMetricsF(font)
        self.setStyle(tickFont=font, maxTextLevel=0, hideOverlappingLabels=False, tickAlpha=110)
        self.label.setFont(font)
        self.enableAutoSIPrefix(False)
        if side == "bottom":
            self.setHeight(2.5 * self._metrics.height())
        for item in (self, self.label):
            item.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)

    def set_title(self, title: str) -> None:
        if title != self._title:
            self._title = title
            self.setLabel(escaped(title), color=self.textPen().color().name())
            self.resizeEvent()  # centres it

    def make_room(self, least: str) -> None:
        """Makes a vertical axis wide enough for its ticks, and for one like `least`."""
        ticks = self.tickValues(self.range[0], self.range[1], self.height())[0][1]
        widest = max(map(self._metrics.horizontalAdvance, [least, *self.tickStrings(ticks)]))
        if (width := math.ceil(widest + 1.7 * self._metrics.height())) != self.fixedWidth:
            self.setWidth(width)

    def tickValues(self, low: float, high: float, size: float) -> list[tuple[float, list[float]]]:
        is_vertical = self.orientation == "left"
        most = min(max(3, int(size / (28 if is_vertical else 52))), 9)
        while True:
            ticks = self._ticks(low, high, most)
            places = [size * (tick - low) / (high - low) for tick in ticks]
            widths = [0 if is_vertical else self._metrics.horizontalAdvance(text) for text in self.tickStrings(ticks)]
            if most == 2 or (np.diff(places) > max(widths, default=0) + 6).all():
                break
            most -= 1
        if ticks and places[-1] + widths[-1] / 2 > size + _OVERHANG:
            ticks.pop()
        if ticks and not is_vertical and places[0] < widths[0] / 2 - self.pos().x():
            ticks.pop(0)
        minor = drawing.minor_ticks(10**low, 10**high) if self._log_text and size > 200 else np.empty(0)
        return [(1, ticks), (1, np.log10(minor).tolist())]

    def tickStrings(self, values: list[float], *_: float) -> list[str]:
        return [self._log_text(10**value) for value in values] if self._log_text else drawing.linear_texts(values)

    def _ticks(self, low: float, high: float, most: int) -> list[float]:
        if self._log_text:
            return np.log10(drawing.log_ticks(10**low, 10**high, most)).tolist()
        return drawing.linear_ticks(low, high, most).tolist()


class Marks(pg.GraphicsObject):
    """Dots, lines or filled areas in one colour. A NaN breaks a line."""

    def __init__(self, kind: Literal["dots", "line", "area"], colour: QColor | str, width: float = 0) -> None:
        super().__init__()
        self.shapes: list[QPolygonF] = []
        self._kind, self._colour = kind, QColor(colour)
        ink = faded(self._colour.name(), 0.45) if kind == "area" else self._colour  # an outline shows however narrow
        self._pen = QPen(ink, width) if width else QPen(Qt.PenStyle.NoPen)

    def set(self, x: Array, y: Array) -> None:
        is_known = np.isfinite(y)
        if self._kind == "dots":
            self.set_shapes([(x[is_known], y[is_known])])
        else:
            self.set_shapes((x[run], y[run]) for run in runs(is_known))

    def set_shapes(self, shapes: Iterable[tuple[Sequence[float] | Array, Sequence[float] | Array]] = ()) -> None:
        self.shapes = [pg.functions.arrayToQPolygonF(np.asarray(x), np.asarray(y)) for x, y in shapes if len(x)]
        self.update()

    def set_stripes(self, spans: Iterable[Range], heights: Range) -> None:
        self.set_shapes(((start, start, stop, stop), (*heights, *heights[::-1])) for start, stop in spans)

    def boundingRect(self) -> QRectF:
        return self.viewRect() or QRectF()

    def viewTransformChanged(self) -> None:
        super().viewTransformChanged()
        self.prepareGeometryChange()

    def paint(self, painter: QPainter, *_: Any) -> None:
        to_pixels = painter.worldTransform()
        painter.setWorldMatrixEnabled(False)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, self._kind == "line")
        painter.setPen(self._pen)
        painter.setBrush(self._colour)
        draw: Any = {"dots": painter.drawPoints, "line": painter.drawPolyline, "area": painter.drawPolygon}[self._kind]
        for shape in self.shapes:
            draw(to_pixels.map(shape))
        painter.setWorldMatrixEnabled(True)


class Plot(pg.PlotItem):
    """A plot whose ranges are set by the code, and move only when they must."""

    LEAST_TICK = "5×10⁻¹²"  # so that plots above one another line up

    def __init__(self, theme: Theme, log_x: TickText | None = None, log_y: TickText | None = None) -> None:
        self.x_axis, self.y_axis = Axis("bottom", log_x, theme), Axis("left", log_y, theme)
        super().__init__(axisItems={"bottom": self.x_axis, "left": self.y_axis}, enableMenu=False)
        self.hideButtons()
        self.vb.setMouseEnabled(False, False)
        self.vb.disableAutoRange()
        self.vb.setBorder(theme.faint)
        self.y_axis.make_room(self.LEAST_TICK)
        self._ranges: list[Range] = [(0, 1), (0, 1)]

    def add(self, kind: Literal["dots", "line", "area"], colour: QColor | str, width: float = 0) -> Marks:
        marks = Marks(kind, colour, width)
        self.vb.addItem(marks, ignoreBounds=True)
        return marks

    def show_range(self, axis: int, wanted: Range, slack: float = 0.0) -> Range:
        """Shows `wanted`. With `slack`, a range is kept while it holds that, and a new one has that much to spare."""
        (low, high), span = self._ranges[axis], wanted[1] - wanted[0]
        is_kept = low <= wanted[0] and wanted[1] <= high and high - low <= (1 + 5 * slack) * span
        if not is_kept and 0 < span < math.inf:
            self._ranges[axis] = wanted[0] - slack * span, wanted[1] + slack * span
            self.vb.setRange(**{("xRange", "yRange")[axis]: self._ranges[axis]}, padding=0)
            self.y_axis.make_room(self.LEAST_TICK)
        return self._ranges[axis]


class Canvas(pg.GraphicsView):
    """Plots one above another, each with its share of the height. A hidden plot keeps its place."""

    def __init__(self, theme: Theme, *shares: tuple[Plot, float]) -> None:
        self._shares: Sequence[tuple[Plot, float]] = ()
        super().__init__(background=theme.card)
        self._shares = shares
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)  # nearly all of it changes each time
        for plot, _ in shares:
            self.addItem(plot)

    def set_old(self, is_old: bool) -> None:
        """Fades what is no longer live."""
        for plot, _ in self._shares:
            plot.setOpacity(0.5 if is_old else 1.0)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        top = _GAP
        room = self.height() - sum(plot.x_axis.fixedHeight + _GAP for plot, _ in self._shares)
        for plot, share in self._shares:
            height = int(share * room + plot.x_axis.fixedHeight)
            plot.setGeometry(0, top, self.width() - _OVERHANG, height)
            plot.y_axis.make_room(plot.LEAST_TICK)
            top += height + _GAP


def runs(is_known: Any) -> list[slice]:
    """The stretches in which a mask is true."""
    edges = np.flatnonzero(np.diff(is_known, prepend=False, append=False)).tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]
