import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import welch

from livekappa.calibration.probes import Cantilever, Trap
from livekappa.errors import InputError
from livekappa.physics import cantilever, detectors, drag, fluids, trap
from livekappa.physics.constants import thermal_energy
from livekappa.simulators import noise
from livekappa.simulators.faults import STEPS
from livekappa.simulators.specimen import specimen_for
from livekappa.simulators.thermal import Simulator

RATE_HZ = 1e5
WATER = fluids.water(25)
PLAIN = Trap(bead_diameter_um=4.4, temperature_c=25, hydrodynamics=False)
BEAD = PLAIN.changed(hydrodynamics=True)
LEVER = Cantilever(temperature_c=25, fluid="air", sensitivity_nm_per_v=40)
STOKES = drag.stokes_drag(2.2e-6, WATER.viscosity_pa_s)
TRAP = {"stiffness_pn_per_nm": 0.2, "sensitivity_nm_per_v": 700}
SPRING = {"stiffness_n_per_m": 0.3, "resonance_hz": 2500, "quality_factor": 5}


def corner_and_diffusion(friction):
    return 0.2e-3 / (2 * math.pi * friction), thermal_energy(25) / friction / 700e-9**2


def plain(f, wall=1.0):
    return trap.lorentzian(f, *corner_and_diffusion(wall * STOKES))


def hydrodynamic(f, height_m=None):
    ratio = drag.complex_drag(f, 2.2e-6, WATER, height_m)
    inertial_hz = drag.inertial_frequency(2.2e-6, 1060, WATER.viscosity_pa_s)
    return trap.hydrodynamic_psd(f, *corner_and_diffusion(STOKES), ratio.real, ratio.imag, inertial_hz)


def area(mode=1):
    return cantilever.mode_factor(mode) * thermal_energy(25) / (0.3 * 40e-9**2)


def three_modes(f, resonance_hz=2500):
    overtones = {1: 1.0, 2: 6.266893, 3: 17.547482}
    return sum(cantilever.oscillator(f, resonance_hz * x, 5 * x**0.5, area(mode)) for mode, x in overtones.items())


def immersed(f):
    at_peak, gamma = (cantilever.hydrodynamic_function(cantilever.reynolds_number(x, 2e-5, WATER)) for x in (2500, f))
    fluid = 1 / (2500**2 * 5 * at_peak.imag)
    return cantilever.immersed_oscillator(f, 2500**-2 - fluid * at_peak.real, fluid, area(), gamma.real, gamma.imag)


class Case(NamedTuple):
    probe: object
    settings: dict
    psd: object  # of the continuous signal, filters included
    images: int = 1500  # summed on each side; leaves out at most 1.4e-4

    def expected(self, frequency_hz):
        side = self.images if self.settings.get("anti_alias", "none") == "none" else 0
        images = np.abs(frequency_hz[:, None] + RATE_HZ * np.arange(-side, side + 1))
        return self.psd(images).sum(axis=1) + self.settings.get("floor_v2_per_hz", 0)


