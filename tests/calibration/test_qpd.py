"""A QPD's wirings, its crosstalk, and the diode that its axes share."""

import numpy as np
import pytest

from livekappa import Calibrator, InputError, Qpd, calibrate_channels, calibrate_file, fit
from livekappa.calibration.methods.joint import with_shared_diode
from livekappa.calibration.offline import calibrate_recording
from livekappa.calibration.setup import Setup
from livekappa.daemon.service import Daemon
from livekappa.dsp import Welch
from livekappa.dsp.blocks import ArrayHistory
from livekappa.simulators.thermal import Simulator
from tests.calibration.bench import QUADRANTS, RATE_HZ, STIFFER_Y, TRAP, codes, run_simulator, simulated
from tests.daemon.rig import Listener, deviation, tables

WIRINGS = {"position": {}, "sum": {"sum": "sum"}, "quadrants": {"quadrants": QUADRANTS}}
CROSSTALK = (0.3, -0.2)


def assert_true(results, simulator, limit=3):
    for name in "xy":
        assert results[name].verdict == "good"
        assert max(deviation(results[name], simulator.truth(name), key) for key in ("stiffness", "sensitivity")) < limit


@pytest.mark.parametrize("wiring", WIRINGS)
def test_each_wiring_gives_the_same_answer_live_and_from_its_recording(tmp_path, wiring):
    source = STIFFER_Y | {"channels": ["x", "y", "z"], "qpd": wiring, "duration_s": 5}
    live, simulator = run_simulator(source, qpd=WIRINGS[wiring], record={"path": str(tmp_path / "run.tdms")})
    assert list(live) == ["x", "y", "z"]
    assert_true(live, simulator)
    unwired = calibrate_channels(simulated(seconds=5, **STIFFER_Y)[0], RATE_HZ, TRAP)
    offline = {result.channel: result for result in calibrate_file(tmp_path / "run.tdms")}
    for name in "xy":
        for key in ("stiffness", "sensitivity"):
            assert offline[name].values[key].value == pytest.approx(unwired[name].values[key].value, rel=1e-4)
            assert offline[name].values[key].value == pytest.approx(live[name].values[key].value, rel=2e-3)
        assert deviation(offline[name], {"crosstalk": 0}, "crosstalk") < 3
    (z,) = calibrate_file(tmp_path / "run.tdms", "z")
    assert z.values["stiffness"] == offline["z"].values["stiffness"]
    assert any("need columns that were left out" in note for note in z.notes)


def test_the_sum_can_have_a_result_and_a_dark_detector_makes_a_gap():
    (x, y, z), simulator = (signals := simulated(channels=["x", "y", "z"]))[0].values(), signals[1]
    total = -4 + z
    total[5000:5100] = 0
    results = calibrate_channels(
        {"a": x * total, "b": y * total, "c": total}, RATE_HZ, TRAP, qpd=Qpd(x="a", y="b", sum="c", calibrate_sum=True)
    )
    assert list(results) == ["a", "b", "c"]
    assert deviation(results["a"], simulator.truth(), "sensitivity") < 3
    assert deviation(results["c"], simulator.truth("z")) < 3


def test_a_clipped_quadrant_is_noticed_although_the_ratio_hides_it():
    signals, _ = simulated(seconds=3, channels=["x", "y"], qpd="quadrants", range_v=1.1)
    history, setup = ArrayHistory(np.array(list(signals.values()))), Setup(probe=TRAP, qpd=Qpd(quadrants=QUADRANTS))
    for result in calibrate_recording(history, RATE_HZ, QUADRANTS, setup, limits=(-1.1, 1.1)):
        assert "clipping" in codes(result)


def test_crosstalk_is_measured_despite_common_hum_a_glitch_and_unequal_gains():
    signals, simulator = simulated(seconds=20, crosstalk=CROSSTALK, **STIFFER_Y)
    common = 0.02 * np.sin(2 * np.pi * 150 / RATE_HZ * np.arange(len(signals["x"])))
    common[123_456] = 30
    signals = {"x": signals["x"] + common, "y": 10 * (signals["y"] + common)}
    reported = calibrate_channels(signals, RATE_HZ, TRAP, qpd=Qpd())
    for name, share in (("x", CROSSTALK[0] / 10), ("y", CROSSTALK[1] * 10)):
        assert deviation(reported[name], {"crosstalk": share}, "crosstalk") < 3
        assert reported[name].values["crosstalk"].stderr < 0.1 * abs(share)
    assert (codes(reported["x"]), reported["x"].factors) == (["crosstalk"], {})
    assert deviation(reported["x"], simulator.truth(), "sensitivity") > 10

    removed = calibrate_channels(signals, RATE_HZ, TRAP, qpd=Qpd(remove_crosstalk=True))["x"]
    assert removed.verdict == "good"
    assert max(deviation(removed, simulator.truth(), name) for name in ("stiffness", "sensitivity")) < 3
    assert removed.factors["crosstalk_removed"] == pytest.approx(CROSSTALK[0] / 10, rel=0.15)


def test_with_equal_corners_the_errors_admit_that_only_the_sum_of_the_shares_is_known():
    signals, simulator = simulated(channels=["x", "y"], crosstalk=(0.25, 0.0))
    results = calibrate_channels(signals, RATE_HZ, TRAP, qpd=Qpd(remove_crosstalk=True))
    shares = [results[name].values["crosstalk"] for name in "xy"]
    assert shares[0].value + shares[1].value == pytest.approx(0.25, abs=0.015)
    assert min(share.stderr for share in shares) > 0.08
    assert_true(results, simulator)


