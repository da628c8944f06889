"""`livekappa watch`."""

import math
import time
from collections.abc import Iterator

import click
import msgspec

from livekappa.calibration.result import Result
from livekappa.cli.options import duration_option, endpoint_option
from livekappa.cli.signals import stop_signals
from livekappa.clients.subscriber import Subscriber
from livekappa.clients.terminal import GONE_AFTER_S, show
from livekappa.daemon.messages import Update

_REFRESH_S = 0.2


@click.command()
@endpoint_option
@click.option("--json", "as_json", is_flag=True, help="Print every result as one line of JSON")
@duration_option
def watch(endpoint: str, as_json: bool, duration_s: float | None) -> None:
    """Follow a daemon in the terminal, through its restarts, until Ctrl-C."""
    deadline = time.monotonic() + (duration_s or math.inf)
    with stop_signals() as stop, Subscriber(endpoint, curves=False) as subscriber:
        turns = iter(lambda: bool(stop) or time.monotonic() > deadline, True)
        if as_json:
            _print_json(subscriber, turns)
        else:
            show(f"results from {endpoint}", _updates(subscriber, turns))


def _updates(subscriber: Subscriber, turns: Iterator[bool]) -> Iterator[Update]:
    for _ in turns:
        time.sleep(_REFRESH_S)
        yield subscriber.drain()


def _print_json(subscriber: Subscriber, turns: Iterator[bool]) -> None:
    warn_at = time.monotonic() + GONE_AFTER_S
    for _ in turns:
        for message in subscriber.receive(_REFRESH_S):
            warn_at = time.monotonic() + GONE_AFTER_S
            if isinstance(message, Result):
                click.echo(msgspec.json.encode(message))
        if time.monotonic() > warn_at:
            warn_at = math.inf
            click.echo(f"waiting for a daemon at {subscriber.endpoint}", err=True)
