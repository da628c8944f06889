"""A user's own line shape, and the only places from which one is taken."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter

from livekappa import Calibrator, Cantilever, Control, InputError, calibrate, calibrate_file
from livekappa.cli.main import main
from livekappa.daemon.config import Config
from livekappa.daemon.service import Daemon
from livekappa.dsp import Welch
from livekappa.dsp.blocks import Block
from livekappa.formats.recording import RecordingWriter
from tests.calibration.bench import RATE_HZ, TRAP, codes, last_results, simulated
from tests.daemon.rig import BEAD, deviation, tables, write_config

LORENTZIAN = TRAP.changed(hydrodynamics=False)
SHAPES = """
import numpy as np
from livekappa.fit import Model


def lorentzian(frequency_hz, corner_frequency, diffusion):
    return diffusion / (np.pi**2 * (corner_frequency**2 + frequency_hz**2))


def echoed(frequency_hz, corner_frequency, diffusion, echo=0.1):
    gain = 1 + echo**2 + 2 * echo * np.cos(2 * np.pi * frequency_hz * 4 / 20000)
    return gain * lorentzian(frequency_hz, corner_frequency, diffusion)


def _peak(frequency_hz, resonance_frequency, quality_factor):
    x, q = frequency_hz / resonance_frequency, quality_factor
    return np.column_stack([2 / (np.pi * resonance_frequency * q * ((1 - x**2) ** 2 + (x / q) ** 2)), x**0])


lever = Model(_peak, "frequency_hz")
lever.addlinear("peak_area", lb=0)
lever.addlinear("background", lb=0, unit="V^2/Hz")
unnamed = lambda frequency_hz, fc=1, diffusion=1: frequency_hz
unstarted = lambda frequency_hz, corner_frequency, diffusion, extra: frequency_hz
raising = lambda frequency_hz, corner_frequency, diffusion: {}["oops"]
scalar = lambda frequency_hz, corner_frequency, diffusion: 1.0
number = 3


def delicate(frequency_hz, corner_frequency, diffusion):
    assert corner_frequency < 1000, "too stiff"
    return lorentzian(frequency_hz, corner_frequency, diffusion)
