"""Opening ZeroMQ sockets, with errors that say what to do."""

import errno

import zmq

from livekappa.daemon.endpoints import normalised
from livekappa.errors import InputError


class AddressInUse(InputError):
    """Another program listens there."""


def bind(socket: zmq.Socket, endpoint: str, setting: str) -> str:
    """Listen on `endpoint`. Returns the address, with the port that a wildcard stood for."""
    socket.ipv6 = "[" in endpoint
    try:
        socket.bind(endpoint)
    except zmq.ZMQError as error:
        if error.errno in (zmq.EADDRINUSE, errno.EADDRINUSE):
            raise AddressInUse(
                f"{endpoint} is already in use, perhaps by another daemon: stop that, or change {setting} in [publish]"
            ) from None
        if error.errno in (errno.ENODEV, zmq.EADDRNOTAVAIL):
            raise InputError(f"cannot listen on {endpoint}: that is not an IP address of this computer") from None
        raise InputError(f"cannot listen on {endpoint}: {_reason(error)}") from None
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)


def connect(socket: zmq.Socket, endpoint: str) -> None:
    """Connect to a daemon, now or whenever it appears."""
    address = normalised(endpoint)
    socket.linger = 0
    socket.ipv6 = "[" in address
    # Notices a daemon whose computer lost power, which never closes the connection.
    socket.tcp_keepalive, socket.tcp_keepalive_idle, socket.tcp_keepalive_intvl = 1, 5, 1
    try:
        socket.connect(address)
    except zmq.ZMQError as error:
        socket.close()
        raise InputError(f"cannot connect to {endpoint}: {_reason(error)}") from None


def _reason(error: zmq.ZMQError) -> str:
    return zmq.strerror(error.errno or 0).lower()
