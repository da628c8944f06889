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


def last_stale_s(case, seed, factor, step_s):
    """How long after a step in stiffness the last good result that still rests on the old signal goes out."""
    limit_s = max(1.0, 500 / case.settings["corner_hz"])
    simulator = case.simulator(seed, script=[{"kind": "stiffness", "at_s": step_s, "factor": factor}])
    stale_s = 0.0
    for now_s, result, _ in follow(simulator, case.probe, step_s + 3 * limit_s):
        # An average that began a hair before the step is not stale.
        old_s = step_s - (result.first_sample or 0) / case.sample_rate_hz
        if now_s > step_s and result.verdict == "good" and old_s > 0.1 * (now_s - step_s):
            stale_s = now_s - step_s
    return stale_s, limit_s
