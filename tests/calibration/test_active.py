"""Active calibration, from Python and over the stand-in card."""

import numpy as np
import pytest

from livekappa import Cantilever, Control, InputError, Qpd, Stage, Trap, calibrate, calibrate_channels
from livekappa.calibration.offline import calibrate_recording
from livekappa.calibration.pipeline import Pipeline
from livekappa.calibration.setup import Setup
from livekappa.daemon.service import Daemon
from livekappa.dsp.blocks import ArrayHistory, Block
from livekappa.dsp.ring import Ring
from livekappa.simulators.card import STAGE_UM_PER_V, Card
from livekappa.simulators.card_server import CardServer
from livekappa.simulators.thermal import Simulator
from tests.calibration.bench import RATE_HZ, STIFFER_Y, TRAP, codes, simulated
from tests.daemon.rig import Listener, deviation, tables

STAGE = Stage(um_per_v=1.0)
LARGE = Trap(bead_diameter_um=4.4, temperature_c=25)
MEASURED = ("stiffness", "sensitivity", "drag", "corner_frequency")


def calibrated(signals, probe=TRAP, stage=STAGE, **settings):
    return calibrate_channels(signals, RATE_HZ, probe, stage=stage, **settings)["x"]


def assert_active(result, truth):
    assert (result.verdict, result.method) == ("good", "active")
    assert result.values["stiffness"].stderr < 0.06 * truth["stiffness"]
    assert max(deviation(result, truth, name) for name in MEASURED) < 3


def test_over_the_card_with_a_wrong_diameter_and_rates_that_are_rounded_differently():
    simulators = []

    def bead(rate_hz):
        scenario = {"corner_hz": 1200, "stage_amplitude_um": 0, "stage_um_per_v": 2, "sensitivity_nm_per_v": 50}
        simulators.append(Simulator(LARGE, sample_rate_hz=rate_hz, **scenario))
        return simulators[-1]

    bead(17_545).read(10)  # compile before any clock runs
    inputs = {"x": "Dev1/ai0", "stage": "Dev1/ai1"}
    drive = {"output": "Dev1/ao0", "frequency_hz": 36.7, "amplitude_v": 0.5, "limit_v": 1.0}
    with CardServer(Card(bead, inputs)) as server:
        source = {"kind": "nidaq", "inputs": inputs, "sample_rate_hz": 17_545, "grpc_address": server.address}
        config = tables(source=source | {"drive": drive}, probe={"bead_diameter_um": 5.28}, stage={"um_per_v": 2})
        with Daemon(config) as daemon, Listener(daemon.endpoint) as listener:
            result = listener.result(lambda result: result.verdict == "good" and result.last_sample > 4 * 17_545)
            status = listener.status()
            with pytest.raises(InputError, match="needs a trap"):
                Control(daemon.control_endpoint).request("set", settings={"kind": "cantilever"})
    assert status.channels == ("x",)
    assert status.sample_rate_hz == pytest.approx(17_559.26)
    assert any("at 36.69132 Hz" in note for note in status.notes)
    assert f"±{0.5 * STAGE_UM_PER_V:.3g} µm at 36.69" in result.notes[-2]
    truth = simulators[-1].truth()
    assert result.method == "active"
    assert max(deviation(result, truth, name) for name in MEASURED) < 4.5  # the start, and so the sample, varies
    assert result.values["passive_drag"].value == pytest.approx(1.2 * truth["drag"])
    assert result.values["passive_stiffness"].value > 1.2 * truth["stiffness"]
    assert result.probe.bead_diameter_um == 5.28


@pytest.mark.parametrize("entered_um", [3.52, 5.28, None])
def test_the_entered_diameter_does_not_matter(entered_um):
    signals, simulator = simulated(LARGE, stage_amplitude_um=0.5, stage_frequency_hz=31.7)
    right, result = calibrated(signals, LARGE), calibrated(signals, LARGE.changed(bead_diameter_um=entered_um))
    assert_active(result, simulator.truth())
    assert deviation(result, {"bead_diameter": 4.4e-6}, "bead_diameter") < 3
    assert result.values["stiffness"].value == pytest.approx(right.values["stiffness"].value, rel=0.005)
    assert ("passive_stiffness" in result.values) == (entered_um is not None)


def test_the_passive_values_are_those_of_a_passive_calibration():
    signals, _ = simulated(stage_amplitude_um=0.3)
    probe = TRAP.changed(bead_diameter_um=1.1)
    active, passive = calibrated(signals, probe), calibrate(signals["x"], RATE_HZ, probe)
    for name in ("stiffness", "sensitivity", "drag"):
        assert active.values[f"passive_{name}"].value == pytest.approx(passive.values[name].value, rel=0.01)


@pytest.mark.parametrize(
    ("probe", "scenario", "stage", "settings"),
    [
        ({"height_um": 0.65}, {}, {}, {}),
        ({"bead_diameter_um": 2.0, "height_um": 2.0}, {}, {}, {}),
        ({}, {"stage_frequency_hz": 2.3, "stage_amplitude_um": 10.0}, {"frequency_hz": 2.0}, {}),
        ({}, {"stage_frequency_hz": 900.0, "lowpass_hz": 1500}, {}, {"lowpass_hz": 1500}),
    ],
    ids=["Faxén", "hydrodynamics by a wall", "slow stage", "filtered tone"],
)
def test_other_set_ups(probe, scenario, stage, settings):
    signals, simulator = simulated(TRAP.changed(**probe), **{"stage_amplitude_um": 0.5} | scenario)
    assert_active(calibrated(signals, TRAP.changed(**probe), STAGE.changed(**stage), **settings), simulator.truth())


