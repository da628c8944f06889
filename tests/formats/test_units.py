import pytest

from livekappa.formats.facts import parse_facts, probe_settings, sample_rates
from livekappa.formats.units import ARBITRARY, Unit, split_label


@pytest.mark.parametrize(
    ("label", "name", "unit"),
    [
        ("x (mV)", "x", Unit("V", 1e-3)),
        ("X [MV]", "X", Unit("V", 1e-3)),
        ("pos_x_um", "pos_x", Unit("m", 1e-6)),
        ("x (ΜM)", "x", Unit("m", 1e-6)),
        (r"x ($\mu$m)", "x", Unit("m", 1e-6)),
        ("Force 1x (pN)", "Force 1x", Unit("N", 1e-12)),
        ("Deflection (nm) raw", "Deflection raw", Unit("m", 1e-9)),
        ("f/kHz", "f", Unit("Hz", 1e3)),
        ("FREQ_MHZ", "FREQ", Unit("Hz", 1e6)),
        ("nm^2/Hz - Plot 0", "", Unit("m", 1e-9, "power")),
        ("PSD (V²/Hz)", "PSD", Unit("V", 1.0, "power")),
        ("PSD [pm**2 / Hz]", "PSD", Unit("m", 1e-12, "power")),
        ("psd_nm2_per_hz", "psd", Unit("m", 1e-9, "power")),
        ("PSD V^2/Hz", "PSD", Unit("V", 1.0, "power")),
        ("S (nm² Hz⁻¹)", "S", Unit("m", 1e-9, "power")),
        ("ASD (fm/sqrt(Hz))", "ASD", Unit("m", 1e-15, "amplitude")),
        ("asd_V/sqrt(Hz)", "asd", Unit("V", 1.0, "amplitude")),
        ("asd_pm_per_rtHz", "asd", Unit("m", 1e-12, "amplitude")),
        ("noise [µVrms/√Hz]", "noise", Unit("V", 1e-6, "amplitude")),
        ("A (m/Hz^0.5)", "A", Unit("m", 1.0, "amplitude")),
        ("PSD (dBV^2/Hz)", "PSD", Unit("V", 1.0, "decibel")),
        ("PSD (dB/Hz)", "PSD", Unit(ARBITRARY, 1.0, "decibel")),
        ("Power (dBm)", "Power", Unit(ARBITRARY, 1.0, "decibel")),
        ("Power (dBm/Hz)", "Power", Unit(ARBITRARY, 1.0, "decibel")),
        ("Level (dBV)", "Level", Unit("V", 1.0, "squared")),
        ("f (1/min)", "f (1/min)", None),
        ("PSD (counts^2/Hz)", "PSD", Unit(ARBITRARY, 1.0, "power")),
        ("x (a.u.)", "x", Unit(ARBITRARY)),
        ("Channel C", "Channel C", None),
        ("Dev1/ai0", "Dev1/ai0", None),
        ("Voltage (Filtered)", "Voltage (Filtered)", None),
        ("pmX", "pmX", None),
        ("V2", "V2", None),
        ("qpd_v2", "qpd_v2", None),
        ("V_x", "V_x", None),
    ],
)
def test_labels(label, name, unit):
    assert split_label(label) == (name, unit)


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"temp [K]": 294.5}, {"temperature_c": 21.35}),
        ({"Temperature": "77 °F"}, {"temperature_c": 25}),
        ({"T": "4 K"}, {"temperature_c": -269.15}),
        ({"T": 10, "laserTemperature": 30, "laser.temperature": 30}, {}),
        ({"Bead radius": "500 nm"}, {"bead_diameter_um": 1}),
        ({"bead_diameter_um": 4.4, "diameter error (um)": 0.1}, {"bead_diameter_um": 4.4}),
        ({"bead diameter": "1,05 µm"}, {"bead_diameter_um": 1.05}),
        ({"Bead diameter (um)": "1,025"}, {"bead_diameter_um": 1.025}),
        ({"diameter": 2.1}, {}),
        ({"diameterT1.um": "2.16", "diameterT2.um": "2.0"}, {"bead_diameter_um": 2.16}),
        ({"xT1.beadDiameter": 2, "units.xT1.beadDiameter": "um", "y.beadDiameter": "3 um"}, {"bead_diameter_um": 2}),
        ({"viscosity": "0.89 mPa·s"}, {"viscosity_pa_s": 0.00089}),
        ({"InvOLS": "5.5e-8 m/V"}, {"sensitivity_nm_per_v": 55}),
        ({"length": "20 um", "cantilever.width": "4.5 µm"}, {"width_um": 4.5}),
    ],
)
def test_probe_settings(facts, expected):
    assert probe_settings(parse_facts(facts), "xT1") == (expected, [])


def test_a_contradiction_is_not_used():
    assert probe_settings(parse_facts({"temperature": 20, "bath temp": 30}), "x") == ({}, ["temperature_c"])


@pytest.mark.parametrize(
    "facts",
    [
        {"Fs": 2.5e6},
        {"rate": "2.5 MS/s"},
        {"sampleRate.kHz": "2500"},
        {"dt (ns)": 400},
        {"wf_increment": 4.000000047e-7},
    ],
)
def test_sample_rates(facts):
    assert sample_rates(parse_facts(facts)) == [2.5e6]
