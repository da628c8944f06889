"""`livekappa demo`."""

import subprocess
import sys
from typing import TYPE_CHECKING

import click

from livekappa.cli.options import control_option, duration_option, endpoint_option
from livekappa.cli.run import serve
from livekappa.cli.signals import stop_signals
from livekappa.daemon.endpoints import ANY_FREE_PORT

if TYPE_CHECKING:
    from livekappa.daemon.service import Daemon


@click.command()
@duration_option
@click.option("--view", is_flag=True, help="Open the live window too; closing it ends the demo")
@endpoint_option
@control_option
def demo(duration_s: float | None, view: bool, endpoint: str, control: str) -> None:
    """Calibrate a simulated trap, live: a bead arrives, mains hum is masked, and the laser power steps up.

    If an address is in use, the demo takes free ports, and says which. Ctrl-C ends it.
    """
    if sys.stdout.isatty():
        click.echo("starting a simulated trap …")
    with stop_signals() as stop:
        from livekappa.daemon.sockets import AddressInUse

        try:
            daemon = _demo_daemon(endpoint, control, duration_s)
        except AddressInUse:
            daemon = _demo_daemon(ANY_FREE_PORT, ANY_FREE_PORT, duration_s)
        addresses = ["--endpoint", daemon.endpoint, "--control", daemon.control_endpoint]
        window = subprocess.Popen([sys.executable, "-m", "livekappa", "view", *addresses]) if view else None
        # A window that cannot open says why, and the demo carries on in the terminal.
        serve(daemon, lambda: bool(stop or (window and window.poll() == 0)), log_results=True, window=window)


def _demo_daemon(endpoint: str, control: str, duration_s: float | None) -> "Daemon":
    from livekappa.daemon.service import Daemon
    from livekappa.simulators.demo import TYPICAL_PROBES, demo_source_table

    tables = {
        "source": demo_source_table(),
        "probe": TYPICAL_PROBES["trap"],
        "publish": {"endpoint": endpoint, "control": control},
    }
    return Daemon(tables, duration_s=duration_s)