"""


@pytest.fixture
def shapes(tmp_path):
    (path := tmp_path / "shapes.py").write_text(SHAPES)
    return path


@pytest.fixture(scope="module")
def echoed():
    """A bead seen through a cable with an echo, and its true values."""
    signals, simulator = simulated(LORENTZIAN, anti_alias="ideal")
    return lfilter([1, 0, 0, 0, 0.3], [1], signals["x"]), simulator.truth() | {"echo": 0.3}


def test_the_daemon_and_analyze_fit_the_shape_that_the_configuration_names(shapes, echoed):
    samples, truth = echoed
    np.save(data := shapes.with_name("bead.npy"), samples)
    source = {"kind": "replay", "path": "bead.npy", "sample_rate_hz": RATE_HZ, "speed": 0}
    config = write_config(shapes.with_name("rig.toml"), tables(source=source, fit={"line_shape": "shapes.py:echoed"}))
    (live,) = last_results(Config.load(config)).values()
    assert (live.verdict, live.model) == ("good", "echoed")
    assert max(deviation(live, truth, name) for name in ("stiffness", "sensitivity", "echo")) < 3
    assert live.fit.band_hz[1] > 0.45 * RATE_HZ
    assert np.nanstd(live.curves["residuals"]) == pytest.approx(1, abs=0.2)
    offline = json.loads(CliRunner().invoke(main, ["analyze", str(data), "--config", str(config), "--json"]).stdout)
    assert offline["values"]["stiffness"]["value"] == pytest.approx(live.values["stiffness"].value, rel=2e-3)


def test_a_copy_of_a_built_in_shape_gives_its_result_and_budget(shapes):
    probe = LORENTZIAN.changed(height_um=1.0, bead_diameter_sd_um=0.02)
    samples = simulated(probe)[0]["x"]
    own = calibrate(samples, RATE_HZ, probe, aliasing=True, line_shape=f"{shapes}:lorentzian")
    built_in = calibrate(samples, RATE_HZ, probe, aliasing=True)
    assert own.factors == built_in.factors
    assert own.values["stiffness"].value == pytest.approx(built_in.values["stiffness"].value, rel=1e-3)
    assert own.values["stiffness"].budget == pytest.approx(built_in.values["stiffness"].budget, rel=0.1)


def test_a_lever_with_linear_parameters(shapes):
    lever = Cantilever(temperature_c=25, sensitivity_nm_per_v=50)
    signals, simulator = simulated(lever, resonance_hz=3000, floor_v2_per_hz=1e-10, anti_alias="ideal")
    result = calibrate(signals["x"], RATE_HZ, lever, line_shape=f"{shapes}:lever")
    truth = simulator.truth() | {"background": 1e-10}
    assert (result.verdict, result.values["background"].unit) == ("good", "V^2/Hz")
    assert max(deviation(result, truth, name) for name in ("stiffness", "quality_factor", "background")) < 3


def test_a_shape_that_does_not_suit_is_never_good(shapes, echoed):
    settings = {"line_shape": f"{shapes}:lorentzian"}
    assert codes(calibrate(echoed[0], RATE_HZ, TRAP, **settings)) == ["poor_fit"]
    assert calibrate(np.random.default_rng(0).normal(size=50_000), RATE_HZ, TRAP, **settings).verdict == "invalid"


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ("{}", "expected a file and a name"),
        ("{}x.py:lorentzian", "FileNotFoundError"),
        ("{}:lorenzian", "did you mean 'lorentzian'"),
        ("{}:number", "must be a livekappa.fit.Model"),
        ("{}:unnamed", "needs a parameter named corner_frequency"),
        ("{}:unstarted", "extra needs a start value"),
        ("{}:raising", "raising: KeyError: 'oops'"),
        ("{}:scalar", "a value for each frequency"),
    ],
)
def test_a_faulty_shape_is_named(shapes, echoed, reference, words):
    with pytest.raises(InputError, match=words):
        calibrate(echoed[0][:20_000], RATE_HZ, TRAP, line_shape=reference.format(shapes))


def test_a_shape_that_has_worked_and_then_fails_spoils_only_that_result(shapes):
    calibrator, results = Calibrator(LORENTZIAN, aliasing=True, line_shape=f"{shapes}:delicate"), []
    for corner_hz in (400, 2000, 400):
        welch = Welch(RATE_HZ, 2048)
        welch.update(simulated(LORENTZIAN, 3, corner_hz=corner_hz)[0]["x"])
        results.append(calibrator.refit(welch.spectrum()))
    assert [result.verdict for result in results] == ["good", "invalid", "good"]
    assert "too stiff" in results[1].reasons[0].message


@pytest.fixture
def telltale(tmp_path):
    """A line shape, and the file that appears if it is ever run."""
    (path := tmp_path / "telltale.py").write_text(f"open(__file__ + '.ran', 'w').close()\n{SHAPES}")
    return f"{path}:lorentzian", tmp_path / "telltale.py.ran"


def test_it_is_never_taken_from_the_control_socket(telltale):
    reference, sign = telltale
    with Daemon(tables()) as daemon:
        for channel in (None, "x"):
            with pytest.raises(InputError, match="only in the configuration file"):
                Control(daemon.control_endpoint).request("set", settings={"line_shape": reference}, channel=channel)
    assert not sign.exists()


@pytest.mark.parametrize("table", ["fit", "probe", "channels"])
def test_it_is_never_taken_from_a_recording(tmp_path, telltale, echoed, table):
    reference, sign = telltale
    stored = {"probe": dict(BEAD), "fit": {}, "channels": {"x": {}}}
    (stored["channels"]["x"] if table == "channels" else stored[table])["line_shape"] = reference
    with RecordingWriter(path := tmp_path / "run.tdms", RATE_HZ, ["x"], settings=stored) as writer:
        writer.write(Block(0, echoed[0][np.newaxis, :40_000]))
    (offline,) = calibrate_file(path)
    replayed = last_results(tables(source={"kind": "replay", "path": str(path), "speed": 0}))["x"]
    assert not sign.exists()
    assert offline.settings.line_shape is replayed.settings.line_shape is None
    assert any("only if you give it again" in note for note in offline.notes)
    assert calibrate_file(path, line_shape=reference)[0].model == "lorentzian"
    assert sign.exists()
