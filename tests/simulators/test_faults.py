import math

import numpy as np
import pytest

from livekappa.calibration.probes import Cantilever, Trap
from livekappa.errors import InputError
from livekappa.physics.trap import trap_variance
from livekappa.simulators.thermal import Simulator

RATE_HZ = 10_000
SETTINGS = {"sample_rate_hz": RATE_HZ, "corner_hz": 200, "channels": ["x", "y"]}


def play(*script, seconds=4):
    """Channel x with and without the script, in sigmas."""
    simulator = Simulator(script=script, **SETTINGS)
    sigma_v = trap_variance(200, simulator.truth()["diffusion"]) ** 0.5
    return (each.read(seconds * RATE_HZ)[0] / sigma_v for each in (simulator, Simulator(**SETTINGS)))


def amplitudes(signal):
    return np.fft.rfftfreq(signal.size, 1 / RATE_HZ), 2 * abs(np.fft.rfft(signal)) / signal.size


@pytest.mark.parametrize(
    "kind", ["no_bead", "mains", "pump", "driven", "drift", "glitch", "saturation", "clipping", "stuck", "lost"]
)
def test_a_fault_keeps_to_its_time_and_channel(kind):
    step = {"kind": kind, "at_s": 1, "duration_s": 0.5, "channels": ["y"]}
    changed = Simulator(script=[step], **SETTINGS).read(20_000) != Simulator(**SETTINGS).read(20_000)
    assert changed[1, 10_000:15_000].any()
    assert changed.sum() == changed[1, 10_000:15_000].sum()


def test_no_bead_leaves_white_noise():
    signal, _ = play({"kind": "no_bead"})
    assert signal.std() == pytest.approx(0.05, rel=4 / math.sqrt(2 * signal.size))
    assert abs(np.corrcoef(signal[1:], signal[:-1])[0, 1]) < 4 / math.sqrt(signal.size)


def test_mains_has_harmonics():
    signal, clean = play({"kind": "mains", "frequency_hz": 60, "amplitude_sigma": 0.6})
    frequency_hz, size = amplitudes(signal - clean)
    assert frequency_hz[size > 1e-6] == pytest.approx([60, 120, 180])
    assert size[size > 1e-6] == pytest.approx([0.6, 0.3, 0.2])


def test_a_pump_wanders_near_the_corner():
    signal, clean = play({"kind": "pump", "wander": 0.01}, seconds=20)
    frequency_hz, size = amplitudes(signal - clean)
    # It swings by 1.6 Hz, and its sidebands reach a little further.
    assert (size[abs(frequency_hz - 160) < 3] ** 2).sum() == pytest.approx(0.5**2, rel=0.01)
    assert size.max() < 0.3


def test_a_lever_is_driven_at_its_resonance():
    settings = {"sample_rate_hz": RATE_HZ, "resonance_hz": 1234}
    driven = Simulator(Cantilever(), script=[{"kind": "driven"}], **settings)
    frequency_hz, size = amplitudes((driven.read(RATE_HZ) - Simulator(Cantilever(), **settings).read(RATE_HZ))[0])
    assert frequency_hz[size.argmax()] == 1234
    assert size.max() == pytest.approx(10 * driven.truth()["peak_area"] ** 0.5)


def test_drift_creeps_and_walks():
    signal, clean = play({"kind": "drift", "sigma_per_s": 2, "walk_sigma": 0})
    assert (signal - clean)[-1] == pytest.approx(8)
    signal, clean = play({"kind": "drift", "sigma_per_s": 0, "walk_sigma": 3})
    assert np.diff(signal - clean).std() == pytest.approx(3 / RATE_HZ**0.5, rel=4 / math.sqrt(2 * signal.size))


def test_a_glitch_is_one_sample():
    signal, clean = play({"kind": "glitch", "at_s": 2})
    assert list(np.flatnonzero(signal != clean)) == [20_000]
    assert (signal - clean)[20_000] == pytest.approx(300)


def test_distortions():
    signal, clean = play({"kind": "saturation"})
    np.testing.assert_allclose(signal, 2 * np.tanh(clean / 2))
    signal, clean = play({"kind": "clipping"})
    np.testing.assert_allclose(signal, np.clip(clean, -1.5, 1.5))
    signal, clean = play({"kind": "stuck", "at_s": 1})
    assert set(signal[10_000:]) == {clean[10_000]}
    signal, _ = play({"kind": "lost", "at_s": 1})
    assert list(np.flatnonzero(np.isnan(signal))) == list(range(10_000, 10_100))


def test_faults_act_in_the_order_of_the_signal_path():
    signal, _ = play({"kind": "clipping"}, {"kind": "glitch"})
    assert signal[0] == pytest.approx(1.5)


@pytest.mark.parametrize("probe", [Trap(), Trap(hydrodynamics=False), Cantilever()])
def test_a_step_in_stiffness_shrinks_the_motion_from_its_sample_on(probe):
    stepped = Simulator(probe, script=[{"kind": "stiffness", "factor": 2, "at_s": 1}])
    before = stepped.truth()["stiffness"]
    signal, clean = stepped.read(2_100_000)[0], Simulator(probe).read(2_100_000)[0]
    assert np.flatnonzero(signal != clean)[0] == 100_000
    assert stepped.truth()["stiffness"] == pytest.approx(2 * before)
    # 20 s hold at least 20,000 independent values in each record.
    assert signal[100_000:].var() / clean.var() == pytest.approx(0.5, rel=4 * math.sqrt(4 / 20_000))


def test_a_ramp_climbs_and_a_step_with_a_duration_ends():
    simulator = Simulator(
        script=[{"kind": "stiffness", "factor": 1.44, "at_s": 1, "ramp_s": 4, "duration_s": 6}], **SETTINGS
    )
    corners = []
    for _ in range(4):
        simulator.read(2 * RATE_HZ)
        corners.append(simulator.truth()["corner_frequency"])
    assert corners == pytest.approx([200 * 1.44**0.25, 200 * 1.44**0.75, 288, 200], rel=0.002)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ([{"kind": "glich"}], "did you mean 'glitch'"),
        ([{"at_s": 1}], "table with a kind"),
        (["mains"], "table with a kind"),
        ({"kind": "mains"}, r"\[\[source.script\]\]"),
        ([{"kind": "mains"}] * 1001, "at most 1000"),
        ([{"kind": "mains", "at": 1}], "step 'mains': unknown key 'at'; did you mean 'at_s'"),
        ([{"kind": "mains", "at_s": -1}], "at_s = -1"),
        ([{"kind": "stiffness"}], "missing key 'factor'"),
        ([{"kind": "stuck", "channels": ["z"]}], "unknown channel in the script 'z'"),
    ],
)
def test_a_bad_script_is_named(script, message):
    with pytest.raises(InputError, match=message):
        Simulator(script=script)
