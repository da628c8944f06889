"""Which columns are signals, which is their axis, and which are neither."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from livekappa.errors import InputError, unknown
from livekappa.formats import facts
from livekappa.formats.columns import Column, is_monotonic
from livekappa.formats.facts import Fact
from livekappa.formats.units import ARBITRARY, SIGNAL_UNITS, Unit, parse_unit, split_label, squashed
from livekappa.physics.arrays import Array
from livekappa.settings import MAX_CHANNELS

# "axis" rises steadily, but its label does not say what it is.
Role = Literal["time", "frequency", "index", "axis", "signal", "fit", "other"]
_AXES: tuple[Role, ...] = ("frequency", "time", "axis", "index")

_HEAD_ROWS = 2**16
_NAMES: dict[Role, re.Pattern[str]] = {
    "time": re.compile(
        r"(t|ts|(elapsed|relative|rel|abs|date|unix|sample)?times?(stamps?|axis)?|zeit|temps|tiempo)\d*"
    ),
    "frequency": re.compile(r"(f|ff|freqs?|frequenc(y|ies)(axis)?|frequenz|fr[eé]quence|frecuencia)\d*"),
    "index": re.compile(r"i|n|no|id|idx|index|sequence|unnamed0|(row|sample|frame|point)s?(no|nr|number|index|id)?"),
}
_FIT = re.compile(r"fit(?!er)|model|theor|residu|lorentz")
_NOT_SIGNAL = re.compile(r"phase|coherence|uncertaint|st(dev|ddev|derr|d$)|^((psd|[xy])?err|errors?|sigma|comments?)$")


@dataclass(eq=False)
class Field:
    """A column, with what its label and its first rows say."""

    column: Column
    number: int  # its place in the file, from 1
    header: Sequence[Fact] = ()

    def __post_init__(self) -> None:
        self.facts = facts.parse_facts(self.column.facts)
        self.name, self._labelled_unit = split_label(self.column.label)
        self.rates = facts.sample_rates(self.facts)
        self.length = len(self.column.values)
        if re.search(r"(^|_)[sS]$", self.column.label) and not axis_named(self.name) and not self.is_monotonic:
            self.name, self._labelled_unit = self.column.label, None  # a sum or a polarisation, not seconds

    @cached_property
    def unit(self) -> Unit | None:
        labelled = parse_unit(self.column.unit) or self._labelled_unit
        return labelled or facts.stated_unit([*self.facts, *self.header], self.name, self.is_monotonic)

    @property
    def has_unknown_unit(self) -> bool:
        return not self.unit and bool(self.column.unit.strip("-()[] ") or re.search(r"[(\[].*[^\W\d]", self.name))

    @cached_property
    def counts_rows(self) -> bool:
        return self.role == "axis" and bool((np.diff(self.head) == 1).all())

    @cached_property
    def head(self) -> Array:
        values = self.column.read(0, min(self.length, _HEAD_ROWS))
        return values[np.isfinite(values)]

    @cached_property
    def is_monotonic(self) -> bool:
        return is_monotonic(self.head)

    @cached_property
    def role(self) -> Role:
        name, base = squashed(self.name), self.unit.base if self.unit else None
        if _FIT.search(name):
            return "fit"
        if _NOT_SIGNAL.search(name) or facts.is_setting(self.column.label):
            return "other"
        named = axis_named(self.name)
        if base in SIGNAL_UNITS:
            return "signal"
        if not self.is_monotonic:
            if named == "frequency" and base in (None, "Hz") and np.count_nonzero(np.diff(self.head) < 0) == 1:
                return "frequency"  # in the order of an FFT
            if named == "time" and (len(name) > 2 or base == "s"):
                return "time"
            return "signal" if base in (None, ARBITRARY) else "other"
        if base in ("s", "Hz", "rad/s"):
            return "time" if base == "s" else "frequency"
        if re.search(r"(?i)[(\[](frame|sample)s?[)\]]", self.name):
            return "index"
        # A fitted curve can fall steadily too, but an axis comes before its signals or has a name.
        return named or ("axis" if self.head[-1] > self.head[0] or self.number == 1 else "other")

    @property
    def title(self) -> str:
        return self.name or self.column.label or f"column {self.number}"


@dataclass
class Selection:
    signals: list[Field]
    names: list[str]
    axis: Field | None
    notes: list[str]

    @property
    def length(self) -> int:
        return min(field.length for field in [*self.signals, self.axis or self.signals[0]])


def axis_named(label: str) -> Role | None:
    """The kind of axis that goes by this name."""
    name = squashed(split_label(label)[0])
    return next((role for role, pattern in _NAMES.items() if pattern.fullmatch(name)), None)


def select(columns: Sequence[Column], header: Sequence[Fact], wanted: Sequence[str]) -> Selection:
    """The signals to calibrate: those in `wanted`, or else all that were sampled like the longest."""
    fields = [Field(column, number, header) for number, column in enumerate(columns, 1)]
    names = _unique_names(fields)
    if wanted and not any(field.name for field in fields if field.role == "signal") and not _are_numbers(wanted):
        return _name_signals(fields, wanted)
    chosen = list(dict.fromkeys(_find(name, names) for name in wanted))
    candidates = chosen or [field for field in fields if field.role == "signal" and not field.column.optional]
    if not candidates:
        raise InputError(f"none of its columns ({_listed(names)}) looks like a signal; name one with --column")
    axes = [field for field in fields if field.role in _AXES and field not in chosen]
    leader = max(candidates, key=lambda field: field.length)
    signals = [field for field in candidates if _sampled_alike(field, leader, axes)]
    if chosen and len(signals) < len(chosen):
        raise InputError("the chosen columns differ in length, rate or axis; analyze them one at a time")
    if len(signals) > MAX_CHANNELS:
        raise InputError(f"it has {len(signals)} signals; choose at most {MAX_CHANNELS} with --column")
    axis = _axis_of(leader, axes)
    notes = []
    unused = [] if chosen else [field for field in fields if field not in (*signals, *axes)]
    for reason, is_fit in (("Fitted curves, not data", True), ("Passed over, unless named with --column", False)):
        if passed := {field: names[field] for field in unused if (field.role == "fit") == is_fit}:
            notes.append(f"{reason}: {_listed(passed)}.")
    if len(signals) == 1 and not signals[0].name and sum(field.role == "signal" for field in fields) == 1:
        return Selection(signals, ["signal"], axis, notes)
    return Selection(signals, [names[field] for field in signals], axis, notes)


def _name_signals(fields: list[Field], names: Sequence[str]) -> Selection:
    """A file without names takes the user's, one for each signal."""
    selection = select([field.column for field in fields], fields[0].header, ())
    if len(set(names)) != len(names) or len(names) != len(selection.signals):
        raise InputError(
            f"its columns have no names, and it has {len(selection.signals)} signal(s), but the names given are "
            f"{', '.join(names)}; give one name for each, or choose columns by number"
        )
    selection.names = list(names)
    return selection


