"""How steps, in whatever process, tell the command what is happening: lines in a shared file.

Where there is no such file, as in a pod or a Ray job, the lines go to the log with a mark.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from dfpn_core.text import printable

EVENTS_VARIABLE = "DFPN_EVENTS"
LOG_MARK = "dfpn-event "
_PROGRESS_GAP_S, _LOGGED_PROGRESS_GAP_S = 0.25, 2.0


class Event(BaseModel):
    # A mistake is the user's to put right. An obstacle keeps a job's workers from starting.
    kind: Literal["progress", "note", "mistake", "obstacle"]
    text: str
    task: str = ""
    done: int = 0
    total: int = 0


def is_watched() -> bool:
    """Whether a command draws the events."""
    return bool(os.environ.get(EVENTS_VARIABLE))


def emit(event: Event) -> None:
    event = event.model_copy(update={"text": printable(event.text, in_lines=True)})
    line = event.model_dump_json(exclude_defaults=True) + "\n"
    if is_watched():
        # One write, so lines never mix. A full disk is for the work itself to report.
        with suppress(OSError), Path(os.environ[EVENTS_VARIABLE]).open("ab", buffering=0) as stream:
            stream.write(line.encode())
    else:
        sys.stderr.write(LOG_MARK + line)
        sys.stderr.flush()


def note(text: str) -> None:
    emit(Event(kind="note", text=text))


class ProgressReporter:
    """Emits a task's progress, a few times a second at most."""

    def __init__(self, task: str) -> None:
        self._task, self._due = task, 0.0
        self._gap_s = _PROGRESS_GAP_S if is_watched() else _LOGGED_PROGRESS_GAP_S

    def __call__(self, done: int, total: int, text: str = "") -> None:
        if done == total or time.monotonic() >= self._due:
            emit(Event(kind="progress", text=text, task=self._task, done=done, total=total))
            self._due = time.monotonic() + self._gap_s
