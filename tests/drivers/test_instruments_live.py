"""Each driver and format, from a stand-in instrument through the real daemon to a subscriber, faults and all."""

import time
from contextlib import contextmanager
from functools import partial

import pytest

from livekappa.calibration.probes import Trap
from livekappa.calibration.result import Result
from livekappa.daemon.service import Daemon
from livekappa.drivers import serial as serial_driver
from livekappa.drivers import serial_rate
from livekappa.drivers.serial import SerialSettings
from livekappa.simulators.card import Card
from livekappa.simulators.card_server import CardServer
from livekappa.simulators.serial_device import SerialDevice
from livekappa.simulators.thermal import Simulator
from tests.daemon.rig import BEAD, Listener, deviation, is_good, is_precise, tables
from tests.drivers.card_library import CardLibrary
from tests.drivers.test_serial import COMMANDS, FORMATS, corrupt, drop

RATE_HZ = 60_000
INPUTS = {"x": "Dev1/ai0"}
SERIAL = {"port": "?", "sample_rate_hz": RATE_HZ, "volts_per_count": 2**-15, **COMMANDS}


def trap(rate_hz):
    return Simulator(Trap(**BEAD), sample_rate_hz=rate_hz, corner_hz=1500)


@pytest.fixture(scope="module")
def truth():
    simulator = trap(RATE_HZ)
    simulator.read(10)  # compile before any clock runs
    return simulator.truth()


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(serial_rate, "LEAST_SPAN_S", 0.5)
    monkeypatch.setattr(serial_driver, "PAUSE_S", 0.2)


@contextmanager
def listening(source):
    with Daemon(tables(source=source, fit={"interval_s": 0.1})) as daemon, Listener(daemon.endpoint) as listener:
        yield daemon, listener


def assert_calibrates(daemon, listener, truth):
    """A good result that includes samples from after this call, and is right."""
    now = daemon.chain.acquisition.next_sample
    result = listener.result(lambda result: is_precise(result) and result.last_sample > now)
    assert deviation(result, truth) < 4
    assert deviation(result, truth, "sensitivity") < 4
    return result


def stall(instrument, listener):
    instrument.stall()
    time.sleep(0.5)
    instrument.resume()
    listener.event("gap")


def replug(instrument, listener):
    instrument.unplug()
    listener.event("gap", "unplugged")
    listener.status(lambda status: status.source_state == "reconnecting")
    instrument.replug()
    listener.event("reconnect", "open again")


@pytest.mark.parametrize("path", ["grpc", "ctypes"])
def test_card(path, truth, monkeypatch):
    card = Card(trap, INPUTS)
    source = {"kind": "nidaq", "inputs": INPUTS, "sample_rate_hz": RATE_HZ, "range_v": 1}
    with CardServer(card) as server:
        if path == "grpc":
            source["grpc_address"] = server.address
        else:
            CardLibrary(card).install(monkeypatch)
        with listening(source) as (daemon, listener):
            assert assert_calibrates(daemon, listener, truth).sample_rate_hz == 20e6 / 333
            card.overrun()
            listener.event("gap", "overran")
            stall(card, listener)
            replug(card, listener)
            assert_calibrates(daemon, listener, truth)
            assert daemon.status().gaps >= 2
            assert daemon.status().lost_samples > 0


@pytest.mark.parametrize("name", ["frames", "cobs", "lines", "raw"])
def test_serial_device(name, truth):
    table = SERIAL | FORMATS[name]
    with (
        SerialDevice(trap(RATE_HZ), SerialSettings.parse(table), **COMMANDS) as device,
        listening(table | {"kind": "serial", "port": device.port}) as (daemon, listener),
    ):
        assert_calibrates(daemon, listener, truth)
        for change in {"lines": [corrupt], "raw": [drop]}.get(name, [corrupt, drop]):
            device.damage(change)
            listener.event("gap", "damaged")
        stall(device, listener)
        replug(device, listener)
        assert_calibrates(daemon, listener, truth)


def test_a_wrong_serial_rate_never_gives_a_good_result(truth):
    table = SERIAL | FORMATS["frames"]
    with (
        SerialDevice(trap(RATE_HZ * 1.1), SerialSettings.parse(table), **COMMANDS) as device,
        listening(table | {"kind": "serial", "port": device.port}) as (_, listener),
    ):
        says_why = partial(has_only_reason, "sample_rate_hz is 60000")
        assert listener.result(says_why).verdict == "doubtful"
        assert not any(is_good(message) for message in listener.seen if isinstance(message, Result))


def has_only_reason(words, result):
    return [words in reason.message for reason in result.reasons] == [True]
