"""Everything that the window knows of its daemon."""

import time
from collections import defaultdict, deque

from livekappa.calibration.display import is_stale
from livekappa.clients.terminal import Screen
from livekappa.clients.window.history import History
from livekappa.daemon.messages import Event, Update

_EVENTS_KEPT = 100
_MARKED = ("change", "command", "gap", "silent", "reconnect")


class Feed(Screen):
    """The terminal view's state, and with it each channel's history, which carries on through a restart."""

    def __init__(self, endpoint: str) -> None:
        super().__init__(endpoint)
        self.histories: defaultdict[str, History] = defaultdict(History)
        self.events: deque[Event] = deque(maxlen=_EVENTS_KEPT)
        self.now_s = 0.0  # when the last result came, by this computer's clock: the daemon's may be set differently

    @property
    def channels(self) -> list[str]:
        return list(self.status.channels if self.status and self.status.channels else self.results)

    def is_old(self, channel: str | None) -> bool:
        """Whether a channel's result no longer describes the present."""
        result = self.results.get(channel or "")
        return not self.is_live or (result is not None and is_stale(result))

    def apply(self, update: Update) -> None:
        now_s = time.monotonic()
        if update.status and self.status and (update.status.run != self.status.run or not self.is_live):
            for history in self.histories.values():
                history.interrupt(self.now_s)
                if update.status.run != self.status.run:
                    history.mark(now_s, "restart")
        super().apply(update)
        for channel, result in update.results.items():
            self.histories[channel].add(now_s, result)
            self.now_s = now_s
        self.events += update.events
        for event in update.events:
            for channel, history in self.histories.items():
                if event.kind in _MARKED and event.channel in (None, channel):
                    history.mark(now_s, event.message.partition(" ")[0] if event.kind == "command" else event.kind)
        if update.status and update.status.channels:
            for channel in self.histories.keys() - update.status.channels:
                del self.histories[channel]

    def alert(self) -> tuple[str, bool] | None:
        """What keeps the numbers from being fresh, and whether that is a fault."""
        if (status := self.status) is None:
            return f"Waiting for a daemon at {self.title}. Start one with “livekappa run” or “livekappa demo”.", False
        why = f": {status.message}" if status.message else ""
        if status.source_state == "ended":
            return f"The run has ended{why}. These are its last results.", bool(why)
        if not self.is_live:
            return f"The daemon at {self.title} does not answer. These results are old. Waiting for it to return.", True
        if status.recording_error:
            return f"The recording has stopped: {status.recording_error}", True
        if status.source_state != "streaming":
            return f"The source is {status.source_state}{why}", bool(self.results)
        if status.message:
            return f"The source is in doubt{why}", True
        return ("Frozen: these results are held, and not live.", False) if status.frozen else None
