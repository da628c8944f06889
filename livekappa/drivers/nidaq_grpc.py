"""The connection to NI's gRPC device server."""

from collections.abc import Callable
from typing import Any

import grpc
import nidaqmx._grpc_interpreter  # noqa: F401 (fails here, where it is expected, if part of the extra is missing)

DEADLINE_S = 3.0  # nidaqmx sets none, so a frozen server would hang a read for ever
SLOW_CALL_DEADLINE_S = 15.0  # the first use of a card loads its driver
FAST_CALLS = ("ReadAnalogF64", "GetReadAttribute", "WriteAnalogF64", "GetWriteAttribute", "GetSystemInfo", "ClearTask")
OPTIONS = (
    ("grpc.max_receive_message_length", 2**28),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel inherits the last one's wait before reconnecting
)


class Deadlines(grpc.UnaryUnaryClientInterceptor):
    def intercept_unary_unary(self, continuation: Callable[..., Any], details: Any, request: Any) -> Any:
        is_fast = details.method.rpartition("/")[2].startswith(FAST_CALLS)
        return continuation(details._replace(timeout=DEADLINE_S if is_fast else SLOW_CALL_DEADLINE_S), request)


def connect(address: str) -> grpc.Channel:
    return grpc.intercept_channel(grpc.insecure_channel(address, OPTIONS), Deadlines())
