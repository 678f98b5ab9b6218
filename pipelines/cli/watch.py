"""Drawing the steps' events on standard error while they work."""

import faulthandler
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from components.events import EVENTS_VARIABLE, Event
from components.scratch import own_scratch
from dfpn_core.errors import UserError
from dfpn_core.text import printable

_POLL_S = 0.25
_LINE_GAP_S = 20  # Between progress lines where there is no terminal to draw a bar on.


class Display:
    def __init__(self) -> None:
        self.mistakes: list[str] = []
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=12),
            MofNCompleteColumn(),
            TextColumn("{task.fields[text]}", markup=False),
            console=self._console,
            auto_refresh=False,
            disable=not self._console.is_terminal,
        )
        self._tasks: dict[str, TaskID] = {}
        self._next_line: dict[str, float] = {}

    def follow(self, stream: BinaryIO, finished: threading.Event) -> None:
        unread, last_round = b"", False
        while not last_round:
            last_round = finished.wait(_POLL_S)
            *lines, unread = (unread + stream.read()).split(b"\n")
            for line in lines:
                with suppress(ValueError):  # A full disk has cut it.
                    self._show(Event.model_validate_json(line))
            if lines:
                self.bars.refresh()

    def print_result(self, line: str, stdout: TextIO) -> None:
        """On a terminal it goes above the bars, which would otherwise draw over it."""
        line = printable(line)
        if stdout.isatty() and self._console.is_terminal:
            self._console.print(line, soft_wrap=True)
        else:
            print(line, file=stdout)

    def _show(self, event: Event) -> None:
        if event.kind == "note":
            self._console.print(event.text, soft_wrap=True)
        elif event.kind == "mistake":
            self.mistakes.append(event.text)
        elif self._console.is_terminal:
            if event.task not in self._tasks:
                self._tasks[event.task] = self.bars.add_task(event.task, text="")
            task = self._tasks[event.task]
            self.bars.update(task, completed=event.done, total=event.total, text=event.text)
        elif event.done == event.total or self._line_is_due(event.task):
            line = f"{event.task} {event.done}/{event.total}  {event.text}"
            self._console.print(line.rstrip(), soft_wrap=True)

    def _line_is_due(self, task: str) -> bool:
        now = time.monotonic()
        if due := now >= self._next_line.setdefault(task, now + _LINE_GAP_S):
            self._next_line[task] = now + _LINE_GAP_S
        return due


@contextmanager
def watching() -> Iterator[Display]:
    """Show progress and notes. Once the block has ended, the display has all mistakes."""
    with own_scratch() as scratch, _without_native_chatter(scratch / "chatter"):
        display, finished, file = Display(), threading.Event(), scratch / "events.jsonl"
        file.touch()
        os.environ[EVENTS_VARIABLE] = str(file)
        # Libraries print too, and standard output is for the result alone.
        with file.open("rb") as stream, redirect_stdout(sys.stderr), display.bars:
            follower = threading.Thread(target=display.follow, args=(stream, finished))
            follower.start()
            try:
                yield display
            finally:
                finished.set()
                follower.join()
                del os.environ[EVENTS_VARIABLE]


@contextmanager
def _without_native_chatter(file: Path) -> Iterator[None]:
    """libjpeg and its like write straight to descriptor 2. That is shown only with a crash."""
    if sys.stderr is not sys.__stderr__:
        yield
        return
    # It stays open, since loggers that are made meanwhile keep it.
    real = os.fdopen(os.dup(2), "w", 1, errors="backslashreplace")
    with file.open("wb") as sink:
        os.dup2(sink.fileno(), 2)
        faulthandler.enable(real)
        try:
            with redirect_stderr(real):
                yield
        except Exception as error:
            if not isinstance(error, UserError | OSError):
                real.write(file.read_text(errors="replace"))
            raise
        finally:
            faulthandler.disable()
            os.dup2(real.fileno(), 2)
