"""ZeroMQ addresses as users type them."""

import ipaddress
import re

from livekappa.errors import InputError

RESULTS_ENDPOINT = "tcp://127.0.0.1:5570"
CONTROL_ENDPOINT = "tcp://127.0.0.1:5571"
ANY_FREE_PORT = "tcp://127.0.0.1:*"

_TCP = re.compile(r"(?:tcp://)?(?P<host>[\w.*-]+|\[[\da-f:.]+\]):(?P<port>\d{1,5}|\*)/?", re.ASCII | re.IGNORECASE)


def normalised(endpoint: str) -> str:
    """The address as ZeroMQ wants it, which for one thing cannot bind to the name `localhost`."""
    if endpoint.startswith("ipc://"):
        return endpoint
    match = _TCP.fullmatch(endpoint.strip())
    if not match or (match["port"] != "*" and int(match["port"]) > 65535):
        raise InputError(f"{endpoint!r} is not an address like {RESULTS_ENDPOINT}")
    host = "127.0.0.1" if match["host"].lower() == "localhost" else match["host"]
    return f"tcp://{host}:{match['port']}"


def is_local(endpoint: str) -> bool:
    """Whether a socket bound here is out of the network's reach. A name might resolve to anything, so it is not."""
    if not (match := _TCP.fullmatch(normalised(endpoint))):
        return True
    try:
        return ipaddress.ip_address(match["host"].strip("[]")).is_loopback
    except ValueError:
        return False
