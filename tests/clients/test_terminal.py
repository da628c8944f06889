import io

import msgspec
from rich.console import Console

from livekappa.calibration.probes import Trap
from livekappa.calibration.result import Reason, Result, Value
from livekappa.calibration.setup import FitSettings
from livekappa.clients import terminal
from livekappa.clients.terminal import Screen, show
from livekappa.daemon.messages import Event, Status, Update

STATUS = Status(run="a", time=0, source_state="streaming", sample_rate_hz=1e5, samples=10**6, lost_samples=37, gaps=2)
VALUES = {
    "stiffness": Value(4.012e-5, 5.2e-7, (0, 0), 0, "N/m"),
    "corner_frequency": Value(756.52, 9.9, (0, 0), 0, "Hz"),
}


def update(channel="x", status=STATUS, events=(), **fields):
    fields = {"verdict": "good", "values": VALUES, "run": "a"} | fields
    return Update({channel: Result(channel=channel, probe=Trap(), settings=FitSettings(), **fields)}, status, [*events])


def drawn(*updates, width=80):
    screen, console = Screen("rig"), Console(file=io.StringIO(), width=width)
    for each in updates:
        screen.apply(each)
    console.print(screen)
    return console.file.getvalue()


def test_it_shows_stiffness_frequency_verdict_and_losses():
    text = drawn(update(), update("y", verdict="invalid", values={}, reasons=[Reason("no_bead", "Trap a bead.")]))
    assert all(words in text for words in ("0.04012 ± 0.00052 pN/nm", "756.5 ± 9.9 Hz", "good", "37 samples lost"))
    assert "y: Trap a bead." in text


def test_a_wide_terminal_shows_more_and_a_narrow_one_cuts_no_number():
    assert "1% in 4 s" in drawn(update(seconds_to_target=4), width=120)
    assert "1% in 4 s" not in drawn(update(seconds_to_target=4))
    assert "…" not in drawn(update("a_very_long_name_" * 4), width=40)


def test_a_stiffness_by_another_method_is_shown_for_comparison():
    values = VALUES | {"passive_stiffness": Value(4.8e-5, 1e-6, (0, 0), 0, "N/m")}
    assert "x: passive stiffness 0.0480 ± 0.0010 pN/nm" in drawn(update(values=values))


def test_a_stale_result_says_so():
    assert "  stale" in drawn(update(verdict="doubtful", reasons=[Reason("stale", "No samples.")]))


def test_a_daemon_that_has_gone_or_restarted_leaves_nothing_that_looks_fresh(monkeypatch):
    assert "waiting for a daemon" in drawn()
    assert "pN/nm" not in drawn(update(), Update({}, msgspec.structs.replace(STATUS, run="b"), []))
    assert "was good" in drawn(update(status=msgspec.structs.replace(STATUS, source_state="ended")))
    monkeypatch.setattr(terminal, "GONE_AFTER_S", 0)
    assert all(words in drawn(update()) for words in ("does not answer", "was good"))


def test_text_from_outside_stays_text(capsys):
    name = "[red]\x1b[2J:dog:"
    hostile = update(name, events=[Event(run="a", seq=1, time=0, kind="gap", message=name, channel=name)])
    show(name, [hostile])
    for text in (drawn(hostile), capsys.readouterr().out):
        assert "\x1b" not in text
        assert text.count(r"[red]\x1b[2J:dog:") >= 3
