"""Serves a stand-in card on loopback, as NI's gRPC device server does a real one."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self

import grpc
import numpy as np
from nidaqmx._stubs import nidaqmx_pb2  # the package publishes its messages nowhere else

from livekappa.errors import InputError
from livekappa.simulators.card import TIMEOUT, Card
from livekappa.simulators.card_tasks import CardError

OPTIONS = (("grpc.so_reuseport", 0),)  # or two servers would silently share a port


class CardServer(grpc.GenericRpcHandler):
    """Listens from when it is made until it is closed. `address` is what `grpc_address` should be."""

    def __init__(self, card: Card, port: int = 0) -> None:
        self._card = card
        self._server = grpc.server(ThreadPoolExecutor(4), handlers=[self], options=OPTIONS)
        try:
            self.address = f"127.0.0.1:{self._server.add_insecure_port(f'127.0.0.1:{port}')}"
        except RuntimeError:
            raise InputError(f"cannot listen on port {port}; is it in use?") from None
        self._server.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop(None).wait()

    def service(self, handler_call_details: Any) -> Any:
        method = handler_call_details.method.rpartition("/")[2]
        if not hasattr(nidaqmx_pb2, f"{method}Request"):
            return None
        request, response = (getattr(nidaqmx_pb2, method + kind) for kind in ("Request", "Response"))
        answer = partial(self._answer, method, response)
        return grpc.unary_unary_rpc_method_handler(answer, request.FromString, response.SerializeToString)

    def _answer(self, method: str, response: Any, request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return response(**self._call(method, request))
        except CardError as error:
            samples = [("ni-samps-per-chan-read", "0")] if method == "ReadAnalogF64" else []
            context.set_trailing_metadata([("ni-error", str(error.code)), *samples])
            context.abort(grpc.StatusCode.UNKNOWN, str(error))

    def _call(self, method: str, request: Any) -> dict[str, Any]:
        """Make one call on the card, and return the fields of the response."""
        card = self._card
        task = request.task.name if hasattr(request, "task") else ""
        match method:
            case "CreateTask":
                name, is_new = card.create_task(request.session_name)
                return {"task": {"name": name}, "new_session_initialized": is_new}
            case "ReadAnalogF64":
                volts = card.read(task, request.num_samps_per_chan, request.timeout)
                status = TIMEOUT if volts.shape[1] < request.num_samps_per_chan else 0
                return {"status": status, "read_array": volts.ravel().tolist(), "samps_per_chan_read": volts.shape[1]}
            case "WriteAnalogF64":
                card.write(task, np.array(request.write_array))
                return {"samps_per_chan_written": request.num_samps_per_chan}
            case _ if method.startswith("Get") and "Attribute" in method:
                return {"value": card.get(request.attribute_raw, task or getattr(request, "device_name", ""))}
            case _ if method.startswith("Set") and "Attribute" in method:
                card.set(request.attribute_raw, task, request.value)
            case "CreateAIVoltageChan":
                card.add_input(task, request.physical_channel, request.max_val)
            case "CreateAOVoltageChan":
                card.add_output(task, request.physical_channel, request.max_val)
            case "CfgSampClkTiming":
                card.set_clock(task, request.rate)
            case "StartTask":
                card.start(task)
            case "StopTask":
                card.stop(task)
            case "ClearTask":
                card.clear(task)
            case _:
                raise CardError(-200197, f"The stand-in card does not have {method}.")
        return {}
