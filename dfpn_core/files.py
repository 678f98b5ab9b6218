"""Writing local files so that a reader sees all of one or none of it."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomically(target: Path, *, durable: bool = True, first_wins: bool = False) -> Iterator[Path]:
    """Yield a path at which to write a file or a flat folder, then move it to `target`.

    `durable` flushes it to the disk first, so that a power cut leaves no empty file.
    `first_wins` is for a folder that another process may be making with the same content.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".draft-{uuid.uuid4().hex}{target.suffix}")
    try:
        yield draft
        if durable:
            for file in draft.iterdir() if draft.is_dir() else [draft]:
                with file.open("rb") as stream:
                    os.fsync(stream.fileno())
        try:
            draft.replace(target)
        except OSError:
            if not (first_wins and target.is_dir()):
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        draft.unlink(missing_ok=True)
