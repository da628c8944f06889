"""`livekappa keys`."""

from pathlib import Path

import click

from livekappa.calibration.display import printable
from livekappa.daemon.keys import create_keys


@click.command()
@click.argument("name", type=click.Path(path_type=Path))
def keys(name: Path) -> None:
    """Make NAME.key and NAME.key_secret for remote control: one pair for the daemon, and one for each client."""
    public, secret = create_keys(name)
    click.echo(printable(f"{public}: copy this to the other computer"))
    click.echo(printable(f"{secret}: keep this on this computer"))
