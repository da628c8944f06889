import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from livekappa.cli.main import COMMANDS, main
from tests.daemon.rig import COMMAND


def test_help_lists_every_command_and_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True)
    assert all(f"  {name} " in done.stdout for name in COMMANDS)
    assert not {"numpy", "numba", "zmq", "rich", "msgspec"} & {line.split()[-1] for line in done.stderr.splitlines()}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    outcome = CliRunner().invoke(main, [name, "--help"])
    assert (outcome.exit_code, outcome.output.split()[:3]) == (0, ["Usage:", "main", name])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rnu"], "did you mean 'run'"),
        (["run"], "Missing argument 'CONFIG'"),
        (["run", "absent.toml"], "absent.toml: no such file"),
        (["run", "a\x1b[2J\nb.toml"], r"a\x1b[2J\nb.toml"),
        (["run", "rig.toml", "--duration-s", "-1"], "--duration-s = -1"),
        (["run", "rig.toml", "--duration-s", "nan"], "finite"),
        (["run", "rig.toml", "--duration"], "--duration-s"),
        (["watch", "--endpoint", "5570"], "not an address"),
        (["ctl", "frieze"], "frieze"),
        (["init", "nidak"], "did you mean 'nidaq'"),
        (["simulate", "a" * 300 + ".npy"], "a.npy: "),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(arguments, cause):
    outcome = CliRunner().invoke(main, arguments)
    (line,) = outcome.stderr.splitlines()
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert cause in line


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_to_a_full_disk_gets_one_line_and_status_1():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, "init", "serial"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "livekappa: input or output failed: no space left on device\n")


def test_a_pipe_gets_utf_8_whatever_the_code_page():
    output = subprocess.check_output([*COMMAND, "init", "simulator"], env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "°C" in output.decode("utf-8")
