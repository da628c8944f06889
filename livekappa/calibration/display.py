"""Results in words and in the field's units, for terminals, windows and reports alike."""

import html
import math
from typing import NamedTuple

from livekappa.calibration.probes import Trap
from livekappa.calibration.result import Result

# SI unit -> the unit shown, and its size in SI.
_FIELD_UNITS = {
    "m/V": ("nm/V", 1e-9),
    "N/V": ("pN/V", 1e-12),
    "m^2/s": ("µm²/s", 1e-12),
    "m^2": ("nm²", 1e-18),
    "m": ("nm", 1e-9),
    "N": ("pN", 1e-12),
    "N^2/s": ("pN²/s", 1e-24),
    "N^2": ("pN²", 1e-24),
    "m^2/Hz": ("nm²/Hz", 1e-18),
    "N^2/Hz": ("pN²/Hz", 1e-24),
    "kg/s": ("pN·s/µm", 1e-6),
    "1": ("", 1.0),
}
_OWN_UNITS = {"bead_diameter": ("µm", 1e-6), "crosstalk": ("%", 0.01)}
_SURNAMES = {"allan": "Allan", "sader": "Sader", "higgins": "Higgins"}
_HEADLINES = ("stiffness", "corner_frequency", "resonance_frequency")

# Each verdict's colour, and that of text upon it. They differ in lightness too, and never come without the word.
VERDICT_COLOURS = {
    "good": ("#3DBFA4", "#06201A"),
    "doubtful": ("#F7D154", "#2B2100"),
    "invalid": ("#BB2A1E", "#FFFFFF"),
    "settling": ("#3F6FC4", "#FFFFFF"),
}


class Shown(NamedTuple):
    """A value and its statistical error in the field's unit."""

    value: float
    stderr: float
    unit: str

    def __str__(self) -> str:
        return f"{with_error(self.value, self.stderr)} {self.unit}".rstrip()


def field_unit(result: Result, si_unit: str) -> tuple[str, float]:
    """The unit in which to show a quantity of this result, and that unit's size in SI."""
    if si_unit == "N/m" and isinstance(result.probe, Trap):
        return "pN/nm", 1e-3
    return _FIELD_UNITS.get(si_unit, (si_unit.replace("^2", "²"), 1.0))


def position_unit(result: Result) -> tuple[str, float]:
    """The unit in which to show the signal, and its size in the signal's own: nm wherever the sensitivity is known."""
    if result.signal_unit == "V" and (sensitivity := result.values.get("sensitivity")):
        return "nm", 1e-9 / sensitivity.value
    return field_unit(result, result.signal_unit)


def _unit_of(result: Result, name: str) -> tuple[str, float]:
    if name == "least_allan_deviation":
        return position_unit(result)
    return _OWN_UNITS.get(name) or field_unit(result, result.values[name].unit)


def shown(result: Result, name: str) -> Shown | None:
    """One of the result's values, ready to print, if it has it."""
    if (value := result.values.get(name)) is None:
        return None
    unit, size = _unit_of(result, name)
    return Shown(value.value / size, value.stderr / size, unit)


def main_frequency(result: Result) -> Shown | None:
    """A trap's corner frequency or a lever's resonance frequency."""
    return shown(result, "corner_frequency") or shown(result, "resonance_frequency")


def headline(result: Result) -> str | None:
    """The name of the value to show large: the stiffness, or failing that a frequency. A failed result has none."""
    if result.verdict in ("invalid", "settling"):
        return None
    return next((name for name in _HEADLINES if name in result.values), None)


def is_stale(result: Result) -> bool:
    return any(reason.code == "stale" for reason in result.reasons)


def verdict_text(result: Result, is_live: bool = True) -> str:
    """The verdict, or what has become of it."""
    if not is_live:
        return f"was {result.verdict}"
    if is_stale(result):
        return "stale"
    return f"{result.verdict}, frozen" if result.frozen else result.verdict


def label(name: str) -> str:
    """The name of a value or a factor, in words."""
    return " ".join(_SURNAMES.get(word, word) for word in name.split("_"))


def with_error(value: float, stderr: float) -> str:
    """`value ± stderr`, both rounded to the error's second digit."""
    if not (0 < stderr < math.inf and math.isfinite(value)):
        return f"{value:.4g}"
    exponent = math.floor(math.log10(max(abs(value), stderr)))
    if not -4 <= exponent <= 6:
        return f"({_rounded(value / 10**exponent, stderr / 10**exponent)})e{exponent}"
    return _rounded(value, stderr)


