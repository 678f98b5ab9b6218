"""How steps, in whatever process, tell the command what is happening: lines in a shared file."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, validate_call

from dfpn_core.errors import UserError

EVENTS_VARIABLE = "DFPN_EVENTS"
_PROGRESS_GAP_S = 0.25


class Event(BaseModel):
    # A mistake is the user's to put right; a result's text is the step's JSON.
    kind: Literal["progress", "note", "mistake", "result"]
    text: str
    task: str = ""
    done: int = 0
    total: int = 0


def emit(event: Event) -> None:
    line = event.model_dump_json() + "\n"
    if file := os.environ.get(EVENTS_VARIABLE):
        with Path(file).open("ab", buffering=0) as stream:  # One write, so lines never mix.
            stream.write(line.encode())
    else:
        sys.stderr.write(line)


def note(text: str) -> None:
    emit(Event(kind="note", text=text))


class ProgressReporter:
    """Emits a task's progress, a few times a second at most."""

    def __init__(self, task: str) -> None:
        self._task, self._due = task, 0.0

    def __call__(self, done: int, total: int, text: str = "") -> None:
        if done == total or time.monotonic() >= self._due:
            emit(Event(kind="progress", text=text, task=self._task, done=done, total=total))
            self._due = time.monotonic() + _PROGRESS_GAP_S


def run_step(step: Callable[..., BaseModel], **arguments: Any) -> str:
    """Call a step as the graph does: earlier results arrive as JSON, and its own leaves so."""
    try:
        result = validate_call(step)(**arguments).model_dump_json()
    except UserError as error:
        emit(Event(kind="mistake", text=str(error), task=step.__name__))
        raise
    emit(Event(kind="result", text=result, task=step.__name__))
    # Kubeflow would read {{$.name}} in a class's name as a placeholder.
    return result.replace("{{", r"\u007b\u007b")
