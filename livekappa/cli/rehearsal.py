"""The stand-in instruments of `livekappa simulate`: what to play, and what the user's configuration must say."""

import json
import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec
import numpy as np

from livekappa.calibration.display import printable
from livekappa.calibration.probes import Probe
from livekappa.calibration.setup import Setup
from livekappa.cli.signals import stop_signals
from livekappa.daemon.config import Config
from livekappa.drivers.nidaq import NidaqSettings
from livekappa.drivers.serial import SerialSettings
from livekappa.errors import InputError
from livekappa.simulators.card import INPUTS, MAX_RATE_HZ, RANGES_V, STAGE_UM_PER_V, Card
from livekappa.simulators.scenario import QUADRANTS, Scenario
from livekappa.simulators.serial_device import SerialDevice
from livekappa.simulators.serial_lines import SocketLine
from livekappa.simulators.thermal import Simulator

HEADROOM = 3  # between the largest voltage in a short trial and the converter's range
TRIAL_SAMPLES = 20_000
MAX_SERIAL_VALUES_PER_S = 2e7
FORMAT_SETTINGS: dict[str, dict[str, Any]] = {
    "frames": {"length_bytes": 2, "counter_bytes": 2, "checksum": True},
    "lines": {"count_range": (-(2**15), 2**15 - 1)},
    "raw": {"start_command": "go\n", "stop_command": "stop\n"},
}


class Plan(NamedTuple):
    source: NidaqSettings | SerialSettings
    setup: Setup
    scenario: Scenario
    path: Path | None = None  # of the user's own configuration

    def simulator(self, rate_hz: float | None = None) -> Simulator:
        rate_hz = rate_hz or self.scenario.sample_rate_hz
        return Simulator(lambda name: self.setup.for_channel(name)[0], self.scenario, sample_rate_hz=rate_hz)


def typical(instrument: str, probe: Probe, scenario: Scenario, wire_format: str) -> Plan:
    """An instrument that suits the scenario."""
    names, rate_hz = scenario.outputs(), scenario.sample_rate_hz
    needed_v = HEADROOM * np.abs(Simulator(probe, scenario).read(TRIAL_SAMPLES)).max()
    range_v = next((range_v for range_v in RANGES_V if range_v >= needed_v), RANGES_V[-1])
    if instrument == "nidaq":
        inputs = {name: f"Dev{1 + index // INPUTS}/ai{index % INPUTS}" for index, name in enumerate(names)}
        return Plan(NidaqSettings(inputs=inputs, sample_rate_hz=rate_hz, range_v=range_v), Setup(probe=probe), scenario)
    table = {"port": "?", "sample_rate_hz": rate_hz, "channels": names, "format": wire_format}
    table |= {"volts_per_count": range_v / 2**15, **FORMAT_SETTINGS.get(wire_format, {})}
    return Plan(SerialSettings.parse(table), Setup(probe=probe), scenario)


def configured(path: Path, probe_changes: dict[str, Any], truths: dict[str, Any]) -> Plan:
    """The instrument that a configuration describes. Options change what is really there, not the configuration."""
    config = Config.load(path)
    source = config.source
    if not isinstance(source, NidaqSettings | SerialSettings):
        raise InputError(f"{path}: a source of kind {config.kind!r} has no stand-in; only nidaq and serial do")
    if "channels" in truths or "qpd" in truths:
        raise InputError(f"--channels and --qpd do not apply here: the channels are those of {path}")
    if "sample_rate_hz" in truths and isinstance(source, NidaqSettings):
        raise InputError("--sample-rate-hz does not apply here: a card samples at the rate that it is asked for")
    names = tuple(source.inputs) if isinstance(source, NidaqSettings) else source.channels
    table = {"sample_rate_hz": source.sample_rate_hz} | _wiring(names)
    if (stage := config.setup.stage) and stage.um_per_v:
        table["stage_um_per_v"] = stage.um_per_v
    return Plan(source, config.setup.changed(probe_changes), Scenario.parse(table | truths), path)


