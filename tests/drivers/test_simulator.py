import subprocess
import sys
import tomllib

import numpy as np
import pytest

from livekappa.calibration.probes import Trap
from livekappa.drivers import pacing
from livekappa.drivers.simulator import SimulatorSettings
from livekappa.simulators.demo import demo_source_table
from livekappa.simulators.thermal import Simulator


class Clock:
    """Stands in for the time module, and always oversleeps."""

    now = 100.0

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds + 0.003


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(pacing, "time", Clock())
    return pacing.time


def read_all(source):
    return [reading.samples for reading in iter(source.read, None)]


def test_flat_out_it_gives_the_simulators_samples_and_ends():
    table = tomllib.loads("""
        channels = ["x", "y"]
        stiffness_pn_per_nm = 0.25
        range_v = 10
        [[script]]
        kind = "mains"
        at_s = 0.1
    """)
    probe = Trap(bead_diameter_um=2)
    source = SimulatorSettings.parse(table | {"speed": 0, "duration_s": 0.3456}).source(lambda name: probe)
    for _ in range(2):
        stream = source.open()
        np.testing.assert_array_equal(np.hstack(read_all(source)), Simulator(probe, **table).read(34_560))
        source.close()
    assert (stream.channels, stream.limits, stream.can_wait) == (("x", "y"), (-10, 10), True)
    assert "0.25 pN/nm" in stream.notes[0]


@pytest.mark.parametrize("speed", [1, 4])
def test_late_wake_ups_do_not_add_up(clock, speed):
    source = SimulatorSettings(sample_rate_hz=7777, duration_s=8, speed=speed).source()
    assert not source.open().can_wait
    blocks = read_all(source)
    assert clock.now - 100 == pytest.approx(8 / speed, abs=0.0031)
    assert blocks[0].shape[1] / 7777 / speed == pytest.approx(0.02, rel=0.02)


def test_a_slow_source_still_answers_promptly(clock):
    source = SimulatorSettings(sample_rate_hz=1, duration_s=2).source()
    source.open()
    assert source.read().samples.shape == (1, 0)
    assert clock.now - 100 < 0.21
    assert np.hstack(read_all(source)).shape == (1, 2)
    assert clock.now - 100 == pytest.approx(2, abs=0.0031)


def test_the_demo_has_a_bead_arrive_and_the_power_step():
    table = demo_source_table()
    assert table.pop("kind") == "simulator"
    source = SimulatorSettings.parse(table | {"speed": 0, "duration_s": 20}).source()
    source.open()
    variance = np.hstack(read_all(source))[0].reshape(20, -1).var(axis=1)
    assert variance[:2].max() < 0.01 * variance[2:].min()
    assert variance[15:].max() < variance[2:15].min()


def test_the_settings_load_no_heavy_library():
    program = "import sys, livekappa.drivers.simulator as s; s.SimulatorSettings().source(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numba", "scipy"} & set(loaded)
