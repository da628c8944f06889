import math
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest
from nidaqmx import errors
from nidaqmx._lib import lib_importer
from nidaqmx.error_codes import DAQmxErrors

from livekappa.calibration.probes import Trap
from livekappa.drivers import nidaq_grpc, nidaq_link, nidaq_source, nidaq_stage
from livekappa.drivers.nidaq import NidaqSettings
from livekappa.drivers.source import DeviceLost
from livekappa.errors import InputError
from livekappa.simulators.card import STAGE_UM_PER_V, Card
from livekappa.simulators.card_server import CardServer
from livekappa.simulators.thermal import Simulator
from tests.drivers import bench
from tests.drivers.card_library import CardLibrary

INPUTS = {"x": "Dev1/ai0", "y": "Dev1/ai1"}
DRIVE = {"output": "Dev1/ao0", "frequency_hz": 37, "amplitude_v": 0.5, "limit_v": 1}


@pytest.fixture(params=["grpc", "ctypes"])
def connect(request, monkeypatch):
    """Makes sources that reach a card by one of nidaqmx's two paths."""
    addresses = {}

    def source(card, **settings):
        if card not in addresses:
            if request.param == "grpc":
                addresses[card] = stack.enter_context(CardServer(card)).address
            else:
                addresses[card] = CardLibrary(card).install(monkeypatch)
        table = {"inputs": INPUTS, "sample_rate_hz": 50_000, "grpc_address": addresses[card]} | settings
        return stack.enter_context(closing(NidaqSettings.parse(table).source()))

    with ExitStack() as stack:
        yield source


@pytest.fixture
def card():
    return Card(bench.Staircase, INPUTS)


def test_samples_arrive_exactly_and_in_the_order_of_inputs(connect, card):
    source = connect(card, inputs={"b": "Dev1/ai1", "a": "dev1/AI0"})
    assert source.open().channels == ("b", "a")
    time.sleep(0.05)  # so that reads of several sizes are needed
    readings = bench.read_samples(source, 10_000)
    samples = bench.joined(readings)
    np.testing.assert_array_equal(samples[::-1], bench.Staircase(1).read(samples.shape[1]))
    assert not bench.gaps(readings)
    assert readings[-1].doubt is None


def test_uses_the_rate_and_range_that_the_card_set(connect, card):
    source = connect(card, sample_rate_hz=17545, range_v=0.15)
    stream = source.open()
    assert stream.sample_rate_hz == pytest.approx(17559.26, abs=0.005)
    assert "17559.26" in stream.notes[0]
    assert "-0.2 to 0.2 V" in stream.notes[1]
    samples = bench.joined(bench.read_samples(source, 1000))
    assert 0.198 < stream.limits[1] <= samples.max() < 0.2  # the staircase runs into the rail
    assert stream.limits[0] == -stream.limits[1]


def test_overrun_is_a_gap(connect, card):
    source = connect(card)
    source.open()
    readings = bench.read_samples(source, 1000)
    card.overrun()
    readings += bench.read_past_gap(source)
    bench.assert_staircase(readings)
    [gap] = bench.gaps(readings)
    assert gap.lost is None
    assert "overran" in gap.notice


def test_a_reader_that_falls_a_buffer_behind_gets_a_gap(connect, card, monkeypatch):
    monkeypatch.setattr(nidaq_source, "BUFFER_S", 0.2)
    source = connect(card)
    source.open()
    readings = bench.read_samples(source, 1000)
    time.sleep(0.3)
    bench.assert_staircase(readings + bench.read_past_gap(source))


def test_stall_gives_empty_readings_then_a_gap(connect, card):
    source = connect(card)
    source.open()
    readings = bench.read_samples(source, 1000)
    card.stall()
    readings += bench.read_until(source, lambda new: not new[-1].samples.size)
    card.resume()
    readings += bench.read_past_gap(source)
    bench.assert_staircase(readings)
    assert "stopped delivering" in bench.gaps(readings)[0].notice


def test_a_long_stall_asks_for_reopening(connect, card, monkeypatch):
    monkeypatch.setattr(nidaq_source, "GIVE_UP_S", 0.01)
    source = connect(card)
    source.open()
    card.stall()
    with pytest.raises(DeviceLost, match="no samples"):
        bench.read_samples(source, math.inf)


def test_unplug_and_replug(connect, card):
    source = connect(card)
    stream = source.open()
    card.unplug()
    with pytest.raises(DeviceLost, match="unplugged"):
        source.read()
    source.close()
    with pytest.raises(DeviceLost, match="unplugged"):
        source.open()
    card.replug()
    assert source.open() == stream
    bench.assert_staircase(bench.read_samples(source, 1000))


def test_absent_card_may_yet_be_plugged_in(connect, card):
    card.unplug()
    with pytest.raises(DeviceLost, match="finds no card"):
        connect(card).open()


