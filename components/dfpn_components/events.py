"""How work, in whatever process, tells its caller what is happening: lines in a shared file.

Where there is no such file, as in a pod or a Ray job, the lines go to the log with a mark.
"""

import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from dfpn_core.text import printable

LOG_MARK = "dfpn-event "
_PROGRESS_GAP_S, _LOGGED_PROGRESS_GAP_S = 0.25, 2.0


class Event(BaseModel):
    # An obstacle keeps a job's workers from starting.
    kind: Literal["progress", "note", "obstacle"]
    text: str
    task: str = ""
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class Events:
    file: Path | None = None

    @property
    def is_watched(self) -> bool:
        """Whether a caller on this machine shows them."""
        return self.file is not None

    def emit(self, event: Event) -> None:
        event = event.model_copy(update={"text": printable(event.text, in_lines=True)})
        line = event.model_dump_json(exclude_defaults=True) + "\n"
        if self.file:
            # One write, so lines never mix. A full disk is for the work itself to report.
            with suppress(OSError), self.file.open("ab", buffering=0) as stream:
                stream.write(line.encode())
        else:
            sys.stderr.write(LOG_MARK + line)
            sys.stderr.flush()

    def note(self, text: str) -> None:
        self.emit(Event(kind="note", text=text))

    def progress(self, task: str) -> "ProgressReporter":
        return ProgressReporter(self, task)


class ProgressReporter:
    """Emits a task's progress, a few times a second at most."""

    def __init__(self, events: Events, task: str) -> None:
        self._events, self._task, self._due = events, task, 0.0
        self._gap_s = _PROGRESS_GAP_S if events.is_watched else _LOGGED_PROGRESS_GAP_S

    def __call__(self, done: int, total: int, text: str = "") -> None:
        if done == total or time.monotonic() >= self._due:
            event = Event(kind="progress", text=text, task=self._task, done=done, total=total)
            self._events.emit(event)
            self._due = time.monotonic() + self._gap_s
