"""The settings among a header's facts, found by the words and units of their keys in any program's spelling."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from livekappa.formats.columns import Facts
from livekappa.formats.timing import roundest_rate
from livekappa.formats.units import Unit, parse_unit, split_label, squashed
from livekappa.physics.arrays import Array


class Fact(NamedTuple):
    scope: str  # what comes before the name: "cantilever" in "cantilever.width"
    name: str  # squashed, without its unit
    number: float  # NaN if the value is text
    unit: Unit | None
    text: str

    def si(self, base: str, unitless: bool = False) -> float | None:
        """The value, if it is positive and in a unit of this kind."""
        if not 0 < self.number < math.inf:
            return None
        if self.unit is None:
            return self.number if unitless else None
        return self.number * self.unit.scale if self.unit.base == base else None


_QUANTITY = re.compile(r"([-+]?(?:\d+[.,' ]?)*\d(?:e[-+]?\d+)?|[-+]?[.,]\d+)\.?\s*(.*)", re.I | re.S)
_RATE = re.compile(
    r"\w*(sampl(e|ing)|acquisition|frame|daq)(rate|freq|frequency)|\w*(sampled|recorded|acquired)at"
    r"|samplespersec(ond)?|f?s?rate|fs|sr|fps|fsampl(e|ing)|abtast(rate|frequenz)"
)
_THOUSANDS = re.compile(r"\s*[1-9]\d{0,2},\d{3}(?![\d.,eE])")
_INTERVAL = re.compile(r"dt|delta[tx]|(wf|x|time)?increment|sampl(e|ing)(interval|period)|t(ime)?(step|interval|inc)")
_AVERAGES = re.compile(
    r"\w*(averages|avgs|navg|numavg|averag(e|ing)count|nblocks|numblocks|numberofblocks|pointsperblock)"
)
_UNIT = re.compile(r"(y|signal|vertical|time|frequency)?units?(string|label)?|niunitdescription")


def parse_facts(facts: Facts) -> list[Fact]:
    """Keys may be paths with dots. `units.KEY`, as JSON headers have it, gives the unit of `KEY`."""
    lowered = {key.lower(): value for key, value in facts.items()}
    parsed = []
    for key, value in facts.items():
        if len(key) > 200:
            continue
        path, unit = split_label(key)
        scope, _, name = (path or key).rpartition(".")
        number, stated = _quantity(value)
        unit = stated or (unit if path else None) or parse_unit(str(lowered.get(f"units.{key.lower()}", "")))
        text = value if isinstance(value, str) else ""
        if _RATE.fullmatch(squashed(name)) and unit in (None, Unit("Hz")) and _THOUSANDS.match(text):
            number *= 1000  # 78,125 Hz; in any other value such a comma is a decimal mark
        parsed.append(Fact(squashed(scope), squashed(name), number, unit, text))
    return parsed


def sample_rates(facts: Sequence[Fact]) -> list[float]:
    """Every different sample rate that is stated, lowest first. Intervals count only where there is no rate."""
    named = [fact for fact in facts if _RATE.fullmatch(fact.name)]
    rates = {rate for fact in named if (rate := fact.si("Hz", unitless=not fact.name.endswith("at")))}
    # A bare interval of 1 or more is in some other unit than seconds, or is LabVIEW's default where there is no clock.
    intervals = {fact.si("s", unitless=fact.number < 1) for fact in facts if _INTERVAL.fullmatch(fact.name)}
    # An interval may have been stored in single precision.
    rates = rates or {roundest_rate(interval, 1e-7) for interval in intervals if interval}
    return sorted(_tidy(rate) for rate in rates)


def frequency_axis(facts: Sequence[Fact], length: int) -> Array | None:
    """The frequencies of a spectrum that LabVIEW saved as a waveform: a start and a step."""
    named = {fact.name: fact for fact in facts}
    step, start = named.get("wfincrement") or named.get("deltax"), named.get("wfstartoffset") or named.get("x0")
    axis_names = [named[key].text.lower() for key in ("wfxname", "xdimension", "wfxunitstring") if key in named]
    if step is None or not {"frequency", "hz"} & set(axis_names):
        return None
    return (start.number if start else 0.0) + step.number * np.arange(length, dtype=float)


def averages(facts: Sequence[Fact]) -> float | None:
    counts = {fact.number for fact in facts if _AVERAGES.fullmatch(fact.name) and 1 <= fact.number < math.inf}
    return counts.pop() if len(counts) == 1 else None


def stated_unit(facts: Sequence[Fact], column: str, is_axis: bool) -> Unit | None:
    """A column's unit, from a fact such as "x_unit" or "units.x", or else from a general one that suits it."""
    column = squashed(column)
    own = {column + "unit", column + "units", "units" + column} if column else set()
    for fact in sorted(facts, key=lambda fact: fact.scope + fact.name not in own):
        is_own = fact.scope + fact.name in own
        unit = parse_unit(fact.text) if is_own or _UNIT.fullmatch(fact.scope + fact.name) else None
        if unit and (is_own or is_axis == (unit.base in ("s", "Hz"))):
            return unit
    return None


def is_setting(label: str) -> bool:
    """Whether a column with this label holds a setting, and no signal."""
    name = squashed(split_label(label)[0])
    patterns = (_RATE, _INTERVAL, _AVERAGES, *(rule.pattern for rule in _RULES))
    return name != "t" and any(pattern.fullmatch(name) for pattern in patterns)