@pytest.mark.parametrize("gain", [1.0, -3.0])
def test_two_inputs_on_one_wire_are_never_good(gain):
    x = simulated(seconds=3)[0]["x"]
    results = calibrate_channels({"x": x, "y": gain * x}, RATE_HZ, TRAP, qpd=Qpd(remove_crosstalk=True))
    assert "good" not in [result.verdict for result in results.values()]


def test_crosstalk_is_removed_live():
    config = tables(source=STIFFER_Y | {"crosstalk": CROSSTALK, "speed": 10}, qpd={"remove_crosstalk": True})
    with Daemon(config) as daemon, Listener(daemon.endpoint) as listener:
        results = {
            name: listener.result(
                lambda result, name=name: (
                    (result.channel, result.verdict) == (name, "good") and result.last_sample > 10 * RATE_HZ
                )
            )
            for name in "xy"
        }
    assert all("crosstalk_removed" in result.factors for result in results.values())
    assert_true(results, Simulator(TRAP, daemon.config.source), limit=4.5)  # which refit is caught varies


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"sum": "Sum"}, "sum: unknown channel 'Sum'; did you mean 'sum'"),
        ({"sum": "x"}, "of its own"),
        ({"sum": "sum", "quadrants": QUADRANTS}, "not both"),
        ({"quadrants": ["x", "y"]}, "length 4"),
        ({"quadrants": ["y", "sum", "a", "b"]}, "make the channel 'x'"),
        ({"calibrate_sum": True}, "needs sum or quadrants"),
    ],
)
def test_bad_wiring_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        calibrate_channels(dict.fromkeys(["x", "y", "sum", "a", "b"], np.zeros(9)), RATE_HZ, TRAP, qpd=Qpd(**settings))


DIODE = {"sample_rate_hz": 40_000, "diode_hz": 8000, "corner_hz": 1500} | STIFFER_Y


def test_a_shared_diode_narrows_the_errors_through_the_daemon():
    joint, simulator = run_simulator(DIODE | {"duration_s": 5}, fit={"shared_diode": True})
    alone = calibrate_channels(simulated(seconds=5, **DIODE)[0], 40_000, TRAP)
    assert_true(joint, simulator)
    assert joint["x"].values["diode_frequency"].value == pytest.approx(joint["y"].values["diode_frequency"].value, 1e-3)
    assert deviation(joint["x"], {"diode_frequency": 8000}, "diode_frequency") < 3
    assert joint["y"].values["stiffness"].stderr < 0.8 * alone["y"].values["stiffness"].stderr


def test_the_joint_fit_is_the_toolkits_fit_of_merged_and_linked_models():
    probe = TRAP.changed(hydrodynamics=False)
    welch = Welch(40_000, 1024)
    welch.update(np.array(list(simulated(probe, anti_alias="ideal", **DIODE)[0].values())))
    terms = dict.fromkeys(["floor", "aliasing", "drift", "rolloff", "ac_coupling"], False)
    calibrators = [Calibrator(probe, shared_diode=True, **terms) for _ in "xy"]
    separate = [calibrator.refit(welch.spectrum().channel(row)) for row, calibrator in enumerate(calibrators)]
    data = [calibrator.fitted.data for calibrator in calibrators]
    nodes = [c.fitted.solution.model.layout.nodes(c.fitted.solution.model.shape, False, None)[:2] for c in calibrators]
    joint = with_shared_diode(calibrators, separate)

    def filtered(nodes, corner=1000.0, diffusion=1.0, cutoff=9000.0, alpha=0.4):
        hz, weights = nodes
        diode = alpha**2 + (1 - alpha**2) / (1 + (hz / cutoff) ** 2)
        return (weights * diode * diffusion / (np.pi**2 * (corner**2 + hz**2))).sum(axis=0)

    one = fit.Model(filtered, "nodes", scale=False)
    both = fit.link(fit.merge(one, one), cutoff=["cutoff_1", "cutoff_2"], alpha=["alpha_1", "alpha_2"])
    found = fit.fit(both, [d.power for d in data], *nodes, noise="gamma", averages=[d.averages for d in data])
    for value, name in (
        (joint[0].values["corner_frequency"], "corner_1"),
        (joint[1].values["corner_frequency"], "corner_2"),
        (joint[1].values["diode_frequency"], "cutoff"),
    ):
        assert value.value == pytest.approx(getattr(found, name), abs=0.1 * value.stderr)
        assert value.stderr == pytest.approx(getattr(found, f"{name}Uncert").std, rel=0.03)


def test_different_diodes_are_not_forced_together():
    (first, simulator), (second, _) = (simulated(sample_rate_hz=40_000, diode_hz=hz, seed=hz) for hz in (5000, 9000))
    results = calibrate_channels({"x": first["x"], "y": second["x"]}, 40_000, TRAP, shared_diode=True)
    assert "does not suit x, y" in results["y"].notes[-1]
    assert deviation(results["y"], simulator.truth()) < 3


def test_a_known_diodes_uncertainty_lies_between_fixing_it_and_fitting_it():
    signals, simulator = simulated(seconds=3, sample_rate_hz=40_000, diode_hz=8000, corner_hz=3000)
    known = {"diode_frequency_hz": 8000, "diode_alpha": 0.3}
    fixed, uncertain, free = (
        calibrate_channels(signals, 40_000, TRAP, **settings)["x"]
        for settings in (known, known | {"diode_frequency_sd_hz": 200, "diode_alpha_sd": 0.01}, {"diode": True})
    )
    errors = [result.values["sensitivity"].stderr for result in (fixed, uncertain, free)]
    assert 1.2 * errors[0] < errors[1] < errors[2] / 1.2
    assert fixed.values["diode_frequency"].stderr == 0
    assert 100 < uncertain.values["diode_frequency"].stderr < 200
    assert deviation(uncertain, simulator.truth()) < 3