def play(plan: Plan, listen_port: int | None, duration_s: float | None) -> None:
    """Run the instrument until the time is up or the user interrupts. What is printed is valid TOML."""
    simulator = plan.simulator()
    simulator.read(TRIAL_SAMPLES)  # so that nothing is compiled while the clock runs
    key = "grpc_address" if isinstance(plan.source, NidaqSettings) else "port"
    if listen_port is None and (
        own := re.fullmatch(r"(socket://)?127\.0\.0\.1:(\d+)", getattr(plan.source, key) or "")
    ):
        listen_port = min(int(own[2]), 65535)
    with stop_signals() as interrupts, _instrument(plan, listen_port) as address:
        click.echo(_instructions(plan, simulator, key, address))
        deadline_s = time.monotonic() + (duration_s or math.inf)
        while not interrupts and time.monotonic() < deadline_s:
            time.sleep(0.05)


def probe_table(probe: Probe) -> dict[str, Any]:
    return {"kind": probe.__struct_config__.tag, **_without_defaults(probe)}


def _wiring(names: Sequence[str]) -> dict[str, Any]:
    """The scenario whose outputs have these names: `stage`, `sum` and the quadrants are not axes of their own."""
    axes = [name for name in names if name != "stage"] or list(names)
    table: dict[str, Any] = {"stage_amplitude_um": 0.0} if len(axes) < len(names) else {}
    if set(QUADRANTS) <= set(axes):
        others = [name for name in axes if name not in QUADRANTS]
        return table | {"qpd": "quadrants", "channels": ["x", "y", *others]}
    if "sum" in axes and len(axes) > 2:
        return table | {"qpd": "sum", "channels": [name for name in axes if name != "sum"]}
    return table | {"channels": axes}


@contextmanager
def _instrument(plan: Plan, listen_port: int | None) -> Iterator[str]:
    source = plan.source
    if isinstance(source, SerialSettings):
        if plan.scenario.sample_rate_hz * len(source.channels) > MAX_SERIAL_VALUES_PER_S:
            raise InputError(f"the stand-in serial device sends at most {MAX_SERIAL_VALUES_PER_S:.0e} values a second")
        line = None if listen_port is None else SocketLine(listen_port)
        with SerialDevice(plan.simulator(), source, line, source.start_command, source.stop_command) as device:
            yield device.port
        return
    if source.sample_rate_hz * len(source.inputs) > MAX_RATE_HZ:
        raise InputError(f"the stand-in card takes at most {MAX_RATE_HZ:.0f} samples a second over all its inputs")
    try:
        from livekappa.simulators.card_server import CardServer
    except ImportError:
        raise InputError("the stand-in card needs gRPC: pip install 'livekappa[grpc]'") from None
    output = {"": source.drive.output} if source.drive else {}  # which may be on a card of its own
    with CardServer(Card(plan.simulator, source.inputs | output), listen_port or 0) as server:
        yield server.address


def _instructions(plan: Plan, simulator: Simulator, key: str, address: str) -> str:
    kind = "nidaq" if isinstance(plan.source, NidaqSettings) else "serial"
    comments = [f"Playing a stand-in {'card' if kind == 'nidaq' else 'serial device'}; Ctrl-C stops it."]
    comments += simulator.describe()
    if isinstance(plan.source, NidaqSettings) and "stage" in plan.source.inputs:
        comments.append(
            f"The stage moves {STAGE_UM_PER_V:g} µm per volt of output, and its input reads "
            f"{plan.scenario.stage_um_per_v:g} µm per volt."
        )
    if plan.path:
        comments.append(f"Put this line under [source] in a copy of {plan.path}, and give that to `livekappa run`:")
        lines = _assignments({key: address})
    else:
        comments.append("Save this as rig.toml, and in another terminal: livekappa run rig.toml")
        source = {"kind": kind, **_without_defaults(plan.source), key: address}
        lines = ["[source]", *_assignments(source), "", "[probe]", *_assignments(probe_table(plan.setup.probe))]
    return "\n".join([*(f"# {printable(comment)}" for comment in comments), *lines])


def _without_defaults(settings: msgspec.Struct) -> dict[str, Any]:
    values = msgspec.structs.asdict(settings)
    always = ("channels", "format", "sample_type")  # a reader wants to see these
    fields = msgspec.structs.fields(settings)
    return {f.name: values[f.name] for f in fields if values[f.name] != f.default or f.name in always}


def _assignments(table: dict[str, Any]) -> list[str]:
    return [f"{key} = {_toml(value)}" for key, value in table.items()]


def _toml(value: Any) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
