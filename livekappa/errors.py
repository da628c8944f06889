"""The error for anything that the user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message is one line that names the cause; commands print it and exit with status 2."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the nearest known one."""
    names = list(known)
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(map(repr, names))}"
    return InputError(f"unknown {what} {name!r}; {hint}")


def unwritable(path: object, error: OSError) -> InputError:
    return InputError(f"cannot write {path}: {cause(error)}")


def cause(error: OSError) -> str:
    """What the operating system said, to follow a colon."""
    return str(error.strerror or error).lower()
