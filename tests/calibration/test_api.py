"""`calibrate`, `calibrate_spectrum` and `Calibrator`, on signals that owe nothing to our simulator or physics."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import constants, signal

from livekappa import Calibrator, Cantilever, InputError, Trap, calibrate, calibrate_spectrum
from livekappa.dsp import Welch

RATE, CORNER, VOLT_M = 20_000, 400, 5e-7
BEAD = Trap(bead_diameter_um=1, temperature_c=25, viscosity_pa_s=1e-3, hydrodynamics=False)
LEVER = Cantilever(temperature_c=25, sensitivity_nm_per_v=50, mode_factor=1)
KT = constants.k * 298.15
STIFFNESS = 2 * math.pi * CORNER * 3 * math.pi * 1e-3 * 1e-6


def bead(seed=0, count=200_000):
    """An Ornstein-Uhlenbeck process in volts."""
    memory = math.exp(-2 * math.pi * CORNER / RATE)
    kicks = np.random.default_rng(seed).normal(size=count) * math.sqrt(KT / STIFFNESS * (1 - memory**2))
    return signal.lfilter([1], [1, -memory], kicks) / VOLT_M


def lever_psd(hz, resonance_hz, quality, stiffness=0.1):
    ratio = hz / resonance_hz
    return 2 * KT / (math.pi * stiffness * resonance_hz * quality) / ((1 - ratio**2) ** 2 + (ratio / quality) ** 2)


def within_errors(result, name, truth, errors=3.5):
    return abs(result.values[name].value - truth) < errors * result.values[name].stderr


def codes(result):
    return [reason.code for reason in result.reasons]


def test_a_bead_gives_its_stiffness_and_sensitivities():
    result = calibrate(bead(), RATE, BEAD)
    assert (result.verdict, result.model) == ("good", "Lorentzian + aliasing")
    truths = {"stiffness": STIFFNESS, "sensitivity": VOLT_M, "force_sensitivity": STIFFNESS * VOLT_M}
    assert all(within_errors(result, name, truth) for name, truth in truths.items())
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["values"]["stiffness"]["unit"] == "N/m"


def test_the_usual_error_is_near_the_cramer_rao_bound():
    errors = [calibrate(bead(seed), RATE, BEAD).values["stiffness"].stderr / STIFFNESS for seed in range(9)]
    assert np.median(errors) == pytest.approx(1 / math.sqrt(math.pi * CORNER * 10), rel=0.2)


def test_a_value_without_its_inputs_is_absent():
    result = calibrate(bead(), RATE, Trap())
    assert result.verdict == "good"
    assert within_errors(result, "corner_frequency", CORNER)
    assert not {"stiffness", "sensitivity", "drag"} & result.values.keys()


@pytest.mark.parametrize("options", [{}, {"window": "boxcar", "noverlap": 0}, {"window": "blackman"}])
def test_another_programs_spectrum_gets_honest_errors_whatever_its_window(options):
    scores = []
    for seed in range(40):
        spectrum = signal.welch(bead(seed, 60_000), RATE, nperseg=2048, **options)
        value = calibrate_spectrum(*spectrum, BEAD).values["stiffness"]
        scores.append((value.value - STIFFNESS) / value.stderr)
    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=0.35)


@settings(max_examples=25)
@given(log_quality=st.floats(-0.5, 4.69), averages=st.integers(10, 300), seed=st.integers(0, 1000))
def test_a_lever_is_found_at_any_q(log_quality, averages, seed):
    quality = 10**log_quality
    hz = np.linspace(30e3 * max(1e-3, 1 - 100 / quality), 30e3 * (1 + min(8, 100 / quality)), 3000)
    thermal = lever_psd(hz, 30e3, quality) / 50e-9**2
    psd = (thermal + thermal.max() / 2000) * np.random.default_rng(seed).gamma(averages, 1 / averages, len(hz))
    result = calibrate_spectrum(hz, psd, LEVER)
    assert result.verdict == "good"
    assert within_errors(result, "stiffness", 0.1, errors=4)
    assert within_errors(result, "quality_factor", quality, errors=4)


def test_the_first_mode_is_found_among_drift_tones_and_a_higher_mode():
    hz = np.arange(1, 20_000) * 10.0
    thermal = (lever_psd(hz, 20e3, 60) + lever_psd(hz, 125e3, 300, stiffness=0.15)) / 50e-9**2
    psd = (thermal + thermal.max() * (1e-4 + (100 / hz) ** 2)) * np.random.default_rng(0).gamma(50, 1 / 50, len(hz))
    psd[[499, 1199, 5000]] += 30 * thermal.max()
    result = calibrate_spectrum(hz, psd, LEVER)
    assert result.verdict == "good"
    assert within_errors(result, "resonance_frequency", 20e3)
    assert within_errors(result, "stiffness", 0.1)


def test_a_spectrum_without_noise_gives_the_exact_values():
    hz = np.arange(1.0, 5000)
    result = calibrate_spectrum(hz, 1e-3 / (math.pi**2 * (hz**2 + CORNER**2)), BEAD, averages=100)
    assert result.values["corner_frequency"].value == pytest.approx(CORNER, rel=1e-3)
    assert result.values["diffusion"].value == pytest.approx(1e-3, rel=1e-3)


def test_warm_refits_end_where_a_cold_fit_does():
    welch, calibrator, verdicts = Welch(RATE, 2048), Calibrator(BEAD), []
    for block in np.split(bead(), 200):
        welch.update(block)
        verdicts.append((warm := calibrator.refit(welch.spectrum())).verdict)
    cold = Calibrator(BEAD).refit(welch.spectrum())
    assert verdicts[0] == "settling"
    assert set(verdicts[30:]) == {"good"}
    assert within_errors(warm, "stiffness", cold.values["stiffness"].value, errors=0.1)


def test_a_warm_start_from_another_signal_falls_back_to_a_cold_one():
    calibrator, results = Calibrator(BEAD), []
    for samples in (bead(), np.random.default_rng(1).normal(size=200_000), 1e4 * bead(2)):
        welch = Welch(RATE, 2048)
        welch.update(samples)
        results.append(calibrator.refit(welch.spectrum()))
    assert [result.verdict for result in results] == ["good", "invalid", "good"]
    assert within_errors(results[-1], "stiffness", STIFFNESS)


def test_every_choice_can_be_overridden_and_is_reported():
    choices = {"segment_length": 1000, "floor": True, "aliasing": False, "diode_frequency_hz": 9000, "diode_alpha": 1}
    result = calibrate(bead(), RATE, BEAD, band_hz=(100, 1500), exclude_hz=[(700, 800)], **choices)
    assert (result.model, result.fit.segment_length) == ("Lorentzian + diode + floor", 1000)
    assert result.fit.band_hz == (100, 1500)
    assert result.fit.masked_hz == ((690, 810),)
    assert result.values["diode_frequency"].value == pytest.approx(9000)


def test_a_mains_line_is_masked_and_reported():
    hum = 0.02 * np.sin(2 * math.pi * 50 * np.arange(200_000) / RATE)
    result = calibrate(bead() + hum, RATE, BEAD)
    assert result.verdict == "good"
    assert any(low < 50 < high for low, high in result.fit.masked_hz)
    assert within_errors(result, "stiffness", STIFFNESS)


def test_scatter_beyond_the_number_of_averages_is_not_masked_as_lines():
    result = calibrate(np.tile(bead(), 60), RATE, BEAD)
    assert len(result.fit.masked_hz) < 3
    assert within_errors(result, "sensitivity", VOLT_M)


def test_nan_is_a_gap():
    samples = bead()
    samples[::15_001] = np.nan
    result = calibrate(samples, RATE, BEAD)
    assert result.verdict == "good"
    assert within_errors(result, "stiffness", STIFFNESS)


def test_a_spectrum_of_another_shape_fits_poorly():
    hump = signal.lfilter(*signal.iirpeak(900, 1.5, fs=RATE), bead(2))
    assert "poor_fit" in codes(calibrate(bead(1) + 4 * hump, RATE, BEAD))


def filtered(psd, hz, design):
    """The spectrum as an analogue filter passes it, averaged 300 times."""
    noise = np.random.default_rng(0).gamma(300, 1 / 300, len(hz))
    return psd * np.abs(signal.freqs(*design, hz)[1]) ** 2 * noise


FILTERS = {
    "Butterworth": signal.butter(2, 10e3, analog=True),
    "Bessel": signal.bessel(4, 15e3, analog=True, norm="mag"),
    "steep": signal.butter(8, 15e3, analog=True),
    "AC coupling": signal.butter(1, 40, "high", analog=True),
}


@pytest.mark.parametrize("name", FILTERS)
def test_an_unknown_filter_does_not_bias_a_trap(name):
    hz = np.arange(1, 2500) * 10.0
    result = calibrate_spectrum(hz, filtered(1 / (hz**2 + 1500**2), hz, FILTERS[name]), BEAD)
    assert result.verdict == "good"
    assert within_errors(result, "corner_frequency", 1500, errors=3)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("probe", [BEAD, LEVER], ids=["trap", "lever"])
def test_filtered_noise_is_no_probe(name, probe):
    hz = np.arange(1, 2500) * 10.0
    assert calibrate_spectrum(hz, filtered(1e-9, hz, FILTERS[name]), probe).verdict != "good"


@pytest.mark.parametrize("order", [2, 3, 4, 8])
@pytest.mark.parametrize("cutoff_hz", [1000, 4000])
def test_noise_through_a_low_filter_is_no_lever_in_air(order, cutoff_hz):
    white, floor = np.random.default_rng(order).normal(size=(2, 200_000))
    samples = signal.sosfilt(signal.butter(order, cutoff_hz, fs=RATE, output="sos"), white) + floor / 100
    assert calibrate(samples, RATE, LEVER.changed(fluid="air")).verdict != "good"


def lever(resonance_hz, quality):
    """Ten seconds, of unit variance."""
    hz = np.fft.rfftfreq(200_000, 1 / RATE)
    gain = np.sqrt(lever_psd(hz, resonance_hz, quality) + lever_psd(resonance_hz, resonance_hz, quality) / 1000)
    samples = np.fft.irfft(gain * np.fft.rfft(np.random.default_rng(0).normal(size=200_000)))
    return samples / samples.std()


def tone(frequency_hz, amplitude):
    return amplitude * np.sin(2 * math.pi * frequency_hz / RATE * np.arange(200_000))


@pytest.mark.parametrize("quality", [2, 10])
@pytest.mark.parametrize("amplitude", [2, 100, 1000])
def test_a_tone_on_a_broad_peak_is_a_drive_and_one_beside_it_is_masked(quality, amplitude):
    assert "driven" in codes(calibrate(lever(2000, quality) + tone(2013.7, amplitude), RATE, LEVER))
    beside = calibrate(lever(2000, quality) + tone(1213.7, 1), RATE, LEVER)
    assert beside.verdict == "good"
    assert within_errors(beside, "quality_factor", quality)


def test_a_harmonic_of_the_mains_is_no_mode():
    hum = sum(tone(50 * order, 1 / order) for order in range(1, 8))
    for length in (2000, 2400, 3000):
        result = calibrate(lever(3000, 1) + hum, RATE, LEVER, segment_length=length)
        assert within_errors(result, "resonance_frequency", 3000)


def test_a_sharp_peak_with_a_sideband_is_no_harmonic_in_a_zoomed_spectrum():
    hz = np.arange(29_500.0, 30_500.0)
    thermal = lever_psd(hz, 30e3, 20_000) / 50e-9**2
    psd = (thermal + thermal.max() / 30) * np.random.default_rng(0).gamma(100, 1 / 100, len(hz))
    psd[550] += thermal.max() / 3
    assert within_errors(calibrate_spectrum(hz, psd, LEVER), "resonance_frequency", 30e3)


def test_mains_that_crowd_a_coarse_spectrum_do_not_bias_it():
    samples = bead() + bead().std() * sum(tone(50 * order, 0.3 / order) for order in (1, 2, 3, 5))
    result = calibrate(samples, RATE, BEAD, segment_length=1640)
    assert within_errors(result, "corner_frequency", CORNER, errors=2.5)


def test_a_bead_without_inertia_widens_the_errors_of_the_hydrodynamic_fit():
    result = calibrate(bead(), RATE, Trap(bead_diameter_um=4.4, temperature_c=25))
    assert within_errors(result, "corner_frequency", CORNER, errors=2)
    assert any("plain Lorentzian" in note for note in result.notes)


def test_a_short_record_that_sticks_part_way_is_not_refused_as_gappy():
    for start in range(1500, 4000, 500):
        samples = bead(count=10_500)
        samples[start : start + 2500] = samples[start]
        assert calibrate(samples, RATE, BEAD).verdict != "good"


@pytest.mark.parametrize("exposed", [25, 50])
def test_a_cameras_blur_is_found_without_being_stated(exposed):
    fine = signal.lfilter(
        [1], [1, -math.exp(-2 * math.pi * 10 / RATE)], np.random.default_rng(0).normal(size=6_000_000)
    )
    result = calibrate(fine.reshape(-1, 50)[:, :exposed].mean(axis=1), RATE / 50, BEAD)
    assert (result.verdict, "blur" in result.model) == ("good", True)
    assert within_errors(result, "corner_frequency", 10, errors=3)
    assert within_errors(result, "diffusion", RATE / 2, errors=3)


def test_a_steep_filter_is_not_taken_for_a_change():
    steep = signal.butter(8, 0.6, output="sos")
    results = [calibrate(signal.sosfilt(steep, bead(seed)), 2000, Trap(), aliasing=True) for seed in range(6)]
    assert not any("changed" in codes(result) for result in results)


@settings(max_examples=30)
@given(
    kind=st.sampled_from(["zeros", "white", "walk", "sine", "square", "ramp", "spike", "two levels"]),
    count=st.sampled_from([300, 5000, 70_000]),
    scale=st.sampled_from([1e-30, 1.0, 1e30]),
    probe=st.sampled_from([BEAD, LEVER]),
)
def test_what_is_not_thermal_is_never_good_and_always_strict_json(kind, count, scale, probe):
    at, noise = np.arange(count), np.random.default_rng(count).normal(size=count)
    samples = {
        "zeros": 0 * at,
        "white": noise,
        "walk": noise.cumsum(),
        "sine": np.sin(0.7 * at),
        "square": at // 20 % 2,
        "ramp": at,
        "spike": at == count // 2,
        "two levels": noise > 0,
    }[kind]
    result = calibrate(scale * samples, RATE, probe)
    assert result.verdict != "good"
    assert "null" not in json.dumps(result.to_dict()["values"], allow_nan=False)


HZ = np.arange(100.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: calibrate([], RATE, BEAD), "only 0 samples"),
        (lambda: calibrate(np.full(9000, np.nan), RATE, BEAD), "NaN"),
        (lambda: calibrate(np.ones((2, 9000)), RATE, BEAD), "one channel"),
        (lambda: calibrate(["a"], RATE, BEAD), "real numbers"),
        (lambda: calibrate(HZ, 0, BEAD), "sample_rate_hz"),
        (lambda: calibrate(HZ, math.nan, BEAD), "sample_rate_hz"),
        (lambda: calibrate(HZ, RATE, "trap"), "Trap or a Cantilever"),
        (lambda: calibrate(HZ, RATE, BEAD, band=(1, 2)), "band_hz"),
        (lambda: calibrate(HZ, RATE, BEAD, band_hz=(2, 1)), "lower frequency first"),
        (lambda: calibrate(HZ, RATE, BEAD, signal_unit="kg"), "signal unit"),
        (lambda: calibrate_spectrum(HZ, HZ[1:], BEAD), "one length"),
        (lambda: calibrate_spectrum(HZ, -HZ, BEAD), "decibels"),
        (lambda: calibrate_spectrum(HZ - 50, HZ, BEAD), "one-sided"),
        (lambda: calibrate_spectrum(HZ, HZ, BEAD, sample_rate_hz=100), "more than half"),
        (lambda: Trap(bead_diameter_um=-1), "bead_diameter_um"),
        (lambda: Trap(temperature_c=math.inf), "temperature_c"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
