"""From a file's columns and facts to samples or spectra, with a note for each decision."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from livekappa.errors import InputError
from livekappa.formats import facts
from livekappa.formats.columns import MIN_ROWS, Column, Runs, Sheet, require_few_columns
from livekappa.formats.contents import Samples, Spectra
from livekappa.formats.facts import Fact
from livekappa.formats.rates import sample_rate
from livekappa.formats.roles import Field, Selection, select
from livekappa.formats.settings import FileSettings
from livekappa.formats.timing import find_timing
from livekappa.formats.units import ARBITRARY, SIGNAL_UNITS, Unit, parse_unit, squashed
from livekappa.physics.arrays import Array
from livekappa.settings import MAX_SAMPLE_RATE_HZ

MAX_SPECTRUM_ROWS = 2**25

_SPECTRAL_NAME = re.compile(r"psd|asd|spectr|pxx|density")
_NOT_HERTZ = re.compile(r"omega|ω|angular|^log|^ln")
_FORM_NOTES = {
    "amplitude": ["The amplitude density is squared."],
    "plain": ["The values are taken as a power density; for an amplitude, give --signal-unit V/sqrt(Hz) or the like."],
}


def interpret(sheet: Sheet, wanted: Sequence[str], given: FileSettings) -> Samples | Spectra:
    if not sheet.columns:
        cause = f"it holds no column, or real array of one or two dimensions, with at least {MIN_ROWS} numbers."
        raise InputError(" ".join([cause, *sheet.notes]).rstrip("."))
    require_few_columns(len(sheet.columns))
    header = facts.parse_facts(sheet.facts)
    selection = select(sheet.columns, header, wanted)
    notes = sheet.notes + selection.notes
    if not selection.axis and (hz := facts.frequency_axis(selection.signals[0].facts, selection.length)) is not None:
        selection.axis = Field(Column("frequency", hz, "Hz"), 0)
    contents: Samples | Spectra
    if (given.content or _content(selection)) == "spectrum":
        contents = _spectra(selection, header, given, notes, drop_curves=not wanted)
    else:
        contents = _samples(selection, header, given, notes)
        contents.limits = sheet.limits and (sheet.limits[0] * contents.scales[0], sheet.limits[1] * contents.scales[0])
    contents.settings = _settings(selection, header, sheet.probe, notes)
    contents.notes = list(dict.fromkeys(notes))
    return contents


def _content(selection: Selection) -> str:
    """Whether these are samples or a spectrum: by the labels if they tell, and otherwise by the numbers."""
    axis, signals = selection.axis, selection.signals
    role = axis.role if axis else None
    if role in ("time", "frequency"):
        return "samples" if role == "time" else "spectrum"
    if any(
        (field.unit and field.unit.form != "plain") or _SPECTRAL_NAME.search(squashed(field.name)) for field in signals
    ):
        return "spectrum"
    if axis is None or role == "index" or selection.length > MAX_SPECTRUM_ROWS:
        return "samples"
    if np.ptp(axis.head) < 0.005 * len(axis.head) or any(field.head.min(initial=0) < 0 for field in signals):
        return "samples"  # no spectrum has bins of a few millihertz, or negative power
    low, median, high, top = np.nanquantile(signals[0].column.read(0, selection.length), [0.05, 0.5, 0.95, 1.0])
    # Gaussian noise that stays above zero also stays below twice its mean. A spectrum has a slope or a peak.
    if high > 6 * low or (top > 5 * median and high > 1.1 * low):
        return "spectrum"
    if top < 2.5 * median or high <= 1.1 * low:
        return "samples"
    raise InputError("its labels do not say whether it holds samples or a spectrum; give --content")


def _signal_unit(field: Field, given: FileSettings, notes: list[str]) -> Unit:
    """The user's unit, else the file's. Volts stand in for an arbitrary or missing one."""
    unit = field.unit if field.unit and field.unit.base in (*SIGNAL_UNITS, ARBITRARY) else None
    if stated := parse_unit(given.signal_unit or ""):
        is_density = unit and unit.form in ("power", "amplitude", "decibel")
        unit = stated._replace(form=unit.form) if unit and is_density and stated.form == "plain" else stated
    if unit and unit.base != ARBITRARY:
        return unit
    notes.append("The signal has no known unit, so it is taken as volts; --signal-unit gives another.")
    return Unit("V", 1.0, unit.form if unit else "plain")


def _samples(selection: Selection, header: list[Fact], given: FileSettings, notes: list[str]) -> Samples:
    axis, length = selection.axis, selection.length
    units = [_signal_unit(field, given, notes) for field in selection.signals]
    if any(unit.form != "plain" for unit in units):
        raise InputError("it is read as samples, but its unit is that of a spectrum; check --content and --signal-unit")
    stated = selection.signals[0].rates or facts.sample_rates(header)
    # Stamps that say nothing can be done without if the rate is known.
    usable = axis and (axis.is_monotonic or not (stated or given.sample_rate_hz))
    timing = find_timing(axis.column, length) if axis and usable else None
    rate, origin = sample_rate(axis, timing, stated, given, notes)
    if not 0 < rate <= MAX_SAMPLE_RATE_HZ:
        raise InputError(f"{origin} gives a sample rate of {rate:g} Hz; give --sample-rate-hz")
    notes.insert(0, f"Read as {length} samples at {rate:.9g} Hz, the rate from {origin}.")
    runs = timing.runs if timing else Runs([0], [length], [0])
    if timing and timing.uneven:
        notes.append("The time stamps jitter; the samples are taken as evenly spaced.")
    return Samples(
        channels=tuple(selection.names),
        units=tuple(unit.base for unit in units),
        sample_rate_hz=rate,
        columns=[field.column.values for field in selection.signals],
        scales=[unit.scale for unit in units],
        runs=runs,
        notes=notes,
    )


def _spectra(
    selection: Selection, header: list[Fact], given: FileSettings, notes: list[str], drop_curves: bool
) -> Spectra:
    axis, length = selection.axis, selection.length
    if axis is None or axis.role == "index":
        raise InputError("it is read as a spectrum, but has no frequency column; if it holds samples, give --content")
    is_foreign = (
        axis.unit.base == "rad/s" if axis.unit else axis.has_unknown_unit or _NOT_HERTZ.search(axis.name.lower())
    )
    if is_foreign:
        raise InputError(
            f"its axis {axis.column.label!r} is not a frequency in Hz, kHz or MHz, which leaves open what the density "
            "is per; save it in hertz"
        )
    if length > MAX_SPECTRUM_ROWS:
        raise InputError(f"a spectrum can have at most {MAX_SPECTRUM_ROWS} rows")
    if axis.unit is None:
        notes.append("The frequencies have no unit and are taken to be in hertz.")
    frequency_hz = axis.column.read(0, length) * (axis.unit.scale if axis.unit and axis.unit.base == "Hz" else 1.0)
    units = [_signal_unit(field, given, notes) for field in selection.signals]
    psd = np.array([_power(field, unit, length, notes) for field, unit in zip(selection.signals, units, strict=True)])
    if np.nanmin(frequency_hz) < -0.5 * np.nanmax(frequency_hz):
        notes.append("The spectrum is two-sided; its positive half is doubled.")
        psd *= 2
    rows = np.flatnonzero((frequency_hz >= 0) & np.isfinite(frequency_hz))
    rows = rows[np.argsort(frequency_hz[rows], kind="stable")]
    frequency_hz, psd = frequency_hz[rows], psd[:, rows]
    if len(rows) < MIN_ROWS or np.diff(frequency_hz).min() <= 0:
        raise InputError(f"the frequencies in {axis.title!r} repeat; save one spectrum a column, with more digits")

    smooth = np.array([_is_smooth(power) for power in psd])
    if drop_curves and smooth.any() and not smooth.all():
        notes.append(f"Fitted curves, not data: {', '.join(np.array(selection.names)[smooth])}.")
        kept = np.flatnonzero(~smooth)
        selection.signals, selection.names = [selection.signals[i] for i in kept], [selection.names[i] for i in kept]
        psd, units = psd[kept], [units[i] for i in kept]

    own = selection.signals[0].facts
    averages = given.averages or facts.averages(own) or facts.averages(header)
    # A header can also state the rate of some slower signal, which cannot have made this spectrum.
    possible = [rate for rate in facts.sample_rates(own + header) if rate >= 1.999 * frequency_hz[-1]]
    is_clear = len(possible) == 1 or (possible and possible[0] < 2.01 * frequency_hz[-1])
    rate = given.sample_rate_hz or (possible[0] if is_clear else None)
    details = (f", {averages:g} averages" if averages else "") + (f", sampled at {rate:.9g} Hz" if rate else "")
    notes.insert(0, f"Read as a spectrum from {frequency_hz[0]:.6g} to {frequency_hz[-1]:.6g} Hz{details}.")
    return Spectra(
        channels=tuple(selection.names),
        units=tuple(unit.base for unit in units),
        frequency_hz=frequency_hz,
        psd=psd,
        averages=averages,
        sample_rate_hz=rate,
        notes=notes,
    )


def _power(field: Field, unit: Unit, length: int, notes: list[str]) -> Array:
    """A column as a power density in SI units."""
    values, form, name = field.column.read(0, length), unit.form, squashed(field.name)
    if form == "plain" and re.search(r"asd|amplitudespectraldensity", name):
        form = "amplitude"
    is_power = re.search(r"psd|power|pxx", name)
    is_amplitude = re.search(r"ampl|magnitude|fft", name) or (field.unit and field.unit.base in SIGNAL_UNITS)
    if form == "squared" or (form == "plain" and is_amplitude and not is_power):
        raise InputError(
            f"{field.title!r} is not labelled as a density; if it is one, give its unit with --signal-unit, such as "
            "V^2/Hz or V/sqrt(Hz)"
        )
    if form == "decibel":
        values = 10 ** (np.minimum(values, 3000) / 10)
    elif np.count_nonzero(values < 0) > 0.01 * length:
        raise InputError(f"{field.title!r} has negative powers; if they are in decibels, give --signal-unit dBV^2/Hz")
    else:
        values = np.where(values < 0, np.nan, values) ** (2 if form == "amplitude" else 1)
    notes += _FORM_NOTES.get(form, [])
    return values * unit.scale**2


def _is_smooth(psd: Array) -> bool:
    """Whether a curve has no noise. Even a million averages would scatter more from bin to bin."""
    positive = psd[psd > 0]
    return len(positive) > MIN_ROWS and bool(np.median(np.abs(np.diff(np.log(positive), 4))) < 2e-3)


def _settings(selection: Selection, header: list[Fact], implied: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """The header's settings as a `probe` table, and a `channels` table for those that differ between channels."""
    channels = {}
    unclear: set[str] = set()
    for field, name in zip(selection.signals, selection.names, strict=True):
        general, conflicts = facts.probe_settings(header, name)
        channels[name] = implied | general | facts.probe_settings(field.facts, name)[0]
        unclear |= set(conflicts) - set(channels[name])
    if unclear:
        notes.append(f"The header has several values for {', '.join(sorted(unclear))}, so none is used.")
    first = channels[selection.names[0]]
    probe = {key: value for key, value in first.items() if all(own.get(key) == value for own in channels.values())}
    differing = {name: {key: own[key] for key in own if key not in probe} for name, own in channels.items()}
    return {"probe": probe, "channels": {name: own for name, own in differing.items() if own}}
