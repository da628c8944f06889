"""Widgets for text, which never read it as markup and never force the window to grow."""

from PySide6.QtCore import QPointF, QRect, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QCheckBox, QFrame, QLabel, QScrollArea, QSizePolicy, QWidget

from livekappa.calibration.display import printable

_LEAST_SHRUNK = 0.55


class Line(QWidget):
    """One line of text, on a badge if it has a fill. To fit, it shrinks if it may, and then loses its middle."""

    def __init__(self, colour: str, scale: float = 1.0, bold: bool = False, shrinks: bool = False) -> None:
        super().__init__()
        self.text = ""
        self._colour, self._fill, self._shrinks = colour, "", shrinks
        font = self.font()
        font.setBold(bold)
        self.setFont(font)
        self._base_size = font.pointSizeF()
        self.set_scale(scale)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def set_scale(self, scale: float) -> None:
        font = self.font()
        font.setPointSizeF(scale * self._base_size)
        self.setFont(font)
        self.setFixedHeight(self.fontMetrics().height() + 4)

    def set(self, text: str, colour: str | None = None, fill: str = "") -> None:
        look = printable(text), colour or self._colour, fill
        if look != (self.text, self._colour, self._fill):
            self.text, self._colour, self._fill = look
            self.setAccessibleName(self.text)
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        room = self.width() - (10 if self._fill else 1)
        pieces = self._pieces(1.0)
        if self._shrinks and (wanted := _width(pieces)) > room:
            # In steps, so that the size does not tremble with the digits.
            pieces = self._pieces(max(int(19.5 * room / wanted) / 20, _LEAST_SHRUNK))
        with QPainter(self) as painter:
            if self._fill:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(self._fill))
                painter.drawRoundedRect(self.rect(), 5, 5)
            painter.setPen(QColor(self._colour))
            x = (self.width() - min(_width(pieces), room)) / 2 if self._fill else 0.0
            baseline = (self.height() + QFontMetricsF(pieces[0][1]).capHeight()) / 2
            for text, font in pieces:
                metrics = QFontMetricsF(font)
                painter.setFont(font)
                painter.drawText(QPointF(x, baseline), metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, room + 1))
                x += metrics.horizontalAdvance(text)

    def _pieces(self, scale: float) -> list[tuple[str, QFont]]:
        return [(self.text, _scaled(self.font(), scale))]


class Number(Line):
    """A value whose error and unit are set smaller, so that the value itself can be larger."""

    def _pieces(self, scale: float) -> list[tuple[str, QFont]]:
        value, sign, rest = self.text.partition(" ±")
        if self.text.startswith("("):
            return super()._pieces(scale)
        return [(value, _scaled(self.font(), scale)), (sign + rest, _scaled(self.font(), 0.5 * scale))]


class Paragraphs(QScrollArea):
    """Wrapped text that scrolls when there is too much, and keeps its place as the text changes."""

    def __init__(self, scale: float = 0.92) -> None:
        super().__init__()
        self.label = plain_label()
        self.label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.set_scale(scale)
        scroll(self.label, self)

    def set_scale(self, scale: float) -> None:
        self.label.setFont(_scaled(self.font(), scale))

    def wanted_height(self, least_lines: int, most_lines: int) -> int:
        line = self.label.fontMetrics().height()
        return min(max(self.label.heightForWidth(self.width()), least_lines * line), most_lines * line)

    def set(self, paragraphs: list[str], is_muted: bool = False) -> None:
        self.label.setForegroundRole(QPalette.ColorRole.PlaceholderText if is_muted else QPalette.ColorRole.Text)
        self.label.setText("\n".join(map(printable, paragraphs)))


class Table(QWidget):
    """Names with their values, and then notes. A label of rich text would take a quarter of each redraw."""

    def __init__(self, scale: float, muted: str) -> None:
        super().__init__()
        self.rows: list[tuple[str, str]] = []
        self._muted = self._ink = muted
        self.setFont(_scaled(self.font(), scale))

    def set(self, rows: list[tuple[str, str]], ink: str) -> None:
        """A row without a value is a note."""
        self.rows, self._ink = [(printable(name), printable(value)) for name, value in rows], ink
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        metrics, y, room = self.fontMetrics(), 0, self.width() - 4
        wrapped = Qt.TextFlag.TextWordWrap
        with QPainter(self) as painter:
            for name, value in self.rows:
                y += 0 if value else 3
                painter.setPen(QColor(self._muted))
                taken = painter.drawText(QRect(0, y, room, self.height()), wrapped, name)
                if value and taken.width() + 6 + metrics.horizontalAdvance(value) > room:
                    y += taken.height()
                painter.setPen(QColor(self._ink))
                painter.drawText(QRect(0, y, room, metrics.height()), Qt.AlignmentFlag.AlignRight, value)
                y += metrics.height() if value else taken.height()
        self.setMinimumHeight(y)


def scroll(widget: QWidget, area: QScrollArea) -> QScrollArea:
    """Puts `widget` into `area`, which scrolls only up and down."""
    area.setWidget(widget)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.viewport().setBackgroundRole(QPalette.ColorRole.Base)
    return area


def _scaled(font: QFont, scale: float) -> QFont:
    scaled = QFont(font)
    scaled.setPointSizeF(scale * font.pointSizeF())
    return scaled


def _width(pieces: list[tuple[str, QFont]]) -> float:
    return sum(QFontMetricsF(font).horizontalAdvance(text) for text, font in pieces)


def plain_label(text: str = "") -> QLabel:
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    return label


def check_box(text: str = "") -> QCheckBox:
    """Qt's own empty box cannot be seen on a dark ground."""
    box = QCheckBox(text)
    box.setStyleSheet("::indicator:unchecked { border: 1px solid gray; border-radius: 2px; }")
    return box


def as_card(widget: QWidget) -> None:
    widget.setBackgroundRole(QPalette.ColorRole.Base)
    widget.setAutoFillBackground(True)
