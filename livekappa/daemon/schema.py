"""What a table of settings says about itself, for `--help` and for `livekappa init`."""

from typing import Any, NamedTuple, cast

import msgspec
from msgspec import inspect


class Setting(NamedTuple):
    name: str
    kind: inspect.Type  # without its "or None"
    description: str
    default: Any  # None if there is none


def described(table: type[msgspec.Struct]) -> list[Setting]:
    """The table's settings, in order."""
    settings = []
    for field in cast(inspect.StructType, inspect.type_info(table)).fields:
        schema = field.type.extra_json_schema if isinstance(field.type, inspect.Metadata) else None
        default = None if field.default is msgspec.NODEFAULT else field.default
        settings.append(Setting(field.name, _bare(field.type), (schema or {}).get("description", ""), default))
    return settings


def _bare(kind: inspect.Type) -> inspect.Type:
    if isinstance(kind, inspect.Metadata):
        return _bare(kind.type)
    if isinstance(kind, inspect.UnionType) and kind.includes_none and len(kind.types) == 2:
        return _bare(next(member for member in kind.types if not isinstance(member, inspect.NoneType)))
    return kind
