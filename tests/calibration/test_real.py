"""Real recordings, given only what each file lacks."""

import numpy as np
import pytest

from benchmarks.recordings import RESONATORS, TRAPS
from livekappa import Trap, calibrate


def value(result, name):
    return result.values[name].value


@pytest.mark.parametrize("recording", TRAPS, ids=lambda recording: recording.name)
def test_a_real_trap_needs_no_tuning(shared, recording):
    shared(f"data/{recording.file}")
    result = recording.calibrate()
    assert result.verdict == "good"
    assert value(result, "corner_frequency") == pytest.approx(recording.frequency_hz, rel=0.12)


@pytest.mark.parametrize("recording", RESONATORS, ids=lambda recording: recording.name)
def test_a_real_resonator_needs_no_tuning(shared, recording):
    shared(f"data/{recording.file}")
    result = recording.calibrate()
    assert result.verdict in ("good", "doubtful")
    assert value(result, "resonance_frequency") == pytest.approx(recording.frequency_hz, rel=0.03)
    assert any(value(result, "quality_factor") == pytest.approx(listed, rel=0.15) for listed in recording.qualities)


@pytest.mark.parametrize("gain", [1e-9, 1e6])
def test_the_stiffness_does_not_depend_on_the_gain(shared, gain):
    with np.load(shared("data/trap/ctrap_time_series.npz")) as arrays:
        [samples] = arrays.values()
    probe = Trap(bead_diameter_um=4.4, temperature_c=20)
    plain, scaled = calibrate(samples, 78_125, probe), calibrate(gain * samples, 78_125, probe)
    assert value(plain, "stiffness") == pytest.approx(0.195e-3, rel=0.12)
    assert value(scaled, "stiffness") == pytest.approx(value(plain, "stiffness"), rel=1e-3)
    assert value(scaled, "sensitivity") * gain == pytest.approx(value(plain, "sensitivity"), rel=1e-3)
