"""The written parts of a page: heading, values, error budget, and the choices and settings behind them."""

import time
from importlib.metadata import version

import msgspec

from livekappa.calibration import display
from livekappa.calibration.drawing import typeset
from livekappa.calibration.report.sheet import BLUE, INK, MARGIN, MUTED, PAGE_WIDTH, Sheet
from livekappa.calibration.result import Result
from livekappa.settings import Settings

_RIGHT = PAGE_WIDTH - MARGIN
_FULL_WIDTH = _RIGHT - MARGIN
_BADGE_WIDTH = 1.35
_BUDGETED = ("stiffness", "sensitivity")
_MOST_BANDS_LISTED = 8
_LONGEST_SETTING = 300  # letters; exclude_hz may hold a thousand bands


def write_heading(sheet: Sheet, result: Result, y: float) -> float:
    """What was measured, its main value, and the verdict with its reasons. Returns where they end."""
    width = _FULL_WIDTH - _BADGE_WIDTH - 0.2
    fill, ink = display.VERDICT_COLOURS[result.verdict]
    sheet.box(_RIGHT - _BADGE_WIDTH, y + 0.04, _BADGE_WIDTH, 0.44, fill)
    sheet.write(_RIGHT - _BADGE_WIDTH / 2, y + 0.13, result.verdict, width, 14, color=ink, weight="bold", ha="center")
    source = [result.file, f"channel {result.channel}", type(result.probe).__name__.lower()]
    y = sheet.write(MARGIN, y, "  ·  ".join(filter(None, source)), width, 9.5, color=MUTED)
    name = display.headline(result)
    title = f"{display.label(name).capitalize()} {display.shown(result, name)}" if name else "No calibration"
    y = sheet.write(MARGIN, y, typeset(title), width, 19, weight="bold") + 0.02
    for reason in result.reasons:
        end = sheet.write(MARGIN + 0.13, y, reason.message, _FULL_WIDTH - 0.13, 9)
        sheet.box(MARGIN, y + 0.01, 0.05, end - y - 0.02, fill)
        y = end + 0.03
    sheet.rule(MARGIN, y + 0.04, _FULL_WIDTH)
    return y + 0.18


def write_column(sheet: Sheet, result: Result, x: float, y: float) -> float:
    """Everything to the right of the plots. Returns where it ends."""
    column = _Column(sheet, x, y)
    column.values(result)
    column.budget(result)
    column.table("Fit", display.fit_rows(result) + _data_rows(result))
    automatic = _listed(result.settings, only_changed=True) or "all automatic"
    column.table("Settings", [("probe", _listed(result.probe, only_changed=False)), ("fit", automatic)])
    column.notes(result.notes)
    return column.y


def write_footer(sheet: Sheet, result: Result, y: float) -> None:
    parts = [f"livekappa {version('livekappa')}", f"drawn {_date(time.time())}"]
    if result.acquired_at:
        parts.append(f"acquired {_date(result.acquired_at)}")
    parts += [
        "± is one standard error; “in all” adds the inputs' stated errors",
        "grey: what pure noise gives (95% band)",
    ]
    sheet.write(MARGIN, y, "  ·  ".join(parts), _FULL_WIDTH, 7, color=MUTED)


