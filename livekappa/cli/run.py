"""`livekappa run`."""

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from livekappa.cli.main import report
from livekappa.cli.options import duration_option
from livekappa.cli.signals import stop_signals
from livekappa.errors import InputError

if TYPE_CHECKING:
    from subprocess import Popen

    from livekappa.daemon.messages import Update
    from livekappa.daemon.service import Daemon

_POLL_S = 0.05
_REFRESH_S = 0.3
_CLOSE_S = 0.5  # of the second that Ctrl-C may take
_SWITCH_S = 0.001  # Python's own 5 ms would be paid at each hand-over between threads, several times a result


@click.command()
@click.argument("config_path", metavar="CONFIG")
@duration_option
def run(config_path: str, duration_s: float | None) -> None:
    """Run the daemon that the TOML file CONFIG describes. `livekappa init` writes one."""
    with stop_signals() as stop:
        from livekappa.daemon.config import Config

        config = Config.load(config_path)

        from livekappa.daemon.service import Daemon

        serve(Daemon(config, duration_s=duration_s), lambda: bool(stop))


def serve(
    daemon: "Daemon", should_stop: Callable[[], bool], log_results: bool = False, window: "Popen[bytes] | None" = None
) -> None:
    """Run a daemon in view until it ends or `should_stop`, and exit with its status, closing the `window` too."""
    sys.setswitchinterval(_SWITCH_S)
    closed = threading.Event()
    # Output can block for ever, on a full pipe or while text is selected in a Windows console.
    view = threading.Thread(target=_show, args=(daemon, closed, log_results), name="livekappa view", daemon=True)
    daemon.start()
    view.start()
    while not (daemon.wait(_POLL_S) or should_stop() or daemon.is_hurrying):
        pass
    if daemon.source_ended and not daemon.error:
        # A short file can be over before a subscriber that was waiting for the daemon has tried again.
        time.sleep(0 if should_stop() else 6 * _POLL_S)
    if window:
        window.terminate()
    is_clean = daemon.close(_CLOSE_S if should_stop() else 10 * _CLOSE_S)
    closed.set()
    view.join(4 * _POLL_S if should_stop() else 10 * _CLOSE_S)
    status = _exit_status(daemon)
    if not is_clean or view.is_alive():
        os._exit(status)  # a thread is stuck in a driver, the compiler or a write, and would hold up an orderly exit
    sys.exit(status)


def _show(daemon: "Daemon", closed: threading.Event, log_results: bool) -> None:
    from livekappa.clients.terminal import show

    try:
        if message := daemon.status().message:
            click.echo(f"{message} …")
        while not (daemon.chain or closed.wait(_POLL_S)):
            pass
        if daemon.chain:
            title = f"results on {daemon.endpoint}, control on {daemon.control_endpoint}"
            show(title, _updates(daemon, closed), log_results=log_results)
            if not daemon.error:
                for result in daemon.drain().results.values():
                    click.echo(f"\n{result}")
    except OSError:  # whoever read the output has gone, which is no reason to stop calibrating, or to fail at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _updates(daemon: "Daemon", closed: threading.Event) -> Iterator["Update"]:
    yield daemon.drain()
    while not closed.wait(_REFRESH_S):
        yield daemon.drain()
    yield daemon.drain()


def _exit_status(daemon: "Daemon") -> int:
    from livekappa.daemon.acquisition import StreamChanged

    if isinstance(daemon.error, InputError | StreamChanged):
        report(str(daemon.error))
        return 2 if isinstance(daemon.error, InputError) else 1
    if daemon.error:
        traceback.print_exception(daemon.error)
        return 1
    return int(daemon.source_ended and any(result.verdict == "invalid" for result in daemon.outlet.latest.values()))
