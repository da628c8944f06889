"""Simulated signals, and whole runs of the daemon, for the tests of the calibration methods."""

from livekappa import Trap, subscribe
from livekappa.daemon.config import Config
from livekappa.daemon.service import Daemon
from livekappa.simulators.thermal import Simulator
from tests.daemon.rig import BEAD, tables

RATE_HZ = 20_000
TRAP = Trap(**BEAD)
QUADRANTS = ("top_left", "top_right", "bottom_left", "bottom_right")
STIFFER_Y = {"channels": ["x", "y"], "script": [{"kind": "stiffness", "factor": 2.0, "channels": ["y"]}]}


def simulated(probe=TRAP, seconds=10, **scenario):
    """Each output by its name, and the simulator."""
    simulator = Simulator(probe, **{"sample_rate_hz": RATE_HZ} | scenario)
    samples = simulator.read(round(seconds * simulator.sample_rate_hz))
    return dict(zip(simulator.channels, samples, strict=True)), simulator


def last_results(config):
    """What a subscriber has of each channel when a daemon's source has ended."""
    with Daemon(config) as daemon:
        return {result.channel: result for result in subscribe(daemon.endpoint, until_ended=True)}


def run_simulator(source, **changes):
    """The last results of a daemon on a simulator that runs flat out, and a simulator like it."""
    source = {"kind": "simulator", "sample_rate_hz": RATE_HZ, "speed": 0, "duration_s": 10} | source
    config = Config.parse(tables(source=source, **changes))
    simulator = Simulator(lambda name: config.setup.for_channel(name)[0], config.source)
    return last_results(config), simulator


def codes(result):
    return [reason.code for reason in result.reasons]