CASES = {
    "lorentzian": Case(PLAIN, TRAP, plain),
    "hydrodynamic": Case(BEAD, TRAP, hydrodynamic, 200),
    "near a wall": Case(BEAD.changed(height_um=4), TRAP, lambda f: hydrodynamic(f, 4e-6), 200),
    "very near a wall": Case(BEAD.changed(height_um=2.6), TRAP, lambda f: plain(f, drag.faxen_factor(2.2, 2.6))),
    "axial": Case(BEAD.changed(height_um=5, axial=True), TRAP, lambda f: plain(f, drag.brenner_factor(2.2, 5))),
    "diode": Case(BEAD, TRAP | {"diode_hz": 9e3}, lambda f: hydrodynamic(f) * detectors.diode_gain(f, 9e3, 0.3), 200),
    "floor": Case(PLAIN, TRAP | {"floor_v2_per_hz": 1e-10}, plain),
    "ideal anti-alias": Case(BEAD, TRAP | {"anti_alias": "ideal"}, hydrodynamic),
    "cliff": Case(PLAIN, TRAP | {"anti_alias": "cliff"}, lambda f: plain(f) * detectors.lowpass_gain(f, 4e4, 24)),
    "exposure": Case(PLAIN.changed(exposure_s=4e-6), TRAP, lambda f: plain(f) * detectors.exposure_gain(f, 4e-6), 200),
    "low-pass": Case(
        PLAIN, TRAP | {"lowpass_hz": 3e4, "lowpass_order": 4}, lambda f: plain(f) * detectors.lowpass_gain(f, 3e4, 4), 9
    ),
    "lever": Case(LEVER, SPRING, lambda f: cantilever.oscillator(f, 2500, 5, area()), 50),
    "overdamped lever": Case(
        LEVER, SPRING | {"quality_factor": 0.3}, lambda f: cantilever.oscillator(f, 2500, 0.3, area()), 50
    ),
    "three modes": Case(LEVER, SPRING | {"modes": 3}, three_modes, 50),
    "modes aliased": Case(LEVER, SPRING | {"modes": 3, "resonance_hz": 13e3}, lambda f: three_modes(f, 13e3), 200),
    "modes filtered out": Case(
        LEVER, SPRING | {"modes": 3, "resonance_hz": 13e3, "anti_alias": "ideal"}, lambda f: three_modes(f, 13e3)
    ),
    "in water": Case(LEVER.changed(fluid="water", width_um=20), SPRING, immersed, 10),
}


@pytest.mark.parametrize("name", CASES)
def test_welch_finds_the_spectrum(name):
    case, length, count = CASES[name], 2048, 1 << 22
    samples = Simulator(case.probe, seed=list(CASES).index(name), **case.settings).read(count)[0]
    frequency_hz, psd = welch(samples, RATE_HZ, nperseg=length, detrend=False)
    ratio = psd[2:-2] / case.expected(frequency_hz[2:-2])
    for band in [*np.split(ratio, [6, 16, 40, 100, 250, 500, 750]), ratio]:
        # Hann windows at half overlap give 2.11 times the variance of independent bins and segments.
        error = math.sqrt(2.11 / (band.size * 2 * count / length))
        assert band.mean() == pytest.approx(1, abs=4 * error)


@pytest.mark.parametrize("name", [name for name in CASES if name != "floor"])
def test_the_filters_give_the_spectrum_to_a_thousandth(name):
    """No affordable average could show this, so take the spectrum that the coefficients imply."""
    case = CASES[name]
    simulator = Simulator(case.probe, **case.settings)
    scenario = simulator.scenario
    detector = noise.Detector.of(case.probe, scenario)
    cycles = np.unique(np.geomspace(9, 4080, 150).round()) / 8192
    implied = 0
    for motion in specimen_for(case.probe, scenario).motions:
        gain = noise.kick_gain(motion, detector, noise.taps_for(motion, detector))
        power = abs(gain[(cycles * gain.size).astype(int)]) ** 2
        implied += power * noise.recursion_for(motion, detector).psd(cycles) / RATE_HZ
    expected = case.expected(cycles * RATE_HZ)
    np.testing.assert_allclose(implied, expected, rtol=1e-3)
    np.testing.assert_allclose(simulator.psd(cycles * RATE_HZ), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("probe", "settings", "gain"),
    [
        (BEAD, {"corner_hz": 1}, 1),
        (BEAD.changed(height_um=4), {"corner_hz": 20}, 1),
        (LEVER, {"quality_factor": 50_000}, 1),
        (LEVER, {"quality_factor": 50_000, "resonance_hz": 1e4, "lowpass_hz": 1e4}, 0.5),
    ],
)
def test_slow_probes_start_in_equilibrium(probe, settings, gain):
    runs = [Simulator(probe, seed=seed, **settings).read(1)[0, 0] for seed in range(400)]
    truth = Simulator(probe, **settings).truth()
    variance = truth.get("peak_area") or trap.trap_variance(truth["corner_frequency"], truth["diffusion"])
    assert np.mean(np.square(runs)) == pytest.approx(gain * variance, rel=4 * math.sqrt(2 / len(runs)))


