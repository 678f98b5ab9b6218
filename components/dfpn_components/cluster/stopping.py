"""On Ctrl-C or SIGTERM, training ends its step and saves a checkpoint before the command ends.

The workers may be other processes on other machines, so the request is a file in storage.
"""

import os
import signal
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NamedTuple

from dfpn_components.events import Events
from dfpn_core.errors import UserError
from dfpn_core.location import Location

GRACE_S = 60
_ASKED = "asked"
_SIGNALS = signal.SIGINT, signal.SIGTERM
_POLL_S, _REMOTE_POLL_S = 0.1, 2.0


class StoppedError(UserError):
    """Training has saved a checkpoint and ended, as it was asked to."""


class Stop(NamedTuple):
    folder: Location

    @classmethod
    def of(cls, run_folder: Location) -> "Stop":
        return cls(run_folder / "stop")

    @contextmanager
    def on_signals(self, events: Events) -> Iterator[None]:
        """Not in a pod: one that is deleted must leave its job running for the retry."""
        if not events.is_watched or threading.current_thread() is not threading.main_thread():
            yield
            return
        before = {n: signal.getsignal(n) for n in _SIGNALS if signal.getsignal(n) != signal.SIG_IGN}
        received: list[int] = []
        ended, once = threading.Event(), threading.Lock()

        def pass_on() -> None:
            if once.acquire(blocking=False):
                os.kill(os.getpid(), received[0])

        def pass_on_once_saved() -> None:
            deadline = time.monotonic() + GRACE_S
            while self.has_listeners() and time.monotonic() < deadline:
                if ended.wait(_POLL_S):
                    return
            pass_on()

        def restore() -> None:
            for number, handler in before.items():
                signal.signal(number, handler)

        def handle(number: int, frame: FrameType | None) -> None:
            restore()  # A second signal ends the command at once.
            received.append(number)
            if self.has_listeners():
                events.note("Saving a checkpoint. Ctrl-C again stops without it.")
                with suppress(UserError):
                    (self.folder / _ASKED).write("")
            threading.Thread(target=pass_on_once_saved).start()

        self.folder.remove()
        for number in before:
            signal.signal(number, handle)
        try:
            yield
        finally:
            ended.set()
            restore()
            with suppress(UserError, OSError):
                self.folder.remove()
            if received:
                pass_on()

    @contextmanager
    def listening(self) -> Iterator[threading.Event]:
        """For a leading worker, while it has something to save. The event is set if it is asked."""
        asked, ended = threading.Event(), threading.Event()
        own = self.folder / f"{uuid.uuid4().hex}.listening"

        def look() -> None:
            with suppress(UserError, OSError):
                if _ASKED in (names := self.folder.stamps()):
                    asked.set()
                if own.name not in names:  # A command that attaches clears the folder.
                    own.write("")

        def listen() -> None:
            while not ended.wait(_REMOTE_POLL_S if self.folder.is_remote else _POLL_S):
                look()

        look()
        (listener := threading.Thread(target=listen)).start()
        try:
            yield asked
        finally:
            ended.set()
            listener.join()
            with suppress(UserError):
                own.remove()

    def has_listeners(self) -> bool:
        with suppress(UserError, OSError):
            return bool(self.folder.files(r".*\.listening"))
        return False
