import math
import socket
import sys
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest
import serial

from livekappa.drivers import serial as serial_driver
from livekappa.drivers import serial_rate
from livekappa.drivers.serial import SerialSettings
from livekappa.drivers.source import DeviceLost
from livekappa.errors import InputError
from livekappa.formats.wire import codec_for
from livekappa.simulators.serial_device import SerialDevice
from livekappa.simulators.serial_lines import SocketLine
from tests.drivers import bench

RATE_HZ = 20_000
TABLE = {"port": "?", "sample_rate_hz": RATE_HZ, "channels": ["x", "y"], "volts_per_count": bench.STEP_V}
COMMANDS = {"start_command": "go\xff", "stop_command": "\x00"}
FORMATS = {
    "frames": {"format": "frames", "checksum": True},
    "counted frames": {"format": "frames", "checksum": True, "counter_bytes": 2, "payload_bytes": 40},
    "cobs": {"format": "cobs"},
    "lines": {"format": "lines", "count_range": [-32768, 32767]},
    "raw": {"format": "raw"},
}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


@pytest.fixture
def plug_in(monkeypatch):
    """Starts a stand-in device, and returns it with a source for it. `host` holds settings that only the host has."""
    monkeypatch.setattr(serial_driver, "PAUSE_S", bench.DEADLINE_S)  # a busy computer can hold the stand-in up

    def start(line=None, true_rate_hz=RATE_HZ, host=None, **table):
        settings = SerialSettings.parse(TABLE | table)
        signal = bench.Staircase(true_rate_hz)
        device = stack.enter_context(
            SerialDevice(signal, settings, line, settings.start_command, settings.stop_command)
        )
        return device, stack.enter_context(closing(settings.changed(port=device.port, **host or {}).source()))

    with ExitStack() as stack:
        yield start


def reopen(source):
    deadline = time.monotonic() + bench.DEADLINE_S
    while True:
        try:
            return source.open()
        except DeviceLost:
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.mark.parametrize("name", FORMATS)
def test_every_sample_arrives_from_the_very_first(plug_in, name):
    _, source = plug_in(**FORMATS[name], **COMMANDS)
    stream = source.open()
    assert (stream.sample_rate_hz, stream.channels, stream.limits) == (RATE_HZ, ("x", "y"), (-10, 10 - bench.STEP_V))
    readings = bench.read_samples(source, 3000)
    samples = bench.joined(readings)
    np.testing.assert_array_equal(samples, bench.Staircase(RATE_HZ).read(samples.shape[1]))
    assert not bench.gaps(readings)


@pytest.mark.parametrize("name", ["frames", "cobs", "lines"])
def test_joins_a_stream_that_is_already_flowing(plug_in, name):
    _, source = plug_in(**FORMATS[name])
    time.sleep(0.05)
    source.open()
    readings = bench.read_samples(source, 2000)
    bench.assert_staircase(readings)
    assert not bench.gaps(readings)


def test_over_a_socket_with_unplugging(plug_in):
    device, source = plug_in(SocketLine(), format="cobs", **COMMANDS)
    source.open()
    bench.assert_staircase(bench.read_samples(source, 2000))
    device.unplug()
    with pytest.raises(DeviceLost, match="unplugged"):
        bench.read_samples(source, math.inf)
    device.replug()
    reopen(source)
    bench.assert_staircase(bench.read_samples(source, 2000))


def test_what_a_socket_sent_before_hanging_up_arrives():
    with socket.create_server(("127.0.0.1", 0)) as server:
        settings = SerialSettings.parse(
            TABLE | {"port": f"socket://127.0.0.1:{server.getsockname()[1]}", "format": "cobs"}
        )
        with closing(settings.source()) as source:
            source.open()
            with server.accept()[0] as device:
                device.sendall(codec_for(settings).encode(settings.to_counts(bench.Staircase(RATE_HZ).read(1000))))
            bench.assert_staircase(bench.read_samples(source, 1000))


def corrupt(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 0x80]) + data[middle + 1 :]


def drop(data):
    middle = len(data) // 2
    return data[:middle] + data[middle + 7 :]


@pytest.mark.parametrize(
    ("name", "change"),
    [*((name, change) for name in list(FORMATS)[:3] for change in (corrupt, drop)), ("lines", corrupt)],
)
def test_damage_becomes_a_gap(plug_in, name, change):
    device, source = plug_in(**FORMATS[name])
    source.open()
    readings = bench.read_samples(source, 500)
    device.damage(change)
    readings += bench.read_past_gap(source)
    bench.assert_staircase(readings)
    [gap] = bench.gaps(readings)
    assert (gap.lost is not None) == (name in ("counted frames", "cobs"))
    assert "damaged" in gap.notice


def test_a_damaged_counter_cannot_claim_a_huge_loss(plug_in):
    device, source = plug_in(payload_bytes=40, counter_bytes=4)
    source.open()
    readings = bench.read_samples(source, 500)
    device.damage(lambda data: data[:5] + b"\x70" + data[6:])
    readings += bench.read_past_gap(source)
    bench.assert_staircase(readings)
    assert {gap.lost for gap in bench.gaps(readings)} == {None}