def _rounded(value: float, stderr: float) -> str:
    decimals = min(1 - int(f"{stderr:.1e}".partition("e")[2]), 15)
    return " ± ".join(f"{round(number, decimals):z.{max(decimals, 0)}f}" for number in (value, stderr))


def total_error(result: Result, name: str) -> str | None:
    """A value's error with that of the inputs added, in the field's unit, if they add any."""
    value = result.values[name]
    if not value.stderr_total > value.stderr:
        return None
    size = _unit_of(result, name)[1]
    return with_error(value.value / size, value.stderr_total / size).partition(" ± ")[2].replace(")", "")


def band_text(low_hz: float, high_hz: float, between: str = " to ") -> str:
    """A band's ends, each to three digits or the hertz, and to more if the band is too narrow for that."""
    finest = (high_hz - low_hz) / 10 or math.inf
    ends = ((end, math.floor(math.log10(min(end / 100 or 1, finest, 1)))) for end in (low_hz, high_hz))
    return between.join(f"{round(end, -exponent):.12g}" for end, exponent in ends)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.0f} h"


def time_to_target(result: Result) -> str:
    """How long until the target precision, in words. Empty for a failed result."""
    if headline(result) is None:
        return ""
    target = f"{100 * result.settings.target_precision:.3g}%"
    if result.seconds_to_target is None:
        return f"{target} is out of reach"
    return f"{target} in {duration(result.seconds_to_target)}" if result.seconds_to_target else f"{target} reached"


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def rows(result: Result) -> list[tuple[str, str]]:
    """The values, and how they came about, as (label, text) pairs."""
    table = []
    for name in result.values:
        total = total_error(result, name)
        table.append((label(name), f"{shown(result, name)}" + (f" (± {total} in all)" if total else "")))
    return table + fit_rows(result)


def fit_rows(result: Result) -> list[tuple[str, str]]:
    """How the values came about."""
    table = []
    if result.method:
        factors = ", ".join(f"{label(name)} {factor:.4g}" for name, factor in result.factors.items())
        table.append(("method", f"{result.method} ({factors})" if factors else result.method))
    if result.model:
        table.append(("model", result.model))
    if (band := result.fit.band_hz) and result.fit.chi2_red is not None:
        masks, misfit = len(result.fit.masked_hz), result.fit.model_error
        table.append(("band", f"{band_text(*band)} Hz" + (f", {masks} masked" if masks else "")))
        table.append(("fit", f"χ²/dof {result.fit.chi2_red:.2f}" + (f", model error {misfit:.1%}" if misfit else "")))
    return table


def remarks(result: Result) -> list[str]:
    """The reasons for the verdict, then the notes."""
    return [reason.message for reason in result.reasons] + result.notes


def summary(result: Result) -> str:
    lines = [f"{result.channel}: {result.verdict}"]
    lines += [f"  {name:<23} {text}" for name, text in rows(result)]
    lines += [f"  - {remark}" for remark in remarks(result)]
    return "\n".join(map(printable, lines))


def escaped(text: str) -> str:
    """Users' text for a place that reads HTML."""
    return html.escape(printable(text))


def summary_html(result: Result) -> str:
    """A table for Jupyter, which leaves text colours to the notebook's theme."""
    fill, ink = VERDICT_COLOURS[result.verdict]
    badge = f"background: {fill}; color: {ink}; padding: 0.15em 0.7em; border-radius: 1em; margin-left: 0.5em"
    large = label(headline(result) or "")
    cell = '<td style="text-align: left; font-weight: {}">{}</td>'.format
    table = "".join(
        "<tr>" + "".join(cell("bold" if row[0] == large else "normal", escaped(text)) for text in row) + "</tr>"
        for row in rows(result)
    )
    items = "".join(f"<li>{escaped(remark)}</li>" for remark in remarks(result))
    # The classes keep MathJax away from dollar signs in a channel's name.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">'
        f'<p><b>{escaped(result.channel)} <span style="{badge}">{result.verdict}</span></b></p>'
        f'<table style="margin-left: 0">{table}</table><ul>{items}</ul></div>'
    )
