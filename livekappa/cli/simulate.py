"""`livekappa simulate`."""

from pathlib import Path
from typing import Any

import click

from livekappa.calibration.display import printable
from livekappa.calibration.probes import PROBES, Cantilever, Probe, Trap, parse_probe
from livekappa.cli.options import given, probe_option, settings_options
from livekappa.errors import InputError
from livekappa.settings import Positive, checked
from livekappa.simulators.demo import TYPICAL_PROBES
from livekappa.simulators.files import SUFFIXES, write_signal
from livekappa.simulators.scenario import Scenario

FILE_DURATION_S = 10.0
MAX_FILE_SAMPLES = 10**12
# Uncertainties of the inputs change nothing that is simulated.
UNSIMULATED = tuple(name for probe in PROBES.values() for name in probe.__struct_fields__ if "_sd_" in name)


@click.command()
@click.argument("target")
@click.option("--duration-s", type=float, help="Length of the signal (default: 10 for a file, else until Ctrl-C)")
@click.option("--format", "wire_format", type=click.Choice(["frames", "cobs", "lines", "raw"]), help="For `serial`")
@click.option("--listen-port", type=click.IntRange(0, 65535), help="Play on this TCP port of 127.0.0.1; 0 picks one")
@probe_option("What to simulate")
@settings_options(Scenario, Trap, Cantilever, without=UNSIMULATED)
def simulate(
    target: str, duration_s: float | None, wire_format: str | None, listen_port: int | None, **options: Any
) -> None:
    """Write simulated thermal noise to a file, or play it through a stand-in instrument. TARGET is one of:

    \b
      FILE.npy, FILE.tdms, FILE.csv   a new file, in volts
      nidaq, serial                   a stand-in instrument; prints a configuration for it
      FILE.toml                       the instrument in your own configuration; prints the line to change
    """
    duration_s = checked("duration_s", duration_s, Positive | None)
    options = given(options)
    truths = {name: options.pop(name) for name in Scenario.__struct_fields__ if name in options}
    path, instrument = Path(target), target.lower()
    if wire_format and instrument != "serial":
        raise InputError("--format applies only to `livekappa simulate serial`")
    if path.suffix.lower() in SUFFIXES:
        if listen_port is not None:
            raise InputError("--listen-port applies only to a stand-in instrument, not to a file")
        _write(path, _probe(options, truths), Scenario.parse(truths), duration_s or FILE_DURATION_S)
        return

    from livekappa.cli import rehearsal

    if instrument in ("nidaq", "serial"):
        plan = rehearsal.typical(instrument, _probe(options, truths), Scenario.parse(truths), wire_format or "cobs")
    elif path.suffix.lower() == ".toml":
        plan = rehearsal.configured(path, options, truths)
    else:
        raise InputError(f"cannot simulate {target!r}: give nidaq, serial, or a .npy, .tdms, .csv or .toml file")
    rehearsal.play(plan, listen_port, duration_s)


def _probe(options: dict[str, Any], truths: dict[str, Any]) -> Probe:
    """The probe that the options describe, with typical values for what a calibration of it needs."""
    if truths.keys() & {"stiffness_n_per_m", "resonance_hz", "quality_factor"}:
        options = {"kind": "cantilever"} | options
    is_lever = isinstance(parse_probe(options), Cantilever)
    table = TYPICAL_PROBES["cantilever" if is_lever else "trap"] | options
    if is_lever:
        table["sensitivity_nm_per_v"] = truths.get("sensitivity_nm_per_v", table["sensitivity_nm_per_v"])
        if "length_um" in options and "width_um" in options:  # which choose Sader's method, if no sensitivity is known
            del table["sensitivity_nm_per_v"]
    return parse_probe(table)


def _write(path: Path, probe: Probe, scenario: Scenario, duration_s: float) -> None:
    from livekappa.cli.rehearsal import probe_table
    from livekappa.simulators.thermal import Simulator

    if not 1 <= duration_s * scenario.sample_rate_hz <= MAX_FILE_SAMPLES:
        raise InputError(f"duration_s = {duration_s:g}: a file holds from 1 to {MAX_FILE_SAMPLES:.0e} samples")
    simulator = Simulator(probe, scenario)
    count = round(duration_s * scenario.sample_rate_hz)
    write_signal(path, simulator, count)
    settings = {"probe" if key == "kind" else key: value for key, value in probe_table(probe).items()}
    if path.suffix.lower() == ".npy":
        settings["sample_rate_hz"] = scenario.sample_rate_hz
    flags = " ".join(_flag(name.replace("_", "-"), value) for name, value in settings.items())
    for line in (
        f"Wrote {count} samples of {', '.join(simulator.channels)} at {scenario.sample_rate_hz:.10g} Hz to {path}",
        *simulator.describe(),
        f"Calibrate it with: livekappa analyze FILE {flags}",
    ):
        click.echo(printable(line))


def _flag(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name} {value if isinstance(value, str) else format(value, '.10g')}"
