"""One channel: its numbers, large, over its plots."""

from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtGui import QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from livekappa.calibration import display
from livekappa.calibration.drawing import typeset
from livekappa.calibration.result import Result
from livekappa.clients.window.canvas import Canvas
from livekappa.clients.window.feed import Feed
from livekappa.clients.window.labels import Line, Number, Paragraphs, as_card
from livekappa.clients.window.spectrum import SpectrumPlots
from livekappa.clients.window.theme import Theme
from livekappa.clients.window.trend import TrendPlot

LEAST_WIDTH = 320


class Card(QWidget):
    """Shows whichever channel it is given."""

    chosen = Signal(str)
    band_dragged = Signal(str, float, float)

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.channel = ""
        self._theme = theme
        self.name = Line(theme.ink, bold=True, shrinks=True)
        self.verdict = Line(theme.ink, bold=True, shrinks=True)
        self.headline = Number(theme.ink, bold=True, shrinks=True)
        self.sensitivities = Line(theme.ink, shrinks=True)
        self.progress = Line(theme.muted, shrinks=True)
        self.remarks = Paragraphs()
        self.spectrum, self.trend = SpectrumPlots(theme), TrendPlot(theme)
        self.canvas = Canvas(theme, (self.spectrum.power, 0.6), (self.spectrum.residuals, 0.16), (self.trend, 0.24))
        self.spectrum.band_dragged.connect(self._band_dragged)
        self.canvas.scene().sigMouseClicked.connect(self._plots_clicked)

        title = QHBoxLayout()
        title.addWidget(self.name, 11)
        title.addWidget(self.verdict, 9)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 10, 6, 4)
        layout.setSpacing(0)
        layout.addLayout(title)
        for widget in (self.headline, self.sensitivities, self.progress):
            layout.addWidget(widget)
        layout.addSpacing(4)
        layout.addWidget(self.remarks)
        layout.addWidget(self.canvas, 1)
        as_card(self)

    def show_channel(self, feed: Feed, channel: str, is_selected: bool, whole: bool, span_s: int) -> None:
        self.channel, result = channel, feed.results.get(channel)
        is_old = feed.is_old(channel)
        self.name.set(channel, self._theme.data if is_selected else self._theme.ink)
        self._show_numbers(result, feed.is_live, is_old)
        self.spectrum.show(result, whole)
        self.trend.show_history(feed.histories[channel], feed.now_s, span_s)
        self.canvas.set_old(is_old)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """The larger the card, the further away it can be read."""
        size = min(max(min(self.width() / 340, self.height() / 520), 1), 2)
        for line, scale in ((self.name, 1.5), (self.verdict, 1.5), (self.headline, 2.9)):
            line.set_scale(scale * size)
        for line in (self.sensitivities, self.progress):
            line.set_scale(size**0.7)
        self.remarks.set_scale(0.92 * size**0.5)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.chosen.emit(self.channel)

    def _show_numbers(self, result: Result | None, is_live: bool, is_old: bool) -> None:
        theme, ink = self._theme, self._theme.muted if is_old else self._theme.ink
        if result is None:
            self.verdict.set("waiting", theme.muted, theme.faint)
            for line in (self.headline, self.sensitivities, self.progress):
                line.set("")
            self.remarks.set([])
            return
        fill, badge_ink = (theme.faint, theme.ink) if is_old else display.VERDICT_COLOURS[result.verdict]
        self.verdict.set(display.verdict_text(result, is_live), badge_ink, fill)
        name = display.headline(result)
        self.headline.set(_number(result, name) if name else "no value", ink if name else theme.muted)
        sensitivities = (_number(result, name) for name in ("sensitivity", "force_sensitivity"))
        is_frequency = name not in (None, "stiffness")
        self.sensitivities.set(display.label(name) if name and is_frequency else _joined(*sensitivities), ink)
        target = "" if is_old and result.seconds_to_target else display.time_to_target(result)
        self.progress.set(_joined("" if is_frequency else _frequency(result), target))
        if result.reasons:
            self.remarks.set([f"• {reason.message}" for reason in result.reasons])
        else:
            self.remarks.set(result.notes if is_frequency else _choices(result), is_muted=True)

    def _band_dragged(self, low_hz: float, high_hz: float) -> None:
        self.band_dragged.emit(self.channel, low_hz, high_hz)

    def _plots_clicked(self, event: Any) -> None:
        if event.double():
            self.spectrum.reset_zoom()
        self.chosen.emit(self.channel)


def _number(result: Result, name: str) -> str:
    return typeset(str(display.shown(result, name) or ""))


def _frequency(result: Result) -> str:
    """A failed fit's frequency is left to the list of values."""
    if not (display.headline(result) and (frequency := display.main_frequency(result))):
        return ""
    quality = result.values.get("quality_factor")
    return f"f₀ {frequency}, Q {float(f'{quality.value:.3g}'):g}" if quality else f"corner {frequency}"


def _choices(result: Result) -> list[str]:
    rows = dict(display.fit_rows(result))
    band = f"{'manual' if result.settings.band_hz else 'automatic'} band {rows['band']}" if "band" in rows else ""
    return [text for text in (rows.get("model"), band, rows.get("fit")) if text]


def _joined(*parts: str) -> str:
    return "  ·  ".join(filter(None, parts))
