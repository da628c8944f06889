"""Each method against a simulated truth through the daemon, against closed forms, and against other programs."""

import math

import msgspec
import numpy as np
import pytest

from livekappa import Cantilever, InputError, Result, Trap, calibrate, calibrate_file, calibrate_spectrum, fit
from livekappa.calibration.calibrator import Calibrator
from livekappa.calibration.methods import budget
from livekappa.calibration.result import Fit
from livekappa.dsp import Welch
from livekappa.simulators.thermal import Simulator
from tests.calibration.bench import RATE_HZ, TRAP, codes, last_results, run_simulator, simulated
from tests.daemon.rig import BEAD, deviation, tables

BOLTZMANN = 1.380649e-23
LORENTZIAN = {"model": "Lorentzian"}

# The probe, the simulator's settings, the fit's settings, and how the result's fields must begin.
TRAPS = {
    "hydrodynamics by a wall": ({"bead_diameter_um": 2.0, "height_um": 2.0}, {}, {}, {"model": "hydrodynamic"}),
    "Faxén": ({"height_um": 0.6}, {}, {}, LORENTZIAN | {"method": "passive, Faxén"}),
    "Brenner": ({"height_um": 1.5, "axial": True}, {}, {}, LORENTZIAN | {"method": "passive, Brenner"}),
    "cold salt water": ({"temperature_c": 0.0, "nacl_mol_per_l": 2.0}, {}, {}, {}),
    "own viscosity": ({"viscosity_pa_s": 0.005, "bead_density_kg_m3": 2000.0}, {}, {}, {}),
    "camera": ({"exposure_s": 0.002}, {"sample_rate_hz": 500, "corner_hz": 50, "duration_s": 200}, {}, {}),
    "low-pass": ({}, {"lowpass_hz": 2000, "lowpass_order": 4}, {"lowpass_hz": 2000, "lowpass_order": 4}, {}),
    "known diode": ({}, {"diode_hz": 5000}, {"diode_frequency_hz": 5000, "diode_alpha": 0.3}, {}),
}
IN_AIR = {"kind": "cantilever", "temperature_c": 25.0, "fluid": "air"}
BY_AREA, BY_SIZE = {"sensitivity_nm_per_v": 40.0}, {"length_um": 200.0, "width_um": 30.0}
THREE_MODES = {"resonance_hz": 2000, "quality_factor": 30, "modes": 3}
IN_WATER = {"resonance_hz": 5000, "quality_factor": 2.5}
# The probe, the simulator's settings, the method, and its factors as published.
LEVERS = {
    "mode 1": (BY_AREA, THREE_MODES, "equipartition", {"mode_factor": 0.817435}),
    "mode 2": (BY_AREA | {"mode": 2}, THREE_MODES, "equipartition", {"mode_factor": 0.251067}),
    "mode 3": (BY_AREA | {"mode": 3}, THREE_MODES, "equipartition", {"mode_factor": 0.086310}),
    "tilt": (
        BY_AREA | {"tilt_deg": 30.0, "mode_factor": 0.9},
        {},
        "equipartition",
        {"mode_factor": 0.9, "tilt": 4 / 3},
    ),
    "Sader and Higgins": (BY_SIZE, {}, "Sader and Higgins", {"mode_factor": 0.817435}),
    "liquid": (BY_AREA | {"fluid": "water"}, IN_WATER, "equipartition", {"mode_factor": 0.817435}),
    "Sader in liquid": (BY_SIZE | {"fluid": "water"}, IN_WATER, "Sader and Higgins", {"mode_factor": 0.817435}),
}


def assert_recovered(result, truth, *names):
    assert result.verdict == "good"
    for name in names:
        assert result.values[name].stderr < 0.04 * truth[name]
        assert result.values[name].value == pytest.approx(truth[name], abs=3 * result.values[name].stderr, rel=1e-9)


@pytest.mark.parametrize("name", TRAPS)
def test_each_trap_method_recovers_the_truth_through_the_daemon(name):
    probe, source, settings, fields = TRAPS[name]
    results, simulator = run_simulator(source, probe=probe, fit=settings)
    assert_recovered(results["x"], simulator.truth(), "stiffness", "sensitivity", "force_sensitivity", "drag")
    assert all(getattr(results["x"], field).startswith(start) for field, start in fields.items())


