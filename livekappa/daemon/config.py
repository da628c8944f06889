"""The daemon's configuration: one TOML file, or the same tables as a dict."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

import msgspec
from msgspec import Meta

from livekappa.calibration.probes import PROBES
from livekappa.calibration.setup import FitSettings, Setup
from livekappa.daemon.endpoints import CONTROL_ENDPOINT, RESULTS_ENDPOINT, is_local, normalised
from livekappa.drivers.registry import driver_kinds, driver_settings
from livekappa.errors import InputError, cause, unknown
from livekappa.settings import Settings, about, checked

if TYPE_CHECKING:
    from livekappa.drivers.source import Source

MAX_CONFIG_BYTES = 1_000_000
MAX_NESTING = 16

Table = TypeVar("Table", bound=Settings)


class PublishSettings(Settings, frozen=True, kw_only=True):
    """The `[publish]` table."""

    endpoint: Annotated[str, about("Where results go out; anyone who can reach it can read them")] = RESULTS_ENDPOINT
    control: Annotated[str, about("Where commands come in; any address but loopback needs keys")] = CONTROL_ENDPOINT
    secret_key: Annotated[str | None, about("The daemon's .key_secret file, from `livekappa keys`")] = None
    allowed_keys: Annotated[tuple[str, ...], about("The .key file of each client that may send commands")] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("endpoint", "control"):
            msgspec.structs.force_setattr(self, name, normalised(getattr(self, name)))
        if self.endpoint == self.control and not self.endpoint.endswith((":*", ":0")):
            raise InputError(f"endpoint and control are both {self.endpoint}: give each its own port")
        if bool(self.secret_key) != bool(self.allowed_keys):
            raise InputError("secret_key and allowed_keys go together: give both or neither")
        if not self.secret_key and not is_local(self.control):
            raise InputError(
                f"control = {self.control!r} would let anyone on the network command the daemon: make keys with "
                "`livekappa keys`, and set secret_key and allowed_keys"
            )


class RecordSettings(Settings, frozen=True, kw_only=True):
    """The `[record]` table."""

    path: Annotated[
        str | None, about("Record from the start: .tdms for samples and results, .jsonl for results alone")
    ] = None
    folder: Annotated[str | None, about("The only place where `ctl record` and `ctl save` write")] = None


class BufferSettings(Settings, frozen=True, kw_only=True):
    """The `[buffer]` table."""

    size_mb: Annotated[
        Annotated[float, Meta(ge=1, le=1e6)] | None, about("Size of the ring (default: ten minutes, at most 200 MB)")
    ] = None


DAEMON_TABLES: dict[str, type[Settings]] = {
    "publish": PublishSettings,
    "record": RecordSettings,
    "buffer": BufferSettings,
}
TABLES = ("source", *Setup.__struct_fields__, *DAEMON_TABLES)


@dataclass(frozen=True)
class Config:
    """A checked configuration, in which every path is absolute."""

    kind: str
    source: Settings
    setup: Setup
    publish: PublishSettings
    record: RecordSettings
    buffer: BufferSettings
    recording_folder: Path

    @classmethod
    def load(cls, path: str | Path) -> Self:
        tables = load_tables(path)
        with _blaming(f"{path}:"):
            return cls.parse(tables, Path(path).parent)

    @classmethod
    def parse(cls, tables: Mapping[str, Any], folder: Path = Path()) -> Self:
        """The configuration in `tables`, whose paths are relative to `folder`."""
        _check_table_names(tables)
        source = dict(checked("source", tables.get("source", {}), dict[str, Any]))
        if "kind" not in source:
            raise InputError(f"[source] needs a kind: one of {', '.join(driver_kinds())}")
        kind = checked("kind", source.pop("kind"), str)
        driver_type = driver_settings(kind)
        _check_placement(tables, driver_type)
        driver = _parse("source", driver_type, {"source": source}, folder, ("path",))
        setup = Setup.parse(tables)
        record = _parse("record", RecordSettings, tables, folder, ("path", "folder"))
        return cls(
            kind=kind,
            source=driver,
            setup=_over_recorded(setup, tables, driver) if kind.lower() == "replay" else setup,
            publish=_parse("publish", PublishSettings, tables, folder, ("secret_key", "allowed_keys")),
            record=record,
            buffer=_parse("buffer", BufferSettings, tables, folder, ()),
            recording_folder=Path(record.folder or (Path(record.path).parent if record.path else folder)).absolute(),
        )

    def make_source(self) -> "Source":
        """The driver, not yet open. A simulator plays the configured probes, unless its own table says otherwise."""
        driver: Any = self.source
        if self.kind.lower() == "simulator":
            return driver.source(lambda channel: self.setup.for_channel(channel)[0])
        return driver.source()


def load_tables(path: str | Path) -> dict[str, Any]:
    """The tables of a configuration file. Their names are checked here, and their keys by whoever parses them."""
    with _blaming(f"{path}:"):
        try:
            with Path(path).open(encoding="utf-8-sig") as file:
                text = file.read(MAX_CONFIG_BYTES + 1)
        except OSError as error:
            raise InputError(cause(error)) from None
        except UnicodeDecodeError:
            raise InputError("not UTF-8 text; a configuration is a TOML file, saved with the encoding UTF-8") from None
        if len(text) > MAX_CONFIG_BYTES:
            raise InputError(f"too large for a configuration (the limit is {MAX_CONFIG_BYTES // 10**6} MB)")
        try:
            tables = tomllib.loads(text)
        except RecursionError:
            raise InputError(f"nested more than {MAX_NESTING} deep") from None
        except ValueError as error:
            raise InputError(_syntax_message(str(error), text)) from None
        check_nesting(tables)
        _check_table_names(tables)
        for table in (tables.get("fit"), *tables.get("channels", {}).values()):
            if isinstance(table, dict) and "line_shape" in table:
                table["line_shape"] = _absolute(table["line_shape"], Path(path).parent)
        return tables


def check_nesting(value: Any, levels_left: int = MAX_NESTING) -> None:
    """Refuses tables and lists that are deep enough to overflow the stack of whatever walks them."""
    if isinstance(value, dict | list):
        if not levels_left:
            raise InputError(f"nested more than {MAX_NESTING} deep")
        for item in value.values() if isinstance(value, dict) else value:
            check_nesting(item, levels_left - 1)


def _over_recorded(setup: Setup, tables: Mapping[str, Any], replay: Any) -> Setup:
    """A recording is replayed with the settings that it was made with, apart from those that the tables give."""
    if not replay.path.lower().endswith(".tdms"):
        return setup
    from livekappa.calibration.files import file_setup

    with replay.samples() as contents:
        if not contents.is_recording:
            return setup
        merged, _ = file_setup(contents, [tables])
    return msgspec.structs.replace(merged, channels=setup.channels | merged.channels)  # keeps a mistyped one in view


def _check_table_names(tables: Mapping[str, Any]) -> None:
    for name, table in tables.items():
        if isinstance(table, list) and name in TABLES and table and isinstance(table[0], Mapping):
            raise InputError(f"[[{name}]]: write this heading in single brackets")
        if not isinstance(table, Mapping):
            raise InputError(f"{name} stands outside any table: put it under a heading such as [source] or [probe]")
        if name not in TABLES:
            raise unknown("table", name, TABLES)


def _check_placement(tables: Mapping[str, Any], driver: type[Settings]) -> None:
    """A key under the wrong heading is no misspelling, so the nearest name in that table would mislead."""
    known = {name: set(table.__struct_fields__) for name, table in DAEMON_TABLES.items()} | {
        "probe": {"kind"}.union(*(probe.__struct_fields__ for probe in PROBES.values())),
        "fit": set(FitSettings.__struct_fields__),
        "source": {"kind", *driver.__struct_fields__},
    }
    for name, keys in known.items():
        for key in tables.get(name, {}):
            if key not in keys and (homes := [f"[{home}]" for home in known if key in known[home]]):
                raise InputError(f"[{name}] unknown key {key!r}; it belongs under {' or '.join(homes)}")


def _syntax_message(problem: str, text: str) -> str:
    """The parser's complaint, with the line that it is about and the likeliest cure."""
    number = re.search(r"at line (\d+)", problem)
    line = text.split("\n")[int(number[1]) - 1 if number else -1].strip()
    hints = {
        r"\x00": "save the file with the encoding UTF-8",
        r"\\": "write a path with backslashes in single quotes",
        r"[“”„‘’]": "use straight quotes",
        r"=\s*-?\d+,\d": "write decimals with a point",
        r"=\s*(True|False)\b": "write true and false in lower case",
        r"=\s*-?[\d.]+\s*[^\W\deE_]": "give the number alone: its unit is in the key's name",
        r"=\s*[A-Za-z/]": "put text in quotes",
    }
    hint = next((f"; {hint}" for pattern, hint in hints.items() if re.search(pattern, line)), "")
    return f"not valid TOML: {problem[0].lower()}{problem[1:]}: {line[:80]}{hint}"


def _parse(name: str, kind: type[Table], tables: Mapping[str, Any], folder: Path, paths: tuple[str, ...]) -> Table:
    with _blaming(f"[{name}]"):
        table = checked(name, tables.get(name, {}), dict[str, Any])
        return kind.parse({key: _absolute(value, folder) if key in paths else value for key, value in table.items()})


def _absolute(value: Any, folder: Path) -> Any:
    if isinstance(value, list | tuple):
        return [_absolute(item, folder) for item in value]
    if not isinstance(value, str):
        return value  # the table's own check names the type
    if re.search(r"[\x00-\x1f]", value):  # "C:\temp\new" is valid TOML, with a tab and a newline in it
        raise InputError(f"{value!r} holds a control character: write a path with backslashes in single quotes")
    try:
        return str((folder / Path(value).expanduser()).absolute())
    except RuntimeError:
        raise InputError(f"{value!r} starts with ~, but names no user's home folder") from None


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place} {error}") from None