def _are_numbers(names: Sequence[str]) -> bool:
    return all(re.fullmatch(r"(column )?\d+", name.lower()) for name in names)


def _unique_names(fields: list[Field]) -> dict[Field, str]:
    """Each column's name, with its group or its number where another has the same."""
    names = {field: field.name or f"column {field.number}" for field in fields}
    counts = Counter(names.values())
    for field, name in names.items():
        if counts[name] > 1 and field.column.group:
            names[field] = f"{field.column.group}/{name}"
    counts = Counter(names.values())
    return {field: name if counts[name] == 1 else f"{name} {field.number}" for field, name in names.items()}


def _find(wanted: str, names: dict[Field, str]) -> Field:
    spellings = {
        field: (name, field.column.label, f"{field.column.group}/{field.column.label}", field.name)
        for field, name in names.items()
    }
    exact = [field for field, options in spellings.items() if wanted in options]
    loose = [field for field, options in spellings.items() if squashed(wanted) in filter(None, map(squashed, options))]
    matches = (
        exact or loose or [field for field in names if wanted.lower().removeprefix("column ") == str(field.number)]
    )
    if len(matches) > 1:
        raise InputError(f"column {wanted!r} could be any of {_listed({field: names[field] for field in matches})}")
    if not matches:
        raise unknown("column", wanted, list(names.values())[:MAX_CHANNELS])
    return matches[0]


def _listed(names: dict[Field, str], most: int = 8) -> str:
    shown = ", ".join(list(names.values())[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def _similar_length(field: Field, other: Field) -> bool:
    """Channels of one recording can end a block apart."""
    return min(field.length, other.length) >= 0.9 * max(field.length, other.length)


def _axis_of(signal: Field, axes: list[Field]) -> Field | None:
    """The best-labelled axis of the signal's length: in its own group if possible, and the nearest to its left."""
    return min(
        (axis for axis in axes if _similar_length(axis, signal) and not _foreign(axis, signal)),
        key=lambda axis: (
            axis.column.group != signal.column.group,
            axis.length != signal.length,
            axis.counts_rows,
            _AXES.index(axis.role),
            axis.number > signal.number,
            abs(signal.number - axis.number) if axis.role != "axis" else axis.number,
        ),
        default=None,
    )


def _foreign(axis: Field, signal: Field) -> bool:
    """A ramp that follows the signals, such as a stage's position, is no axis unless its label says so."""
    is_named = squashed(axis.name) in ("x", "xvalue", squashed(signal.name) + "x")
    return axis.role == "axis" and axis.number > signal.number and not is_named


def _sampled_alike(field: Field, leader: Field, axes: list[Field]) -> bool:
    if not _similar_length(field, leader) or field.rates != leader.rates:
        return False
    axis, leading = _axis_of(field, axes), _axis_of(leader, axes)
    if axis is None or leading is None or axis is leading:
        return axis is leading
    rows = min(len(axis.head), len(leading.head))
    return axis.unit == leading.unit and np.array_equal(axis.head[:rows], leading.head[:rows])


def find_names(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """The names that the user means, among those of a file whose every column is a signal."""
    fields = {Field(Column(name, ()), number): name for number, name in enumerate(names, 1)}
    return list(dict.fromkeys(fields[_find(name, fields)] for name in wanted))