def probe_settings(facts: Sequence[Fact], channel: str) -> tuple[dict[str, Any], list[str]]:
    """The probe's settings for one channel, and the names of those that the header states unclearly.

    A fact can name its channel, as in "diameterT1" or "pmX.beadDiameter", and then wins over a general one.
    """
    channel = squashed(channel)
    own: dict[str, set[Any]] = {}
    general: dict[str, set[Any]] = {}
    for fact in facts:
        for rule in _RULES:
            match = rule.pattern.match(fact.name)
            if not match or not re.search(rule.context, fact.scope + fact.name):
                continue
            suffix = fact.name[match.end() :]
            if suffix in channel and not (suffix and len(match[0]) < 4):
                is_own = suffix or (fact.scope and fact.scope in channel)
                (own if is_own else general).setdefault(rule.setting, set()).add(_tidy(rule.value(fact)))
    found = {setting: values - {None} for setting, values in (general | own).items()}
    settings = {setting: next(iter(values)) for setting, values in found.items() if len(values) == 1}
    return settings, [setting for setting, values in found.items() if len(values) > 1]


def _quantity(value: Any) -> tuple[float, Unit | None]:
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value), None
    text = unicodedata.normalize("NFKC", str(value)[:100]).replace("−", "-").replace("×10", "e").strip()
    if not isinstance(value, str) or not (match := _QUANTITY.fullmatch(text)):
        return math.nan, None
    digits = re.sub(r"[' ]", "", match[1])
    # What follows the unit is a remark: "10° + 0.0 °", "25 C (room)".
    rest = match[2].lstrip("# ")
    unit = parse_unit(rest) or parse_unit(re.split(r"[\s,;]", rest)[0])
    if rest and unit is None and not match[2].startswith("#"):
        return math.nan, None
    # The last mark is the decimal one, unless it repeats.
    marks = re.findall(r"[.,]", digits)
    grouping = len(marks) if len(marks) > 1 and len(set(marks)) == 1 else len(marks) - 1
    if grouping > 0 and not re.fullmatch(r"\d{1,3}([.,]\d{3})+([.,]\d+)?", digits):
        return math.nan, None
    return float((re.sub(r"[.,]", "", digits, count=grouping) if grouping > 0 else digits).replace(",", ".")), unit


def _tidy(value: Any) -> Any:
    """Without the stray last digits that a change of unit leaves."""
    return float(f"{value:.12g}") if isinstance(value, float) else value


def _celsius(fact: Fact) -> float | None:
    if fact.unit is None and fact.name == "t":
        return None
    # No trap or lever works at 200 °C, so a bare number above that is in kelvin.
    base = fact.unit.base if fact.unit else "K" if fact.number > 200 else "°C"
    celsius = {"°C": fact.number, "K": fact.number - 273.15, "°F": (fact.number - 32) / 1.8}.get(base, math.nan)
    return round(celsius, 9) if math.isfinite(celsius) else None


def _fluid(fact: Fact) -> str | None:
    return name if (name := squashed(fact.text)) in ("air", "water", "vacuum") else None


@dataclass(frozen=True)
class _Scaled:
    base: str
    size: float
    unitless: bool = False

    def __call__(self, fact: Fact) -> float | None:
        value = fact.si(self.base, self.unitless)
        return value / self.size if value else None


class _Rule(NamedTuple):
    setting: str
    pattern: re.Pattern[str]  # matches the start of a name; any rest must be part of the channel's name
    value: Callable[[Fact], Any]
    context: str = ""  # must occur in the key


_BEAD = "(bead|particle|sphere|microsphere)?"
_LEVER = "(cantilever|lever)?"
_PLACE = "(sample|cantilever|bath|chamber|room|ambient|fluid|water|environment|medium|measurement)?"
_RULES = [
    _Rule("temperature_c", re.compile(f"{_PLACE}temp(erature)?|t$"), _celsius, "^(?!.*(laser|cpu|camera|board))"),
    _Rule("bead_diameter_um", re.compile(f"{_BEAD}diam(eter)?"), _Scaled("m", 1e-6)),
    _Rule("bead_diameter_um", re.compile(f"{_BEAD}radius"), _Scaled("m", 0.5e-6), "^(?!.*(tip|lever))"),
    _Rule("viscosity_pa_s", re.compile(f"{_PLACE}(dynamic)?viscosity"), _Scaled("Pa s", 1.0)),
    _Rule("bead_density_kg_m3", re.compile("beaddensity"), _Scaled("kg/m3", 1.0)),
    _Rule("height_um", re.compile("beadcent(er|re)height"), _Scaled("m", 1e-6)),
    _Rule("axial", re.compile("axialcalibration"), lambda fact: fact.number == 1 or None),
    _Rule("fluid", re.compile("(measurement)?environment|fluid|medium"), _fluid),
    _Rule("sensitivity_nm_per_v", re.compile("(defl|deflection)?(sensitivity|invols)"), _Scaled("m/V", 1e-9)),
    _Rule("length_um", re.compile(f"{_LEVER}length"), _Scaled("m", 1e-6), "lever"),
    _Rule("width_um", re.compile(f"{_LEVER}width"), _Scaled("m", 1e-6), "lever"),
    _Rule("tilt_deg", re.compile(f"{_LEVER}(angle|tilt)"), _Scaled("°", 1.0), "lever"),
    _Rule("mode_factor", re.compile(f"{_LEVER}correctionfactor"), _Scaled("", 1.0, unitless=True), "lever"),
]
