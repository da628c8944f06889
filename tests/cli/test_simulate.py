import errno
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from nptdms import TdmsFile

from livekappa.calibration.probes import Trap
from livekappa.cli import rehearsal
from livekappa.cli.main import main
from livekappa.daemon.config import Config
from livekappa.simulators import files
from livekappa.simulators.serial_lines import SocketLine
from livekappa.simulators.thermal import Simulator
from tests.drivers import bench

OWN_CARD = """
[source]
kind = "nidaq"
inputs = {stage = "PXI1Slot2/ai7", sum = "PXI1Slot2/ai5", x = "PXI1Slot2/ai3", y = "PXI1Slot2/ai4"}
sample_rate_hz = 20000
[probe]
bead_diameter_um = 2.0
temperature_c = 30
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", *arguments])


READERS = {
    "a.npy": np.load,
    "a.CSV": lambda path: np.loadtxt(path, delimiter=",", skiprows=1).T[1:],
    "a.tdms": lambda path: [channel[:] for channel in TdmsFile.read(path).groups()[0].channels()],
}


@pytest.mark.parametrize("name", READERS)
def test_files_hold_the_simulators_samples_and_are_never_overwritten(name, monkeypatch):
    monkeypatch.setattr(files, "PIECE_VALUES", 1500)
    options = "--channels x --channels y --seed 4 --sample-rate-hz 20000 --duration-s 0.1 --bead-diameter-um 2"
    result = simulate(name, *options.split())
    simulator = Simulator(Trap(bead_diameter_um=2), channels=["x", "y"], seed=4, sample_rate_hz=20000)
    np.testing.assert_array_equal(READERS[name](name), simulator.read(2000))
    assert f"{simulator.truth()['stiffness'] * 1e3:.4g} pN/nm" in result.stdout

    before = Path(name).read_bytes()
    again = simulate(name)
    assert (again.exit_code, again.stderr) == (2, f"livekappa: {name} exists already, and is never overwritten\n")
    assert Path(name).read_bytes() == before


def test_a_csv_has_a_time_column_and_no_formulas():
    simulate("a.csv", "--channels", "=1+1", "--sample-rate-hz", "1000", "--duration-s", "0.003")
    rows = [line.split(",") for line in Path("a.csv").read_text(encoding="utf-8").splitlines()]
    assert rows[0] == ["time_s", "'=1+1"]
    assert [float(row[0]) for row in rows[1:]] == [0, 0.001, 0.002]


def test_a_full_disk_leaves_no_partial_file(monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Simulator, "read", fail)
    assert "cannot write a.npy: no space" in simulate("a.npy").stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.txt", "give nidaq, serial, or"),
        ("nowhere/a.npy", "no folder nowhere"),
        ("a.npy --duration-s 0", "duration_s"),
        ("a.npy --duration-s nan", "finite"),
        ("a.npy --duration-s 1e-9", "from 1 to"),
        ("a.npy --duration-s 1e7", "GB are free"),
        ("a.npy --format cobs", "--format applies only"),
        ("a.npy --probe trap --resonance-hz 5000", "is for a cantilever"),
        ("a.csv --channels time_s", "cannot be called time_s"),
        ("serial --sample-rate-hz 1e9", "at most"),
        ("nidaq --sample-rate-hz 3e6", "at most"),
        ("missing.toml", "no such file"),
    ],
)
def test_bad_usage(arguments, message):
    result = simulate(*arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "target", ["nidaq", *(f"serial --format {name}" for name in ("frames", "cobs", "lines", "raw"))]
)
def test_prints_a_whole_configuration(target):
    printed = simulate(*target.split(), "--duration-s", "0.01", "--channels", 'a "µ"', "--resonance-hz", "9000").stdout
    config = Config.parse(tomllib.loads(printed))
    assert config.kind == target.split()[0]
    assert list(getattr(config.source, "inputs", None) or config.source.channels) == ['a "µ"']
    assert config.setup.probe.sensitivity_nm_per_v == 50
    assert "0.1 N/m, resonance 9000 Hz" in printed


@pytest.mark.parametrize("target", ["nidaq", "serial"])
def test_a_port_in_use_is_named(target):
    line = SocketLine()
    line.plug()
    result = simulate(target, "--listen-port", line.port.rpartition(":")[2])
    line.unplug()
    assert result.exit_code == 2
    assert "is it in use?" in result.stderr


def test_options_change_the_truth_behind_a_configuration():
    Path("rig.toml").write_text(OWN_CARD, encoding="utf-8")
    simulator = rehearsal.configured(Path("rig.toml"), {"bead_diameter_um": 1.0}, {"corner_hz": 300}).simulator()
    assert simulator.truth() == Simulator(Trap(bead_diameter_um=1, temperature_c=30), corner_hz=300).truth()


def test_the_stage_of_a_configuration_has_the_scale_that_it_states():
    Path("rig.toml").write_text(OWN_CARD + "\n[stage]\num_per_v = 10", encoding="utf-8")
    assert rehearsal.configured(Path("rig.toml"), {}, {}).scenario.stage_um_per_v == 10
    assert rehearsal.configured(Path("rig.toml"), {}, {"stage_um_per_v": 9}).scenario.stage_um_per_v == 9


def test_channels_may_be_listed_with_commas():
    assert (
        "samples of x, y, z at"
        in simulate("a.npy", "--duration-s", "0.01", "--channels", "x,y", "--channels", "z").stdout
    )


def test_plays_the_users_own_card_until_stopped():
    Path("rig.toml").write_text(OWN_CARD, encoding="utf-8")
    command = [sys.executable, "-m", "livekappa", "simulate", "rig.toml", "--duration-s", "120"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as player:
        try:
            line = next(line for line in player.stdout if not line.startswith("#"))
            with closing(Config.load("rig.toml").source.changed(**tomllib.loads(line)).source()) as source:
                source.open()
                stage, total, x, _ = bench.joined(bench.read_samples(source, 4000))
        finally:
            player.terminate()
    assert player.returncode == 0 or sys.platform == "win32"
    assert not stage.any()
    assert total.mean() == pytest.approx(4, rel=0.01)
    assert 0.03 < x.std() < 0.15