EVERYTHING = {
    "channels": ["x", "y", "z"],
    "diode_hz": 9e3,
    "floor_v2_per_hz": 1e-12,
    "crosstalk": [0.1, -0.05],
    "qpd": "quadrants",
    "stage_amplitude_um": 0.2,
    "offset_v": 0.1,
    "script": [
        {"kind": "stiffness", "factor": 1.2, "at_s": 0.1, "ramp_s": 0.1, "channels": ["y"]},
        *(
            {"kind": kind, "at_s": 0.04 * number, "duration_s": 0.05}
            for number, kind in enumerate(STEPS)
            if kind != "stiffness"
        ),
    ],
}


@given(cuts=st.lists(st.integers(0, 60_000), max_size=12), probe=st.sampled_from([PLAIN, BEAD, LEVER]))
def test_how_reads_are_cut_changes_nothing(cuts, probe):
    whole = Simulator(probe, **EVERYTHING).read(60_000)
    simulator = Simulator(probe, **EVERYTHING)
    pieces = [simulator.read(count) for count in np.diff([0, *sorted(cuts), 60_000])]
    np.testing.assert_array_equal(np.hstack(pieces), whole)


def test_seeds_and_channels_are_independent():
    pairs = [Simulator(channels=["x", "y"], seed=seed).read(200_000) for seed in (0, 1)]
    steps = np.diff(np.vstack(pairs))
    assert np.abs(np.corrcoef(steps) - np.eye(4)).max() < 4 / math.sqrt(200_000)
    np.testing.assert_array_equal(Simulator(seed=1).read(200_000)[0], pairs[1][0])


@given(
    rate_power=st.floats(math.log10(50), math.log10(5e6)),
    share_power=st.floats(-7, 1),
    q_power=st.floats(math.log10(0.3), math.log10(5e4)),
    anti_alias=st.sampled_from(["none", "ideal", "cliff"]),
    diode_hz=st.sampled_from([None, 10.0, 9e3]),
)
def test_any_probe_gives_a_finite_signal_of_its_own_size(rate_power, share_power, q_power, anti_alias, diode_hz):
    common = {"sample_rate_hz": 10**rate_power, "anti_alias": anti_alias, "diode_hz": diode_hz}
    natural_hz = max(1.0, 10 ** (rate_power + share_power))
    bead = Simulator(BEAD, corner_hz=min(natural_hz, 1e4), **common)
    variance = trap.trap_variance(bead.truth()["corner_frequency"], bead.truth()["diffusion"])
    assert 0 < np.abs(bead.read(20_000)).max() < 7 * variance**0.5
    lever = Simulator(LEVER, resonance_hz=natural_hz, quality_factor=10**q_power, **common)
    assert 0 < np.abs(lever.read(20_000)).max() < 7 * lever.truth()["peak_area"] ** 0.5


def test_the_truth_of_a_trap():
    corner_hz, diffusion = corner_and_diffusion(STOKES)
    expected = {"stiffness": 2e-4, "sensitivity": 7e-7, "force_sensitivity": 1.4e-10, "drag": STOKES}
    expected |= {"corner_frequency": corner_hz, "diffusion": diffusion}
    assert Simulator(BEAD, **TRAP).truth() == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("settings", [{}, {"stiffness_n_per_m": 0.3}, {"quality_factor": 80}])
def test_a_lever_with_dimensions_obeys_sader_and_equipartition(settings):
    truth = Simulator(LEVER.changed(length_um=300, width_um=35, tilt_deg=12), **settings).truth()
    normal = truth["stiffness"] * math.cos(math.radians(12)) ** 2
    shape = truth["resonance_frequency"], truth["quality_factor"]
    assert cantilever.sader_stiffness(*shape, 300e-6, 35e-6, fluids.air(25)) == pytest.approx(normal)
    assert cantilever.equipartition_stiffness(truth["peak_area"], 40e-9, 25, 0.817435) == pytest.approx(normal)


def test_each_channel_has_its_own_probe():
    simulator = Simulator({"x": BEAD, "z": LEVER.changed(mode=2)}.get, channels=["x", "z"], **SPRING)
    assert simulator.truth("x")["drag"] == pytest.approx(STOKES, abs=0)
    assert simulator.truth("z")["resonance_frequency"] == pytest.approx(2500 * 6.266893)
    assert simulator.truth("z")["peak_area"] == pytest.approx(area(2), abs=0)


