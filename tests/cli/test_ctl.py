import json

from click.testing import CliRunner

from livekappa.cli.main import main
from livekappa.clients.control import Control
from livekappa.daemon.service import Daemon
from tests.daemon.rig import PATIENCE_S, free_endpoint, tables, wait_until


def livekappa(*arguments, status=0):
    outcome = CliRunner().invoke(main, list(map(str, arguments)))
    assert outcome.exit_code == status, outcome.output
    return outcome.output


def test_every_command_with_keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("rig", "laptop"):
        livekappa("keys", name)
    with Daemon(tables(publish={"secret_key": "rig.key_secret", "allowed_keys": ["laptop.key"]})) as daemon:
        where = ["--control", daemon.control_endpoint, "--secret-key", "laptop.key_secret", "--server-key", "rig.key"]

        def ctl(line, status=0):
            return livekappa("ctl", *line.split(), *where, status=status)

        def state():
            return json.loads(livekappa("ctl", *where, "status"))

        ctl("set temperature-c=21 averaging=all --band-hz 10 5000 --no-hydrodynamics")
        ctl("set --channel x bead_diameter_um=2")
        settings = state()["settings"]
        assert settings["probe"].items() >= {"temperature_c": 21, "hydrodynamics": False}.items()
        assert (settings["fit"]["band_hz"], settings["channels"]) == ([10, 5000], {"x": {"bead_diameter_um": 2}})
        ctl("set band_hz=auto")
        assert "band_hz" not in state()["settings"]["fit"]
        assert "KEY=VALUE" in ctl("set temperature_c 21", status=2)
        assert "temperature_c = '21,5'" in ctl("set temperature_c=21,5", status=2)
        assert "needs settings" in ctl("set", status=2)
        ctl("freeze")
        assert state()["frozen"]
        ctl("resume")
        ctl("reset --channel x")
        ctl("record one")
        wait_until(lambda: daemon.status().samples > 2000)
        ctl("record --stop")
        assert "saved 0.1 s" in ctl("save two.tdms --seconds 0.1")
        assert sorted(path.name for path in tmp_path.glob("*.[tj]*")) == ["one.jsonl", "one.tdms", "two.tdms"]
        ctl("shutdown")
        assert daemon.wait(PATIENCE_S)


def test_no_daemon_is_one_line_and_status_1(monkeypatch):
    monkeypatch.setitem(Control.__init__.__kwdefaults__, "timeout_s", 0.05)
    (line,) = livekappa("ctl", "--control", free_endpoint(), "status", status=1).splitlines()
    assert "no answer" in line
