"""Commands to the daemon, sent from a thread so that a slow answer never holds up the drawing."""

import threading
from queue import SimpleQueue
from typing import Any

from livekappa.clients.control import Control
from livekappa.errors import InputError


class Remote:
    """Sends commands in order. What goes wrong turns up in `errors`; the daemon announces what goes right."""

    def __init__(self, control: Control) -> None:
        self.errors: SimpleQueue[str] = SimpleQueue()
        self._control = control
        self._requests: SimpleQueue[tuple[str, str, dict[str, Any]] | None] = SimpleQueue()
        threading.Thread(target=self._work, name="livekappa remote", daemon=True).start()

    def send(self, run: str, command: str, **arguments: Any) -> None:
        """`run` is that of the daemon on screen, which alone may get the command."""
        self._requests.put((run, command, arguments))

    def close(self) -> None:
        self._requests.put(None)

    def _work(self) -> None:
        while request := self._requests.get():
            run, command, arguments = request
            try:
                # With two rigs on one computer, --endpoint alone would leave the commands going to the other rig.
                if self._control.status().run != run:
                    raise InputError(f"{self._control.endpoint} is another daemon's; give this one's with --control")
                self._control.request(command, **arguments)
            except (InputError, TimeoutError) as error:
                self.errors.put(f"“{command}” failed: {error}")
