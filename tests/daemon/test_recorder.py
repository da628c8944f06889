import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from nptdms import TdmsFile

from benchmarks.kills import seconds_lost_to_a_kill
from livekappa import Control, InputError, read
from livekappa.daemon import recorder
from livekappa.daemon.service import Daemon
from livekappa.formats.recording import RecordingWriter
from tests.daemon.rig import PATIENCE_S, DaemonProcess, FaultySource, Listener, is_good, tables, wait_until


def logged(path):
    return [json.loads(line) for line in Path(path).with_suffix(".jsonl").read_text(encoding="utf-8").splitlines()]


def final_result(config):
    with Daemon(config) as daemon:
        daemon.wait()
        return daemon.drain().results["x"]


def test_a_recording_holds_every_sample_and_result_and_replays_to_the_same(tmp_path):
    path = tmp_path / "new folder" / "run.tdms"
    live = final_result(tables(source={"speed": 0, "duration_s": 20}, record={"path": path}, buffer={"size_mb": 1}))
    (group,) = TdmsFile.read(path).groups()
    np.testing.assert_array_equal(group["x"][:], FaultySource().simulator.read(400_000)[0])
    assert logged(path)[-1] == live.to_dict()
    assert [result["seq"] for result in logged(path)] == list(range(1, live.seq + 1))

    config = tables(source={"kind": "replay", "path": path, "speed": 0})
    del config["probe"]  # the recording knows it
    replayed = final_result(config)
    assert replayed.probe == live.probe
    stiffness = live.values["stiffness"]
    assert replayed.values["stiffness"].value == pytest.approx(stiffness.value, abs=stiffness.stderr)


def test_record_and_save_on_command_keep_gaps_and_changed_settings(tmp_path):
    with Daemon(tables(record={"folder": tmp_path}), source=(source := FaultySource())) as daemon:
        control = Control(daemon.control_endpoint, timeout_s=PATIENCE_S)

        def let_samples_arrive():
            count = daemon.status().samples
            wait_until(lambda: daemon.status().samples > count + 12_000)

        path = control.record("bead 3")
        assert control.status().recording == path == str(tmp_path / "bead 3.tdms")
        with pytest.raises(InputError, match="already recording"):
            control.record()
        let_samples_arrive()
        source.fault = "silent"
        wait_until(lambda: daemon.status().gaps)
        source.fault = None
        control.set(temperature_c=22)
        let_samples_arrive()
        assert control.stop_recording() == path
        with pytest.raises(InputError, match="nothing is being recorded"):
            control.stop_recording()
        saves = [control.save(0.5), control.save(0.5), control.save(1e300)]
        lost = daemon.status().lost_samples

    truth = FaultySource().simulator.read(source.simulator.samples_read)
    for name, length, missing in [(path, None, lost), (saves[0], 10_000, 0), (saves[2], None, lost)]:
        with read(name) as found:
            samples, (start, stop) = found.to_array(), found.span()
            assert found.settings["probe"]["temperature_c"] == 22
        assert np.isnan(samples).sum() == missing
        assert length in (None, stop - start)
        np.testing.assert_array_equal(samples[~np.isnan(samples)], truth[:, start:stop][~np.isnan(samples)])
    assert len(set(saves)) == 3


def test_a_save_that_is_under_way_outlasts_a_shutdown(tmp_path, monkeypatch):
    write, writing = RecordingWriter.write, threading.Event()

    def slowly(writer, block):
        writing.set()
        daemon.wait()
        time.sleep(0.2)
        write(writer, block)

    monkeypatch.setattr(RecordingWriter, "write", slowly)
    with ThreadPoolExecutor() as client:
        with Daemon(tables(record={"folder": tmp_path})) as daemon:
            wait_until(lambda: daemon.status().samples > 4000)
            saving = client.submit(Control(daemon.control_endpoint, timeout_s=PATIENCE_S).save, 0.1, "last")
            assert writing.wait(PATIENCE_S)
        assert len(TdmsFile.read(tmp_path / "last.tdms")["Part 1"]["x"]) == 2000
        assert saving.result() == str(tmp_path / "last.tdms")


@pytest.mark.parametrize("existing", ["run.tdms", "run.jsonl"])
def test_no_file_is_overwritten(tmp_path, existing):
    (tmp_path / existing).write_text("precious")
    with pytest.raises(InputError, match="never overwritten"):
        Daemon(tables(record={"path": tmp_path / "run.tdms"}))
    with Daemon(tables(record={"folder": tmp_path})) as daemon:
        for command in ("record", "save"):
            with pytest.raises(InputError, match="never overwritten"):
                Control(daemon.control_endpoint, timeout_s=PATIENCE_S).request(command, name="run")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_results_alone_can_be_logged_under_a_name_with_the_time(tmp_path):
    for _ in range(2):
        last = final_result(tables(source={"speed": 0, "duration_s": 2}, record={"path": tmp_path / "{time}.jsonl"}))
    _, second = sorted(tmp_path.iterdir())
    assert logged(second)[-1] == last.to_dict()


def test_a_full_disk_stops_the_recording_loudly_but_not_the_calibration(tmp_path):
    resource = pytest.importorskip("resource")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    config = tables(record={"path": "run.tdms"})
    with Daemon(tables()):  # so that the limited process has no kernels to write
        pass
    with DaemonProcess(tmp_path, config, preexec_fn=limit_file_size) as daemon, Listener(daemon.endpoint) as listener:
        status = listener.status(lambda status: status.recording_error)
        assert status.recording is None
        listener.result(lambda result: is_good(result) and result.last_sample > status.samples)
        daemon.control.shutdown()
        _, errors = daemon.communicate(timeout=PATIENCE_S)
    assert daemon.returncode == 0
    assert "run.tdms has stopped: file too large" in errors
    with read(tmp_path / "run.tdms") as found:
        assert found.span()[1] > 50_000


@pytest.mark.parametrize(("speed", "patience_s", "cause"), [(25, 1000, "too slow"), (0, 0.3, "not answered")])
def test_a_disk_that_hangs_does_the_same(tmp_path, monkeypatch, speed, patience_s, cause):
    released = threading.Event()
    monkeypatch.setattr(RecordingWriter, "write", lambda writer, block: released.wait())
    monkeypatch.setattr(recorder, "MAX_WRITE_S", patience_s)
    with Daemon(tables(source={"speed": speed}, record={"path": tmp_path / "a.tdms"}, buffer={"size_mb": 1})) as daemon:
        assert cause in wait_until(lambda: daemon.status().recording_error)
        samples = daemon.status().samples
        wait_until(lambda: (result := daemon.drain().results.get("x")) and (result.last_sample or 0) > samples)
    released.set()


def test_a_killed_daemon_leaves_all_but_the_last_second(tmp_path):
    assert seconds_lost_to_a_kill(tmp_path, after_s=1.3) <= 1
