"""The window itself: its buttons, its alerts, and the timer that keeps it up to date."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QCloseEvent, QKeySequence
from PySide6.QtWidgets import (
    QApplication,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QMainWindow,
    QSizePolicy,
    QToolBar,
    QVBoxLayout,
    QWidget,
)

from livekappa.calibration.display import VERDICT_COLOURS, printable
from livekappa.clients.control import Control
from livekappa.clients.subscriber import Subscriber
from livekappa.clients.window.board import Board
from livekappa.clients.window.feed import Feed
from livekappa.clients.window.history import SPANS_S
from livekappa.clients.window.labels import Line, plain_label
from livekappa.clients.window.probe_dialog import ProbeDialog
from livekappa.clients.window.remote import Remote
from livekappa.clients.window.theme import THEMES
from livekappa.daemon.messages import Update

_POLL_MS = 50
_ERROR_SHOWN_S = 10.0


class Window(QMainWindow):
    """Each tick draws the newest results and drops any before them, so it cannot fall behind."""

    def __init__(self, subscriber: Subscriber, control: Control, theme: str = "dark") -> None:
        super().__init__()
        self.feed = Feed(subscriber.endpoint)
        self.buttons: dict[str, QAction] = {}
        self._span = next(iter(SPANS_S))
        self._subscriber, self._remote = subscriber, Remote(control)
        self._commands: list[QAction] = []
        self._error, self._error_until = "", 0.0
        self._alert: tuple[str, bool] | None = None
        self._toolbar = self._make_toolbar()
        self.buttons["Light"].setChecked(theme == "light")
        self._build(selected=None)
        self.setWindowTitle(f"livekappa at {subscriber.endpoint}")
        self.setMinimumSize(1024, 560)
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._tick)
        self._timer.start()

    def show_update(self, update: Update) -> None:
        self.feed.apply(update)
        self._show_state()
        self.board.draw(set(update.results), self.buttons["Whole spectrum"].isChecked(), SPANS_S[self._span])

    def export(self, path: str | Path) -> bool:
        """Saves a picture of the window. Returns whether it could."""
        return self.grab().save(str(path))

    def closeEvent(self, event: QCloseEvent) -> None:
        self._timer.stop()
        self._subscriber.close()
        self._remote.close()

    def _tick(self) -> None:
        self.show_update(self._subscriber.drain())

    def _make_toolbar(self) -> QToolBar:
        toolbar = self.addToolBar("Commands")
        toolbar.setMovable(False)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)  # it would offer to hide the toolbar

        def button(
            name: str, key: str, tip: str, action: Callable[[], object] | None, toggles: bool = False
        ) -> QAction:
            button = self.buttons[name] = toolbar.addAction(name)
            button.setShortcut(QKeySequence(key))
            button.setToolTip(f"{tip} ({key})")
            button.setCheckable(toggles)
            if action:
                button.triggered.connect(action)
            return button

        self._commands = [
            button("Reset", "Ctrl+R", "Start averaging afresh on every channel", self._reset),
            button("Freeze", "Ctrl+F", "Hold the results, for every client", self._freeze, toggles=True),
            button("Record", "Ctrl+D", "Write the samples to the daemon's disk", self._record, toggles=True),
            button("Save last minute", "Ctrl+S", "Write the last minute's samples to the daemon's disk", self._save),
            button("Probe", "Ctrl+P", "Edit the bead or the lever", self._edit_probe),
            button("Automatic band", "Ctrl+B", "Let the daemon choose every channel's band", self._release_bands),
        ]
        spacer = QWidget()
        spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        toolbar.addWidget(spacer)
        button("History", "Ctrl+T", "Change how far back the stiffness is plotted", self._next_span)
        self.buttons["History"].setText(f"History: {self._span}")
        button("Whole spectrum", "Ctrl+0", "Do not zoom to a narrow resonance", None, toggles=True)
        button("Light", "Ctrl+L", "Use the light theme", self._change_theme, toggles=True)
        button("Export picture", "Ctrl+E", "Save a picture of this window", self._ask_to_export)
        return toolbar

    def _build(self, selected: str | None) -> None:
        """Everything under the toolbar, in the theme that its button says."""
        theme = THEMES["light" if self.buttons["Light"].isChecked() else "dark"]
        QApplication.setPalette(theme.palette())
        self._toolbar.setStyleSheet(theme.toolbar_style())
        self.alert, self._alert = plain_label(), None
        self.alert.hide()
        self.board = Board(self.feed, theme, selected)
        self.board.band_dragged.connect(self._set_band)
        self.state = Line(theme.muted, shrinks=True)
        page = QWidget()
        layout = QVBoxLayout(page)
        layout.setContentsMargins(8, 8, 8, 3)
        layout.addWidget(self.alert)
        layout.addWidget(self.board, 1)
        footer = QHBoxLayout()
        footer.addWidget(self.state, 1)
        footer.addWidget(QLabel(theme.legend_html()))
        layout.addLayout(footer)
        self.setCentralWidget(page)

    def _show_state(self) -> None:
        feed, status = self.feed, self.feed.status
        self.state.set(feed.state())
        for command in self._commands:
            command.setEnabled(feed.is_live)
        self.buttons["Probe"].setEnabled(feed.is_live and self.board.selected in feed.results)
        self.buttons["Automatic band"].setEnabled(
            feed.is_live and any(result.settings.band_hz for result in feed.results.values())
        )
        self.buttons["Freeze"].setChecked(bool(feed.is_live and status and status.frozen))
        self.buttons["Record"].setChecked(bool(feed.is_live and status and status.recording))
        while not self._remote.errors.empty():
            self._complain(self._remote.errors.get())
        alert = feed.alert()
        if time.monotonic() < self._error_until:
            alert = f"{self._error}{'  —  ' + alert[0] if alert else ''}", True
        if alert != self._alert:
            self._alert = alert
            self.alert.setVisible(alert is not None)
            self.alert.setText(printable(alert[0]) if alert else "")
            fill, ink = VERDICT_COLOURS["invalid" if alert and alert[1] else "settling"]
            self.alert.setStyleSheet(
                f"background: {fill}; color: {ink}; font: bold 12pt; padding: 7px; border-radius: 4px"
            )

    def _complain(self, error: str) -> None:
        self._error, self._error_until = error, time.monotonic() + _ERROR_SHOWN_S

    def _send(self, command: str, **arguments: Any) -> None:
        if self.feed.status:
            self._error_until = 0.0
            self._remote.send(self.feed.status.run, command, **arguments)

    def _reset(self) -> None:
        self._send("reset")

    def _freeze(self) -> None:
        self._send("freeze" if self.buttons["Freeze"].isChecked() else "resume")

    def _record(self) -> None:
        self._send("record", stop=not self.buttons["Record"].isChecked())

    def _save(self) -> None:
        self._send("save", seconds=60)

    def _set_band(self, channel: str, low_hz: float, high_hz: float) -> None:
        self._set({"band_hz": [low_hz, high_hz]}, channel)

    def _release_bands(self) -> None:
        self._set({"band_hz": None}, None)

    def _set(self, settings: dict[str, Any], channel: str | None) -> None:
        self._send("set", settings=settings, channel=channel)

    def _edit_probe(self) -> None:
        dialog = ProbeDialog(self, self.feed.results[self.board.selected or ""])
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.submitted.connect(self._set)
        dialog.open()

    def _next_span(self) -> None:
        names = list(SPANS_S)
        self._span = names[(names.index(self._span) + 1) % len(names)]
        self.buttons["History"].setText(f"History: {self._span}")

    def _change_theme(self) -> None:
        self._build(self.board.selected)

    def _ask_to_export(self) -> None:
        picture = self.grab()  # as it was at the click, not once a name has been typed
        dialog = QFileDialog(self, "Export picture", filter="PNG pictures (*.png)")
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix("png")
        dialog.selectFile(time.strftime("livekappa-%Y%m%d-%H%M%S.png"))
        if dialog.exec() and not picture.save(path := dialog.selectedFiles()[0], "PNG"):
            self._complain(f"Cannot write {path}")
        dialog.deleteLater()
