"""The whole daemon, through real sockets."""

import socket
import threading
import time

import numpy as np
import pytest

from livekappa import Control, InputError, Result, Trap, subscribe
from livekappa.daemon import acquisition, bulletin
from livekappa.daemon.config import Config
from livekappa.daemon.service import Daemon
from livekappa.drivers.source import Reading
from livekappa.simulators.thermal import Simulator
from tests.daemon.rig import PATIENCE_S, FaultySource, Listener, deviation, is_good, tables, wait_until

LEVER = {"kind": "cantilever", "temperature_c": 25, "fluid": "air", "sensitivity_nm_per_v": 50}


def is_stale(result):
    return any(reason.code == "stale" for reason in result.reasons)


def replay(folder, samples, **changes):
    np.save(folder / "samples.npy", samples)
    source = {"kind": "replay", "path": folder / "samples.npy", "sample_rate_hz": 20_000, "speed": 0}
    return tables(source=source, **changes)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(acquisition, "SILENT_AFTER_S", 0.3)
    monkeypatch.setattr(bulletin, "_GRACE_S", 0.3)


@pytest.mark.parametrize(
    "changes",
    [
        {"source": {"channels": ["x", "y"]}},
        {"source": {"kind": "simulator", "resonance_hz": 14e3, "quality_factor": 50}, "probe": LEVER},
    ],
    ids=["trap", "lever"],
)
def test_a_simulated_probe_is_recovered_within_its_error_bars(changes):
    config = Config.parse(tables(**changes | {"source": changes["source"] | {"speed": 0, "duration_s": 10}}))
    simulator = Simulator(config.setup.probe, config.source)
    with Daemon(config) as daemon:
        results = {result.channel: result for result in subscribe(daemon.endpoint, until_ended=True)}
        status = daemon.status()
    assert (status.samples, status.lost_samples, status.gaps) == (10 * config.source.sample_rate_hz, 0, 0)
    assert tuple(results) == simulator.channels == status.channels
    for channel, result in results.items():
        assert result.verdict == "good"
        assert deviation(result, simulator.truth(channel)) < 3
        assert result.curves["psd"].shape == result.curves["frequency_hz"].shape


def test_results_are_numbered_and_stamped_and_everything_is_released():
    threads, started = threading.active_count(), time.time()
    with Daemon(tables(), source=(source := FaultySource())) as daemon, Listener(daemon.endpoint) as listener:
        first, second = listener.result(is_good), listener.result()
    assert (first.run, second.seq) == (daemon.run_id, first.seq + 1)
    assert started < first.acquired_at <= second.acquired_at < time.time()
    assert not source.is_open
    wait_until(lambda: threading.active_count() <= threads)
    with Daemon(tables(publish={"endpoint": daemon.endpoint})) as again:
        assert again.run_id != daemon.run_id


def test_an_unplugged_device_is_reopened_and_its_old_result_is_not_good_meanwhile():
    with Daemon(tables(), source=(source := FaultySource())) as daemon, Listener(daemon.endpoint) as listener:
        listener.result(is_good)
        source.fault = "unplugged"
        assert listener.result(is_stale).verdict == "doubtful"
        listener.status(lambda status: status.source_state == "reconnecting" and status.message == "no such device")
        assert is_stale(next(subscribe(daemon.endpoint)))
        source.fault = None
        assert deviation(listener.result(is_good), source.simulator.truth("x")) < 4
        status = listener.status(lambda status: status.source_state == "streaming")
    assert status.gaps == 1
    assert status.lost_samples > 0


@pytest.mark.parametrize(("fault", "state"), [("silent", "waiting"), ("nan", "waiting"), ("gappy", "streaming")])
def test_a_result_that_is_not_renewed_stops_being_good(impatient, fault, state):
    with Daemon(tables(), source=(source := FaultySource())) as daemon, Listener(daemon.endpoint) as listener:
        listener.result(is_good)
        source.fault = fault
        stale = listener.result(is_stale)
        assert listener.status(lambda status: status.source_state == state).lost_samples > 0
        control = Control(daemon.control_endpoint, timeout_s=PATIENCE_S)
        control.set(temperature_c=20)
        refitted = listener.result(lambda result: result.probe.temperature_c == 20)
        control.freeze()
        held = listener.result(lambda result: result.frozen)
        assert all(is_stale(result) and not is_good(result) for result in (stale, refitted, held))
        control.resume()
        source.fault = None
        assert listener.result(is_good).acquired_at > stale.acquired_at


def test_a_device_that_has_reopened_renews_no_result_until_it_sends_samples(monkeypatch):
    monkeypatch.setattr(acquisition, "SILENT_AFTER_S", PATIENCE_S)
    with Daemon(tables(), source=(source := FaultySource())) as daemon, Listener(daemon.endpoint) as listener:
        listener.result(is_good)
        source.fault = "unplugged"
        listener.result(is_stale)
        source.fault = "silent"
        listener.event("reconnect", "open again")
        Control(daemon.control_endpoint, timeout_s=PATIENCE_S).set(temperature_c=20)
        assert is_stale(listener.result(lambda result: result.probe.temperature_c == 20))
        source.fault = None
        listener.result(is_good)


def test_a_drivers_doubt_keeps_results_from_being_good():
    with Daemon(tables(), source=(source := FaultySource())) as daemon, Listener(daemon.endpoint) as listener:
        listener.result(is_good)
        source.doubt = "The rate is wrong."
        doubted = listener.result(lambda result: any(reason.code == "source" for reason in result.reasons))
        assert (doubted.verdict, doubted.reasons[0].message) == ("doubtful", "The rate is wrong.")
        assert not is_good(listener.result())
        source.doubt = None
        listener.result(is_good)


