"""The right-hand column: the x-y cloud, the list of channels, and the selected channel's values and the events."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor, QResizeEvent
from PySide6.QtWidgets import (
    QFrame,
    QHeaderView,
    QScrollArea,
    QSizePolicy,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from livekappa.calibration import display
from livekappa.calibration.drawing import allan_curves, typeset
from livekappa.calibration.result import Result
from livekappa.clients.terminal import event_line
from livekappa.clients.window.canvas import Canvas
from livekappa.clients.window.feed import Feed
from livekappa.clients.window.labels import Line, Paragraphs, Table, as_card, check_box, scroll
from livekappa.clients.window.positions import AllanPlot, CloudPlot, HistogramPlot, cloud_channels
from livekappa.clients.window.theme import Theme


class Sidebar(QWidget):
    chosen = Signal(str)

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self.cloud, self.histogram = CloudPlot(theme), HistogramPlot(theme)
        self._cloud_view, self._histogram_view = Canvas(theme, (self.cloud, 1)), Canvas(theme, (self.histogram, 1))
        self.allan, self.wants_allan = AllanPlot(theme), check_box("Allan deviation")
        self._allan_view = Canvas(theme, (self.allan, 1))
        self.cloud_caption = Line(theme.ink, 0.88, shrinks=True)
        self.channels = QTreeWidget(columnCount=3)
        self.channels.setHeaderHidden(True)
        self.channels.setRootIsDecorated(False)
        self.channels.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.channels.setFrameShape(QFrame.Shape.NoFrame)
        self.channels.header().setStretchLastSection(False)
        self.channels.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.channels.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.channels.currentItemChanged.connect(self._row_chosen)
        self.values, self.events = Table(0.88, theme.muted), Paragraphs(0.88)
        values = scroll(self.values, QScrollArea())
        for widget in (self.channels, self.wants_allan):
            widget.setFont(self.events.label.font())
        for area in (self.channels, values, self.events):  # in a low window these give way, and scroll
            area.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self._values_title = Line(theme.ink, bold=True)
        self._names: list[str] = []

        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(8)
        self._cloud_card = self._add_card(0, self._cloud_view, self.cloud_caption)
        self._channels_card = self._add_card(3, self.channels)
        self._add_card(9, self._values_title, self._histogram_view, self._allan_view, self.wants_allan, values)
        events_title = Line(theme.ink, bold=True)
        events_title.set("Events")
        self._add_card(3, events_title, self.events)

    def show_selected(self, feed: Feed, selected: str | None, renewed: set[str]) -> None:
        self._show_cloud(feed, selected, renewed)
        if selected in renewed:
            result = feed.results.get(selected)
            self._values_title.set(f"Channel {selected}")
            self._show_positions(result)
            ink = self._theme.muted if feed.is_old(selected) else self._theme.ink
            self.values.set(_rows(result) if result else [], ink)
        for view in (self._cloud_view, self._histogram_view, self._allan_view):
            view.set_old(feed.is_old(selected))

    def show_lists(self, feed: Feed, selected: str | None, lists_channels: bool) -> None:
        self._channels_card.setVisible(lists_channels)
        if lists_channels:
            self._show_channels(feed, selected)
        self.events.set([event_line(event) for event in reversed(feed.events)] or ["none yet"], is_muted=True)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._cloud_view.setFixedHeight(min(self.width() - 45, self.height() // 4 + 15))

    def _show_positions(self, result: Result | None) -> None:
        """Without a cloud there is room for both plots. With one, the Allan deviation may replace the histogram."""
        allan, is_roomy = allan_curves(result) if result else None, self._cloud_card.isHidden()
        shows_allan = allan is not None and (is_roomy or self.wants_allan.isChecked())
        self.wants_allan.setVisible(allan is not None and not is_roomy)
        self._allan_view.setVisible(shows_allan)
        self._histogram_view.setVisible(is_roomy or not shows_allan)
        self._allan_view.setFixedHeight(self.height() // 5)
        self._histogram_view.setFixedHeight(self.height() // (4 if is_roomy and not allan else 7))
        self.histogram.show_result(result)
        if allan and shows_allan:
            self.allan.show_curves(allan)

    def _show_cloud(self, feed: Feed, selected: str | None, renewed: set[str]) -> None:
        """Only when both channels are renewed together are their samples from the same instants."""
        pair = cloud_channels(feed.channels, selected)
        self._cloud_card.setVisible(pair is not None)
        if pair is None or not renewed.issuperset(pair):
            return
        results = [feed.results[name] for name in pair if name in feed.results]
        lengths = [len(result.curves.get("trace", ())) for result in results]
        caption = self.cloud.show_results(*results) if len(results) == 2 and lengths[0] == lengths[1] > 0 else ""
        self.cloud.setVisible(bool(caption))
        self.cloud_caption.set(caption)

    def _show_channels(self, feed: Feed, selected: str | None) -> None:
        self.channels.blockSignals(True)
        if self._names != feed.channels:
            self._names = feed.channels
            self.channels.clear()
            self.channels.addTopLevelItems([QTreeWidgetItem([display.printable(name)]) for name in self._names])
        for row, name in enumerate(self._names):
            item, result = self.channels.topLevelItem(row), feed.results.get(name)
            assert item
            value = display.shown(result, display.headline(result) or "") if result else None
            item.setText(1, typeset(f"{value.value:.5g} {value.unit}") if value else "")
            item.setText(2, display.verdict_text(result, feed.is_live) if result else "")
            fill, ink = self._theme.card, self._theme.muted
            if result and feed.is_live:
                fill, ink = display.VERDICT_COLOURS[result.verdict]
            item.setBackground(2, QColor(fill))
            item.setForeground(2, QColor(ink))
            if name == selected and item is not self.channels.currentItem():
                self.channels.setCurrentItem(item)
        self.channels.blockSignals(False)

    def _row_chosen(self, item: QTreeWidgetItem) -> None:
        self.chosen.emit(self._names[self.channels.indexOfTopLevelItem(item)])

    def _add_card(self, stretch: int, *widgets: QWidget) -> QWidget:
        card = QWidget()
        layout = QVBoxLayout(card)
        layout.setContentsMargins(8, 6, 6, 6)
        layout.setSpacing(2)
        for widget in widgets:
            layout.addWidget(widget)
        as_card(card)
        self._layout.addWidget(card, stretch)
        return card


def _rows(result: Result) -> list[tuple[str, str]]:
    rows = []
    for name in result.values:
        shown = display.shown(result, name)
        rows.append((display.label(name), typeset(str(shown))))
        if shown and name == display.headline(result) and (total := display.total_error(result, name)):
            rows.append(("   with the inputs' errors", typeset(f"± {total} {shown.unit}")))
    return rows + [(note, "") for note in (dict(display.fit_rows(result)).get("method"), *result.notes) if note]
