"""The terminal view: a table that updates in place, or plain lines where the output is not a terminal."""

import math
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from livekappa.calibration.display import label, main_frequency, printable, shown, time_to_target, verdict_text
from livekappa.calibration.result import Result
from livekappa.daemon.messages import STATUS_INTERVAL_S, Event, Status, Update

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderableType
    from rich.text import Text

GONE_AFTER_S = 6 * STATUS_INTERVAL_S

_EVENTS_SHOWN = 5
_REMARKS_SHOWN = 6
_LINES_EVERY_S = 1.0
_WIDE = 118  # columns that hold the force sensitivity and the precision too
_VERDICT_STYLES = {"good": "bold green", "doubtful": "bold yellow", "invalid": "bold red", "settling": "cyan"}


class Screen:
    """What is known of one daemon. All text from outside is shown literally: none is markup or an escape code."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.status: Status | None = None
        self.results: dict[str, Result] = {}
        self._events: deque[Event] = deque(maxlen=_EVENTS_SHOWN)
        self._heard_at = -math.inf

    @property
    def is_live(self) -> bool:
        return self._is_answering and self.status is not None and self.status.source_state != "ended"

    @property
    def _is_answering(self) -> bool:
        return time.monotonic() - self._heard_at < GONE_AFTER_S

    def apply(self, update: Update) -> None:
        self.results |= update.results
        self._events += update.events
        if update.status:
            self.status, self._heard_at = update.status, time.monotonic()
            self.results = {name: result for name, result in self.results.items() if result.run == update.status.run}

    def state(self) -> str:
        """The source's state and counts, in one line."""
        if (status := self.status) is None:
            return "waiting for a daemon"
        if not self._is_answering and status.source_state != "ended":
            return "the daemon does not answer"
        parts = [f"{status.source_state}: {status.message}" if status.message else status.source_state]
        if rate_hz := status.sample_rate_hz:
            parts.append(f"{status.samples / rate_hz:.0f} s at {rate_hz:.7g} S/s")
            parts.append(f"{status.lost_samples} samples lost" + (f", gaps: {status.gaps}" if status.gaps else ""))
        if status.frozen:
            parts.append("FROZEN")
        if status.recording:
            parts.append(f"recording to {status.recording}")
        return printable(" | ".join(parts))

    def __rich_console__(self, console: "Console", options: "ConsoleOptions") -> "list[RenderableType]":
        status = self.status
        is_well = self.is_live and status is not None and status.source_state == "streaming" and not status.message
        lines: list[RenderableType] = [_text(self.title, "bold"), _text(self.state(), "" if is_well else "yellow")]
        if status and status.recording_error:
            lines.append(_text(status.recording_error, "bold red"))
        if self.results:
            table = self._table(is_wide=options.max_width >= _WIDE)
            lines += ["", table, "", *(_text(remark) for remark in self._remarks()[:_REMARKS_SHOWN])]
        return [*lines, *(_text(event_line(event), "dim") for event in self._events)]

    def _table(self, is_wide: bool) -> "RenderableType":
        from rich.table import Column, Table

        names = {"corner" if "corner_frequency" in result.values else "resonance" for result in self._with_frequency()}
        frequency = " or ".join(sorted(names)) or "frequency"
        titles = ["channel", "stiffness", frequency, "sensitivity", *["force sensitivity", "precision"] * is_wide]
        # Folded, since a number that is cut short is another number.
        table = Table(*(Column(title, overflow="fold") for title in (*titles, "verdict")), box=None, pad_edge=False)
        for result in self.results.values():
            more = (shown(result, "force_sensitivity"), time_to_target(result)) if is_wide else ()
            values = (_text(str(value or "–"), "" if self.is_live else "dim") for value in _values(result) + more)
            style = _VERDICT_STYLES[result.verdict] if self.is_live else "dim"
            table.add_row(_text(result.channel), *values, _text(verdict_text(result, self.is_live), style))
        return table

    def _with_frequency(self) -> Iterator[Result]:
        return (result for result in self.results.values() if main_frequency(result))

    def _remarks(self) -> list[str]:
        """Each reason once, with its channels; why a good result has no stiffness; and cross-checks."""
        channels: dict[str, list[str]] = {}
        for result in self.results.values():
            notes = [] if "stiffness" in result.values or result.verdict != "good" else result.notes
            for message in [reason.message for reason in result.reasons] + notes:
                channels.setdefault(message, []).append(result.channel)
        remarks = [f"{', '.join(names)}: {message}" for message, names in channels.items()]
        for result in self.results.values():
            if others := [f"{label(name)} {shown(result, name)}" for name in result.values if "_stiffness" in name]:
                remarks.append(f"{result.channel}: {', '.join(others)}")
        return remarks


def show(title: str, updates: Iterable[Update], *, log_results: bool = True) -> None:
    """Follow `updates` until they end. Output that is not a terminal gets events, and results if `log_results`."""
    screen = Screen(title)
    if not sys.stdout.isatty():
        _log(screen, updates, log_results)
        return
    from rich.live import Live

    with Live(screen, auto_refresh=False) as live:
        for update in updates:
            screen.apply(update)
            live.refresh()


def event_line(event: Event) -> str:
    where = f" on {event.channel}" if event.channel else ""
    return f"{time.strftime('%H:%M:%S', time.localtime(event.time))} {event.kind}{where}: {event.message}"


def result_line(result: Result) -> str:
    parts = [verdict_text(result), *(str(value) for value in _values(result) if value)]
    return f"{result.channel}: {' | '.join(parts + [reason.message for reason in result.reasons[:1]])}"


def _log(screen: Screen, updates: Iterable[Update], log_results: bool) -> None:
    _print(screen.title)
    due_at, printed, state = 0.0, dict[str, Result](), None
    for update in updates:
        screen.apply(update)
        for event in update.events:
            if event.kind != "failure":  # the state says why a run ended
                _print(event_line(event), is_error=event.kind == "error")
        if state != (state := (screen.is_live, screen.status and screen.status.source_state)):
            _print(screen.state())
        if log_results and time.monotonic() >= due_at:
            for result in screen.results.values():
                if result is not printed.get(result.channel):
                    _print(result_line(result))
                    due_at = time.monotonic() + _LINES_EVERY_S
            printed = dict(screen.results)


def _values(result: Result) -> tuple[object, ...]:
    return shown(result, "stiffness"), main_frequency(result), shown(result, "sensitivity")


def _text(text: str, style: str = "") -> "Text":
    from rich.text import Text

    return Text(printable(text), style)


def _print(line: str, is_error: bool = False) -> None:
    print(printable(line), file=sys.stderr if is_error else sys.stdout, flush=True)
