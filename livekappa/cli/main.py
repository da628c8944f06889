"""The `livekappa` command. A subcommand is imported only when it is called, so that `--help` is instant."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from livekappa.errors import InputError, cause, unknown

# The command `some-name` is the click command `some_name` in the module `livekappa.cli.some_name`.
COMMANDS = {
    "demo": "Calibrate a simulated trap, live.",
    "analyze": "Calibrate recordings or spectra.",
    "power-series": "Fit stiffness against laser power.",
    "init": "Write a commented configuration.",
    "run": "Run the daemon.",
    "watch": "Follow a running daemon in the terminal.",
    "view": "Follow a running daemon in a window.",
    "ctl": "Send a command to a running daemon.",
    "keys": "Make a key pair for remote control.",
    "devices": "List cards and serial ports.",
    "simulate": "Write simulated data, or play a stand-in instrument.",
}


class Commands(click.Group):
    """Loads subcommands on demand, and reports whatever the user can put right in one line, with status 2."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise unknown("command", cmd_name, COMMANDS)
        name = cmd_name.replace("-", "_")
        return getattr(import_module(f"livekappa.cli.{name}"), name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.UsageError(str(error)) from None

    def main(self, *args: Any, **kwargs: Any) -> NoReturn:
        # The matrices here are tiny, and idle BLAS workers spin on cores that acquisition needs.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        atexit.register(gc.freeze)  # searching numba's objects for cycles would be most of the time that an exit takes
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # a Windows pipe defaults to a code page that has no χ
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            status = super().main(*args, **{**kwargs, "standalone_mode": False})
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            status = error.exit_code
        except click.ClickException as error:
            report(error.format_message())
            status = error.exit_code
        except click.Abort:
            status = 130
        except OSError as error:  # such as a full disk behind `>`, or on Windows a pipe that has closed
            report(f"{error.filename or 'input or output failed'}: {cause(error)}")
            status = 2 if error.filename else 1
        sys.exit(status or 0)


def report(message: str) -> None:
    """Print an error as one line on standard error."""
    from livekappa.calibration.display import printable

    click.echo(f"livekappa: {printable(message.replace(chr(10) + chr(9), ' '))}", err=True)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="livekappa", message="livekappa %(version)s")
def main() -> None:
    """Calibrate optical traps and AFM cantilevers from thermal noise, live."""
