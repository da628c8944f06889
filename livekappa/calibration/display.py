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


def shown(result: Result, name: str) -> Shown | None:
    """One of the result's values, ready to print, if it has it."""
    if (value := result.values.get(name)) is None:
        return None
    unit, size = field_unit(result, value.unit)
    return Shown(value.value / size, value.stderr / size, unit)


def main_frequency(result: Result) -> Shown | None:
    """A trap's corner frequency or a lever's resonance frequency."""
    return shown(result, "corner_frequency") or shown(result, "resonance_frequency")


def with_error(value: float, stderr: float) -> str:
    """`value ± stderr`, both rounded to the error's second digit."""
    if not 0 < stderr < math.inf:
        return f"{value:.4g}"
    exponent = math.floor(math.log10(max(abs(value), stderr)))
    if not -4 <= exponent <= 6:
        return f"({with_error(value / 10**exponent, stderr / 10**exponent)})e{exponent}"
    decimals = 1 - math.floor(math.log10(stderr))
    return " ± ".join(f"{round(number, decimals):.{max(decimals, 0)}f}" for number in (value, stderr))


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def rows(result: Result) -> list[tuple[str, str]]:
    """The values, and how they came about, as (label, text) pairs."""
    table = []
    for name, value in result.values.items():
        text = str(shown(result, name))
        if value.stderr_total > value.stderr:
            text += f" (± {value.stderr_total / field_unit(result, value.unit)[1]:.2g} in all)"
        table.append((name.replace("_", " "), text))
    if result.method:
        factors = ", ".join(f"{name.replace('_', ' ')} {factor:.4g}" for name, factor in result.factors.items())
        table.append(("method", f"{result.method} ({factors})" if factors else result.method))
    if result.model:
        table.append(("model", result.model))
    if (band := result.fit.band_hz) and result.fit.chi2_red is not None:
        table.append(("band", f"{band[0]:.6g} to {band[1]:.6g} Hz, {len(result.fit.masked_hz)} masked"))
        table.append(("fit", f"χ²/dof {result.fit.chi2_red:.2f}, model error {result.fit.model_error:.1%}"))
    return table


def remarks(result: Result) -> list[str]:
    """The reasons for the verdict, then the notes."""
    return [reason.message for reason in result.reasons] + result.notes


def summary(result: Result) -> str:
    lines = [f"{result.channel}: {result.verdict}"]
    lines += [f"  {label:<24}{text}" for label, text in rows(result)]
    lines += [f"  - {remark}" for remark in remarks(result)]
    return "\n".join(map(printable, lines))


def summary_html(result: Result) -> str:
    cell = '<td style="text-align: left">{}</td>'.format
    table = "".join(f"<tr>{cell(html.escape(label))}{cell(html.escape(text))}</tr>" for label, text in rows(result))
    items = "".join(f"<li>{html.escape(remark)}</li>" for remark in remarks(result))
    # The classes keep MathJax away from dollar signs in a channel's name.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(result.channel)}: {result.verdict}</b>'
        f"<table>{table}</table><ul>{items}</ul></div>"
    )
