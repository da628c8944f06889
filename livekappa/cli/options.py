"""Command-line options made from tables of settings, so that a setting has one name and one description."""

import tomllib
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

import click
from msgspec import Meta, inspect

from livekappa.calibration.probes import PROBES
from livekappa.daemon.endpoints import CONTROL_ENDPOINT, RESULTS_ENDPOINT
from livekappa.daemon.schema import described
from livekappa.settings import Settings, checked

Command = TypeVar("Command", bound=Callable[..., Any])

_Duration = Annotated[float, Meta(gt=0, le=1e9)] | None
_SCALARS: dict[type, click.ParamType] = {
    inspect.FloatType: click.FLOAT,
    inspect.IntType: click.INT,
    inspect.StrType: click.STRING,
}

endpoint_option = click.option(
    "--endpoint", default=RESULTS_ENDPOINT, show_default=True, help="Where the daemon publishes"
)
control_option = click.option(
    "--control", default=CONTROL_ENDPOINT, show_default=True, help="Where the daemon takes commands"
)
duration_option = click.option(
    "--duration-s",
    type=float,
    callback=lambda _, __, value: checked("--duration-s", value, _Duration),
    help="Stop after this long",
)


def settings_options(
    *tables: type[Settings], without: tuple[str, ...] = (), prefix: str = ""
) -> Callable[[Command], Command]:
    """A decorator that adds one `--dashed-name` option per setting. An option that is not given arrives as None."""
    settings = {setting.name: setting for table in reversed(tables) for setting in reversed(described(table))}

    def decorate(command: Command) -> Command:
        for setting in settings.values():
            if setting.name not in without:
                command = _option(prefix + setting.name, setting.kind, setting.description)(command)
        return command

    return decorate


def probe_option(description: str) -> Callable[[Command], Command]:
    return click.option("--probe", "kind", type=click.Choice(list(PROBES), case_sensitive=False), help=description)


def control_options(command: Command) -> Command:
    """Adds `--control`, `--secret-key` and `--server-key`, which are the arguments of a `Control`."""
    command = click.option("--server-key", help="The daemon's .key file, if it has keys")(command)
    command = click.option("--secret-key", help="This client's .key_secret file, if the daemon has keys")(command)
    return control_option(command)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in options.items() if value is not None}


def parse_value(text: str) -> Any:
    """A value written as in TOML, where a word needs no quotes."""
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    with suppress(ValueError):
        return float(text)  # TOML has no .5 or 5.
    return {"true": True, "false": False}.get(text.lower(), text)


def _option(name: str, kind: inspect.Type, description: str) -> Callable[[Command], Command]:
    flag = name.replace("_", "-")
    if isinstance(kind, inspect.BoolType):
        return click.option(f"--{flag}/--no-{flag}", name, default=None, help=description)
    if isinstance(kind, inspect.CollectionType):
        repeated: dict[str, Any] = _value_type(kind.item_type) | {"multiple": True, "callback": _listed}
        return click.option(f"--{flag}", name, help=f"{description} (may be repeated)", **repeated)
    return click.option(f"--{flag}", name, default=None, help=description, **_value_type(kind))


def _value_type(kind: inspect.Type) -> dict[str, Any]:
    if isinstance(kind, inspect.LiteralType):
        return {"type": click.Choice(kind.values, case_sensitive=False)}
    if isinstance(kind, inspect.TupleType):
        return {"type": tuple(_value_type(item)["type"] for item in kind.item_types)}
    if type(kind) in _SCALARS:
        return {"type": _SCALARS[type(kind)]}
    return {"type": parse_value, "metavar": "TOML"}


def _listed(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """A repeated option's values, or None without any. Names may also be joined by commas."""
    if option.type is click.STRING:
        values = tuple(name.strip() for value in values for name in value.split(","))
    return values or None
