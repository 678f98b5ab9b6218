"""Showing the steps' events: as bars on a terminal or in a notebook, and as lines in a log."""

import html
import pkgutil
import sys
import threading
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import IO, Any, TextIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from dfpn_components.events import Event
from dfpn_core.text import printable

_POLL_S = 0.25
_LINE_GAP_S = 20
_BAR = '<progress value="{}" max="{}"></progress> '


class Display:
    """Lines on standard error, with a task's progress now and then."""

    def __init__(self) -> None:
        self._next_line: dict[str, float] = {}

    def shown(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def follow(self, stream: IO[bytes], finished: threading.Event) -> None:
        unread, last_round = b"", False
        while not last_round:
            last_round = finished.wait(_POLL_S)
            *lines, unread = (unread + stream.read()).split(b"\n")
            for line in lines:
                with suppress(ValueError):  # A full disk has cut it.
                    event = Event.model_validate_json(line)
                    self.advance(event) if event.kind == "progress" else self.note(event.text)

    def note(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def advance(self, event: Event) -> None:
        now = time.monotonic()
        is_due = now >= self._next_line.setdefault(event.task, now + _LINE_GAP_S)
        if is_due or event.done == event.total:
            self._next_line[event.task] = now + _LINE_GAP_S
            self.note(_as_line(event))

    def print_result(self, line: str, stdout: TextIO) -> None:
        print(printable(line), file=stdout)


class _Terminal(Display):
    def __init__(self, console: Console) -> None:
        self._console, self._tasks = console, dict[str, TaskID]()
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=12),
            MofNCompleteColumn(),
            TextColumn("{task.fields[text]}", markup=False),
            console=console,
            auto_refresh=False,
        )

    def shown(self) -> AbstractContextManager[Any]:
        return self._bars

    def note(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def advance(self, event: Event) -> None:
        if event.task not in self._tasks:
            self._tasks[event.task] = self._bars.add_task(printable(event.task), text="")
        task = self._tasks[event.task]
        self._bars.update(
            task, completed=event.done, total=event.total, text=event.text, refresh=True
        )

    def print_result(self, line: str, stdout: TextIO) -> None:
        """It goes above the bars, which would otherwise draw over it."""
        self.note(printable(line)) if stdout.isatty() else super().print_result(line, stdout)


class _Notebook(Display):
    """One output of the cell, which is drawn again. It needs no widgets."""

    def __init__(self) -> None:
        self._rows: dict[object, Event | str] = {}
        self._output: Any = pkgutil.resolve_name("IPython.display:DisplayHandle")()
        self._output.display({"text/plain": ""}, raw=True)  # From the cell's own thread.

    def note(self, text: str) -> None:
        self._show(len(self._rows), text)

    def advance(self, event: Event) -> None:
        self._show(event.task, event)

    def _show(self, key: object, row: Event | str) -> None:
        self._rows[key] = row
        texts, page = [], ""
        for one in self._rows.values():
            texts.append(one if isinstance(one, str) else _as_line(one))
            bar = "" if isinstance(one, str) else _BAR.format(one.done, one.total)
            page += f"<div>{bar}{html.escape(texts[-1])}</div>"
        self._output.update({"text/plain": "\n".join(texts), "text/html": page}, raw=True)


def fitting_display() -> Display:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    if console.is_jupyter:
        return _Notebook()
    return _Terminal(console) if console.is_terminal else Display()


def _as_line(event: Event) -> str:
    return f"{printable(event.task)} {event.done}/{event.total}  {event.text}".rstrip()