@pytest.mark.parametrize("name", LEVERS)
def test_each_lever_method_recovers_the_truth_through_the_daemon(name):
    probe, source, method, factors = LEVERS[name]
    results, simulator = run_simulator({"sample_rate_hz": 100_000, "duration_s": 5} | source, probe=IN_AIR | probe)
    result = results["x"]
    assert_recovered(result, simulator.truth(), "stiffness", "sensitivity", "resonance_frequency", "quality_factor")
    assert (result.method, result.factors) == (method, pytest.approx(factors, abs=1e-6))
    assert result.model.startswith("oscillator in liquid") == ("liquid" in name)


@pytest.mark.parametrize("diameter_um", [1.0, None])
def test_a_signal_in_nanometres_is_checked_by_equipartition_through_the_daemon(tmp_path, diameter_um):
    signals, simulator = simulated(TRAP.changed(hydrodynamics=False), diode_hz=4000, floor_v2_per_hz=1e-9)
    truth = simulator.truth()
    np.save(tmp_path / "nm.npy", signals["x"] * truth["sensitivity"] * 1e9)
    source = {"kind": "replay", "path": str(tmp_path / "nm.npy"), "sample_rate_hz": RATE_HZ, "signal_unit": "nm"}
    probe = {"kind": "trap", "temperature_c": 25, "bead_diameter_um": diameter_um, "hydrodynamics": False}
    (result,) = last_results(tables(source=source | {"speed": 0}, probe=probe)).values()
    truth["equipartition_stiffness"] = truth["stiffness"]
    assert_recovered(result, truth, "stiffness", "equipartition_stiffness", "drag")
    assert "sensitivity" not in result.values


def test_equipartition_needs_an_independent_sensitivity_and_tells_of_a_wrong_one():
    signals, simulator = simulated()
    plain, right, wrong = (
        calibrate(signals["x"], RATE_HZ, TRAP.changed(known_sensitivity_nm_per_v=known)) for known in (None, 500, 600)
    )
    assert "equipartition_stiffness" not in plain.values
    assert_recovered(right, {"equipartition_stiffness": simulator.truth()["stiffness"]}, "equipartition_stiffness")
    textbook = BOLTZMANN * 298.15 / np.var(signals["x"] * 500e-9)
    assert right.values["equipartition_stiffness"].value == pytest.approx(textbook, rel=0.02)
    assert (wrong.verdict, codes(wrong)) == ("doubtful", ["equipartition_disagrees"])


@pytest.mark.parametrize(
    ("kind", "settings", "words"),
    [
        (Trap, BEAD | {"height_um": 0.4}, "inside the wall"),
        (Trap, {"temperature_c": -5}, "from 0 to 100 °C"),
        (Cantilever, BY_SIZE | {"fluid": "vacuum"}, "does not hold in vacuum"),
        (Cantilever, {"mode": 4}, "mode = 4"),
    ],
)
def test_a_probe_outside_its_methods_range_is_refused(kind, settings, words):
    with pytest.raises(InputError, match=words):
        kind(**settings)


@pytest.mark.parametrize(
    ("probe", "scenario", "words"),
    [
        ({"fluid": "air", "mode": 2}, THREE_MODES, "first mode only"),
        ({"fluid": "water"}, {"resonance_hz": 3000, "quality_factor": 0.7, "liquid_line_shape": False}, "Q above 1"),
    ],
)
def test_sader_is_refused_where_it_does_not_hold(probe, scenario, words):
    lever = Cantilever(temperature_c=25, **BY_SIZE, **probe)
    result = calibrate(simulated(lever, 3, sample_rate_hz=1e5, **scenario)[0]["x"], 1e5, lever)
    assert "method_refused" in codes(result)
    assert words in result.reasons[-1].message
    assert "resonance_frequency" in result.values
    assert not {"stiffness", "sensitivity"} & result.values.keys()


