"""The real window, offscreen, against real daemons."""

import sys
from contextlib import contextmanager

import msgspec
import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QImage, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLabel, QToolBar

from livekappa import Control
from livekappa.calibration import display
from livekappa.calibration.result import Reason
from livekappa.clients import terminal
from livekappa.clients.subscriber import Subscriber
from livekappa.clients.window import app
from livekappa.clients.window.history import POINTS, SPANS_S, History
from livekappa.clients.window.positions import cloud_channels
from livekappa.clients.window.probe_dialog import ProbeDialog
from livekappa.daemon.messages import Event, Status, Update
from livekappa.daemon.service import Daemon
from tests.calibration.specimens import MARKUP, SPECIMENS, specimen
from tests.daemon.rig import PATIENCE_S, FaultySource, free_endpoint, tables, wait_until

CALM = {"interval_s": 0.25}  # fewer refits, for the processor's sake


@pytest.fixture(autouse=True)
def no_errors_in_qt(monkeypatch):
    """Qt prints what a slot or a paint event raises, and carries on."""
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: errors.append(error))
    yield
    if errors:
        raise errors[0]


@contextmanager
def opened(endpoint=None, control=None, size=(1366, 768), theme="dark"):
    app.application(is_hidden=True)
    commands = Control(control or free_endpoint(), timeout_s=PATIENCE_S)
    window = app.Window(Subscriber(endpoint or free_endpoint()), commands, theme)
    window.resize(*size)
    window.show()
    try:
        yield window
    finally:
        window.close()
        window.deleteLater()


@contextmanager
def following(**changes):
    """A window in which a daemon has good results."""
    with Daemon(tables(fit=CALM, **changes)) as daemon, opened(daemon.endpoint, daemon.control_endpoint) as window:
        until(lambda: verdicts(window) == {"good"})
        yield window


def until(condition):
    return wait_until(lambda: QApplication.processEvents() or condition())


def verdicts(window):
    return {card.verdict.text for card in window.board.cards}


def alert(window):
    return window.alert.text() if window.alert.isVisible() else ""


def feed(window, *results, events=()):
    """Shows results as a daemon would send them, and paints them."""
    for result in results:
        result.run = "run"
    status = Status(run="run", time=0, source_state="streaming", channels=[result.channel for result in results])
    window.show_update(Update({result.channel: result for result in results}, status, list(events)))
    QApplication.processEvents()
    return window.grab()


def drag(card, end, to_hz):
    """Drags an end of the band with the mouse."""
    view, surface = card.spectrum.power.vb, card.canvas.viewport()
    start, stop = (
        card.canvas.mapFromScene(view.mapViewToScene(QPointF(x, view.viewRect().center().y())))
        for x in (card.spectrum.handles[end].value(), np.log10(to_hz))
    )
    for place in (start + QPoint(0, 1), start):
        QTest.mouseMove(surface, place, delay=15)  # pyqtgraph drops moves that come faster than 100 a second
        QTest.qSleep(15)
    QTest.mousePress(surface, Qt.MouseButton.LeftButton, pos=start)
    for place in ((start + stop) / 2, stop):
        QTest.qSleep(15)
        QTest.mouseMove(surface, place)
    QTest.mouseRelease(surface, Qt.MouseButton.LeftButton, pos=stop)


def test_values_appear_and_a_dragged_band_changes_the_daemons_fit():
    with following(source={"channels": ["x", "y"]}) as window:
        card = window.board.cards[1]
        value, _, stderr, unit = card.headline.text.split()
        assert unit == "pN/nm"
        assert abs(float(value) - 0.02107) < 5 * float(stderr)  # 2π × 400 Hz × Stokes's drag
        assert "nm/V" in card.sensitivities.text and "pN/V" in card.sensitivities.text and "1%" in card.progress.text
        assert "0 samples lost" in window.state.text
        until(lambda: "r = " in window.board.sidebar.cloud_caption.text)

        with QSignalBlocker(window.findChild(QTimer, options=Qt.FindChildOption.FindDirectChildrenOnly)):
            drag(card, 1, to_hz=3000)  # a redraw could move the handle from under the pointer
        until(lambda: window.feed.results["y"].settings.band_hz and verdicts(window) == {"good"})
        results = window.feed.results
        assert results["y"].fit.band_hz[1] == pytest.approx(3000, rel=0.05)
        assert results["x"].settings.band_hz is None

        window.buttons["Automatic band"].trigger()
        until(lambda: (window.feed.results["y"].fit.band_hz or (0, 0))[1] > 5000)


