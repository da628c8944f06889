"""`livekappa watch`."""

import math
import time
from collections.abc import Callable, Iterator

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

        def is_over() -> bool:
            return bool(stop) or time.monotonic() > deadline

        if as_json:
            _print_json(subscriber, is_over)
        else:
            show(f"results from {endpoint}", _updates(subscriber, is_over))


def _updates(subscriber: Subscriber, is_over: Callable[[], bool]) -> Iterator[Update]:
    while not is_over():
        time.sleep(_REFRESH_S)
        yield subscriber.drain()


def _print_json(subscriber: Subscriber, is_over: Callable[[], bool]) -> None:
    warn_at = time.monotonic() + GONE_AFTER_S
    while not is_over():
        for message in subscriber.receive(_REFRESH_S):
            warn_at = time.monotonic() + GONE_AFTER_S
            if isinstance(message, Result):
                click.echo(msgspec.json.encode(message).decode())
        if time.monotonic() > warn_at:
            warn_at = math.inf
            click.echo(f"waiting for a daemon at {subscriber.endpoint}", err=True)
