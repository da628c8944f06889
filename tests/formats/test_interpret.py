import numpy as np
import pytest

from livekappa.errors import InputError
from livekappa.formats.contents import Samples, Spectra
from livekappa.formats.readers import read
from tests.formats.signals import COUNT, TIME, X, Y, assert_is_the_recording, read_text, table

FREQUENCY = np.arange(1, COUNT + 1) * 10.0
CURVE = 1e-12 / (500**2 + FREQUENCY**2)  # m²/Hz
PSD = CURVE * np.random.default_rng(1).gamma(50, 1 / 50, COUNT)


def spectrum(folder, header, *columns, **settings):
    return read_text(folder, table(*columns, header=header, formats=["%.12e"] * len(columns)), **settings)


@pytest.mark.parametrize(
    ("header", "columns", "settings"),
    [
        ("f (Hz),PSD (m^2/Hz)", (FREQUENCY, PSD), {}),
        ("FREQUENCY (KHZ),X (NM^2/HZ)", (FREQUENCY / 1e3, PSD * 1e18), {}),
        ("Hz,pm/√Hz", (FREQUENCY, np.sqrt(PSD) * 1e12), {}),
        ("Lorentz fit\nHz,m²/Hz", (FREQUENCY, PSD), {}),
        ("freq,asd_nm", (FREQUENCY, np.sqrt(PSD) * 1e9), {}),
        ("freq,x (dB re 1 m^2/Hz)", (FREQUENCY, 10 * np.log10(PSD)), {}),
        ("psd (m^2/Hz),frequency", (PSD[::-1], FREQUENCY[::-1]), {}),
        ("f,x (m^2/Hz),x_std", (FREQUENCY, PSD, PSD / 7), {}),
        ("f,x (m^2/Hz),fit", (FREQUENCY, PSD, CURVE), {}),
        ("f,x (m^2/Hz),phase (deg)", (FREQUENCY, PSD, X), {}),
        ("f,psd (m^2/Hz)", (np.r_[FREQUENCY, -FREQUENCY[::-1]], np.r_[PSD, PSD[::-1]] / 2), {}),
        ("", (FREQUENCY, PSD * 1e18), {"signal_unit": "nm"}),
        ("", (FREQUENCY, CURVE, PSD), {"signal_unit": "m"}),
        ("f,x (V/sqrt(Hz))", (FREQUENCY, np.sqrt(PSD) * 1e9), {"signal_unit": "nm"}),
        ("Frequency,Amplitude", (FREQUENCY, np.sqrt(PSD)), {"signal_unit": "m/sqrt(Hz)"}),
    ],
)
def test_every_spelling_of_a_spectrum(tmp_path, header, columns, settings):
    spectra = spectrum(tmp_path, header, *columns, **settings)
    assert spectra.units == ("m",)
    np.testing.assert_allclose(spectra.frequency_hz, FREQUENCY)
    np.testing.assert_allclose(spectra.psd, [PSD], rtol=1e-9)
    assert spectra.notes[0].startswith("Read as a spectrum")


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        ("Frequency,Amplitude", (FREQUENCY, PSD), "--signal-unit"),
        ("Frequency,x (V)", (FREQUENCY, PSD), "--signal-unit"),
        ("Frequency,x (V^2)", (FREQUENCY, PSD), "--signal-unit"),
        ("Frequency,PSD", (FREQUENCY, np.log10(PSD)), "decibels"),
        ("Frequency,x (dBV)", (FREQUENCY, np.log10(PSD)), "--signal-unit"),
        ("omega (rad/s),PSD", (FREQUENCY, PSD), "rad/s"),
        ("omega,PSD", (FREQUENCY, PSD), "save it in hertz"),
        ("f (GHz),PSD", (FREQUENCY, PSD), "save it in hertz"),
        ("log f,log PSD", (np.log(FREQUENCY), np.log(PSD) + 50), "save it in hertz"),
        ("f,PSD", (np.tile(FREQUENCY, 2), np.tile(PSD, 2)), "repeat"),
        ("psd", (PSD,), "no frequency column"),
        ("", (FREQUENCY, 1 + 3 * (np.arange(COUNT) == 9) + X), "--content"),
    ],
)
def test_an_unclear_spectrum_is_refused(tmp_path, header, columns, message):
    with pytest.raises(InputError, match=message):
        spectrum(tmp_path, header, *columns)