def test_card_in_use_is_free_once_the_other_has_closed(connect, card):
    first, second = connect(card), connect(card)
    first.open()
    with pytest.raises(DeviceLost, match="in use by another program"):
        second.open()
    bench.assert_staircase(bench.read_samples(first, 1000))
    first.close()
    first.close()
    second.open()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inputs": {"x": "Dev2/ai0"}}, r"no such card \(Dev1 has Dev1/ai0 to Dev1/ai31.*Dev2"),
        ({"inputs": {"x": "Dev1/ai99"}}, "no such channel.*Dev1/ai99"),
        ({"sample_rate_hz": 1.5e6}, "sample_rate_hz is too high.*1000000"),
        ({"range_v": 50}, "refused these settings.*Maximum Value: 10"),
        ({"drive": DRIVE | {"output": "Dev1/ai5"}}, "no such channel.*Dev1/ai5"),
    ],
)
def test_wrong_settings_are_named_and_leave_the_card_free(connect, card, settings, message):
    with pytest.raises(InputError, match=message) as caught:
        connect(card, **settings).open()
    assert "\n" not in str(caught.value)
    connect(card).open()


def test_one_of_nis_simulated_devices_is_doubted(connect, card):
    card.is_simulated = True
    source = connect(card)
    source.open()
    assert all("simulated" in reading.doubt for reading in bench.read_samples(source, 1000))


@pytest.mark.parametrize(
    ("error", "message"), [(errors.DaqNotFoundError, "installdriver"), (errors.DaqNotSupportedError, "grpc_address")]
)
def test_missing_driver(monkeypatch, error, message):
    def fail():
        raise error("as nidaqmx would")

    monkeypatch.setattr(lib_importer, "_import_lib", fail)
    with pytest.raises(InputError, match=message):
        NidaqSettings(inputs=INPUTS, sample_rate_hz=1000).source().open()


def test_a_server_that_dies_is_found_again_and_its_orphaned_task_cleared(card):
    with CardServer(card) as server:
        source = NidaqSettings(inputs=INPUTS, sample_rate_hz=50_000, grpc_address=server.address).source()
        source.open()
    with closing(source):
        with pytest.raises(DeviceLost, match=f"no answer.*{server.address}"):
            source.read()
        with pytest.raises(DeviceLost, match="no answer"):
            source.open()
        with CardServer(card, int(server.address.rpartition(":")[2])):
            source.open()
            bench.assert_staircase(bench.read_samples(source, 1000))


def test_a_frozen_server_does_not_hang_a_read(card, monkeypatch):
    thaw = threading.Event()
    with CardServer(card) as server:
        source = NidaqSettings(inputs=INPUTS, sample_rate_hz=50_000, grpc_address=server.address).source()
        with closing(source):
            source.open()
            monkeypatch.setattr(nidaq_grpc, "DEADLINE_S", 0.2)
            monkeypatch.setattr(card, "read", lambda *_: thaw.wait(60) and np.zeros((2, 0)))
            with pytest.raises(DeviceLost, match="Deadline"):
                source.read()
            thaw.set()