class _Column:
    """Sections, each below the last. One with nothing to say is left out."""

    def __init__(self, sheet: Sheet, x: float, y: float) -> None:
        self._sheet, self._x, self._width = sheet, x, _RIGHT - x
        self.y = self._top = y

    def values(self, result: Result) -> None:
        if not result.values:
            return
        totals = {name: display.total_error(result, name) for name in result.values}
        total_width = 0.72 if any(totals.values()) else 0.0
        self._title("Values", "in all" if total_width else "")
        for name, total in totals.items():
            weight = "bold" if name == display.headline(result) else "normal"
            if total:
                self._sheet.write(_RIGHT, self.y, typeset(f"± {total}"), self._width, ha="right", color=MUTED)
            self._row(display.label(name), typeset(str(display.shown(result, name))), 1.3, total_width, weight)

    def budget(self, result: Result) -> None:
        """A bar for each origin of error, for the two values that go into other people's analyses."""
        values = {name: value for name in _BUDGETED if (value := result.values.get(name)) and value.stderr_total}
        if not values:
            return
        self._title("Error budget", "relative standard error")
        shares = {
            name: {origin: error / abs(value.value) for origin, error in value.budget.items() if error}
            | {"total": value.stderr_total / abs(value.value)}
            for name, value in values.items()
        }
        largest = max(own["total"] for own in shares.values())
        origins = sorted({origin: None for own in shares.values() for origin in own}, key="total".__eq__)
        places = {name: self._x + 1.3 + 1.3 * n for n, name in enumerate(shares)}
        self.y = max(self._sheet.write(x, self.y, display.label(name), 1.3, color=MUTED) for name, x in places.items())
        for origin in origins:
            for name, x in places.items():
                if share := shares[name].get(origin):
                    length = 0.65 * share / largest
                    self._sheet.box(x, self.y + 0.025, max(length, 0.01), 0.095, INK if origin == "total" else BLUE)
                    self._sheet.write(x + length + 0.05, self.y, f"{share:.2%}" if share >= 1e-4 else "< 0.01%", 1.0)
            self.y = self._sheet.write(self._x, self.y, display.label(origin), 1.2, color=MUTED)
        if origins == ["fit", "total"]:
            self._paragraph("No uncertainty was stated for the inputs, so none is included.")

    def table(self, title: str, rows: list[tuple[str, str]]) -> None:
        if rows:
            self._title(title)
        for name, text in rows:
            self._row(name, text, 0.68)

    def notes(self, notes: list[str]) -> None:
        if notes:
            self._title("Notes")
        for note in notes:
            self._paragraph(note)

    def _title(self, title: str, aside: str = "") -> None:
        self.y += 0.11 if self.y > self._top else 0
        self._sheet.write(_RIGHT, self.y + 0.025, aside, self._width, 7, ha="right", color=MUTED)
        self.y = self._sheet.write(self._x, self.y, title, self._width, 9, weight="bold")
        self._sheet.rule(self._x, self.y - 0.005, self._width)
        self.y += 0.04

    def _row(self, name: str, text: str, indent: float, spare: float = 0.0, weight: str = "normal") -> None:
        self.y = max(
            self._sheet.write(self._x, self.y, name, indent - 0.05, color=MUTED),
            self._sheet.write(self._x + indent, self.y, text, self._width - indent - spare, weight=weight),
        )

    def _paragraph(self, text: str) -> None:
        self.y = self._sheet.write(self._x, self.y + 0.02, text, self._width, 7, color=MUTED)


def _data_rows(result: Result) -> list[tuple[str, str]]:
    fit, rate_hz, rows = result.fit, result.sample_rate_hz, []
    if fit.masked_hz:
        bands = ", ".join(display.band_text(*band, between="–") for band in fit.masked_hz[:_MOST_BANDS_LISTED])
        more = len(fit.masked_hz) - _MOST_BANDS_LISTED
        rows.append(("masked", f"{bands} Hz" + (f", and {more} more" if more > 0 else "")))
    if fit.resolution_hz:
        dropped = f", {fit.dropped_segments} dropped as glitches" if fit.dropped_segments else ""
        rows.append(("spectrum", f"{fit.averages:.0f} averages, resolution {fit.resolution_hz:.4g} Hz{dropped}"))
    if rate_hz and result.first_sample is not None and result.last_sample is not None:
        start_s, end_s = (round(sample / rate_hz, 3) for sample in (result.first_sample, result.last_sample + 1))
        rows.append(("samples", f"{start_s:.10g} to {end_s:.10g} s at {rate_hz:.8g} S/s"))
    return rows


def _listed(settings: Settings, only_changed: bool) -> str:
    """Settings under the names by which they are given, so that the calibration can be repeated."""
    parts = []
    for field in msgspec.structs.fields(settings):
        value = getattr(settings, field.name)
        if value != field.default or (value and not only_changed):
            text = msgspec.json.encode(value).decode()
            parts.append(f"{field.name}={text if len(text) < _LONGEST_SETTING else text[:_LONGEST_SETTING] + '…'}")
    return ", ".join(parts)


def _date(unix_time: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(unix_time))
