"""`livekappa ctl`."""

from typing import Any

import click
import msgspec

from livekappa.calibration.display import printable
from livekappa.calibration.probes import PROBES
from livekappa.calibration.setup import FitSettings
from livekappa.cli.options import control_options, given, parse_value, probe_option, settings_options
from livekappa.clients.control import Control
from livekappa.errors import InputError

_CONNECTION = ("control", "secret_key", "server_key")

channel_option = click.option("--channel", help="Only this channel")


@click.group()
@control_options
@click.pass_context
def ctl(context: click.Context, **connection: Any) -> None:
    """Send a command to a running daemon."""
    context.default_map = dict.fromkeys(ctl.commands, given(connection))  # the options may come before or after it


@ctl.command()
@control_options
def status(**options: Any) -> None:
    """Print the daemon's state and settings, as JSON."""
    click.echo(msgspec.json.format(msgspec.json.encode(_request("status", options))))


@ctl.command()
@channel_option
@control_options
def reset(**options: Any) -> None:
    """Start averaging afresh."""
    _send("reset", options)


@ctl.command("set")
@click.argument("assignments", nargs=-1, metavar="[KEY=VALUE]...")
@channel_option
@control_options
@probe_option("Change the kind of probe")
@settings_options(*PROBES.values(), FitSettings, without=("line_shape",))
def change(assignments: tuple[str, ...], channel: str | None, **options: Any) -> None:
    """Change keys of [probe] and [fit], all or none.

    Give them as options, or as in `temperature_c=24 band_hz=auto`, where auto returns a setting to automatic.
    """
    connection = {name: options.pop(name) for name in _CONNECTION}
    settings = given(options)
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not (key and equals and value):
            raise InputError(f"{assignment!r}: expected KEY=VALUE with no spaces, such as temperature_c=24")
        settings[key.replace("-", "_")] = parse_value(value)
    _send("set", connection | {"settings": settings, "channel": channel})


@ctl.command()
@control_options
def freeze(**options: Any) -> None:
    """Hold the present calibration, as while pulling a tether."""
    _send("freeze", options)


@ctl.command()
@control_options
def resume(**options: Any) -> None:
    """End a freeze, and start averaging afresh."""
    _send("resume", options)


@ctl.command()
@click.argument("name", required=False)
@click.option("--stop", is_flag=True, help="End the recording")
@control_options
def record(**options: Any) -> None:
    """Record samples and results in the daemon's recording folder."""
    _send("record", options)


@ctl.command()
@click.argument("name", required=False)
@click.option("--seconds", type=float, default=60.0, show_default=True, help="How far back to go")
@control_options
def save(**options: Any) -> None:
    """Save the latest samples in the daemon's recording folder."""
    _send("save", options)


@ctl.command()
@control_options
def shutdown(**options: Any) -> None:
    """End the daemon."""
    _send("shutdown", options)


def _send(command: str, options: dict[str, Any]) -> None:
    click.echo(printable(_request(command, options)["message"]))


def _request(command: str, options: dict[str, Any]) -> dict[str, Any]:
    endpoint, secret_key, server_key = (options.pop(name) for name in _CONNECTION)
    try:
        return Control(endpoint, secret_key=secret_key, server_key=server_key).request(command, **options)
    except TimeoutError as error:
        raise click.ClickException(str(error)) from None
