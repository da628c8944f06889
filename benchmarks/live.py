"""The daemon's pipeline run on simulated time, with no threads or sockets, for validation and tests."""

from livekappa.calibration.pipeline import Pipeline
from livekappa.calibration.setup import FitSettings, Setup
from livekappa.dsp.blocks import Block
from livekappa.dsp.ring import Ring


def follow(simulator, probe, duration_s, interval_s=0.1, **fit_settings):
    """Yields the time, the first channel's result and the events since the last, at each refit."""
    rate_hz, count = simulator.sample_rate_hz, max(1, round(interval_s * simulator.sample_rate_hz))
    ring = Ring(len(simulator.channels), 2**22)
    pipeline = Pipeline(Setup(probe=probe, fit=FitSettings(**fit_settings)), rate_hz, simulator.channels, ring)
    for first in range(0, round(duration_s * rate_hz), count):
        block = Block(first, simulator.read(count))
        ring.write(block)
        events = pipeline.push(block)
        if pipeline.advanced:
            result = pipeline.fit(pipeline.snapshot())[0]
            pipeline.review()
        yield (first + count) / rate_hz, result, events
