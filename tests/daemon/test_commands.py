import json
import stat
import sys
import time

import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from livekappa import Control, InputError, subscribe
from livekappa.daemon.commands import COMMANDS
from livekappa.daemon.keys import create_keys
from livekappa.daemon.service import Daemon
from tests.daemon.rig import PATIENCE_S, Listener, free_endpoint, is_good, is_precise, tables, wait_until


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tables(source={"channels": ["x", "y"]}, record={"folder": tmp_path_factory.mktemp("data")})) as running:
        yield running


@pytest.fixture
def control(daemon):
    return Control(daemon.control_endpoint, timeout_s=PATIENCE_S)


def ask(daemon, *frames):
    with zmq.Context.instance().socket(zmq.REQ) as bare:
        bare.linger = 0
        bare.connect(daemon.control_endpoint)
        bare.send_multipart(frames)
        assert bare.poll(1000 * PATIENCE_S)
        return json.loads(bare.recv())


def latest(daemon, channel="x", condition=lambda result: True):
    return next(filter(condition, subscribe(daemon.endpoint, channel=channel, timeout_s=PATIENCE_S)))


def test_status_gives_the_state_and_the_settings(daemon, control):
    assert (control.status().run, control.status().channels) == (daemon.run_id, ("x", "y"))
    reply = ask(daemon, b'{"command": "status"}')
    assert reply["ok"] is True
    assert reply["settings"]["probe"]["kind"] == "trap"


def test_no_result_from_before_a_reset_follows_it(daemon, control):
    before = latest(daemon, "y", is_good)
    control.reset("y")
    assert latest(daemon, "y", lambda result: result.fit.averages).first_sample >= before.last_sample
    assert latest(daemon, "x", is_good).first_sample < before.last_sample


def test_set_takes_effect_at_once_and_auto_undoes_it(daemon, control):
    before = latest(daemon, "x", is_precise)
    control.set("x", bead_diameter_um=np.float64(2), band_hz=(50, 4000), hydrodynamics=False)
    assert latest(daemon, "x").probe.bead_diameter_um == 2
    after = latest(daemon, "x", is_precise)
    assert after.values["stiffness"].value == pytest.approx(2 * before.values["stiffness"].value, rel=0.25)
    assert after.fit.band_hz == pytest.approx((50, 4000), rel=0.2)
    assert latest(daemon, "y").probe.bead_diameter_um == 1
    control.set(bead_diameter_um=1, band_hz="auto", hydrodynamics=None)
    assert (latest(daemon).settings, latest(daemon).probe) == (before.settings, before.probe)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"bead_diameter_um": -1}, "bead_diameter_um = -1"),
        ({"bead_diameter_um": float("nan")}, "finite"),
        ({"bead_diameter": 2}, "did you mean 'bead_diameter_um'"),
        ({"band_hz": [500, 100]}, "lower frequency first"),
        ({"band_hz": [1e5, 2e5]}, "ends at 10000 Hz"),
        ({"length_um": 100}, "only to a cantilever"),
        ({"channel": "z"}, "unknown channel 'z'"),
        ({"line_shape": "os:system"}, "only in the configuration file"),
        ({"channel": "x", "line_shape": "os:system"}, "only in the configuration file"),
        ({"exclude_hz": [[1.23456789, 2.3456789]] * 5000}, "limit is 65536"),
    ],
)
def test_set_is_all_or_nothing(control, settings, cause):
    before = control.request("status")["settings"]
    with pytest.raises(InputError, match=cause):
        control.set(temperature_c=30, **settings)
    assert control.request("status")["settings"] == before


def test_a_freeze_holds_the_values_and_what_came_meanwhile_is_never_averaged(daemon, control):
    def freeze_a_good_result():
        control.resume()
        latest(daemon, "x", is_good)
        control.freeze()
        return is_good(latest(daemon))  # another may have come in between

    wait_until(freeze_a_good_result)
    with Listener(daemon.endpoint) as listener:
        first, second = (listener.result(lambda result: result.channel == "x") for _ in range(2))
    assert first.frozen and second.frozen and control.status().frozen
    assert (first.values, first.acquired_at, first.verdict) == (second.values, second.acquired_at, "good")
    status = control.status()
    control.resume()
    assert not latest(daemon).frozen
    assert latest(daemon, "x", is_good).first_sample > (first.last_sample + status.samples - status.backlog) / 2


def test_a_freeze_straight_after_a_set_holds_the_new_result(daemon, control):
    control.set(temperature_sd_c=0.5)
    control.freeze()
    assert latest(daemon, "x", lambda result: result.frozen).probe.temperature_sd_c == 0.5
    control.resume()