def test_each_button_reaches_the_daemon(tmp_path):
    with following(record={"folder": str(tmp_path)}) as window:
        window.buttons["Freeze"].trigger()
        until(lambda: verdicts(window) == {"good, frozen"} and "Frozen" in alert(window))
        window.buttons["Freeze"].trigger()
        until(lambda: verdicts(window) == {"good"} and not alert(window))
        window.buttons["Record"].trigger()
        until(lambda: "recording to" in window.state.text)
        window.buttons["Record"].trigger()
        until(lambda: "recording to" not in window.state.text)
        window.buttons["Save last minute"].trigger()
        until(lambda: len(list(tmp_path.glob("*.tdms"))) == 2)
        first_sample = window.feed.results["x"].first_sample or 0
        window.buttons["Reset"].trigger()
        until(lambda: (window.feed.results["x"].first_sample or 0) > first_sample)
        until(lambda: "reset" in [kind for _, kind in window.feed.histories["x"].events])

        window.buttons["Probe"].trigger()
        dialog = window.findChild(ProbeDialog)
        for text, cause in (("2,1", "decimal point"), ("-2", "bead_diameter_um"), ("nan", "bead_diameter_um")):
            dialog.fields["bead_diameter_um"].setText(text)
            dialog.accept()
            assert dialog.isVisible() and cause in dialog.error.text()
        assert dialog.fields["bead_density_kg_m3"].width() > dialog.fontMetrics().horizontalAdvance("1060.125")
        dialog.fields["bead_diameter_um"].setText("1.1")
        dialog.accept()
        until(lambda: window.feed.results["x"].probe.bead_diameter_um == 1.1)


def test_it_waits_for_a_daemon_and_survives_its_restart():
    config = tables(fit=CALM, publish={"endpoint": free_endpoint(), "control": free_endpoint()})
    with opened(*config["publish"].values()) as window:
        until(lambda: "Waiting for a daemon" in alert(window))
        assert not window.buttons["Reset"].isEnabled()
        for _ in range(2):
            with Daemon(config) as daemon:
                until(lambda: verdicts(window) == {"good"} and not alert(window))
                assert window.feed.results["x"].run == daemon.run_id
            until(lambda: verdicts(window) == {"was good"} and alert(window))
        assert "restart" in [kind for _, kind in window.feed.histories["x"].events]


def test_a_silent_source_is_shown_as_stale_until_it_returns():
    source = FaultySource()
    with Daemon(tables(fit=CALM), source=source) as daemon, opened(daemon.endpoint) as window:
        until(lambda: verdicts(window) == {"good"})
        source.fault = "unplugged"
        until(lambda: verdicts(window) == {"stale"} and "reconnecting" in alert(window))
        source.fault = None
        until(lambda: verdicts(window) == {"good"} and not alert(window))


def test_a_daemon_that_goes_without_a_word_leaves_nothing_that_looks_live(monkeypatch):
    with opened() as window:
        feed(window, specimen("trap"))
        monkeypatch.setattr(terminal, "GONE_AFTER_S", 0)
        until(lambda: verdicts(window) == {"was good"} and "does not answer" in alert(window))
        assert window.board.cards[0].spectrum.power.opacity() < 1
        assert not window.buttons["Record"].isEnabled()


def test_commands_never_go_to_another_daemon_than_the_one_in_view():
    with Daemon(tables(fit=CALM)) as other, opened(control=other.control_endpoint) as window:
        feed(window, specimen("trap"))
        window.buttons["Freeze"].trigger()
        until(lambda: "--control" in alert(window))
        assert not other.status().frozen


def test_a_channel_named_like_markup_stays_text():
    with following(source={"channels": ["<i>y</i>", MARKUP]}) as window:
        card, sidebar = window.board.cards[1], window.board.sidebar
        QTest.mouseClick(card.name, Qt.MouseButton.LeftButton)
        window.show_update(Update({}, None, [Event(run="", seq=0, time=0, kind="gap", message=MARKUP)]))
        until(lambda: MARKUP in sidebar.events.label.text())
        assert (card.name.text, window.board.selected) == (MARKUP, MARKUP)
        until(lambda: "<i>y</i> (nm)" in sidebar.cloud.x_axis.label.toPlainText())
        window.buttons["Probe"].trigger()
        for label in window.findChildren(QLabel):
            assert label.textFormat() == Qt.TextFormat.PlainText or MARKUP not in label.text()
        window.findChild(ProbeDialog).reject()


