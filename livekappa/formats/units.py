"""Units as headers spell them, in any letter case: `x (mV)`, `psd_nm2_per_hz`, `fm/sqrt(Hz)`, `25 °C`."""

import re
import unicodedata
from typing import Literal, NamedTuple

SIGNAL_UNITS = ("V", "m", "N")
ARBITRARY = "arbitrary"

Form = Literal["plain", "squared", "power", "amplitude", "decibel"]


class Unit(NamedTuple):
    """`scale` is the size of the base unit in SI, whatever the form: 1e-9 for nm, nm²/Hz and nm/√Hz alike."""

    base: str
    scale: float = 1.0
    form: Form = "plain"


_PREFIXES = {"": 1.0, "k": 1e3, "c": 1e-2, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
_PREFIX_WORDS = {"": 1.0, "kilo": 1e3, "milli": 1e-3, "micro": 1e-6, "nano": 1e-9, "pico": 1e-12}


def _prefixed(base: str, prefixes: str, *symbols: str) -> dict[str, Unit]:
    return {prefix + symbol: Unit(base, _PREFIXES[prefix]) for prefix in ("", *prefixes) for symbol in symbols}


def _spelled(base: str, *words: str) -> dict[str, Unit]:
    forms = [word + plural for word in words for plural in ("", "s")]
    return {prefix + form: Unit(base, scale) for prefix, scale in _PREFIX_WORDS.items() for form in forms}


_RATES = ("hz", "s/s", "sa/s", "sps", "samples/s", "samples/sec", "samples/second")
_UNITS = {
    **_prefixed("V", "munp", "v", "vrms"),
    **_prefixed("m", "cmunpf", "m"),
    **_prefixed("N", "munpf", "n"),
    **_prefixed("s", "munp", "s", "sec", "secs"),
    **_prefixed("Hz", "k", *_RATES),
    **_prefixed("Pa s", "mu", "pas"),
    **_spelled("V", "volt"),
    **_spelled("m", "meter", "metre"),
    **_spelled("N", "newton"),
    **_spelled("s", "second"),
    **_spelled("Hz", "hertz"),
    **{"m" + rate: Unit("Hz", 1e6) for rate in _RATES},  # no thermal spectrum is in millihertz
    **{f"{length}/v": Unit("m/V", unit.scale) for length, unit in _prefixed("m", "un", "m").items()},
    **dict.fromkeys(("1/s", "1/sec", "s-1", "fps"), Unit("Hz")),
    **{"millis": Unit("s", 1e-3), "micros": Unit("s", 1e-6)},  # Arduino's clocks
    **dict.fromkeys(("micron", "microns"), Unit("m", 1e-6)),
    **dict.fromkeys(("å", "angstrom"), Unit("m", 1e-10)),
    **dict.fromkeys(("min", "minutes"), Unit("s", 60.0)),
    **dict.fromkeys(("h", "hr", "hours"), Unit("s", 3600.0)),
    **dict.fromkeys(("c", "°c", "degc", "celsius"), Unit("°C")),
    **dict.fromkeys(("k", "°k", "kelvin"), Unit("K")),
    **dict.fromkeys(("°f", "degf"), Unit("°F")),
    **dict.fromkeys(("°", "deg", "degree", "degrees"), Unit("°")),
    **dict.fromkeys(("cp", "centipoise"), Unit("Pa s", 1e-3)),
    **dict.fromkeys(("pns/nm2", "pn/nm2s"), Unit("Pa s", 1e6)),
    **dict.fromkeys(
        ("au", "arb", "arbu", "arbunits", "counts", "adc", "lsb", "px", "pixel", "pixels"), Unit(ARBITRARY)
    ),
    "kg/m3": Unit("kg/m3"),
    "g/cm3": Unit("kg/m3", 1e3),
    "rad/s": Unit("rad/s"),
}
_FORMS: dict[Form, re.Pattern[str]] = {
    "decibel": re.compile(r"db(?:re1?)?([a-z]*?)2?(?:/?(?:sqrt|rt|√)?hz)?"),
    "amplitude": re.compile(r"([a-zå]+?)(?:/?(?:sqrt|rt|root|√)hz|/hz(?:1/2|05|5)|hz-(?:1/2|05))"),
    "power": re.compile(r"([a-zå]+?)(?:2(?:rms)?(?:/?hz|hz-1)|/hz)"),
    "squared": re.compile(r"([a-z]+?)2(?:rms)?"),
}
# As the end of a name these are more often letters than units: "Channel C", "trap_k", "x_min".
_NEED_BRACKETS = {"c", "h", "hr", "k", "n", "min", "cp", "adc", "px"}


def parse_unit(text: str) -> Unit | None:
    """The unit that `text` spells, if it is one."""
    spelling = unicodedata.normalize("NFKC", text).lower().replace("μ", "u").replace("−", "-").replace("⁄", "/")
    spelling = re.sub(r"\\mu|\\(?:math)?rm|\\", lambda match: "u" * (match[0] == r"\mu"), spelling)
    spelling = re.sub(r"[\s_^*·⋅.$'\"()\[\]{}]", "", re.sub(r"[\s_]per[\s_]", "/", spelling))
    if spelling in _UNITS:
        return _UNITS[spelling]
    for form, pattern in _FORMS.items():
        # Without a raised exponent, "V2" is a name.
        if (match := pattern.fullmatch(spelling)) and (form != "squared" or re.search(r"[\^*²]", text)):
            if form == "decibel" and spelling in ("db", "db/hz", "dbm", "dbm/hz"):  # dBm refers to a milliwatt
                return Unit(ARBITRARY, 1.0, form)
            if form == "decibel" and "hz" not in spelling:
                form = "squared"  # dBV is a level in each bin, and no density
            unit = _UNITS.get(match[1])
            if unit and unit.base in (*SIGNAL_UNITS, ARBITRARY):
                return unit._replace(form=form)
            if form != "squared" and "/" in spelling:
                return Unit(ARBITRARY, 1.0, form)
    return None


def split_label(label: str) -> tuple[str, Unit | None]:
    """A label's name and its unit. A label that is only a unit has no name."""
    label = re.sub(r"(?i)[\s_-]+plot[\s_]?\d+$", "", label.strip())  # added by LabVIEW's graphs
    if len(label) > 200:
        return label, None
    whole = None if label.lower() in (*_NEED_BRACKETS, "m", "pm") else parse_unit(label)
    splits = [("", whole)] if whole else []
    inner = re.fullmatch(r"(.*?)(?<!(?i:sqrt))[(\[](.+)[)\]](\W.*\w)", label)
    if inner and (unit := parse_unit(inner[2])):
        splits.append((f"{inner[1].strip()} {inner[3].strip()}".strip(), unit))
    for mark in re.finditer(
        r"(?i:\s+in\s+)|[\s_,./]*[(\[{]|[\s_,./]+|(?<=[a-z])(?=Hz$)|(?i:(?<=time)|(?<=freq))", label
    ):
        name, spelling = label[: mark.start()], label[mark.end() :]
        bracketed = mark[0].endswith(("(", "[", "{", "/ "))
        is_whole = name and not re.search(r"[(\[][^)\]]*$", name)  # "f (1/min)" is not in minutes
        if is_whole and (bracketed or spelling.lower() not in _NEED_BRACKETS) and (unit := parse_unit(spelling)):
            splits.append((name, unit))
    if not splits or splits[0][1].form == "plain":
        return splits[0] if splits else (label, None)
    # All of "psd_V/sqrt(Hz)" spells a density too, of an unknown base.
    densities = [split for split in splits if split[1].form != "plain"]
    return next((split for split in densities if split[1].base != ARBITRARY), densities[-1])


def squashed(name: str) -> str:
    """A name without case, spaces or punctuation, for comparing."""
    return re.sub(r"[\W_]", "", name.lower())