def test_the_converter_offsets_rounds_and_clips():
    clean = Simulator().read(10_000)
    digitised = Simulator(offset_v=1, adc_step_v=2**-10, range_v=1.03125).read(10_000)
    np.testing.assert_array_equal(digitised, np.minimum(np.round((clean + 1) * 1024) / 1024, 1.03125))
    assert (digitised == 1.03125).any()


def test_crosstalk_and_qpd_wiring():
    axes = {"channels": ["x", "y", "z"]}
    x, y, z = clean = Simulator(**axes).read(1000)
    np.testing.assert_allclose(Simulator(crosstalk=[0.1, -0.2], **axes).read(1000), [x + 0.1 * y, y - 0.2 * x, z])
    summed = Simulator(qpd="sum", **axes)
    raw = summed.read(1000)
    assert summed.channels == ("x", "y", "z", "sum")
    np.testing.assert_allclose(raw[:2] / raw[3], clean[:2])
    quadrants = Simulator(qpd="quadrants", **axes)
    assert quadrants.channels == ("top_left", "top_right", "bottom_left", "bottom_right", "z")
    a, b, c, d, axial = quadrants.read(1000)
    total = a + b + c + d
    np.testing.assert_allclose([(b + d - a - c) / total, (a + b - c - d) / total, axial], clean, atol=1e-12)


def test_a_driven_bead_obeys_its_equation_of_motion():
    driven = Simulator(PLAIN, stage_amplitude_um=0.5, stage_um_per_v=10, **TRAP)
    signal, stage_v = driven.read(10_000)
    bead_m, stage_m = (signal - Simulator(PLAIN, **TRAP).read(10_000)[0]) * 700e-9, stage_v * 10e-6
    assert driven.channels == ("x", "stage")
    assert stage_m.max() == pytest.approx(0.5e-6, rel=1e-5)
    friction = STOKES * np.gradient(stage_m - bead_m, 1 / RATE_HZ)
    np.testing.assert_allclose(friction[1:-1], 2e-4 * bead_m[1:-1], atol=1e-5 * friction.max())


def test_the_stage_can_be_set_while_running():
    simulator = Simulator(BEAD, stage_amplitude_um=0, **TRAP)
    assert not simulator.read(777)[1].any()
    simulator.drive_stage(40, 0.3)
    first = simulator.read(1234)
    simulator.drive_stage(50, 0.3)
    second = simulator.read(10_000)
    assert np.abs(np.diff(np.append(first[1], second[1]))).max() <= 0.3 * 2 * math.pi * 50 / RATE_HZ
    tone_m = (second[0] - Simulator(BEAD, **TRAP).read(12_011)[0, -10_000:]) * 700e-9
    ratio, inertial_hz = drag.complex_drag(50, 2.2e-6, WATER), drag.inertial_frequency(2.2e-6, 1060, WATER[1])
    power = trap.drive_power(50, 0.3e-6, corner_and_diffusion(STOKES)[0], ratio.real, ratio.imag, inertial_hz)
    assert np.mean(tone_m**2) == pytest.approx(power, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("probe", "settings", "message"),
    [
        (BEAD, {"corner": 5}, "did you mean 'corner_hz'"),
        (BEAD, {"corner_hz": -5}, "corner_hz = -5"),
        (BEAD, {"offset_v": math.inf}, "offset_v"),
        (BEAD, {"corner_hz": 5, "stiffness_pn_per_nm": 1}, "not both"),
        (BEAD, {"resonance_hz": 5}, "resonance_hz is for a cantilever"),
        (LEVER, {"corner_hz": 5}, "corner_hz is for a trap"),
        (BEAD, {"channels": []}, "channels"),
        (BEAD, {"channels": ["x", "x"]}, "name of its own"),
        (BEAD, {"channels": ["stage"], "stage_amplitude_um": 1}, "name of its own"),
        (BEAD, {"qpd": "sum"}, "two axes"),
        (LEVER.changed(fluid="water"), {"quality_factor": 0.3}, "Q of at least"),
    ],
)
def test_bad_settings_are_named(probe, settings, message):
    with pytest.raises(InputError, match=message):
        Simulator(probe, **settings)
