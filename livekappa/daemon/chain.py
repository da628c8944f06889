"""Everything that can be built only once the source is open, and its rate and channels are known."""

from pathlib import Path

from livekappa.calibration.setup import Setup
from livekappa.daemon.acquisition import Acquisition
from livekappa.daemon.analysis import Analysis
from livekappa.daemon.outlet import Outlet
from livekappa.daemon.recorder import Recording
from livekappa.drivers.source import Source, Stream
from livekappa.dsp.ring import Ring, capacity_for
from livekappa.errors import InputError

MIN_RING_S = 0.25
FAST_VALUES_PER_S = 5e6


class Chain:
    """Opens the source, and joins it to a ring, the calibration pipeline and perhaps a recording."""

    def __init__(self, source: Source, setup: Setup, ring_size_mb: float | None, outlet: Outlet) -> None:
        from livekappa.calibration.pipeline import Pipeline  # before the device starts to fill its buffer

        self._outlet = outlet
        self.acquisition = Acquisition(source, outlet.announce)
        stream = self.acquisition.stream
        self.ring = _ring_for(stream, ring_size_mb)
        pipeline = Pipeline(setup, stream.sample_rate_hz, stream.channels, self.ring, stream.units, stream.limits)
        self.analysis = Analysis(pipeline, setup, self.ring, self.acquisition, outlet)
        self.recording: Recording | None = None

    def record(self, path: Path) -> None:
        self.recording = Recording(path, self.ring, self.acquisition.stream, self.analysis.setup, self._outlet.announce)

    def configure(self, setup: Setup) -> None:
        self.analysis.configure(setup)
        if self.recording:
            self.recording.setup = setup

    def counts(self) -> dict[str, int]:
        acquisition, reader = self.acquisition, self.analysis.reader
        return {
            "samples": acquisition.samples,
            "lost_samples": acquisition.lost_samples + reader.missed,
            "gaps": acquisition.gaps + self.analysis.gaps,
            "backlog": reader.backlog,
        }


def _ring_for(stream: Stream, size_mb: float | None) -> Ring:
    channels = len(stream.channels)
    capacity = capacity_for(channels, stream.sample_rate_hz, None if size_mb is None else size_mb * 1e6)
    if capacity < MIN_RING_S * stream.sample_rate_hz and not stream.can_wait:
        raise InputError(
            f"{channels} channels at {stream.sample_rate_hz:g} Hz fill the ring in under {MIN_RING_S:g} s: set size_mb "
            f"in [buffer] to {8e-6 * channels * stream.sample_rate_hz:.0f} or more, or lower the rate"
        )
    try:
        return Ring(channels, capacity, resident=channels * stream.sample_rate_hz > FAST_VALUES_PER_S)
    except MemoryError:
        raise InputError(f"[buffer] size_mb = {size_mb}: this computer has not that much memory") from None