def test_no_segment_spans_a_gap():
    class Jumping(FaultySource):
        """Each stretch of 2000 samples has an offset of its own, so a segment across two would hold a huge step."""

        def read(self):
            samples = self.simulator.read(2000)
            count = self.simulator.samples_read // 2000
            return Reading(samples + 100 * (count % 2), lost=1) if count <= 100 else None

    config = tables(fit={"segment_length": 1024, "averaging": "all"})
    with Daemon(config, source=(source := Jumping(speed=0))) as daemon:
        daemon.wait()
        result = daemon.drain().results["x"]
    assert result.fit.averages + result.fit.dropped_segments == pytest.approx(2 * 100, abs=2)
    assert deviation(result, source.simulator.truth("x"), "corner_frequency") < 3


def test_a_change_is_announced():
    script = [{"kind": "stiffness", "at_s": 8, "factor": 2}]
    with Daemon(tables(source={"script": script, "speed": 10})) as daemon, Listener(daemon.endpoint) as listener:
        event = listener.event("change")
        listener.result(lambda result: (result.first_sample or 0) > 7 * 20_000)
        after = listener.result(lambda result: is_good(result) and result.fit.averages > 20)
    assert event.channel == "x"
    assert after.values["corner_frequency"].value == pytest.approx(800, rel=0.2)


def test_an_averager_that_is_lapped_counts_what_it_missed():
    with Daemon(tables(buffer={"size_mb": 1}), source=FaultySource(speed=25)) as daemon:
        with daemon.chain.analysis._averaging:
            wait_until(lambda: daemon.status().lost_samples)
        wait_until(lambda: any("fell behind" in event.message for event in daemon.drain().events))
        assert daemon.status().gaps >= 1


def test_a_stalled_subscriber_holds_up_nobody():
    config = tables(source={"channels": list("abcd"), "speed": 0}, fit={"interval_s": 0.001, "segment_length": 1024})
    with Daemon(config) as daemon, Listener(daemon.endpoint) as stalled:
        wait_until(lambda: (result := daemon.outlet.latest.get("a")) and result.seq > 300)
        with Listener(daemon.endpoint) as prompt:
            assert isinstance(prompt.result(lambda result: result.seq > 300), Result)
        assert daemon.status().lost_samples == 0
        assert wait_until(lambda: stalled.drain().results.get("a")).seq > 300


def test_nan_in_a_file_is_a_counted_gap(tmp_path):
    source = FaultySource()
    samples = source.simulator.read(200_000)[0]
    samples[50_000:50_100] = samples[120_000] = np.nan
    with Daemon(replay(tmp_path, samples)) as daemon:
        daemon.wait()
        results, status, _ = daemon.drain()
    assert (status.samples, status.lost_samples, status.gaps) == (199_899, 101, 2)
    (result,) = results.values()
    assert is_good(result)
    assert deviation(result, source.simulator.truth("x")) < 3


def test_nan_that_leaves_no_segment_is_an_error(tmp_path):
    samples = FaultySource().simulator.read(50_000)[0]
    samples[::10] = np.nan
    with pytest.raises(InputError, match=r"segment"), Daemon(replay(tmp_path, samples)) as daemon:
        daemon.wait()


def test_one_failed_fit_is_reported_and_endless_ones_end_the_run():
    def failing(snapshot):
        raise ZeroDivisionError("odd spectrum")

    with pytest.raises(ZeroDivisionError), Daemon(tables()) as daemon, Listener(daemon.endpoint) as listener:
        daemon.chain.analysis._pipeline.fit = failing
        listener.event("error", "odd spectrum")
        listener.event("failure", "odd spectrum")
        assert listener.status(lambda status: status.source_state == "ended").message == "odd spectrum"


def test_settings_that_break_the_fit_can_be_undone():
    with Daemon(tables()) as daemon, Listener(daemon.endpoint) as listener:
        pipeline, control = daemon.chain.analysis._pipeline, Control(daemon.control_endpoint, timeout_s=PATIENCE_S)
        fit = pipeline.fit
        pipeline.fit = lambda snapshot: fit(snapshot) if snapshot.setup.fit.interval_s > 0.01 else Trap(axial=3)
        control.set(interval_s=0.01)
        listener.event("error", "axial")
        control.set(interval_s=None)
        listener.result(is_good)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"channels": {"X": {"axial": True}}}, r"\[channels.X\].*did you mean 'x'"),
        ({"source": {"kind": "replay", "path": "absent.npy"}}, "absent.npy"),
        ({"source": {"sample_rate_hz": 1e9}}, r"size_mb in \[buffer\]"),
        ({"record": {"path": "run.csv"}}, r"\.tdms"),
        ({"record": {"path": f"{__file__}/run.tdms"}}, "cannot write .*run.tdms: (not a|no such file or) directory"),
    ],
)
def test_a_configuration_error_ends_the_run(changes, cause):
    with pytest.raises(InputError, match=cause), Daemon(tables(**changes)):
        pass


@pytest.mark.parametrize("setting", ["endpoint", "control"])
def test_a_port_in_use_is_named(setting):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"tcp://127.0.0.1:{other.getsockname()[1]}"
        with pytest.raises(InputError, match=f"{address} is already in use.*change {setting}"):
            Daemon(tables(publish={setting: address}))
