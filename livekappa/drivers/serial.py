"""An AFM controller or microcontroller that streams its converter over a serial port."""

import errno
import re
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Annotated

import numpy as np
import serial
from msgspec import Meta

from livekappa.drivers.serial_rate import UNCHECKED, RateCheck
from livekappa.drivers.source import DeviceLost, Reading, Source, Stream
from livekappa.errors import InputError
from livekappa.formats.wire import Run, WireLayout, codec_for
from livekappa.settings import about

if sys.platform == "win32":
    PORT_ERRORS: tuple[type[Exception], ...] = (OSError,)
else:
    import termios

    PORT_ERRORS = (OSError, termios.error)  # pyserial's own exception is an OSError; a hang-up can raise any of them

READ_S = 0.01
READ_BYTES = 2**18
WINDOWS_BUFFER_BYTES = 2**22  # the default of 4096 holds 2 ms at 1 MS/s
QUIET_S = 0.1  # a line that is idle this long is between samples
STOP_WITHIN_S = 0.5
PAUSE_S = 0.5  # a longer silence means that the device stopped sampling, not that its bytes are late
REPEAT_START_S = 1.0  # a board that resets when its port opens misses the first start command
UNDECODED_S = 2.0

Command = Annotated[str, Meta(max_length=1024)]


class SerialSettings(WireLayout, frozen=True, kw_only=True):
    """A device on a serial port."""

    port: Annotated[str, Meta(min_length=1), about("COM3, /dev/ttyACM0 or a pyserial URL; see `livekappa devices`")]
    baud: Annotated[int, Meta(ge=50, le=100_000_000), about("Bits a second; native USB ports ignore it")] = 115200
    start_command: Annotated[Command, about("Bytes that make the device start sending")] = ""
    stop_command: Annotated[Command, about("Bytes that make it stop")] = ""
    dtr: Annotated[bool, about("Assert DTR: native USB boards wait for it, and some others reset")] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("start_command", "stop_command"):
            if any(ord(character) > 255 for character in getattr(self, key)):
                raise InputError(f"{key} = {getattr(self, key)!r}: each character is one byte, up to \\u00FF")
        if re.match("(socket|rfc2217)://", self.port) and not re.search(r"://.+:\d+/?(\?|$)", self.port):
            raise InputError(f"port = {self.port!r} needs a host and a port number, as in socket://127.0.0.1:7000")

    def source(self) -> Source:
        return SerialSource(self)