@pytest.mark.parametrize(("size", "theme"), [((1024, 560), "dark"), ((1366, 768), "light"), ((1920, 1080), "dark")])
def test_every_kind_of_result_is_drawn_within_the_window(size, theme):
    results = [specimen(name, channel=name) for name in SPECIMENS]
    results[0].reasons = [Reason("a", "Something is wrong. " * 50)]
    with opened(size=size, theme=theme) as window:
        for result in results:
            window.board.select(result.channel)
            assert feed(window, *results).size().toTuple() == size
            [card] = [card for card in window.board.cards if card.channel == result.channel and card.isVisible()]
            assert card.verdict.text == result.verdict
            assert ("N/" in card.headline.text) == ("stiffness" in result.values)
            assert card.rect().contains(card.canvas.geometry()) and card.canvas.height() > 200
            assert {*map(display.label, result.values)} <= dict(window.board.sidebar.values.rows).keys()
        toolbar = window.findChild(QToolBar)
        assert all(toolbar.widgetForAction(button).isVisible() for button in window.buttons.values())
        assert window.board.sidebar.channels.topLevelItemCount() == len(results)


def test_a_resonance_is_zoomed_and_the_wheel_and_the_button_zoom_too():
    with opened() as window:
        feed(window, specimen("high Q"))
        card = window.board.cards[0]

        def span_hz():
            return np.ptp(10 ** np.array(card.spectrum.power.vb.viewRange()[0]))

        assert 200 < (zoomed_hz := span_hz()) < 1000
        place, plain = QPointF(card.canvas.width() / 2, 50), (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
        on_screen = card.canvas.viewport().mapToGlobal(place)
        wheel = QWheelEvent(place, on_screen, QPoint(), QPoint(0, 360), *plain, Qt.ScrollPhase.NoScrollPhase, False)
        QApplication.sendEvent(card.canvas.viewport(), wheel)
        assert span_hz() < 0.6 * zoomed_hz
        window.buttons["Whole spectrum"].trigger()
        until(lambda: span_hz() > 20_000)


def test_the_allan_deviation_takes_the_histograms_place_where_there_is_no_room_for_both():
    x, y = specimen("trap", channel="x"), specimen("trap", channel="y")
    x.curves.update(allan_time_s=np.geomspace(1e-5, 1, 20), allan_deviation=np.geomspace(1e-3, 1e-6, 20))
    with opened() as window:
        sidebar = window.board.sidebar

        def in_view(*results):
            feed(window, *results)
            return [plot.getViewWidget().isVisible() for plot in (sidebar.histogram, sidebar.allan)]

        assert in_view(x) == [True, True]
        assert in_view(x, y) == [True, False]
        sidebar.wants_allan.click()
        assert in_view(x, y) == [False, True]


def test_the_theme_changes_and_the_picture_is_exported(tmp_path, monkeypatch):
    monkeypatch.setattr(QFileDialog, "exec", lambda dialog: True)
    with opened() as window:
        for name, is_light in (("dark.png", False), ("light.png", True)):
            feed(window, specimen("trap"))
            monkeypatch.setattr(QFileDialog, "selectedFiles", lambda dialog, name=name: [str(tmp_path / name)])
            window.buttons["Export picture"].trigger()
            assert (QImage(tmp_path / name).pixelColor(2, 300).lightnessF() > 0.5) == is_light
            window.buttons["Light"].trigger()
        monkeypatch.setattr(QFileDialog, "selectedFiles", lambda dialog: [str(tmp_path / "nowhere" / "a.png")])
        window.buttons["Export picture"].trigger()
        until(lambda: "Cannot write" in alert(window))


def test_the_history_is_bounded_and_breaks_where_nothing_was_measured():
    history, result = History(), specimen("trap")
    for time_s in range(8000):
        history.add(time_s, msgspec.structs.replace(result, frozen=7970 <= time_s < 7980))
    assert all(history.recent(8000, span).shape[1] <= POINTS + 2 for span in SPANS_S.values())
    time_s, value, low, high = history.recent(8000, 60)
    assert time_s[np.isnan(value)].tolist() == list(range(-30, -20))
    stiffness = result.values["stiffness"]
    assert (value[-1], low[-1], high[-1]) == pytest.approx(1e3 * np.array([stiffness.value, *stiffness.ci95]))


@pytest.mark.parametrize(
    ("channels", "selected", "pair"),
    [
        (["z", "y", "x"], "z", ("x", "y")),
        (["pmX", "pmY", "aodX", "aodY"], "aodY", ("aodX", "aodY")),
        (["a", "b", "c"], "c", ("a", "b")),
        (["x"], "x", None),
    ],
)
def test_the_cloud_pairs_x_with_its_y(channels, selected, pair):
    assert cloud_channels(channels, selected) == pair
