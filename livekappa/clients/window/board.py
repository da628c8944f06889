"""The window's middle: as many channels' cards as fit, beside the sidebar."""

import time

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHBoxLayout, QLayout, QWidget

from livekappa.clients.window.card import LEAST_WIDTH, Card
from livekappa.clients.window.feed import Feed
from livekappa.clients.window.sidebar import Sidebar
from livekappa.clients.window.theme import Theme

_MOST_CARDS = 4
_GAP = 8
_LEAST_REMARK_LINES = 3
_LISTS_EVERY_S = 0.5  # columns of digits cannot be read any faster


class Board(QWidget):
    """Only the cards in view are drawn, so that sixty channels cost little more than four."""

    band_dragged = Signal(str, float, float)

    def __init__(self, feed: Feed, theme: Theme, selected: str | None) -> None:
        super().__init__()
        self.cards: list[Card] = []
        self.sidebar = Sidebar(theme)
        self.sidebar.chosen.connect(self.select)
        self._feed, self._theme, self._selected = feed, theme, selected
        self._look: tuple[object, ...] = ()
        self._lists_due_at = 0.0
        self._row = QHBoxLayout(self)
        self._row.setSizeConstraint(QLayout.SizeConstraint.SetNoConstraint)
        self._row.setContentsMargins(0, 0, 0, 0)
        self._row.setSpacing(_GAP)
        self._row.addWidget(self.sidebar)

    @property
    def selected(self) -> str | None:
        channels = self._feed.channels
        return self._selected if self._selected in channels else next(iter(channels), None)

    def select(self, channel: str) -> None:
        self._selected = channel

    def draw(self, renewed: set[str], whole: bool, span_s: int) -> None:
        """Draws the channels that are `renewed`, or everything if the look of things has changed."""
        feed, selected, page = self._feed, self.selected, self._page()
        choices = selected, whole, span_s, self.sidebar.wants_allan.isChecked()
        look = page, choices, feed.is_live, feed.status and feed.status.run, self.size()
        if look != self._look:
            self._look, renewed, self._lists_due_at = look, set(feed.channels), 0.0
            self._arrange(len(page))
        self.sidebar.show_selected(feed, selected, renewed)
        for card, channel in zip(self.cards, page, strict=False):
            if channel in renewed:
                card.show_channel(feed, channel, channel == selected and len(page) > 1, whole, span_s)
        if time.monotonic() >= self._lists_due_at:
            self._lists_due_at = time.monotonic() + _LISTS_EVERY_S
            self.sidebar.show_lists(feed, selected, len(page) < len(feed.channels))
            self._fit_remarks(self.cards[: len(page)])

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.sidebar.setFixedWidth(min(max(self.width() // 5, 290), 400))

    def _page(self) -> list[str]:
        """The channels in view, which stay as they are while the selected one is among them."""
        channels = self._feed.channels
        count = min(max((self.width() - self.sidebar.width()) // (LEAST_WIDTH + _GAP), 1), _MOST_CARDS, len(channels))
        if self.selected is None:
            return []
        shown = [card.channel for card in self.cards if not card.isHidden()]
        if len(shown) == count and self.selected in shown and set(shown) <= set(channels):
            return shown
        start = min(channels.index(self.selected) // count * count, len(channels) - count)
        return channels[start : start + count]

    def _fit_remarks(self, cards: list[Card]) -> None:
        """Gives the reasons room, equally on every card so that the plots stay in line."""
        most_lines = max(self.height() // 85, _LEAST_REMARK_LINES)
        heights = [card.remarks.wanted_height(_LEAST_REMARK_LINES, most_lines) for card in cards]
        for card in cards:
            card.remarks.setFixedHeight(max(heights))

    def _arrange(self, count: int) -> None:
        while len(self.cards) < count:
            card = Card(self._theme)
            card.chosen.connect(self.select)
            card.band_dragged.connect(self.band_dragged)
            self._row.insertWidget(len(self.cards), card, 1)
            self.cards.append(card)
        for n, card in enumerate(self.cards):
            card.setVisible(n < count)
        self.sidebar.setVisible(count > 0)
        self._row.activate()
