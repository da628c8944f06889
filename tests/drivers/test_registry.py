import re
import socket
import sys
from pathlib import Path

import pytest

from livekappa.cli.init import template
from livekappa.daemon.service import Daemon
from livekappa.drivers.registry import driver_kinds, driver_settings
from livekappa.errors import InputError
from tests.daemon.rig import PATIENCE_S, FaultySource, Listener, deviation, is_good, tables


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The driver in the docs, and two broken ones, installed as pip would leave them."""
    page = (Path(__file__).parents[2] / "docs" / "drivers.md").read_text(encoding="utf-8")
    (tmp_path / "tcp_scope.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], encoding="utf-8")
    group, entry = re.search(r'entry-points\."(.*)"\]\n(.*)', page).groups()
    (metadata := tmp_path / "tcp_scope-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: tcp-scope\nVersion: 1\n")
    entries = [f"[{group}]", entry.replace('"', ""), "absent = no_such_module:Settings", "odd = tcp_scope:Scope"]
    (metadata / "entry_points.txt").write_text("\n".join(entries))
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("tcp_scope", None)


def test_the_documented_driver_calibrates_and_reconnects(installed):
    simulator = FaultySource().simulator
    with socket.create_server(("127.0.0.1", 0)) as scope:
        scope.settimeout(PATIENCE_S)
        source = {"kind": "scope", "port": scope.getsockname()[1], "sample_rate_hz": 20_000}
        with Daemon(tables(source=source)) as daemon, Listener(daemon.endpoint) as listener:
            scope.accept()[0].close()
            with scope.accept()[0] as link:
                listener.event("reconnect", "open again")
                while not any(map(is_good, (results := listener.drain(0.01).results).values())):
                    link.sendall(simulator.read(2001).astype("<f4").tobytes())
    assert deviation(results["x"], simulator.truth("x")) < 4
    assert "TCP port of the instrument" in template("scope", "trap")


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("scop", "did you mean 'scope'"),
        ("absent", "failed to load: ModuleNotFoundError"),
        ("odd", "must be a subclass"),
    ],
)
def test_a_missing_or_broken_driver_is_named(installed, kind, cause):
    assert driver_kinds()[:4] == ["simulator", "replay", "nidaq", "serial"]
    with pytest.raises(InputError, match=cause):
        driver_settings(kind)
