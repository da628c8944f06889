from benchmarks.endurance import endure
from livekappa.daemon.service import Daemon
from livekappa.drivers.source import Reading
from tests.daemon.rig import FaultySource, Listener, deviation, is_good, tables


def test_a_short_endurance_run():
    assert endure("Short", speed=0, channels=("x",), signal_s=60, round_s=0.5) == []


def test_sample_numbers_pass_32_bits():
    class LongRunning(FaultySource):
        def read(self):
            is_first = not self.simulator.samples_read
            return Reading(super().read().samples, lost=2**32 - 30_000 if is_first else 0)

    with Daemon(tables(), source=(source := LongRunning())) as daemon, Listener(daemon.endpoint) as listener:
        result = listener.result(lambda result: is_good(result) and result.last_sample > 2**32 + 30_000)
    assert result.first_sample < 2**32
    assert deviation(result, source.simulator.truth("x")) < 4