def test_error_codes_are_the_librarys():
    names = {code: DAQmxErrors(code).name for code in nidaq_link.OVERRUN | nidaq_link.UNDERRUN | nidaq_link.IN_USE}
    assert all(any(word in names[code] for word in ("OVER", "NO_LONGER")) for code in nidaq_link.OVERRUN)
    assert all(any(word in names[code] for word in ("UNDERFLOW", "REGEN")) for code in nidaq_link.UNDERRUN)
    assert all("RESERVED" in names[code] for code in nidaq_link.IN_USE)
    assert nidaq_link.TIMEOUT == DAQmxErrors.SAMPLES_NOT_YET_AVAILABLE


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inputs": {}}, "inputs"),
        ({"inputs": {"x": "Dev1/ai0:3"}}, "inputs.x.*one channel"),
        ({"inputs": {"x": "ai0"}}, "such as 'Dev1/ai0'"),
        ({"inputs": {"x": "Dev1/ai0", "y": "dev1/ai0"}}, "'x' and 'y' are both"),
        ({"grpc_address": "http://127.0.0.1:1"}, "host:port"),
        ({"drive": DRIVE | {"amplitude_v": 1.5}}, "drive: amplitude_v = 1.5 exceeds limit_v = 1"),
        ({"drive": DRIVE | {"limit_v": math.inf}}, "finite"),
        ({"drive": {key: DRIVE[key] for key in list(DRIVE)[:3]}}, "drive: missing key 'limit_v'"),
        ({"drive": DRIVE | {"frequency": 3}}, "did you mean 'frequency_hz'"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        NidaqSettings.parse({"inputs": INPUTS, "sample_rate_hz": 1000} | settings)


def test_settings_load_no_heavy_library():
    script = (
        "import sys, livekappa.drivers.nidaq, livekappa.drivers.serial;"
        "assert not {'nidaqmx', 'grpc', 'numba', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


class TrapOnCard(Card):
    """A plain Lorentzian trap with a 100 Hz corner, which keeps what is written to its output."""

    INPUTS = {"x": "Dev1/ai0", "stage": "Dev1/ai1"}  # noqa: RUF012

    def __init__(self):
        super().__init__(self.simulator, self.INPUTS)
        self.writes = []
        self.simulator(1e4).read(10)  # compile before any clock runs

    def simulator(self, rate_hz):
        return Simulator(Trap(hydrodynamics=False), sample_rate_hz=rate_hz, corner_hz=100, stage_amplitude_um=0)

    def write(self, name, volts):
        super().write(name, volts)
        self.writes.append(volts.copy())


def test_the_output_is_untouched_unless_configured(connect):
    card = TrapOnCard()
    source = connect(card, inputs=card.INPUTS)
    source.open()
    assert not bench.joined(bench.read_samples(source, 2000))[1].any()
    source.close()
    assert card.writes == []


def test_drive_moves_stage_and_bead_and_ramps_to_rest(connect):
    card = TrapOnCard()
    source = connect(card, inputs=card.INPUTS, sample_rate_hz=17545, drive=DRIVE | {"amplitude_v": 1})
    stream = source.open()
    readings = bench.read_samples(source, 20_000)  # longer than what is written at the start
    source.close()
    assert not bench.gaps(readings)

    # 540 points a period ask for 19980 Hz, which the output rounds to 20 MHz / 1001, and the input would to 20000.
    drive_hz = 20e6 / 1001 / 540
    assert f"{drive_hz:.7g} Hz" in stream.notes[-1]
    x, stage = bench.joined(readings)
    phase = 2 * np.pi * drive_hz * np.arange(len(x)) / stream.sample_rate_hz
    basis = np.column_stack([np.sin(phase), np.cos(phase)])
    stage_fit, x_fit = np.linalg.lstsq(basis, np.column_stack([stage, x]))[0].T
    np.testing.assert_allclose(stage, basis @ stage_fit, atol=bench.STEP_V)  # steady from the first sample on
    assert np.hypot(*stage_fit) == pytest.approx(STAGE_UM_PER_V, rel=1e-4)
    bead_um = np.hypot(*x_fit) * 0.5  # at 500 nm/V
    assert bead_um == pytest.approx(STAGE_UM_PER_V / math.hypot(1, 100 / drive_hz), rel=0.03)

    assert all(len(write) % 540 == 0 for write in card.writes[:-1])
    volts = np.concatenate(card.writes)
    assert np.abs(volts).max() <= 1
    assert np.abs(np.diff(volts)).max() <= 1.01 * 2 * np.pi / 540  # no jump anywhere
    assert np.abs(volts[:540]).max() < 0.02
    assert np.abs(np.trim_zeros(volts, "b")[-540:]).max() < 0.02
    assert card.output_v == 0


@pytest.fixture
def short_drive(monkeypatch):
    monkeypatch.setattr(nidaq_stage, "RAMP_S", 0.1)
    monkeypatch.setattr(nidaq_stage, "AHEAD_S", 0.5)


@pytest.mark.parametrize("connect", ["ctypes"], indirect=True)
@pytest.mark.usefixtures("short_drive")
def test_a_starved_drive_restarts_behind_a_gap_and_still_ends_at_rest(connect):
    card = TrapOnCard()
    source = connect(card, inputs=card.INPUTS, drive=DRIVE)
    source.open()
    time.sleep(0.7)
    readings = bench.read_past_gap(source, 5000)
    assert "drive ran out" in bench.gaps(readings)[0].notice
    assert bench.joined(readings)[1, :1400].max() == pytest.approx(0.5 * STAGE_UM_PER_V, rel=1e-3)
    time.sleep(0.7)
    source.close()
    assert card.output_v == 0


def test_the_stage_stays_still_if_the_inputs_are_in_use(connect):
    card = TrapOnCard()
    connect(card, inputs=card.INPUTS).open()
    with pytest.raises(DeviceLost, match="in use"):
        connect(card, inputs=card.INPUTS, drive=DRIVE).open()
    assert card.writes == []


@pytest.mark.parametrize("connect", ["grpc"], indirect=True)
@pytest.mark.usefixtures("short_drive")
def test_drive_survives_unplugging(connect):
    card = TrapOnCard()
    source = connect(card, inputs=card.INPUTS, drive=DRIVE)
    source.open()
    card.unplug()
    with pytest.raises(DeviceLost):
        bench.read_samples(source, math.inf)
    source.close()
    card.replug()
    source.open()
    assert bench.joined(bench.read_samples(source, 5000))[1].max() == pytest.approx(0.5 * STAGE_UM_PER_V, rel=1e-3)
