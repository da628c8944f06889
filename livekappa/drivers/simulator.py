"""The simulator as a source, in real time or flat out."""

import math
from collections.abc import Callable
from typing import Annotated

from msgspec import Meta

from livekappa.calibration.probes import Probe
from livekappa.drivers.pacing import Pacer
from livekappa.drivers.source import Reading, Source, Stream
from livekappa.settings import about
from livekappa.simulators.faults import LONGEST_SCRIPT_S
from livekappa.simulators.scenario import Scenario

BLOCK_S = 0.02
FLAT_OUT_BLOCK_S = 0.1
MOST_VALUES_PER_BLOCK = 1 << 20


class SimulatorSettings(Scenario, frozen=True, kw_only=True):
    """Simulated thermal noise from the configured probe."""

    speed: Annotated[float, Meta(ge=0, le=1e6), about("1 is real time; 0 is as fast as the fit can take it")] = 1.0
    duration_s: Annotated[
        Annotated[float, Meta(gt=0, le=LONGEST_SCRIPT_S)] | None, about("Length of the signal (default: endless)")
    ] = None

    def source(self, probes: Callable[[str], Probe] | None = None) -> Source:
        return SimulatorSource(self, probes)


class SimulatorSource:
    """Each opening plays the scenario from its start."""

    def __init__(self, settings: SimulatorSettings, probes: Callable[[str], Probe] | None) -> None:
        self._settings = settings
        self._probes = probes
        rate_hz = settings.sample_rate_hz
        self._total = math.inf if settings.duration_s is None else max(1, round(settings.duration_s * rate_hz))
        block_s = BLOCK_S * settings.speed or FLAT_OUT_BLOCK_S
        self._block = min(math.ceil(block_s * rate_hz), MOST_VALUES_PER_BLOCK // len(settings.outputs()))

    def open(self) -> Stream:
        from livekappa.simulators.thermal import Simulator  # loads numba

        settings = self._settings
        self._simulator = Simulator(self._probes, settings)
        self._pacer = Pacer(settings.sample_rate_hz, settings.speed)
        return Stream(
            settings.sample_rate_hz,
            self._simulator.channels,
            limits=(-settings.range_v, settings.range_v) if settings.range_v else None,
            can_wait=not settings.speed,
            notes=tuple(f"{line}, at the start" for line in self._simulator.describe()),
        )

    def read(self) -> Reading | None:
        done = self._simulator.samples_read
        count = int(min(self._block, self._total - done))
        if not count:
            return None
        return Reading(self._simulator.read(count if self._pacer.wait_for(done + count) else 0))

    def close(self) -> None:
        """There is nothing to release."""
