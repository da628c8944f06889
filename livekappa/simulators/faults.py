"""What can go wrong in an experiment, as the steps of a script.

Sizes are in sigmas: multiples of the channel's thermal RMS at the start, so that one script suits any probe.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_args

import numpy as np
from msgspec import Meta

from livekappa.errors import InputError, unknown
from livekappa.physics.arrays import Array
from livekappa.settings import NonNegative, Positive, Settings, about

LONGEST_SCRIPT_S = 1e8
RAMP_STAIR = 0.002  # a ramp climbs in stairs of this relative size, each of which costs a new filter
SHORTEST_STAIR_S = 0.02

Seconds = Annotated[float, Meta(ge=0, le=LONGEST_SCRIPT_S)]
Sigmas = Annotated[float, Meta(gt=0, le=1e9)]


@dataclass
class Target:
    """A channel as one fault sees it, with what the fault remembers from one read to the next."""

    sigma_v: float
    natural_hz: float  # the corner or resonance frequency
    sample_rate_hz: float
    random: np.random.Generator
    held_v: float | None = None


class Step(Settings, frozen=True, kw_only=True, tag_field="kind"):
    """When and where something happens."""

    at_s: Annotated[Seconds, about("When it starts")] = 0.0
    duration_s: Annotated[Seconds | None, about("How long it lasts (default: for ever)")] = None
    channels: Annotated[tuple[str, ...] | None, about("Where it happens (default: every channel)")] = None

    def span(self, sample_rate_hz: float) -> tuple[int, float]:
        """Its first sample, and one past its last."""
        start = round(self.at_s * sample_rate_hz)
        return start, math.inf if self.duration_s is None else start + max(1, round(self.duration_s * sample_rate_hz))

    def apply(self, signal: Array, elapsed_s: Array, target: Target) -> None:
        """Change `signal` in place, given each sample's time since the step began."""
        raise NotImplementedError


class Stiffness(Step, frozen=True, kw_only=True, tag="stiffness"):
    """The laser power steps or ramps."""

    factor: Annotated[float, Meta(ge=1e-3, le=1e3), about("What the stiffness is multiplied by")]
    ramp_s: Annotated[Seconds, about("How long the change takes")] = 0.0

    def ratios(self, sample_rate_hz: float) -> list[tuple[int, float]]:
        """Each sample at which the stiffness changes, and by what ratio."""
        start, stop = self.span(sample_rate_hz)
        count = max(1, int(min(abs(math.log(self.factor)) / RAMP_STAIR, self.ramp_s / SHORTEST_STAIR_S)))
        ratio = self.factor ** (1 / count)
        samples = (start + round((stair + 0.5) / count * self.ramp_s * sample_rate_hz) for stair in range(count))
        stairs = [(sample, ratio) for sample in samples if sample < stop]
        return stairs if stop == math.inf else [*stairs, (int(stop), ratio ** -len(stairs))]


class NoBead(Step, frozen=True, kw_only=True, tag="no_bead"):
    """The bead leaves at `at_s`, and another arrives after `duration_s`. Only white noise remains."""

    noise_sigma: Annotated[NonNegative, about("RMS of the noise that remains")] = 0.05

    def apply(self, signal: Array, elapsed_s: Array, target: Target) -> None:
        signal[:] = self.noise_sigma * target.sigma_v * target.random.standard_normal(signal.size)


class Mains(Step, frozen=True, kw_only=True, tag="mains"):
    """Hum, whose nth harmonic has 1/n of the amplitude."""

    frequency_hz: Annotated[Positive, about("Frequency of the supply")] = 50.0
    amplitude_sigma: Annotated[Sigmas, about("Amplitude of the fundamental")] = 0.5
    harmonics: Annotated[int, Meta(ge=1, le=100), about("Number of lines, the fundamental included")] = 3

    def apply(self, signal: Array, elapsed_s: Array, target: Target) -> None:
        phase = 2 * math.pi * self.frequency_hz * elapsed_s
        for order in range(1, self.harmonics + 1):
            signal += self.amplitude_sigma * target.sigma_v / order * np.sin(order * phase)


class Pump(Step, frozen=True, kw_only=True, tag="pump"):
    """A tone that wanders, as a motor's does."""

    frequency_hz: Annotated[Positive | None, about("Mean frequency (default: 0.8 of the corner or resonance)")] = None
    amplitude_sigma: Annotated[Sigmas, about("Amplitude")] = 0.5
    wander: Annotated[float, Meta(ge=0, le=0.5), about("Largest relative change in frequency")] = 0.003

    def apply(self, signal: Array, elapsed_s: Array, target: Target) -> None:
        # Two slow swings of unrelated periods, in rad/s, so that the pattern never repeats.
        gained_s = self.wander / 2 * sum(np.sin(rate * elapsed_s) / rate for rate in (1.0, math.e))
        frequency_hz = self.frequency_hz or 0.8 * target.natural_hz
        signal += self.amplitude_sigma * target.sigma_v * np.sin(2 * math.pi * frequency_hz * (elapsed_s + gained_s))


