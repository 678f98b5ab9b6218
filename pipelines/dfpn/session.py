"""The entry point of a call from Python or the command: its context, and its events on show."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from dfpn.progress import Display
    from dfpn_components.context import Context


@contextmanager
def session(progress: bool | Display = True) -> Iterator[Context]:
    from dfpn.progress import Display, fitting_display
    from dfpn_components.context import Context
    from dfpn_components.events import Events
    from dfpn_components.storage.scratch import scratch_folder

    display = progress if isinstance(progress, Display) else progress and fitting_display()
    with (
        scratch_folder() as scratch,
        tempfile.NamedTemporaryFile("rb", prefix="events-", dir=scratch) as stream,
        _following(display, stream) if display else nullcontext(),
    ):
        yield Context(Events(Path(stream.name)))


@contextmanager
def _following(display: Display, stream: IO[bytes]) -> Iterator[None]:
    finished = threading.Event()
    follower = threading.Thread(target=display.follow, args=(stream, finished))
    with display.shown():
        follower.start()
        try:
            yield
        finally:
            finished.set()
            follower.join()
