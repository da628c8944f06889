"""Command-line options made from tables of settings, so that a setting has one name and one description."""

import tomllib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import click
from msgspec import inspect

from livekappa.daemon.schema import described
from livekappa.settings import Settings

Command = TypeVar("Command", bound=Callable[..., Any])

_SCALARS: dict[type, click.ParamType] = {
    inspect.FloatType: click.FLOAT,
    inspect.IntType: click.INT,
    inspect.StrType: click.STRING,
}


def settings_options(*tables: type[Settings], without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """A decorator that adds one `--dashed-name` option per setting. An option that is not given arrives as None."""
    settings = {setting.name: setting for table in reversed(tables) for setting in reversed(described(table))}

    def decorate(command: Command) -> Command:
        for setting in settings.values():
            if setting.name not in without:
                command = _option(setting.name, setting.kind, setting.description)(command)
        return command

    return decorate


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
        repeated = {"multiple": True, "callback": _none_if_empty, "help": f"{description} (may be repeated)"}
        return click.option(f"--{flag}", name, **_value_type(kind.item_type), **repeated)
    return click.option(f"--{flag}", name, default=None, help=description, **_value_type(kind))


def _value_type(kind: inspect.Type) -> dict[str, Any]:
    if isinstance(kind, inspect.LiteralType):
        return {"type": click.Choice(kind.values, case_sensitive=False)}
    if isinstance(kind, inspect.TupleType):
        return {"type": tuple(_value_type(item)["type"] for item in kind.item_types)}
    if type(kind) in _SCALARS:
        return {"type": _SCALARS[type(kind)]}
    return {"type": parse_value, "metavar": "TOML"}


def _none_if_empty(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> tuple[Any, ...] | None:
    return values or None
