"""The long-running commands, each as a process of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from livekappa import Trap, calibrate, read, subscribe
from livekappa.daemon.endpoints import ANY_FREE_PORT
from livekappa.daemon.service import Daemon
from tests.daemon.rig import COMMAND, PATIENCE_S, DaemonProcess, Listener, free_endpoint, tables, write_config

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signals between processes")


def livekappa(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=PATIENCE_S)


def test_a_real_recording_ends_on_its_offline_result_at_a_subscriber_in_another_process(shared, tmp_path):
    path, bead = shared("data/trap/ctrap_time_series.npz"), {"bead_diameter_um": 4.4, "temperature_c": 20}
    source = {"kind": "replay", "path": path, "sample_rate_hz": 78125, "speed": 5}
    results = subscribe(endpoint := free_endpoint(), until_ended=True, timeout_s=PATIENCE_S)
    with DaemonProcess(tmp_path, tables(source=source, probe=bead, publish={"endpoint": endpoint})) as daemon:
        *_, last = results
        output, errors = daemon.communicate(timeout=PATIENCE_S)
    assert (daemon.returncode, errors) == (0, "")
    assert str(last) in output
    with read(path, sample_rate_hz=78125) as file:
        offline = calibrate(file.to_array()[0], 78125, Trap(**bead)).values["stiffness"]
    assert last.values["stiffness"].value == pytest.approx(offline.value, abs=offline.stderr)
    assert last.values["stiffness"].value == pytest.approx(0.195e-3, rel=0.12)


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_ends_it_with_status_0_and_subscribers_hear_of_it(tmp_path, name):
    number = getattr(signal, name)
    heeded = partial(signal.signal, number, signal.SIG_DFL)  # the tests may be running under nohup
    with DaemonProcess(tmp_path, tables(), preexec_fn=heeded) as daemon, Listener(daemon.endpoint) as listener:
        listener.result()
        daemon.send_signal(number)
        assert (daemon.communicate(timeout=PATIENCE_S)[1], daemon.returncode) == ("", 0)
        listener.status(lambda status: status.source_state == "ended")


@posix_only
def test_under_nohup_a_hang_up_is_still_ignored():
    code = """
import signal
signal.signal(signal.SIGHUP, signal.SIG_IGN)
from livekappa.cli.signals import stop_signals
with stop_signals() as stop:
    signal.raise_signal(signal.SIGHUP)
assert not stop
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@posix_only
def test_it_says_that_it_is_compiling_and_ctrl_c_does_not_wait_for_that(tmp_path):
    cache = tmp_path / "cache"
    daemon = DaemonProcess(tmp_path, tables(), env=os.environ | {"NUMBA_CACHE_DIR": str(cache)})
    assert "compiling" in daemon.stdout.readline()
    daemon.send_signal(signal.SIGINT)
    assert (daemon.communicate(timeout=PATIENCE_S), daemon.returncode) == (("", ""), 0)


@pytest.mark.parametrize(("path", "status", "error_lines"), [("absent.npy", 2, 1), ("noise.npy", 1, 0)])
def test_the_exit_status_tells_bad_input_from_an_invalid_result(tmp_path, path, status, error_lines):
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).normal(size=100_000))
    config = tables(source={"kind": "replay", "path": path, "sample_rate_hz": 20_000, "speed": 0})
    done = livekappa("run", write_config(tmp_path / "rig.toml", config))
    assert (done.returncode, len(done.stderr.splitlines())) == (status, error_lines)
    assert ("absent.npy" in done.stderr) or ("invalid" in done.stdout)


def test_the_demo_steps_aside_from_a_busy_port_and_finds_its_bead():
    with socket.create_server(("127.0.0.1", 0)) as other:
        busy = f"tcp://127.0.0.1:{other.getsockname()[1]}"
        done = livekappa("demo", "--duration-s", 3.5, "--endpoint", ANY_FREE_PORT, "--control", busy)
    assert (done.returncode, done.stderr) == (0, "")
    assert busy not in done.stdout
    assert all(words in done.stdout for words in ("change on x", "stiffness  ", "pN/nm", "0 samples lost"))


def test_watch_prints_results_as_json_and_stops_quietly_when_its_reader_does():
    with Daemon(tables()) as daemon:
        command = [*COMMAND, "watch", "--json", "--endpoint", daemon.endpoint]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
            first, second = (json.loads(watch.stdout.readline()) for _ in range(2))
            watch.stdout.close()
            assert watch.stderr.read() == b""
    assert (first["run"], first["seq"] + 1) == (daemon.run_id, second["seq"])