@pytest.mark.parametrize(
    ("request_bytes", "cause"),
    [
        (b"", "JSON object"),
        (b"status", "JSON object"),
        (b'{"command": "\xff"}', "JSON object"),
        (b"[1]", "JSON object"),
        (b'{"command": "save", "seconds": 1e999}', "JSON object"),
        (b'{"a": ' + b"[" * 30_000 + b"]" * 30_000 + b"}", "JSON object|nested"),
        (b'{"a": ' + b"[" * 30 + b"]" * 30 + b"}", "nested"),
        (b" " * 100_000, "limit is 65536"),
        (b"{}", "needs a command"),
        (b'{"command": "execute"}', "unknown command"),
        (b'{"command": "reset", "chanel": "x"}', "did you mean 'channel'"),
        (b'{"command": "save", "seconds": -1}', "seconds = -1"),
        (b'{"command": "set", "settings": [1]}', "expected object"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_malformed_request_is_refused(daemon, request_bytes, cause):
    reply = ask(daemon, request_bytes)
    assert reply["ok"] is False
    assert any(words in reply["error"] for words in cause.split("|"))


VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.text(max_size=5), st.lists, max_leaves=4)
KEYS = st.sampled_from(["kind", "band_hz", "exclude_hz", "averaging", "temperature_c", "fluid"])


@given(st.dictionaries(KEYS, VALUES), VALUES)
def test_odd_settings_get_a_plain_answer(daemon, settings, channel):
    request = {"command": "set", "settings": settings | {"lowpass_order": 0}, "channel": channel}
    assert "failed" not in ask(daemon, json.dumps(request).encode())["error"]


def test_a_huge_request_is_dropped_unread_and_harms_nothing(daemon, control):
    with zmq.Context.instance().socket(zmq.REQ) as bare:
        bare.linger = 0
        bare.connect(daemon.control_endpoint)
        bare.send(b" " * 5_000_000)
        assert not bare.poll(200)
    assert control.status().source_state == "streaming"


@pytest.mark.parametrize("command", ["record", "save"])
@pytest.mark.parametrize(
    "name",
    ["../out.tdms", "..", "sub/out", "..\\out", "C:out", "a.tdms:b", "NUL", "com1.tdms", "a\0", "a\n", "a" * 300],
)
def test_no_request_writes_outside_the_recording_folder(daemon, control, command, name):
    folder = daemon.config.recording_folder
    for attempt in (name, str(folder.parent / "out.tdms")):
        with pytest.raises(InputError, match="plain file name"):
            control.request(command, name=attempt)
    assert not list(folder.iterdir())
    assert not list(folder.parent.glob("out*"))


def test_every_command_has_a_method_in_the_client():
    assert all(callable(getattr(Control, command)) for command in COMMANDS)


def test_a_command_that_found_no_daemon_never_reaches_a_later_one():
    endpoint = free_endpoint()
    with pytest.raises(TimeoutError, match=endpoint):
        Control(endpoint, timeout_s=0.05).shutdown()
    with Daemon(tables(publish={"control": endpoint})) as later:
        time.sleep(0.3)
        assert not later.is_stopping
        Control(endpoint, timeout_s=PATIENCE_S).shutdown()
        assert later.wait(PATIENCE_S)


def test_with_keys_only_allowed_clients_are_heard(tmp_path):
    rig, laptop, stranger = (create_keys(tmp_path / name) for name in ("rig", "laptop", "stranger"))
    assert sys.platform == "win32" or stat.S_IMODE(rig[1].stat().st_mode) == 0o600
    with Daemon(tables(publish={"secret_key": str(rig[1]), "allowed_keys": [str(laptop[0])]})) as guarded:
        for keys in ({}, {"secret_key": stranger[1], "server_key": rig[0]}):
            with pytest.raises(TimeoutError, match="key"):
                Control(guarded.control_endpoint, timeout_s=0.4, **keys).shutdown()
        allowed = Control(guarded.control_endpoint, timeout_s=PATIENCE_S, secret_key=laptop[1], server_key=rig[0])
        assert allowed.status().run == guarded.run_id
        assert not guarded.is_stopping


def test_wrong_key_files_are_named(tmp_path):
    public, secret = create_keys(tmp_path / "rig")
    (tmp_path / "junk.key").write_text('public-key = "abc"')
    with pytest.raises(InputError, match="never overwritten"):
        create_keys(tmp_path / "rig")
    for secret_key, allowed, cause in [
        (public, public, "holds no secret key"),
        (secret, tmp_path / "junk.key", "junk.key is not a key file"),
        (secret, tmp_path / "absent.key", "cannot read"),
    ]:
        with pytest.raises(InputError, match=cause):
            Daemon(tables(publish={"secret_key": secret_key, "allowed_keys": [allowed]}))