def exact_result(probe, **scenario):
    """Of a spectrum without noise."""
    frequency_hz = np.arange(1, 5000) * 10.0
    psd = Simulator(probe, sample_rate_hz=1e5, anti_alias="ideal", **scenario).psd(frequency_hz)
    return calibrate_spectrum(frequency_hz, psd, probe, averages=100)


def relative_budget(result, name):
    value = result.values[name]
    assert value.stderr_total == pytest.approx(math.hypot(*value.budget.values()))
    assert value.budget["fit"] == value.stderr
    return {origin: error / value.value for origin, error in value.budget.items() if origin != "fit"}


def test_a_traps_budget_follows_the_closed_forms():
    errors = {"bead_diameter_sd_um": 0.02, "temperature_sd_c": 1.0, "height_sd_um": 0.1}
    result = exact_result(Trap(**BEAD, height_um=2.0, hydrodynamics=False, **errors))
    u = 0.25  # Faxén's factor λ(u), and d ln λ / d ln u
    wall = 1 / (1 - 9 * u / 16 + u**3 / 8 - 45 * u**4 / 256 - u**5 / 16)
    slope = wall * (9 * u / 16 - 3 * u**3 / 8 + 180 * u**4 / 256 + 5 * u**5 / 16)
    thinning = 0.02277  # water's viscosity falls by this much per kelvin at 25 °C (IAPWS)
    drag = {"diameter": 0.02 * (1 + slope), "height": 0.05 * slope, "temperature": thinning}
    assert result.factors == pytest.approx({"wall_drag": wall})
    assert relative_budget(result, "stiffness") == pytest.approx(drag, rel=5e-3)
    halved = {origin: error / 2 for origin, error in drag.items()}
    sensitivity = halved | {"temperature": (thinning + 1 / 298.15) / 2}
    assert relative_budget(result, "sensitivity") == pytest.approx(sensitivity, rel=5e-3)
    assert relative_budget(result, "corner_frequency") == {}


def test_a_diameters_error_also_acts_through_the_hydrodynamic_shape():
    probe = Trap(bead_diameter_um=4.4, temperature_c=25, bead_diameter_sd_um=0.02)
    frequency_hz = np.arange(1, 5000) * 10.0
    psd = Simulator(probe, sample_rate_hz=1e5, anti_alias="ideal").psd(frequency_hz)
    fixed = {"averages": 20, "band_hz": (50, 5000)} | dict.fromkeys(["diode", "floor", "drift", "aliasing"], False)
    stated, moved = (
        calibrate_spectrum(frequency_hz, psd, probe.changed(bead_diameter_um=size), **fixed).values["stiffness"]
        for size in (4.4, 4.42)
    )
    assert stated.budget["diameter"] == pytest.approx(moved.value - stated.value, rel=0.02)
    assert stated.budget["diameter"] > 1.1 * stated.value * 0.02 / 4.4


def test_a_levers_budget_follows_the_closed_forms():
    by_area = Cantilever(temperature_c=25, temperature_sd_c=3, sensitivity_nm_per_v=40, sensitivity_sd_nm_per_v=2)
    expected = {"temperature": 3 / 298.15, "sensitivity": 2 * 0.05}
    assert relative_budget(exact_result(by_area), "stiffness") == pytest.approx(expected, rel=1e-4)
    by_size = exact_result(Cantilever(temperature_c=25, fluid="air", length_sd_um=4, **BY_SIZE))
    assert relative_budget(by_size, "stiffness") == pytest.approx({"length": 0.02}, rel=1e-4)
    assert relative_budget(by_size, "sensitivity") == pytest.approx({"length": 0.01}, rel=1e-4)


