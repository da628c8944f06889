"""Recording samples and results from a thread of its own, so that a bad disk stops nothing else."""

import itertools
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from livekappa.calibration.result import Result
from livekappa.calibration.setup import Setup
from livekappa.daemon.messages import Announce
from livekappa.drivers.source import Stream
from livekappa.dsp.ring import Ring
from livekappa.errors import InputError, cause, unwritable

if TYPE_CHECKING:
    from livekappa.formats.recording import RecordingWriter

MAX_WRITE_S = 10.0

_PAUSE_S = 0.2  # between writes, and so about the most that a crash can cost
_MAX_WAITING_RESULTS = 20_000
_PLAIN_NAME = re.compile(r"(?!\.|(?i:con|prn|aux|nul|com\w|lpt\w) *(\.|$))[\w .,()+=@#{}-]{1,100}(?<![ .])")


def path_in(folder: Path, name: str) -> Path:
    """Where a file named in a request goes. The name cannot lead out of `folder`, or to a device, on any system."""
    if not _PLAIN_NAME.fullmatch(name):
        raise InputError(f"{name!r} is not a plain file name such as bead-3.tdms; the daemon writes only in {folder}")
    return folder / (name if name.lower().endswith((".tdms", ".jsonl")) else f"{name}.tdms")


def unused(path: Path) -> Path:
    """`path` with `{time}` filled in. Refuses one whose recording, or the log beside it, exists."""
    if path.suffix.lower() not in (".tdms", ".jsonl"):
        raise InputError(f"{path}: a recording's name ends in .tdms, or in .jsonl for results alone")
    now = time.strftime("%Y-%m-%d_%H-%M-%S")
    for number in itertools.count(1):
        named = path.with_name(path.name.replace("{time}", now if number == 1 else f"{now}_{number}"))
        taken = [file for file in (named, named.with_suffix(".jsonl")) if os.path.lexists(file)]
        if not taken:
            break
        if named == path:
            raise InputError(f"{taken[0]} exists, and is never overwritten: use another name, or put {{time}} in it")
    return named


def save(path: Path, ring: Ring, stream: Stream, setup: Setup, seconds: float) -> int:
    """Write the ring's last `seconds`, or what it holds of them. Returns the number of samples written."""
    oldest, end = ring.span()
    if oldest == end:
        raise InputError("no samples have arrived yet")
    if path.suffix.lower() != ".tdms":
        raise InputError(f"{path.name}: samples are saved as .tdms")
    start = end - max(round(min(seconds * stream.sample_rate_hz, end - oldest)), 1)
    written = 0
    with _creating(path) as files:
        writer = _open_writer(path, stream, setup, files)
        for block in ring.blocks(start, end):
            writer.write(block)
            written += block.samples.shape[1]
    return written


class Recording:
    """Samples in a TDMS file and results in a JSON Lines file beside it, or the results alone, from now on."""

    def __init__(self, path: Path, ring: Ring, stream: Stream, setup: Setup, announce: Announce) -> None:
        self.path = path
        self.setup = self._stored_setup = setup  # replace `setup` to have the file's settings follow
        self.error: str | None = None
        self._announce = announce
        with _creating(path) as files:
            self._writer = _open_writer(path, stream, setup, files) if path.suffix.lower() == ".tdms" else None
            self._log = files.enter_context((path.with_suffix(".jsonl") if self._writer else path).open("xb"))
            self._files = files.pop_all()
        self._reader = ring.reader()
        if not self._writer:
            self._reader.close()
        # A source that waits for its readers would otherwise wait through every pause.
        eager = stream.can_wait and self._writer
        self._pause_s = 0.001 if eager else min(_PAUSE_S, ring.capacity / stream.sample_rate_hz / 8)
        self._lines: deque[bytes] = deque()
        self._progress_at = time.monotonic()
        self._stopping, self._failing = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._run, name="livekappa recorder", daemon=True)
        self._thread.start()

    @property
    def is_active(self) -> bool:
        return not self._stopping.is_set()

    def log(self, result: Result) -> None:
        if self.is_active:
            self._lines.append(msgspec.json.encode(result) + b"\n")

    def check(self) -> None:
        """Give up on a disk that is too slow. A write that hangs cannot do that itself, so others call this too."""
        if not self._thread.is_alive():
            return
        if self._reader.missed or len(self._lines) > _MAX_WAITING_RESULTS:
            self._fail("the disk is too slow for this stream")
        elif time.monotonic() - self._progress_at > MAX_WRITE_S:
            self._fail(f"the disk has not answered for {MAX_WRITE_S:g} s")

    def stop(self) -> None:
        """Write what has arrived so far, and close the files."""
        self._reader.close()
        self._stopping.set()
        while self._thread.is_alive() and not self.error:
            self._thread.join(_PAUSE_S)
            self.check()

    def _run(self) -> None:
        try:
            with self._files:
                while not self._stopping.wait(self._pause_s):
                    self._write_waiting()
                if not self.error:
                    self._write_waiting()
        except Exception as error:
            self._fail(cause(error) if isinstance(error, OSError) else repr(error))

    def _write_waiting(self) -> None:
        self._progress_at = time.monotonic()
        waiting = self._reader.backlog
        while self._writer and waiting > 0 and self._reader.backlog and (block := self._reader.read()):
            self.check()
            if self.error:
                return
            self._writer.write(block)
            self._progress_at = time.monotonic()
            waiting -= block.samples.shape[1]
        if self._writer and self.setup is not self._stored_setup:
            self._stored_setup = self.setup
            self._writer.write_settings(setup_tables(self._stored_setup))
        if self._lines:
            self._log.write(b"".join([self._lines.popleft() for _ in range(len(self._lines))]))
            self._log.flush()

    def _fail(self, why: str) -> None:
        with self._failing:
            if not self.error:
                self.error = f"recording to {self.path} has stopped: {why}"
                self._reader.close()
                self._stopping.set()
                self._lines.clear()
                self._announce("error", self.error)


def setup_tables(setup: Setup) -> dict[str, Any]:
    """The setup as the tables of a configuration, without what is left automatic."""
    tables = msgspec.json.decode(msgspec.json.encode(setup))
    return {
        name: {key: value for key, value in table.items() if value is not None}
        for name, table in tables.items()
        if table is not None
    }


def _open_writer(path: Path, stream: Stream, setup: Setup, files: ExitStack) -> "RecordingWriter":
    from livekappa.formats.recording import RecordingWriter

    writer = RecordingWriter(
        path, stream.sample_rate_hz, stream.channels, stream.units, stream.limits, settings=setup_tables(setup)
    )
    return files.enter_context(writer)


@contextmanager
def _creating(path: Path) -> Iterator[ExitStack]:
    """Makes the folder for `path`, and closes whatever is put on the stack."""
    try:
        if not path.parent.exists():  # a file in its place is better explained by the attempt to write
            path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as files:
            yield files
    except OSError as error:
        raise unwritable(path, error) from None
