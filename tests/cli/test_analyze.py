import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

from livekappa.calibration.probes import Trap
from livekappa.cli.main import main
from livekappa.simulators.thermal import Simulator
from tests.formats.signals import table

BEAD = "--bead-diameter-um 1 --temperature-c 25"
HOSTILE = "=cmd[bold]\x1b[31m;@x"


def analyze(arguments, *paths):
    return CliRunner().invoke(main, ["analyze", *map(str, paths), *arguments.split()], catch_exceptions=False)


def results(run):
    return [json.loads(line) for line in run.stdout.splitlines()]


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """Makes a folder of files the current one, and gives the stiffness behind them."""
    monkeypatch.chdir(tmp_path)
    simulator = Simulator(Trap(bead_diameter_um=1, temperature_c=25), sample_rate_hz=50_000, seed=2)
    [signal] = simulator.read(60_000)
    np.save("bare.npy", signal)
    np.savez("a.npz", x=signal, fs=50_000)
    np.savez("noise.npz", x=np.random.default_rng(0).normal(size=60_000), fs=50_000)
    (tmp_path / "b.csv").write_text(table(signal, header=f"# fs: 50 kHz\n{HOSTILE}"), encoding="utf-8")
    np.savez("hostile.npz", **{HOSTILE: signal}, fs=50_000)
    (tmp_path / "empty.csv").touch()
    return simulator.truth("x")["stiffness"]


def test_one_result_is_printed_in_full(truth):
    run = analyze(f"a.npz {BEAD}")
    assert run.exit_code == 0
    assert all(words in run.stdout for words in ("x: good", "pN/nm", "corner frequency", "Read as 60000 samples"))


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_bad_file_does_not_stop_the_rest(truth, jobs):
    run = analyze(f"a.npz empty.csv b.csv {BEAD} --json --jobs {jobs}")
    assert run.exit_code == 2
    assert run.stderr.endswith("livekappa: empty.csv: the file is empty\n")
    assert [result["file"] for result in results(run)] == ["a.npz", "b.csv"]
    for result in results(run):
        stiffness = result["values"]["stiffness"]
        assert abs(stiffness["value"] - truth) < 4 * stiffness["stderr"]


def test_an_invalid_verdict_is_status_1(truth):
    assert analyze(f"a.npz noise.npz {BEAD}").exit_code == 1


def test_names_stay_text_in_the_table_and_the_summary(truth, tmp_path):
    for _ in range(2):  # an earlier summary is replaced, and not read as data
        run = analyze(f"a.npz hostile.npz empty.csv {BEAD} --csv out.csv", *tmp_path.glob("out.csv"))
    assert "=cmd[bold]\\x1b[31m" in run.stdout
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        good, hostile, failed = csv.DictReader(file)
    assert float(good["stiffness (N/m)"]) == pytest.approx(truth, rel=0.15)
    assert hostile["channel"] == "'=cmd[bold]\\x1b[31m;'@x"
    assert (failed["verdict"], failed["reasons"]) == ("error", "empty.csv: the file is empty")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bare.npy", "give --sample-rate-hz"),
        ("absent.npy", "no such file"),
        ("a.npz --column z", "unknown column 'z'"),
        ("a.npz b.csv --bead-diameter-um -1", "bead_diameter_um"),
        ("a.npz b.csv --sample-rate-hz inf", "finite"),
        ("a.npz --probe cantilever --bead-diameter-um 1", "applies only to a trap"),
        ("a.npz --config absent.toml", "no such file"),
        ("a.npz --csv b.csv", "not an earlier summary"),
        ("a.npz --plot b.csv", ".png"),
        ("empty.csv --csv ./empty.csv", "another name"),
        ("a.npz --csv nowhere/out.csv", "no folder"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(truth, tmp_path, arguments, message):
    before = (tmp_path / "b.csv").read_bytes()
    run = analyze(arguments)
    assert (run.exit_code, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert message in run.stderr
    assert (tmp_path / "b.csv").read_bytes() == before


def test_a_configuration_supplies_what_files_lack(truth, tmp_path):
    (tmp_path / "rig.toml").write_text(
        '[source]\nkind = "replay"\npath = "bare.npy"\nsample_rate_hz = 25000\nchannels = ["z"]\n'
        "[probe]\nbead_diameter_um = 1\ntemperature_c = 25\n[channels.z]\nbead_diameter_um = 2\n",
        encoding="utf-8",
    )
    np.save("other.npy", np.load("bare.npy"))
    found = results(analyze("bare.npy other.npy a.npz --config rig.toml --temperature-c 30 --json"))
    assert [(one["channel"], one["sample_rate_hz"], one["probe"]["bead_diameter_um"]) for one in found] == [
        ("z", 25_000, 2),
        ("signal", 25_000, 1),
        ("x", 50_000, 1),
    ]
    assert {one["probe"]["temperature_c"] for one in found} == {30}


# The expected values are those of ../shared/data/README.md: careful fits, not ground truth.
@pytest.mark.parametrize(
    ("name", "options", "quantity", "expected", "tolerance"),
    [
        (
            "trap/ctrap_time_series.npz",
            "--sample-rate-hz 78125 --bead-diameter-um 4.4 --temperature-c 20",
            "stiffness",
            [0.195e-3],
            0.12,
        ),
        ("trap/big_bead_low_fc.npz", "--bead-diameter-um 10.1 --temperature-c 25", "corner_frequency", [308], 0.1),
        ("trap/434_bead_low_fc.npz", "--bead-diameter-um 4.34 --temperature-c 28", "corner_frequency", [137], 0.1),
        ("trap/dualtrap_2014_psd.txt", "--temperature-c 25", "corner_frequency", [1016, 886, 925, 1064], 0.1),
        ("trap/dualtrap_2017_psd.txt", "", "corner_frequency", [263, 218, 477, 409], 0.1),
        ("cantilever/jpk_water.tnd", "", "stiffness", [44.1e-3], 0.05),
        ("cantilever/nanosurf_air.nid", "", "resonance_frequency", [179.72e3], 0.001),
        ("cantilever/high_q_70khz.h5", "--probe cantilever --signal-unit nm", "quality_factor", [29_000], 0.1),
        ("cantilever/high_q_9khz.csv", "--probe cantilever --mode-factor 1", "stiffness", [5.08e-3], 0.1),
        (
            "cantilever/levitated_time_series.npy",
            "--probe cantilever --sample-rate-hz 2.5e6",
            "resonance_frequency",
            [61_832],
            0.002,
        ),
    ],
)
def test_real_files_need_only_what_they_lack(shared, name, options, quantity, expected, tolerance):
    found = results(analyze(f"{options} --json", shared(f"data/{name}")))[: len(expected)]
    assert [result["values"][quantity]["value"] for result in found] == pytest.approx(expected, rel=tolerance)
