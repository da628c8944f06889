import msgspec
import numpy as np
import pytest

from livekappa.calibration.files import calibrate_file, file_setup
from livekappa.calibration.offline import calibrate, calibrate_recording
from livekappa.calibration.probes import Cantilever, Trap
from livekappa.calibration.setup import Setup
from livekappa.dsp.blocks import ArrayHistory, Block
from livekappa.errors import InputError
from livekappa.formats.contents import Contents
from livekappa.formats.recording import RecordingWriter
from livekappa.simulators.thermal import Simulator
from tests.formats.signals import RATE, table
from tests.formats.test_readers import SAVERS

BEAD = {"bead_diameter_um": 1.0, "temperature_c": 25.0}
LEVER_HEADER = {"kind": "cantilever", "tilt_deg": 10.0, "mode_factor": 0.9, "viscosity_pa_s": 1e-3}


@pytest.fixture(scope="module")
def simulator():
    return Simulator(Trap(**BEAD), sample_rate_hz=RATE, channels=["x", "y"], seed=4)


@pytest.fixture(scope="module")
def signals(simulator):
    return simulator.read(60_000).copy()


def stiffness(result):
    return result.values["stiffness"].value


def probe_of(header, *layers, channel="x"):
    contents = Contents(channels=("x", "y"), units=("V", "V"), settings=header)
    return file_setup(contents, layers)[0].for_channel(channel)[0]


@pytest.mark.parametrize("kind", ["npy", "npz", "hdf5", "mat 7.3", "tdms in segments", "wav", "csv"])
def test_one_recording_gives_one_answer(tmp_path, signals, kind):
    if kind == "csv":
        text = table(np.arange(60_000) / RATE * 1e3, *signals * 1e3, header="t [ms];x [mV];y [mV]", separator=";")
        (tmp_path / "data").write_text(text.replace(".", ","), encoding="utf-16")
    else:
        SAVERS[kind](tmp_path / "data", *signals)
    expected = calibrate(signals[1], RATE, Trap(**BEAD))
    result = calibrate_file(tmp_path / "data", **BEAD)[1]
    assert stiffness(result) == pytest.approx(stiffness(expected), rel=1e-5)
    assert result.notes[0].startswith("Read as 60000 samples at 78125 Hz")


def test_a_force_has_a_stiffness_and_nothing_per_volt(tmp_path, simulator, signals):
    truth = simulator.truth("x")
    np.save(tmp_path / "a.npy", signals[0] * truth["force_sensitivity"] * 1e12)
    [result] = calibrate_file(tmp_path / "a.npy", sample_rate_hz=RATE, signal_unit="pN", **BEAD)
    assert abs(stiffness(result) - truth["stiffness"]) < 4 * result.values["stiffness"].stderr
    assert not any("/V" in value.unit for value in result.values.values())


def test_a_recording_is_calibrated_with_its_own_settings(tmp_path, signals):
    setup = Setup.parse({"probe": BEAD, "fit": {"band_hz": [50, 20_000]}, "channels": {"y": {"bead_diameter_um": 2}}})
    with RecordingWriter(tmp_path / "run.tdms", RATE, ["x", "y"], settings=msgspec.to_builtins(setup)) as writer:
        writer.write(Block(10_000, signals))
    expected = calibrate_recording(ArrayHistory(signals), RATE, ["x", "y"], setup)
    results = calibrate_file(tmp_path / "run.tdms")
    assert [(result.probe, result.settings) for result in results] == [setup.for_channel(name) for name in "xy"]
    assert list(map(stiffness, results)) == pytest.approx(list(map(stiffness, expected)), rel=1e-6)
    assert results[0].first_sample == 10_000
    overridden = calibrate_file(tmp_path / "run.tdms", bead_diameter_um=3)
    assert [result.probe.bead_diameter_um for result in overridden] == [3, 3]


def test_a_recording_cannot_name_code_to_load(tmp_path, signals):
    (tmp_path / "shape.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    named = {"line_shape": f"{tmp_path / 'shape.py'}:mine"}
    settings = {"probe": BEAD | named, "fit": named, "channels": {"x": named}, "record": {"path": "elsewhere.tdms"}}
    with RecordingWriter(tmp_path / "run.tdms", RATE, ["x"], settings=settings) as writer:
        writer.write(Block(0, signals[:1]))
    [result] = calibrate_file(tmp_path / "run.tdms")
    assert not (tmp_path / "ran").exists()
    assert result.settings.line_shape is None
    assert sum("--line-shape" in note for note in result.notes) == 1


def test_options_override_the_configuration_and_that_the_header():
    header = {"probe": {"temperature_c": 20, "nacl_mol_per_l": 1}, "channels": {"y": {"bead_diameter_um": 2}}}
    config = {"probe": {"temperature_c": 30}, "channels": {"x": {"temperature_c": 31, "height_um": 5}}}
    assert probe_of(header, config) == Trap(temperature_c=31, nacl_mol_per_l=1, height_um=5)
    assert probe_of(header, config, channel="y") == Trap(temperature_c=30, nacl_mol_per_l=1, bead_diameter_um=2)
    assert probe_of(header, config, {"probe": {"temperature_c": 37}}).temperature_c == 37


def test_a_headers_tilt_is_not_applied_on_top_of_a_sensitivity():
    sensitivity = {"sensitivity_nm_per_v": 11.0}
    assert probe_of({"probe": LEVER_HEADER}) == Cantilever(tilt_deg=10, mode_factor=0.9)
    assert probe_of({"probe": LEVER_HEADER | sensitivity}).tilt_deg == 0
    assert probe_of({"probe": LEVER_HEADER}, {"probe": sensitivity}).tilt_deg == 0
    assert probe_of({"probe": LEVER_HEADER | sensitivity}, {"probe": {"tilt_deg": 5}}).tilt_deg == 5
    assert probe_of({"probe": LEVER_HEADER}, {"probe": {"mode": 2}}).mode_factor is None


def test_the_kind_of_probe_follows_from_its_settings():
    assert probe_of({}) == Trap()
    assert probe_of({"probe": BEAD}, {"probe": {"fluid": "air"}}) == Cantilever(fluid="air", temperature_c=25)
    mixed = {"probe": BEAD, "channels": {"y": {"kind": "cantilever"}}}
    assert probe_of({}, mixed, channel="y") == Cantilever(temperature_c=25)
    assert probe_of({}, mixed) == Trap(**BEAD)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bead_diameter": 1}, "did you mean 'bead_diameter_um'"),
        ({"bead_diameter_um": -1}, "bead_diameter_um = -1"),
        ({"bead_diameter_um": 1, "fluid": "air"}, "fluid applies only to a cantilever"),
        ({"signal_unit": "kg"}, "signal_unit = 'kg'"),
    ],
)
def test_bad_settings_are_refused_before_the_file_is_opened(settings, message):
    with pytest.raises(InputError, match=message):
        calibrate_file("absent.npy", **settings)