def test_gaps_offsets_and_a_noisy_inverted_sensor_do_no_harm():
    signals, simulator = simulated(seconds=15, stage_amplitude_um=0.5)
    signals["stage"] = 3 - signals["stage"] + np.random.default_rng(1).normal(0, 0.1, len(signals["x"]))
    signals["x"][70_000:70_100] = signals["stage"][200_000] = np.nan
    assert_active(calibrated(signals), simulator.truth())


def test_live_it_follows_a_stage_that_starts_late_and_changes_its_frequency():
    simulator, ring, seen = Simulator(TRAP, sample_rate_hz=RATE_HZ, stage_amplitude_um=0), Ring(2, 2**20), {}
    pipeline = Pipeline(Setup(probe=TRAP.changed(bead_diameter_um=1.2), stage=STAGE), RATE_HZ, simulator.channels, ring)
    for frequency_hz, amplitude_um in ((37, 0.0), (37, 0.5), (83, 0.2)):
        simulator.drive_stage(frequency_hz, amplitude_um)
        for _ in range(24):
            ring.write(block := Block(simulator.samples_read, simulator.read(RATE_HZ // 4)))
            pipeline.push(block)
            (seen[frequency_hz, amplitude_um],) = pipeline.fit(pipeline.snapshot())
            pipeline.review()
    assert codes(seen[37, 0.0]) == ["no_drive"]
    assert_active(seen[37, 0.5], simulator.truth())
    assert seen[83, 0.2].method == "active"
    assert deviation(seen[83, 0.2], simulator.truth()) < 3
    assert " µm at 83 Hz" in seen[83, 0.2].notes[-2]


def test_with_a_qpd_whose_crosstalk_is_removed():
    signals, simulator = simulated(seconds=20, stage_amplitude_um=0.5, qpd="sum", crosstalk=(0.3, 0.2), **STIFFER_Y)
    assert_active(calibrated(signals, qpd=Qpd(sum="sum", remove_crosstalk=True)), simulator.truth())


def test_the_budget_follows_the_closed_forms():
    probe = TRAP.changed(hydrodynamics=False, bead_diameter_sd_um=0.1, temperature_sd_c=3.0)
    signals, _ = simulated(probe, stage_amplitude_um=0.5)
    values = calibrated(signals, probe, STAGE.changed(sd_um_per_v=0.01)).values
    shares = {name: {key: error / values[name].value for key, error in values[name].budget.items()} for name in values}
    for name, expected in (("stiffness", {"stage": 0.02, "temperature": 3 / 298.15}), ("sensitivity", {"stage": 0.01})):
        assert shares[name] == pytest.approx(expected | {"fit": shares[name]["fit"]}, rel=1e-4)
    assert shares["passive_stiffness"]["diameter"] == pytest.approx(0.1)


def test_what_goes_wrong_with_the_stage_is_named():
    signals, simulator = simulated(channels=["x", "y"], stage_amplitude_um=0.5)
    hum = 0.002 * np.sin(2 * np.pi * 50 / RATE_HZ * np.arange(len(signals["x"])))
    at_rest = calibrated({"x": signals["y"], "stage": hum})
    other_axis = calibrate_channels(signals, RATE_HZ, TRAP, stage=STAGE.changed(axis="y"))["y"]
    for result, code in ((at_rest, "no_drive"), (other_axis, "weak_drive")):
        assert (result.verdict, codes(result), result.method) == ("doubtful", [code], "passive, Stokes drag")
        assert deviation(result, simulator.truth()) < 3
    assert "drags_disagree" in codes(calibrated(signals, stage=Stage(um_per_v=1.5)))
    clipped = ArrayHistory(np.array([signals["x"], signals["stage"].clip(-0.48, 0.48)]))
    setup = Setup(probe=TRAP, stage=STAGE)
    assert "clipping" in codes(calibrate_recording(clipped, RATE_HZ, ["x", "stage"], setup, limits=(-0.48, 0.48))[0])


def test_the_passive_axis_is_doubted_if_the_stage_contradicts_its_drag():
    signals, _ = simulated(channels=["x", "y"], stage_amplitude_um=0.5)
    for entered_um, expected in ((1.0, []), (1.2, ["drags_disagree"])):
        results = calibrate_channels(signals, RATE_HZ, TRAP.changed(bead_diameter_um=entered_um), stage=STAGE)
        assert (codes(results["x"]), codes(results["y"])) == ([], expected)


def test_a_wall_that_was_not_mentioned_is_not_taken_for_a_larger_bead():
    probe = TRAP.changed(bead_diameter_um=2.0)
    signals, _ = simulated(probe.changed(height_um=6.0), sample_rate_hz=60_000, stage_amplitude_um=0.5, diode_hz=9000)
    assert codes(calibrate_channels(signals, 60_000, probe, stage=STAGE)["x"]) == ["near_wall"]


@pytest.mark.parametrize(
    ("probe", "stage", "words"),
    [
        (TRAP, {}, "give um_per_v"),
        (TRAP, {"um_per_v": 1, "channel": "stages"}, "did you mean 'stage'"),
        (TRAP, {"um_per_v": 1, "axis": "stage"}, "axis: unknown channel"),
        (Trap(), {"um_per_v": 1}, "temperature_c"),
        (Cantilever(temperature_c=20), {"um_per_v": 1}, "needs a trap"),
    ],
)
def test_bad_settings_are_refused(probe, stage, words):
    with pytest.raises(InputError, match=words):
        calibrated({"x": np.zeros(10), "stage": np.zeros(10)}, probe, Stage(**stage))
