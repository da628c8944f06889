"""Reaching NI-DAQmx, here or over gRPC, and saying what its errors mean."""

import uuid
from contextlib import suppress
from typing import Any, NamedTuple

from livekappa.drivers.source import DeviceLost
from livekappa.errors import InputError

try:
    import nidaqmx
    import nidaqmx.system
    from nidaqmx import errors
except ValueError as error:  # importing it reads any .env file in this folder or above
    raise InputError(f"nidaqmx cannot load; check any .env file in this folder or above ({error})") from None

OVERRUN = {-200279, -200361, -200010, -200019}
UNDERRUN = {-200290, -200621, -200016, -200018}
TIMEOUT = -200284
UNPLUGGED = {-88709, -88710, -88708, -88705, -50405, -201003, -200045, -200324, -201390}
IN_USE = {-50103, -200022}
NO_SUCH_CARD = -200220
NO_SUCH_CHANNEL = -200170
TOO_FAST = {-200081, -200332}


class Card(NamedTuple):
    name: str
    product: str
    inputs: list[str]
    outputs: list[str]
    is_simulated: bool


class Link:
    """Makes tasks, and sees that each is cleared: one that is left keeps the card reserved."""

    def __init__(self, grpc_address: str | None) -> None:
        self._address = grpc_address
        self._channel: Any = None
        self._tasks: list[nidaqmx.Task] = []
        self._id = uuid.uuid4().hex[:12]

    def task(self, role: str) -> nidaqmx.Task:
        name = f"livekappa_{role}_{self._id}"
        if self._address:
            # A server keeps a task whose connection broke. Asking for its name again attaches to it, to clear it.
            nidaqmx.Task(name, grpc_options=self._options(name)).close()
        self._tasks.append(nidaqmx.Task(name if self._address else "", grpc_options=self._options(name)))
        return self._tasks[-1]

    def cards(self) -> list[Card]:
        return [
            Card(
                device.name,
                device.product_type,
                device.ai_physical_chans.channel_names,
                device.ao_physical_chans.channel_names,
                device.is_simulated,
            )
            for device in nidaqmx.system.System(self._options("")).devices
        ]

    def close(self) -> None:
        while self._tasks:
            with suppress(errors.Error):
                self._tasks.pop().close()
        if self._channel is not None:
            self._channel.close()
            self._channel = None

    def explain(self, error: errors.Error, has_worked: bool = False) -> InputError | DeviceLost:
        """What to raise for `error`. Settings that have worked are not at fault, whatever the card now says."""
        if isinstance(error, errors.DaqNotFoundError):
            return InputError("NI-DAQmx is not installed: run `python -m nidaqmx installdriver`, or get it from ni.com")
        if isinstance(error, errors.DaqNotSupportedError):
            return InputError("NI-DAQmx does not run on this system: reach a card in another computer by grpc_address")
        if isinstance(error, errors.RpcError):
            return DeviceLost(f"no answer from NI's gRPC server at {self._address} ({error.description})")
        code, detail = getattr(error, "error_code", 0), " ".join(str(error).split())
        if code in IN_USE:
            return DeviceLost("the card is in use by another program; close NI MAX's test panels, LabVIEW and the like")
        if code in UNPLUGGED or (code == NO_SUCH_CARD and has_worked):
            return DeviceLost(f"the card was unplugged, switched off or reset (NI error {code})")
        if has_worked:
            return DeviceLost(f"the card failed: {detail}")
        if code in (NO_SUCH_CARD, NO_SUCH_CHANNEL):
            return self._explain_name(code, detail)
        if code in TOO_FAST:
            return InputError(f"sample_rate_hz is too high for this card with this many inputs: {detail}")
        return InputError(f"the card refused these settings: {detail}")

    def _explain_name(self, code: int, detail: str) -> InputError | DeviceLost:
        try:
            cards = self.cards()
        except errors.Error as error:
            return self.explain(error, has_worked=True)
        if not cards:
            return DeviceLost("NI-DAQmx finds no card; is it plugged in?")
        present = "; ".join(f"{card.name} has {describe_channels(card)}" for card in cards)
        return InputError(f"no such {'card' if code == NO_SUCH_CARD else 'channel'} ({present}): {detail}")

    def _options(self, session: str) -> Any:
        if not self._address:
            return None
        if self._channel is None:
            try:
                from livekappa.drivers.nidaq_grpc import connect
            except ImportError:
                raise InputError("grpc_address needs gRPC: pip install 'livekappa[grpc]'") from None
            self._channel = connect(self._address)
        return nidaqmx.GrpcSessionOptions(self._channel, session)


def describe_channels(card: Card) -> str:
    """Such as `Dev1/ai0 to Dev1/ai15, Dev1/ao0 to Dev1/ao1`."""
    spans = [" to ".join(dict.fromkeys([names[0], names[-1]])) for names in (card.inputs, card.outputs) if names]
    return ", ".join(spans) or "no analogue channels"


def list_cards(grpc_address: str | None) -> list[Card]:
    link = Link(grpc_address)
    try:
        return link.cards()
    except errors.Error as error:
        raise link.explain(error) from None
    finally:
        link.close()
