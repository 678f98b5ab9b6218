"""On Ctrl-C or SIGTERM, training ends its step and saves a checkpoint before the command ends.

The workers may be other processes on other machines, so the request is a file in storage.
"""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NamedTuple

from components.events import is_watched, note
from dfpn_core.errors import UserError
from dfpn_core.location import Location

GRACE_S = 60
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
    def on_signals(self) -> Iterator[None]:
        """For the command. A pod that is deleted must leave its job running for the retry."""
        if not is_watched() or threading.current_thread() is not threading.main_thread():
            yield
            return
        before = {n: signal.getsignal(n) for n in _SIGNALS if signal.getsignal(n) != signal.SIG_IGN}
        received: list[int] = []
        timer = threading.Timer(GRACE_S, lambda: os.kill(os.getpid(), received[0]))

        def restore() -> None:
            for number, handler in before.items():
                signal.signal(number, handler)

        def handle(number: int, frame: FrameType | None) -> None:
            restore()  # A second signal ends the command at once.
            if not self._ask():
                signal.raise_signal(number)
            received.append(number)
            timer.start()

        (self.folder / "asked").remove()
        for number in before:
            signal.signal(number, handle)
        try:
            yield
        finally:
            timer.cancel()
            restore()
            with suppress(UserError):
                self.folder.remove()
            if received:
                signal.raise_signal(received[0])

    @contextmanager
    def listening(self) -> Iterator[threading.Event]:
        """For the leading worker, from its first step. The event is set once it is asked."""
        asked, ended = threading.Event(), threading.Event()

        def listen() -> None:
            while not ended.wait(_REMOTE_POLL_S if self.folder.is_remote else _POLL_S):
                with suppress(UserError):
                    if (self.folder / "asked").is_file():
                        asked.set()

        with suppress(UserError):
            (self.folder / "listening").write("")
        (listener := threading.Thread(target=listen)).start()
        try:
            yield asked
        finally:
            ended.set()
            listener.join()

    def _ask(self) -> bool:
        """Whether there is anything to save."""
        with suppress(UserError, OSError):
            if (self.folder / "listening").is_file():
                (self.folder / "asked").write("")
                note("Saving a checkpoint. Ctrl-C again stops without it.")
                return True
        return False