class SerialSource:
    def __init__(self, settings: SerialSettings) -> None:
        self._settings = settings
        self._port: serial.SerialBase | None = None

    def open(self) -> Stream:
        self.close()
        settings = self._settings
        self._port = _open_port(settings)
        try:
            self._send(settings.stop_command)
            from_start = self._falls_quiet(STOP_WITHIN_S if settings.stop_command else QUIET_S)
            self._send(settings.start_command)
        except DeviceLost:
            self.close()
            raise
        self._codec = codec_for(settings, from_start)
        self._rate = RateCheck(settings.sample_rate_hz)
        self._runs: deque[Run] = deque()
        self._decoded_at_s = self._heard_at_s = self._asked_at_s = time.perf_counter()
        self._undecoded_since_s: float | None = None
        self._burst_s = 0.0  # how much signal the last delivery held
        self._paused = False
        self._notice: str | None = None
        self._reported_doubt = False
        return Stream(settings.sample_rate_hz, settings.channels, limits=settings.limits_v)

    def read(self) -> Reading:
        if not self._runs:
            self._receive()
        counts, lost = self._runs.popleft() if self._runs else Run(np.empty((0, len(self._settings.channels))))
        doubt = self._codec.doubt or self._rate.doubt
        notice, self._notice = self._notice, None
        if lost != 0:
            notice = notice or "bytes were damaged or lost on the serial line"
        elif notice is None and self._reported_doubt != (doubt not in (None, UNCHECKED)):
            self._reported_doubt = not self._reported_doubt
            notice = doubt or "what arrives now agrees with the settings"
        return Reading(self._settings.to_volts(counts), lost, notice, doubt)

    def close(self) -> None:
        if self._port is not None:
            with suppress(DeviceLost):
                self._send(self._settings.stop_command)
            with suppress(*PORT_ERRORS):
                self._port.close()
            self._port = None

    def _receive(self) -> None:
        asked_s = time.perf_counter()
        data = self._read_bytes()
        now_s = time.perf_counter()
        runs = self._codec.decode(data)
        if data:
            self._heard_at_s = now_s
        elif asked_s - self._heard_at_s > PAUSE_S + self._burst_s:
            self._on_silence(now_s)
        if runs:
            self._accept(runs, now_s)
        elif data:
            self._on_undecoded(data, now_s)

    def _accept(self, runs: list[Run], now_s: float) -> None:
        rate_hz = self._settings.sample_rate_hz
        if self._paused:
            self._rate.restart()
            if not self._codec.counts_losses or runs[0].lost != 0:
                self._notice = "the device stopped sending for a while"
            if not self._codec.counts_losses or (runs[0].lost and self._settings.format == "frames"):
                runs[0] = Run(runs[0].counts, None)  # a frame counter may have wrapped any number of times
        # A damaged or restarted counter claims more than the clock allows.
        most_lost = 2 * (now_s - self._decoded_at_s + PAUSE_S) * rate_hz
        runs = [Run(run.counts, None) if (run.lost or 0) > most_lost else run for run in runs]
        if any(run.lost is None for run in runs):
            self._rate.skip()
        self._rate.add(now_s, sum(len(run.counts) + (run.lost or 0) for run in runs))
        self._runs.extend(runs)
        self._burst_s = sum(len(run.counts) for run in runs) / rate_hz if self._codec.counts_losses else 0.0
        self._decoded_at_s, self._undecoded_since_s, self._paused = now_s, None, False

    def _on_silence(self, now_s: float) -> None:
        self._paused = True
        if now_s - self._asked_at_s > REPEAT_START_S:
            self._asked_at_s = now_s
            self._send(self._settings.start_command)

    def _on_undecoded(self, data: bytes, now_s: float) -> None:
        if self._undecoded_since_s is None:
            self._undecoded_since_s = now_s
        elif now_s - self._undecoded_since_s > UNDECODED_S:
            self._undecoded_since_s = float("inf")  # say it once
            self._notice = (
                f"bytes arrive, but no samples in format {self._settings.format!r}; "
                f"check baud, format and channels against {data[:48]!r}"
            )

    def _falls_quiet(self, within_s: float) -> bool:
        """Discard what arrives, which may be stale, and tell whether the line goes idle."""
        start_s = heard_s = time.perf_counter()
        while time.perf_counter() - heard_s < QUIET_S:
            if self._read_bytes():
                heard_s = time.perf_counter()
                if heard_s - start_s >= within_s:
                    return False
        return True

    def _read_bytes(self) -> bytes:
        assert self._port is not None
        if not self._port.timeout:
            time.sleep(READ_S)
        try:
            return self._port.read(READ_BYTES)
        except PORT_ERRORS as error:
            raise DeviceLost(f"lost {self._settings.port}; is it unplugged? ({error})") from None

    def _send(self, command: str) -> None:
        assert self._port is not None
        try:
            if command:
                self._port.write(command.encode("latin-1"))
        except PORT_ERRORS as error:
            raise DeviceLost(f"cannot write to {self._settings.port} ({error})") from None


def list_ports() -> list[tuple[str, str]]:
    """Each serial port's name and description."""
    from serial.tools.list_ports import comports

    return [(port.device, port.description.removeprefix("n/a")) for port in sorted(comports())]


def _open_port(settings: SerialSettings) -> serial.SerialBase:
    name = settings.port
    # A read that waits discards what it has gathered if the other end hangs up, so a socket's bytes wait in its buffer.
    timeout_s = 0 if name.lower().startswith("socket://") else READ_S
    try:
        # Exclusive, because two readers would each get some of the bytes.
        port = serial.serial_for_url(name, settings.baud, timeout=timeout_s, exclusive=True, do_not_open=True)
        if not name.startswith("rfc2217://"):  # which refuses a write timeout
            port.write_timeout = STOP_WITHIN_S
        port.dtr = settings.dtr
        port.open()
    except ValueError as error:
        raise InputError(f"port = {name!r} at baud = {settings.baud}: {error}") from None
    except PORT_ERRORS as error:
        raise _cannot_open(name, error) from None
    if hasattr(port, "set_buffer_size"):
        port.set_buffer_size(rx_size=WINDOWS_BUFFER_BYTES)
    return port


def _cannot_open(name: str, error: Exception) -> Exception:
    # On Windows pyserial keeps no error number, only the text of the exception that it caught.
    code, text = getattr(error, "errno", None), str(error)
    if code == errno.EISDIR or "Inappropriate ioctl" in text:
        return InputError(f"port = {name!r} is not a serial port; `livekappa devices` lists them")
    if code == errno.ENOENT or "FileNotFoundError" in text:
        present = ", ".join(device for device, _ in list_ports()) or "none"
        return DeviceLost(f"no serial port {name}; is it plugged in? Ports present: {present}")
    if code in (errno.EAGAIN, errno.EBUSY) or "PermissionError" in text:
        return DeviceLost(f"{name} is in use by another program; close any serial monitor")
    if code == errno.EACCES:  # also for a moment after replugging, until the system has set the permissions
        return DeviceLost(f"no permission to open {name}; on Linux, join the group that owns it (often dialout)")
    return DeviceLost(text)
