from click.testing import CliRunner
from nidaqmx import errors
from nidaqmx._lib import lib_importer
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from livekappa.cli.main import main
from livekappa.simulators.card import Card
from livekappa.simulators.card_server import CardServer
from tests.drivers.bench import Staircase
from tests.drivers.card_library import CardLibrary


def devices(*options):
    return CliRunner().invoke(main, ["devices", *options])


def test_lists_local_cards_and_ports(monkeypatch):
    card = Card(Staircase, {"x": "Dev1/ai0"})
    card.is_simulated = True
    CardLibrary(card).install(monkeypatch)
    port = ListPortInfo("COM7")
    port.description = "Board\x1b[2J"
    monkeypatch.setattr(list_ports, "comports", lambda: [port])
    assert devices().stdout.splitlines() == [
        "NI cards:",
        "  Dev1  livekappa stand-in (simulated by NI): Dev1/ai0 to Dev1/ai31, Dev1/ao0 to Dev1/ao1",
        "Serial ports:",
        r"  COM7  Board\x1b[2J",
    ]


def test_having_no_ni_driver_is_no_error(monkeypatch):
    def fail():
        raise errors.DaqNotFoundError

    monkeypatch.setattr(lib_importer, "_import_lib", fail)
    monkeypatch.setattr(list_ports, "comports", list)
    result = devices()
    assert result.exit_code == 0
    assert "none (NI-DAQmx is not installed" in result.stdout
    assert result.stdout.endswith("Serial ports:\n  none\n")


def test_lists_the_cards_behind_a_server_while_it_runs():
    with CardServer(Card(Staircase, {"x": "Left/ai0", "y": "Right/ai0"})) as server:
        listed = devices("--grpc-address", server.address).stdout.splitlines()
    assert [line.split()[0] for line in listed[1:]] == ["Left", "Right"]
    result = devices("--grpc-address", server.address)
    assert result.exit_code == 2
    assert f"no answer from NI's gRPC server at {server.address}" in result.stderr
