"""The base of every table of settings, checked alike in Python, TOML, on the command line and over ZeroMQ."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

import msgspec

from livekappa.errors import InputError, unknown

MAX_CHANNELS = 64
MAX_SAMPLE_RATE_HZ = 1e10
MAX_SEGMENT_LENGTH = 2**23

Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
SampleRate = Annotated[float, msgspec.Meta(gt=0, le=MAX_SAMPLE_RATE_HZ)]
SegmentLength = Annotated[int, msgspec.Meta(ge=16, le=MAX_SEGMENT_LENGTH)]


def about(description: str) -> msgspec.Meta:
    """A setting's one-line description, shown by `--help` and written by `livekappa init`."""
    return msgspec.Meta(description=description)


def checked(name: str, value: Any, kind: Any) -> Any:
    """`value` as the type `kind`, or an error that names the setting."""
    plain = msgspec.to_builtins(value, enc_hook=_plain)
    _require_finite(name, plain)
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError as error:
        if choices := _choices(kind):
            if isinstance(plain, str) and plain.lower() in choices:
                return plain.lower()
            raise InputError(f"{name} = {value!r}: choose from {', '.join(map(repr, choices))}") from None
        expected = str(error).replace(" | null", "").replace("`", "")
        raise InputError(f"{name} = {value!r}: {expected[0].lower()}{expected[1:]}") from None


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Immutable settings. Subclasses repeat `frozen=True, kw_only=True`, and extend `__post_init__` to cross-check."""

    def __post_init__(self) -> None:
        for name, kind in _field_types(type(self)).items():
            if (value := getattr(self, name)) is not None or not _is_optional(type(self), name):
                msgspec.structs.force_setattr(self, name, checked(name, value, kind))

    @classmethod
    def parse(cls, table: Mapping[str, Any]) -> Self:
        """Settings from a table as the user typed it."""
        for key in table:
            if key not in cls.__struct_fields__:
                raise unknown("key", key, cls.__struct_fields__)
        try:
            return cls(**table)
        except TypeError as error:
            raise InputError(str(error).replace("Missing required argument", "missing key")) from None

    def changed(self, **changes: Any) -> Self:
        """A checked copy with some settings replaced."""
        return self.parse(msgspec.structs.asdict(self) | changes)


@cache
def _field_types(table: type[Settings]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(table)}


@cache
def _is_optional(table: type[Settings], name: str) -> bool:
    return any(field.name == name and field.default is None for field in msgspec.structs.fields(table))


def _plain(value: Any) -> Any:
    """NumPy numbers and arrays as Python's own, and anything else (a path, say) as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _choices(kind: Any) -> list[Any]:
    """The values of a `Literal`, which may be annotated or optional. Any other type has none."""
    if get_origin(kind) in (Annotated, Union):
        return [choice for member in get_args(kind) for choice in _choices(member)]
    return list(get_args(kind)) if get_origin(kind) is Literal else []


def _require_finite(name: str, value: Any) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _require_finite(key, item)
    elif isinstance(value, list | tuple):
        for item in value:
            _require_finite(name, item)
    elif isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{name} = {value}: expected a finite number")