@pytest.mark.parametrize("name", FORMATS)
def test_a_stall_becomes_a_gap(plug_in, name, monkeypatch):
    monkeypatch.setattr(serial_driver, "PAUSE_S", 0.15)
    device, source = plug_in(**FORMATS[name], **COMMANDS)
    source.open()
    readings = bench.read_samples(source, 500)
    device.stall()
    readings += bench.read_until(source, lambda new: len(new) > 25 and not bench.count_samples(new[-25:]))
    device.resume()
    readings += bench.read_past_gap(source)
    bench.assert_staircase(readings)
    assert "stopped sending" in bench.gaps(readings)[-1].notice
    assert (bench.gaps(readings)[-1].lost is not None) == (name == "cobs")


def test_a_host_that_pauses_loses_nothing(plug_in, monkeypatch):
    _, source = plug_in(format="raw", **COMMANDS)
    source.open()
    readings = bench.read_samples(source, 500)
    time.sleep(0.55)
    with monkeypatch.context() as patch:
        patch.setattr(serial_driver, "PAUSE_S", 0.5)
        readings.append(source.read())
    readings += bench.read_samples(source, 12_000)
    bench.assert_staircase(readings)
    assert not bench.gaps(readings)


@posix_only
def test_unplug_and_replug(plug_in):
    device, source = plug_in(format="raw", **COMMANDS)
    source.open()
    bench.read_samples(source, 500)
    device.unplug()
    with pytest.raises(DeviceLost, match="unplugged"):
        bench.read_samples(source, math.inf)
    source.close()
    source.close()
    with pytest.raises(DeviceLost, match=r"no serial port.*plugged in"):
        source.open()
    device.replug()
    reopen(source)
    bench.assert_staircase(bench.read_samples(source, 500))


def test_start_is_repeated_for_a_board_that_was_still_booting(plug_in, monkeypatch):
    monkeypatch.setattr(serial_driver, "PAUSE_S", 0.1)
    monkeypatch.setattr(serial_driver, "REPEAT_START_S", 0.1)
    _, source = plug_in(format="cobs", start_command="gogo", host={"start_command": "go"})
    source.open()
    bench.assert_staircase(bench.read_samples(source, 500))


def test_closing_stops_the_device(plug_in):
    device, source = plug_in(format="cobs", **COMMANDS)
    source.open()
    bench.read_samples(source, 500)
    source.close()
    deadline = time.monotonic() + bench.DEADLINE_S
    with serial.serial_for_url(device.port, timeout=0.1) as port:
        while port.read(10**6):
            assert time.monotonic() < deadline


@pytest.mark.parametrize("dtr", [True, False])
def test_dtr_is_set_before_the_port_opens(monkeypatch, dtr):
    from serial.urlhandler.protocol_loop import Serial

    states = []
    monkeypatch.setattr(Serial, "_update_dtr_state", lambda port: states.append(port.dtr))
    with closing(SerialSettings.parse(TABLE | {"port": "loop://", "dtr": dtr}).source()) as source:
        source.open()
    assert states == [dtr]


def test_the_right_rate_is_confirmed(plug_in, monkeypatch):
    monkeypatch.setattr(serial_rate, "LEAST_SPAN_S", 0.5)
    _, source = plug_in(format="frames")
    source.open()
    readings = bench.read_until(source, lambda new: new[-1].doubt is None)
    assert readings[0].doubt == serial_rate.UNCHECKED


def test_a_wrong_rate_is_doubted_throughout_and_announced(plug_in, monkeypatch):
    monkeypatch.setattr(serial_rate, "LEAST_SPAN_S", 0.5)
    _, source = plug_in(format="frames", true_rate_hz=RATE_HZ * 1.25)
    source.open()
    readings = bench.read_until(source, lambda new: new[-1].notice) + bench.read_for(source, 0.3)
    assert all(reading.doubt for reading in readings)
    [notice] = [reading.notice for reading in readings if reading.notice]
    assert "sample_rate_hz is 20000" in notice


def test_a_cobs_device_that_declares_another_rate_is_doubted_at_once(plug_in):
    _, source = plug_in(format="cobs", host={"sample_rate_hz": 20_020})
    source.open()
    assert "says that it samples at 20000 Hz" in bench.read_samples(source, 1)[-1].doubt


def test_the_wrong_format_is_reported_with_what_arrives(plug_in, monkeypatch):
    monkeypatch.setattr(serial_driver, "UNDECODED_S", 0.1)
    _, source = plug_in(**FORMATS["lines"], host={"format": "cobs"})
    source.open()
    readings = bench.read_until(source, lambda new: new[-1].notice)
    assert bench.count_samples(readings) == 0
    assert "no samples in format 'cobs'" in readings[-1].notice
    assert r"\r\n" in readings[-1].notice


@posix_only
def test_a_port_in_use(plug_in):
    device, source = plug_in(format="cobs")
    source.open()
    with pytest.raises(DeviceLost, match="in use by another program"):
        SerialSettings.parse(TABLE | {"port": device.port}).source().open()


@posix_only
def test_a_file_or_folder_is_no_port(tmp_path):
    (tmp_path / "file").write_bytes(b"kept")
    for path in (tmp_path, tmp_path / "file"):
        with pytest.raises(InputError, match="not a serial port"):
            SerialSettings.parse(TABLE | COMMANDS | {"port": str(path)}).source().open()
    assert (tmp_path / "file").read_bytes() == b"kept"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"port": "socket://127.0.0.1"}, "port number"),
        ({"port": "pigeon://loft"}, "protocol 'pigeon' not known"),
        ({"start_command": "→"}, "one byte"),
        ({"baud": 0}, "baud"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        SerialSettings.parse(TABLE | settings).source().open()