def test_unlabelled_columns_are_told_apart_by_their_numbers(tmp_path):
    assert_is_the_recording(spectrum(tmp_path, "", TIME, Y), Y)
    assert_is_the_recording(spectrum(tmp_path, "", np.arange(COUNT), Y, sample_rate_hz=78125), Y)
    assert isinstance(spectrum(tmp_path, "", np.arange(COUNT), PSD), Spectra)
    assert isinstance(spectrum(tmp_path, "", FREQUENCY, Y, content="spectrum"), Spectra)
    assert isinstance(spectrum(tmp_path, "", FREQUENCY, PSD, content="samples", time_unit="us"), Samples)


def test_columns_are_chosen_by_name_or_number(tmp_path):
    text = table(TIME, X, Y, header="Time (s),QPD x (V),QPD y (V)")
    for name in ("QPD y", "qpd_y", "QPD y (V)", "3"):
        assert_is_the_recording(read_text(tmp_path, text, name), Y, ["qpd y"])
    with pytest.raises(InputError, match=r"unknown column 'QPD z'; .*'QPD [xy]'"):
        read_text(tmp_path, text, "QPD z")


def test_a_signal_named_s_is_not_in_seconds(tmp_path):
    assert_is_the_recording(read_text(tmp_path, table(TIME, X, Y, header="t_s,x_s,S")), [X, Y], ["x_s", "s"])


def test_names_are_given_to_nameless_columns(tmp_path):
    np.save(tmp_path / "a.npy", [TIME, X, Y])
    assert_is_the_recording(read(tmp_path / "a.npy", ["a", "b"]), channels=["a", "b"])
    assert_is_the_recording(read(tmp_path / "a.npy", [3]), Y)
    with pytest.raises(InputError, match="one name for each"):
        read(tmp_path / "a.npy", ["a"])


def test_a_given_rate_wins_and_is_noted(tmp_path):
    samples = read_text(tmp_path, table(TIME, X, header="t (s),x"), sample_rate_hz=1000)
    assert samples.sample_rate_hz == 1000
    assert any("overrides 78125 Hz" in note for note in samples.notes)


def test_a_skipped_frame_number_is_a_gap(tmp_path):
    frames = np.delete(np.arange(COUNT + 2), [300, 301])
    samples = read_text(tmp_path, table(frames, X, header="# fps: 200\nframe,x (nm)"))
    assert (samples.sample_rate_hz, samples.span()) == (200, (0, COUNT + 2))


@pytest.mark.parametrize(
    ("name", "channels", "unit", "averages", "rate", "probe"),
    [
        ("trap/big_bead_low_fc.npz", ("power",), "V", 100, 1e5, {}),
        (
            "trap/dualtrap_2014_psd.txt",
            ("xPsdT1", "yPsdT1", "xPsdT2", "yPsdT2", "zPsdT1", "zPsdT2"),
            "V",
            64,
            8e4,
            {"bead_diameter_um": 2.1},
        ),
        ("trap/dualtrap_2017_psd.txt", ("pmX", "pmY", "aodX", "aodY"), "V", 125, 1e5, {"temperature_c": 25}),
        ("cantilever/high_q_70khz.h5", ("y",), "V", 32, None, {}),
        ("cantilever/high_q_9khz.csv", ("signal",), "m", 16, None, {"temperature_c": 21.35}),
        (
            "cantilever/jpk_water.tnd",
            ("average",),
            "V",
            None,
            None,
            {"sensitivity_nm_per_v": 11.0399, "mode_factor": 0.9},
        ),
        ("cantilever/nanosurf_air.nid", ("Spectrum FFT",), "m", 1000, None, {"temperature_c": 40, "fluid": "air"}),
    ],
)
def test_real_spectra(shared, name, channels, unit, averages, rate, probe):
    spectra = read(shared(f"data/{name}"))
    assert (spectra.channels, spectra.units[0], spectra.averages, spectra.sample_rate_hz) == (
        channels,
        unit,
        averages,
        rate,
    )
    assert probe.items() <= spectra.settings["probe"].items()


def test_nanosurf_values_match_the_peak_in_their_header(shared):
    spectra = read(shared("data/cantilever/nanosurf_air.nid"))
    near = np.abs(spectra.frequency_hz - 179.8e3) < 120
    assert np.sqrt(spectra.psd[0, near].mean()) == pytest.approx(772e-15, rel=0.15)
