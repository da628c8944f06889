"""A file's sample rate: from the user, its time stamps or its header, and never assumed."""

from livekappa.errors import InputError
from livekappa.formats.roles import Field
from livekappa.formats.settings import FileSettings
from livekappa.formats.timing import Timing, roundest_rate
from livekappa.formats.units import parse_unit

# Stamps without a unit are seconds above this rate. Below it they could as well be a faster recording's milliseconds.
_SURELY_SECONDS_HZ = 500.0
_UNIX_TIMES_S = (1e9, 4e9)
_UNITS_S = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
_SAME_RATE = 1e-3  # rates this close are not worth a note, and no rate is rounded by more


class NoSampleRate(InputError):
    """Nothing in the file gives the sample rate."""


def sample_rate(
    axis: Field | None, timing: Timing | None, stated: list[float], given: FileSettings, notes: list[str]
) -> tuple[float, str]:
    """The rate, and where it comes from. `stated` are the header's rates."""
    origin = "the header"
    if axis and timing and axis.role != "index":
        unit = parse_unit(given.time_unit or "") or axis.unit
        unit_s = unit.scale if unit and unit.base == "s" else None
        if not (unit_s or stated or given.sample_rate_hz):
            unit_s = _evident_unit_s(axis, timing, notes)
        if unit_s:
            stated, origin = [_stamped_rate(timing, unit_s, stated, notes)], f"the stamps in {axis.title!r}"
    if given.sample_rate_hz:
        if len(stated) == 1 and abs(stated[0] / given.sample_rate_hz - 1) > _SAME_RATE:
            notes.append(f"The sample rate given overrides {stated[0]:.9g} Hz from {origin}.")
        return given.sample_rate_hz, "the settings"
    if len(stated) > 1:
        rates = " and ".join(f"{rate:g}" for rate in stated)
        raise InputError(f"it states sample rates of {rates} Hz; give --sample-rate-hz")
    if not stated:
        raise NoSampleRate("it has no time column, and states no exact sample rate; give --sample-rate-hz")
    return stated[0], origin


def _stamped_rate(timing: Timing, unit_s: float, stated: list[float], notes: list[str]) -> float:
    """The header has the exact figure if it agrees. Where it does not, it is usually a rounded or a nominal one."""
    rate = roundest_rate(timing.interval * unit_s, min(timing.tolerance, _SAME_RATE))
    for other in stated:
        if abs(other / rate - 1) <= max(timing.tolerance, 1e-6):
            return other
    if stated and all(abs(other / rate - 1) > _SAME_RATE for other in stated):
        notes.append(f"The header's sample rate of {stated[0]:.9g} Hz disagrees with the time stamps.")
    return rate


def _evident_unit_s(axis: Field, timing: Timing, notes: list[str]) -> float:
    """The unit of stamps that have none, if only one makes sense."""
    start, interval = axis.head[0], timing.interval
    could_be_days = 2e4 < start < 1e6 and interval < 1e-6  # as Excel and MATLAB count dates
    if axis.role != "frequency" and not axis.has_unknown_unit and not could_be_days:
        for name, unit_s in _UNITS_S.items():
            # A board's microsecond counter passes through Unix times too, but in steps that would be many seconds.
            is_unix = _UNIX_TIMES_S[0] < start * unit_s < _UNIX_TIMES_S[1] and interval * unit_s < 0.5
            if is_unix or (unit_s == 1 and 1 / interval > _SURELY_SECONDS_HZ * (1 + _SAME_RATE)):
                notes.append(f"The time stamps have no unit and are taken to be in {name}; --time-unit gives another.")
                return unit_s
    raise NoSampleRate(
        f"{axis.title!r} advances by {interval:.6g} a row but has no known unit; give --time-unit or --sample-rate-hz"
    )