def test_the_kernel_and_the_toolkit_find_the_same_optimum_and_errors():
    probe = TRAP.changed(hydrodynamics=False)
    welch = Welch(RATE_HZ, 2048)
    welch.update(simulated(probe, anti_alias="ideal", floor_v2_per_hz=3e-9)[0]["x"])
    calibrator = Calibrator(probe, floor=True, aliasing=False, diode=False, drift=False)
    calibrator.refit(welch.spectrum())
    _, data, solution = calibrator.fitted
    hz, weights, *_ = solution.model.layout.nodes(solution.model.shape, False, None)

    def lorentzian(corner_hz=100.0, diffusion=1.0, floor=1e-9):
        return (weights * diffusion / (np.pi**2 * (corner_hz**2 + hz**2))).sum(axis=0) + floor

    found = fit.fit(fit.Model(lorentzian, scale=False), data.power, noise="gamma", averages=data.averages)
    values = calibrator.restate(solution).values
    for name, value, stderr in zip(
        ["corner_frequency", "diffusion", "noise_floor"], found.param, found.paramUncert.std, strict=True
    ):
        assert values[name].value == pytest.approx(value, abs=0.02 * stderr)
        assert values[name].stderr == pytest.approx(stderr, rel=0.01)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_no_result_holds_a_number_that_json_cannot_carry(monkeypatch, bad):
    samples = simulated(seconds=2)[0]["x"]
    positive_value = budget.positive_value
    monkeypatch.setattr(budget, "positive_value", lambda value, _, *rest: positive_value(value, bad, *rest))
    result = calibrate(samples, RATE_HZ, TRAP)
    assert (result.verdict, result.values) == ("invalid", {})
    assert msgspec.json.decode(msgspec.json.encode(result), type=Result) == result

    result.fit, result.seconds_to_target = Fit(chi2_red=bad, model_error=bad, bins=7), bad
    result.factors = {"tilt": bad, "mode_factor": 0.9}
    assert result.drop_non_finite()
    assert (result.fit, result.factors, result.seconds_to_target) == (Fit(bins=7), {"mode_factor": 0.9}, None)
    assert not result.drop_non_finite()


@pytest.mark.parametrize("scale", [1e-150, 1e-30, 1e30, 1e150])
def test_signals_of_absurd_size_still_give_a_message_that_subscribers_can_read(scale):
    result = calibrate(simulated(seconds=1)[0]["x"] * scale, RATE_HZ, TRAP, allan=True)
    assert msgspec.json.decode(msgspec.json.encode(result), type=Result) == result


def test_jpk_agrees_with_its_vendor_whatever_the_band(shared):
    path = shared("data/cantilever/jpk_water.tnd")
    bands_hz = [None, (12_000, 50_000), (5000, 50_000), (12_000, 100_000), (8000, 75_000), (3000, 120_000)]
    stiffness = np.array([calibrate_file(path, band_hz=band)[0].values["stiffness"].value for band in bands_hz])
    np.testing.assert_allclose(stiffness, 0.0459, rtol=0.06)
    assert np.ptp(stiffness) < 0.01 * stiffness.mean()


def test_a_levers_shape_in_water_is_found_although_its_width_is_stated_wrongly():
    lever = Cantilever(temperature_c=25, fluid="water", width_um=30, **BY_AREA)
    signals, simulator = simulated(lever, sample_rate_hz=1e5, **IN_WATER)
    result = calibrate(signals["x"], 1e5, lever.changed(width_um=10))
    assert_recovered(result, simulator.truth(), "stiffness", "resonance_frequency", "quality_factor")
    assert result.fit.model_error == 0


def test_a_coarse_converters_histogram_is_no_comb():
    curves = calibrate(simulated(adc_step_v=0.003)[0]["x"], RATE_HZ, TRAP).curves
    expected = curves["histogram_fit"]
    assert (np.abs(curves["histogram_counts"] - expected) < 6 * np.sqrt(expected + 1)).all()


def test_the_ctrap_recording_agrees_with_pylake_on_its_band_without_hydrodynamics(shared):
    settings = {"bead_diameter_um": 4.4, "temperature_c": 20, "hydrodynamics": False, "band_hz": (100, 23_000)}
    (result,) = calibrate_file(shared("data/trap/ctrap_time_series.npz"), sample_rate_hz=78125, **settings)
    assert result.values["corner_frequency"].value == pytest.approx(657, abs=32)
    assert result.values["stiffness"].value == pytest.approx(0.1715e-3, rel=32 / 657)
    assert deviation(result, {"stiffness": 0.1715e-3}) < 1
