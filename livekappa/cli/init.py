"""`livekappa init`."""

import json
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec
from msgspec import inspect

from livekappa.calibration.display import printable
from livekappa.calibration.probes import PROBES
from livekappa.calibration.setup import FitSettings, Setup
from livekappa.daemon.config import DAEMON_TABLES
from livekappa.daemon.schema import described
from livekappa.drivers.registry import driver_settings
from livekappa.errors import InputError, unwritable
from livekappa.simulators.demo import TYPICAL_PROBES

_HEADER = """\
# A configuration for `livekappa run`. Paths are relative to this file.
# To change a setting, remove its `#`. One that shows no value is chosen from the data, or left out of the result.
"""
_FOOTER = """
# A channel can override any key of [probe] or [fit]:
# [channels.z]
# band_hz = [20, 5000]"""

# The keys that start out in force, as TOML.
_SOURCES = {
    "simulator": {"sample_rate_hz": "100000", "channels": '["x", "y"]'},
    "replay": {"path": "'recording.tdms'"},
    "nidaq": {"inputs": '{x = "Dev1/ai0", y = "Dev1/ai1"}', "sample_rate_hz": "100000"},
    # Floats need no scale, and a cobs device that sends integers says so.
    "serial": {"port": "'COM3'", "sample_rate_hz": "100000", "format": '"cobs"', "sample_type": '"float32"'},
}
_COMMENT_COLUMN = 38


@click.command()
@click.argument("kind")
@click.argument("path", required=False, type=click.Path(path_type=Path))
@click.option("--probe", type=click.Choice(list(PROBES), case_sensitive=False), default="trap", show_default=True)
def init(kind: str, path: Path | None, probe: str) -> None:
    """Write a commented configuration to PATH, or print it. KIND is simulator, replay, nidaq or serial."""
    text = template(kind, probe)
    if path is None:
        click.echo(text, nl=False)
        return
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path} exists, and is never overwritten") from None
    except OSError as error:
        raise unwritable(path, error) from None
    click.echo(printable(f"wrote {path}; edit it, and then: livekappa run {path}"))


def template(kind: str, probe: str) -> str:
    """Every table and key, each with its description."""
    source = driver_settings(kind)
    # Only a simulated probe is filled in: on a real instrument, a value left over from here would be a wrong stiffness.
    typical = TYPICAL_PROBES[probe] if kind.lower() == "simulator" else {}
    probe_values = {key: json.dumps(value) for key, value in typical.items()}
    lines = [_HEADER, "[source]", f'kind = "{kind}"', *_keys(source, _SOURCES.get(kind.lower(), {}))]
    lines += _optional_tables(source, "source.")
    lines += ["", "[probe]", f'kind = "{probe}"', *_keys(PROBES[probe], probe_values)]
    lines += ["", "[fit]", *_keys(FitSettings, {}), *_optional_tables(Setup, "")]
    for name, table in DAEMON_TABLES.items():
        lines += ["", f"[{name}]", *_keys(table, {})]
    return "\n".join([*lines, _FOOTER, ""])


def _keys(table: type[msgspec.Struct], values: dict[str, str]) -> Iterator[str]:
    for name, kind, description, default in sorted(described(table), key=lambda setting: setting.name not in values):
        if isinstance(kind, inspect.LiteralType):
            description += f" ({', '.join(map(str, kind.values))})"
        if name in values:
            yield _commented(f"{name} = {values[name]}", description)
        elif not isinstance(kind, inspect.StructType):
            yield _commented(f"# {name} = {'' if default is None else json.dumps(default)}", description)


def _optional_tables(table: type[msgspec.Struct], prefix: str) -> Iterator[str]:
    for name, kind, description, _ in described(table):
        if isinstance(kind, inspect.StructType) and kind.cls is not FitSettings:
            yield from ("", _commented(f"# [{prefix}{name}]", description), *_keys(kind.cls, {}))


def _commented(line: str, description: str) -> str:
    return f"{line:<{_COMMENT_COLUMN}}  # {description}" if description else line
