"""Keeping two processes on one machine from doing the same work at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from components.events import note


@contextmanager
def exclusively(path: Path, waiting_note: str) -> Iterator[None]:
    """Hold a lock beside `path`. The system frees it if its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(timeout=1)
    except Timeout:
        note(waiting_note)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
