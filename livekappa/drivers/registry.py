"""Finds the driver for a `[source]` table: one of ours, or one that another package adds by entry point."""

import pkgutil
from typing import TYPE_CHECKING

from livekappa.errors import InputError, unknown
from livekappa.settings import Settings

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

ENTRY_POINT_GROUP = "livekappa.drivers"

_BUILT_IN = {
    "simulator": "livekappa.drivers.simulator:SimulatorSettings",
    "replay": "livekappa.drivers.replay:ReplaySettings",
    "nidaq": "livekappa.drivers.nidaq:NidaqSettings",
    "serial": "livekappa.drivers.serial:SerialSettings",
}


def driver_kinds() -> list[str]:
    """Every value that `kind` can take."""
    return [*_BUILT_IN, *sorted(_installed().names - set(_BUILT_IN))]


def driver_settings(kind: str) -> type[Settings]:
    """The class of a driver's settings. Its method `source()` makes the driver."""
    if kind.lower() in _BUILT_IN:
        return pkgutil.resolve_name(_BUILT_IN[kind.lower()])
    if kind not in (installed := _installed()).names:
        raise unknown("kind of source", kind, driver_kinds())
    driver = f"the driver {kind!r} ({installed[kind].value})"
    try:
        settings = installed[kind].load()
    except Exception as error:
        raise InputError(f"{driver} failed to load: {type(error).__name__}: {error}") from None
    if not (isinstance(settings, type) and issubclass(settings, Settings) and hasattr(settings, "source")):
        raise InputError(f"{driver} must be a subclass of livekappa.settings.Settings with a method source()")
    return settings


def _installed() -> "EntryPoints":
    from importlib.metadata import entry_points  # slow to import and to search, and our own drivers do without

    return entry_points(group=ENTRY_POINT_GROUP)
