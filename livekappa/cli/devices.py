"""`livekappa devices`."""

import click

from livekappa.calibration.display import printable
from livekappa.drivers.source import DeviceLost
from livekappa.errors import InputError


@click.command()
@click.option("--grpc-address", metavar="HOST:PORT", help="List the cards behind this NI gRPC server instead")
def devices(grpc_address: str | None) -> None:
    """List NI cards and serial ports, by the names that a configuration uses."""
    from livekappa.drivers.nidaq import require_grpc_address
    from livekappa.drivers.serial import list_ports

    if grpc_address is not None:
        require_grpc_address(grpc_address)
    try:
        cards = _cards(grpc_address)
    except (InputError, DeviceLost) as error:
        if grpc_address is not None:
            raise InputError(str(error)) from None
        cards = [f"none ({error})"]  # most users of serial devices have no NI driver, and need none
    _show(f"NI cards at {grpc_address}" if grpc_address else "NI cards", cards)
    if grpc_address is None:
        _show("Serial ports", [f"{name}  {description}".rstrip() for name, description in list_ports()])


def _cards(grpc_address: str | None) -> list[str]:
    from livekappa.drivers.nidaq_link import describe_channels, list_cards

    return [
        f"{card.name}  {card.product}{' (simulated by NI)' if card.is_simulated else ''}: {describe_channels(card)}"
        for card in list_cards(grpc_address)
    ]


def _show(heading: str, lines: list[str]) -> None:
    click.echo(f"{heading}:")
    for line in lines or ["none"]:
        click.echo(f"  {printable(line)}")