class Driven(Step, frozen=True, kw_only=True, tag="driven"):
    """A lever whose piezo was left on."""

    frequency_hz: Annotated[Positive | None, about("Frequency of the drive (default: the resonance)")] = None
    amplitude_sigma: Annotated[Sigmas, about("Amplitude")] = 10.0

    def apply(self, signal: Array, elapsed_s: Array, target: Target) -> None:
        frequency_hz = self.frequency_hz or target.natural_hz
        signal += self.amplitude_sigma * target.sigma_v * np.sin(2 * math.pi * frequency_hz * elapsed_s)


class Drift(Step, frozen=True, kw_only=True, tag="drift"):
    """A steady creep plus a random walk."""

    sigma_per_s: Annotated[float, about("Speed of the creep")] = 0.1
    walk_sigma: Annotated[NonNegative, about("RMS distance walked in one second")] = 0.5

    def apply(self, signal: Array, elapsed_s: Array, target: Target) -> None:
        interval_s = 1 / target.sample_rate_hz
        mean, spread = self.sigma_per_s * interval_s, self.walk_sigma * interval_s**0.5
        path = target.sigma_v * target.random.normal(mean, spread, signal.size)
        path[0] += target.held_v or 0.0
        np.cumsum(path, out=path)
        target.held_v = path[-1]
        signal += path


class Glitch(Step, frozen=True, kw_only=True, tag="glitch"):
    """A spike."""

    duration_s: Annotated[Seconds | None, about("How long it lasts (default: one sample)")] = 0.0
    size_sigma: Annotated[float, about("Height of the spike")] = 300.0

    def apply(self, signal: Array, elapsed_s: Array, target: Target) -> None:
        signal += self.size_sigma * target.sigma_v


class Saturation(Step, frozen=True, kw_only=True, tag="saturation"):
    """A detector beyond its linear range, as tanh."""

    limit_sigma: Annotated[Sigmas, about("The level that the signal approaches")] = 2.0

    def apply(self, signal: Array, elapsed_s: Array, target: Target) -> None:
        limit_v = self.limit_sigma * target.sigma_v
        signal[:] = limit_v * np.tanh(signal / limit_v)


class Clipping(Step, frozen=True, kw_only=True, tag="clipping"):
    """An amplifier at its rails."""

    limit_sigma: Annotated[Sigmas, about("The level at which the signal is cut off")] = 1.5

    def apply(self, signal: Array, elapsed_s: Array, target: Target) -> None:
        limit_v = self.limit_sigma * target.sigma_v
        np.clip(signal, -limit_v, limit_v, out=signal)


class Stuck(Step, frozen=True, kw_only=True, tag="stuck"):
    """The signal goes flat, at the value that it had."""

    def apply(self, signal: Array, elapsed_s: Array, target: Target) -> None:
        if target.held_v is None:
            target.held_v = signal[0]
        signal[:] = target.held_v


class Lost(Step, frozen=True, kw_only=True, tag="lost"):
    """Samples are missing, and read as NaN."""

    duration_s: Annotated[Seconds | None, about("How long it lasts")] = 0.01

    def apply(self, signal: Array, elapsed_s: Array, target: Target) -> None:
        signal[:] = np.nan


# In the order in which they act on the signal, from the probe to the computer.
AnyStep = Stiffness | NoBead | Mains | Pump | Driven | Drift | Glitch | Saturation | Clipping | Stuck | Lost
STEPS: dict[str, type[Step]] = {step.__struct_config__.tag: step for step in get_args(AnyStep)}


def parse_step(table: Any) -> Step:
    """A step from a table whose `kind` says which."""
    if isinstance(table, Step):
        return table
    if not isinstance(table, Mapping) or "kind" not in table:
        raise InputError(f"each step of a script is a table with a kind: one of {', '.join(STEPS)}")
    settings = dict(table)
    kind = str(settings.pop("kind")).lower()
    if kind not in STEPS:
        raise unknown("kind of script step", kind, STEPS)
    try:
        return STEPS[kind].parse(settings)
    except InputError as error:
        raise InputError(f"script step {kind!r}: {error}") from None
