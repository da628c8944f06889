"""What each control command does."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from inspect import signature
from typing import TYPE_CHECKING, Any

import msgspec

from livekappa.daemon import recorder
from livekappa.daemon.control import Reply
from livekappa.daemon.messages import DISK_TIMEOUT_S
from livekappa.errors import InputError, unknown
from livekappa.settings import Positive, checked

if TYPE_CHECKING:
    from livekappa.daemon.chain import Chain
    from livekappa.daemon.service import Daemon

COMMANDS = ("status", "reset", "set", "freeze", "resume", "record", "save", "shutdown")

_USE_THE_DISK = ("record", "save")
# These name code to run, so whoever could set them could take over the computer.
_CONFIGURATION_ONLY = ("line_shape",)


class Commands:
    """One method for each command. Its parameters, with their types, are the keys that the request may have."""

    def __init__(self, daemon: "Daemon") -> None:
        self._daemon = daemon
        self._disk_job: Future[Reply] | None = None

    def execute(self, request: dict[str, Any]) -> "Future[Reply]":
        if not isinstance(name := request.pop("command", None), str):
            raise InputError(f"a request needs a command: one of {', '.join(COMMANDS)}")
        if name not in COMMANDS:
            raise unknown("command", name, COMMANDS)
        command = _with_arguments(getattr(self, name), request)
        outcome: Future[Reply] = Future()
        if name not in _USE_THE_DISK:
            _settle(outcome, command)
        elif self._disk_job and not self._disk_job.done():
            raise InputError("an earlier record or save is still writing; try again when it has finished")
        else:
            self._disk_job = outcome
            threading.Thread(target=_settle, args=(outcome, command), name="livekappa disk", daemon=True).start()
        return outcome

    def finish_writing(self) -> None:
        """Wait for a `save` that is under way: its samples exist nowhere else."""
        if self._disk_job:
            wait([self._disk_job], DISK_TIMEOUT_S)

    def status(self) -> Reply:
        chain = self._daemon.chain
        setup = chain.analysis.setup if chain else self._daemon.config.setup
        return msgspec.structs.asdict(self._daemon.status()) | {"settings": recorder.setup_tables(setup)}

    def reset(self, channel: str | None = None) -> Reply:
        self._chain(channel).analysis.reset(channel)
        return self._done("reset", channel)

    def set(self, settings: dict[str, Any] | None = None, channel: str | None = None) -> Reply:
        if not settings:
            raise InputError("set needs settings, such as temperature_c = 24")
        for key in _CONFIGURATION_ONLY:
            if key in settings:
                raise InputError(f"{key} names code to run, so it can be set only in the configuration file")
        chain = self._chain(channel)
        changes = {key: None if value == "auto" else value for key, value in settings.items()}
        chain.configure(chain.analysis.setup.changed(changes, channel))
        listed = ", ".join(f"{key} = {'auto' if value is None else value}" for key, value in changes.items())
        return self._done(f"set {listed}", channel)

    def freeze(self) -> Reply:
        self._chain()
        self._daemon.outlet.freeze()
        return self._done("freeze")

    def resume(self) -> Reply:
        chain = self._chain()
        if self._daemon.outlet.frozen:
            chain.analysis.resume()
        return self._done("resume")

    def record(self, name: str | None = None, stop: bool = False) -> Reply:
        chain = self._chain()
        recording = chain.recording
        if stop:
            if not (recording and recording.is_active):
                raise InputError((recording and recording.error) or "nothing is being recorded")
            recording.stop()
            if recording.error:
                raise InputError(recording.error)
            return self._done(f"stopped recording to {recording.path}") | {"path": str(recording.path)}
        if recording and recording.is_active:
            raise InputError(f"already recording to {recording.path}; stop that first")
        path = recorder.unused(recorder.path_in(self._daemon.config.recording_folder, name or "recording-{time}"))
        chain.record(path)
        return self._done(f"recording to {path}") | {"path": str(path)}

    def save(self, seconds: Positive = 60.0, name: str | None = None) -> Reply:
        chain = self._chain()
        stream = chain.acquisition.stream
        path = recorder.unused(recorder.path_in(self._daemon.config.recording_folder, name or "saved-{time}"))
        saved_s = recorder.save(path, chain.ring, stream, chain.analysis.setup, seconds) / stream.sample_rate_hz
        return self._done(f"saved {saved_s:.4g} s to {path}") | {"path": str(path), "seconds": saved_s}

    def shutdown(self) -> Reply:
        reply = self._done("shutdown")
        self._daemon.stop()
        return reply

    def _chain(self, channel: str | None = None) -> "Chain":
        if (chain := self._daemon.chain) is None:
            raise InputError("the daemon is still starting; try again in a moment")
        if self._daemon.is_stopping:
            raise InputError("the run has ended")
        if channel is not None and channel not in chain.analysis.channels:
            raise unknown("channel", channel, chain.analysis.channels)
        return chain

    def _done(self, message: str, channel: str | None = None) -> Reply:
        self._daemon.outlet.announce("command", message, channel)
        return {"message": message}


def _with_arguments(command: Callable[..., Reply], arguments: dict[str, Any]) -> Callable[[], Reply]:
    parameters = signature(command).parameters
    for key in arguments:
        if key not in parameters:
            raise unknown("key", key, ["command", *parameters])
    return partial(
        command, **{key: checked(key, value, parameters[key].annotation) for key, value in arguments.items()}
    )


def _settle(outcome: "Future[Reply]", command: Callable[[], Reply]) -> None:
    try:
        outcome.set_result(command())
    except Exception as error:
        outcome.set_exception(error)
