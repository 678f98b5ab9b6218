"""Keeping two processes on one machine from doing the same work at once."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dfpn_components.events import Events


@contextmanager
def exclusively(path: Path, events: Events, waiting_note: str) -> Iterator[None]:
    """Hold a lock beside `path`. The system frees it if its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(timeout=1)
    except Timeout:
        events.note(waiting_note)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def holding(file: Path) -> Iterator[None]:
    """A new file that shows for as long as the block lasts that this process is alive."""
    file.parent.mkdir(exist_ok=True)
    draft = file.with_name(f".{file.name}")
    with draft.open("w") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        draft.replace(file)  # Nobody sees it before it is held.
        try:
            yield
        finally:
            file.unlink(missing_ok=True)


def is_held(file: Path) -> bool:
    try:
        with file.open() as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return True
    except FileNotFoundError:
        pass
    return False
