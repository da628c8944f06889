"""The example clients, run as a user would run them, against a real daemon."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from livekappa.daemon.service import Daemon
from tests.daemon.rig import PATIENCE_S, Listener, is_good, is_precise, tables

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
TRUE_STIFFNESS = 2.107e-5  # N/m: 2π × 400 Hz × Stokes's drag


@pytest.fixture
def daemon():
    with Daemon(tables(source={"speed": 10}, fit={"interval_s": 0.25})) as daemon:
        yield daemon


def started(name, daemon):
    command = [sys.executable, "-u", EXAMPLES / name, daemon.endpoint]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_waiting_for_precision(daemon):
    with started("wait_for_precision.py", daemon) as script:
        value, _, stderr, unit = script.communicate(timeout=PATIENCE_S)[0].split()
    assert (script.returncode, unit) == (0, "N/m")
    assert float(stderr) <= 0.0103 * float(value)  # it is printed to two digits
    assert abs(float(value) - TRUE_STIFFNESS) < 5 * float(stderr)


def test_the_bare_subscriber_reads_results_and_arrays_and_ends_with_the_run(daemon):
    assert "livekappa" not in (EXAMPLES / "bare_subscriber.py").read_text(encoding="utf-8")
    with Listener(daemon.endpoint) as listener:
        listener.result(is_precise)
    with started("bare_subscriber.py", daemon) as script:
        assert any(re.match(r"'x' has \d+ bins, up to (9\d{3}|10000) Hz", line) for line in script.stdout)
        good = next(line for line in script.stdout if "is good" in line)
        daemon.close()
        script.communicate(timeout=PATIENCE_S)
    assert script.returncode == 0
    assert float(good.split()[3]) == pytest.approx(TRUE_STIFFNESS, rel=0.12)


def test_the_live_plot_draws_until_its_window_is_closed(daemon, monkeypatch):
    with Listener(daemon.endpoint) as listener:
        listener.result(is_good)
    monkeypatch.setattr(sys, "argv", ["live_plot.py", daemon.endpoint])
    monkeypatch.setattr(plt, "pause", lambda seconds: (plt.gcf().canvas.draw(), plt.close()))
    axes = runpy.run_path(str(EXAMPLES / "live_plot.py"))["axes"]
    assert re.fullmatch(r"0\.0\d+ ± 0\.\d+ pN/nm \(\w+\)", axes.get_title())
    assert all(len(line.get_xdata()) > 50 for line in axes.lines)
    assert axes.get_xlim()[1] >= 9000
