"""Finding files, and writing them so that a reader sees all of one or none of it."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def visible_files(folder: Path) -> list[Path]:
    """Every file below `folder`, sorted, without hidden ones and archivers' leftovers."""
    found: list[Path] = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        below = Path(parent).relative_to(folder)
        if any((folder / above).samefile(parent) for above in below.parents):  # A loop of links.
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found += (Path(parent, name) for name in files if not name.startswith("."))
    return sorted(found)


@contextmanager
def atomically(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a path at which to write a file or a flat folder, then move it to `target`.

    `durable` flushes it to the disk first, so that a power cut leaves no empty file.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".draft-{uuid.uuid4().hex}{target.suffix}")
    try:
        yield draft
        if durable:
            for file in draft.iterdir() if draft.is_dir() else [draft]:
                with file.open("rb") as stream:
                    os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        draft.unlink(missing_ok=True)
