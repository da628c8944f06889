"""The package works outside the checkout, from a wheel and from a git URL. Its dependencies are those at hand."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.grid import USUAL_TRAP

ROOT = Path(__file__).resolve().parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_calibrates(tmp_path, origin):
    if origin == "wheel":
        run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, ROOT)
        [package] = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is not a git checkout")
    run(*PIP, "install", *OFFLINE, "--target", tmp_path / "site", package)
    samples, stiffness = USUAL_TRAP.record(0)
    np.save(tmp_path / "bead.npy", samples)
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    assert str(tmp_path) in run(sys.executable, "-c", "import livekappa; print(livekappa.__file__)", **outside)
    [command] = (tmp_path / "site").glob("[bS]*/livekappa*")
    options = ["--sample-rate-hz", 78_125, "--bead-diameter-um", 1, "--temperature-c", 25, "--json"]
    found = json.loads(run(command, "analyze", "bead.npy", *options, **outside))["values"]["stiffness"]
    assert abs(found["value"] - stiffness) < 3 * found["stderr"]
