"""Starting Qt, and running the window until it is closed or its picture has been taken."""

import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QMessageLogContext, Qt, QTimer, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from livekappa.clients.window.feed import Feed
from livekappa.clients.window.main import Window
from livekappa.errors import InputError

NO_DISPLAY = (
    "cannot open a window: there is no display, or Qt lacks a system library (on Debian, install libxcb-cursor0 and "
    "the others in docs/window.md). Without a display, use `livekappa watch` or `livekappa view --screenshot PNG`"
)

_USUAL_SIZE = 1366, 768
_FONT_PIXELS = 13
_DAEMON_PATIENCE_S, _RESULT_PATIENCE_S, _SETTLING_PATIENCE_S = 10.0, 60.0, 10.0


def application(is_hidden: bool = False) -> QApplication:
    """The one application. A hidden window does without a display on Linux; elsewhere it would have no fonts."""
    if isinstance(existing := QApplication.instance(), QApplication):
        return existing
    if is_hidden and sys.platform == "linux":
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    qInstallMessageHandler(_exit_if_fatal)
    app = QApplication(["livekappa"])
    qInstallMessageHandler(None)
    app.setStyle("Fusion")  # the only style that follows a palette on every system
    font = app.font()
    font.setPointSizeF(_FONT_PIXELS * 72 / app.primaryScreen().logicalDotsPerInch())
    app.setFont(font)
    return app


def run(window: Window, size: tuple[int, int] | None, should_stop: Callable[[], bool]) -> None:
    """Shows the window until it is closed. Without a size, it fills a small screen."""
    room = window.screen().availableSize()
    window.resize(*(size or _USUAL_SIZE))
    if size is None and (room.width() <= _USUAL_SIZE[0] or room.height() <= _USUAL_SIZE[1] + 40):
        window.resize(room.boundedTo(window.size()))
        window.showMaximized()
    else:
        window.show()
    watch = QTimer(window, interval=100)
    watch.timeout.connect(lambda: should_stop() and QApplication.exit())
    watch.start()
    QApplication.exec()


def take_screenshot(window: Window, size: tuple[int, int] | None, path: Path) -> None:
    """Waits until every channel has settled, or has had its chance to."""
    window.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    window.resize(*(size or _USUAL_SIZE))
    window.show()
    feed, started_at, drawn_at = window.feed, time.monotonic(), math.inf
    while not _has_settled(feed) and time.monotonic() < drawn_at + _SETTLING_PATIENCE_S:
        pause(0.05)
        if feed.results:
            drawn_at = min(drawn_at, time.monotonic())
        elif time.monotonic() > started_at + (_RESULT_PATIENCE_S if feed.is_live else _DAEMON_PATIENCE_S):
            raise InputError(f"no result from {feed.title}: {feed.state() if feed.status else 'is a daemon running?'}")
    pause(0.6)  # for the layout, and the lists that are drawn less often
    if not window.export(path):
        raise InputError(f"cannot write {path}")


def pause(seconds: float) -> None:
    """Lets the window run for a while."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        QApplication.processEvents()
        time.sleep(0.005)


def _has_settled(feed: Feed) -> bool:
    results = [feed.results.get(channel) for channel in feed.channels]
    return bool(feed.status and results) and all(result and result.verdict != "settling" for result in results)


def _exit_if_fatal(kind: QtMsgType, context: QMessageLogContext, message: str) -> None:
    """With no display Qt raises nothing: it prints a page of advice for developers, and aborts the process."""
    if kind == QtMsgType.QtFatalMsg:
        print(f"livekappa: {NO_DISPLAY}", file=sys.stderr, flush=True)
        os._exit(2)
