"""Local files, written so that a reader sees all of one or none of it."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dfpn_core.errors import UserError, full_disk, is_full_disk

DRAFT = ".draft-"


@contextmanager
def atomically(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a path at which to write a file or a flat folder, then move it to `target`.

    `durable` flushes it to the disk first, so that a power cut leaves no empty file.
    """
    draft = target.with_name(f"{DRAFT}{uuid.uuid4().hex}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if durable:
            for file in draft.iterdir() if draft.is_dir() else [draft]:
                with file.open("rb") as stream:
                    os.fsync(stream.fileno())
        draft.replace(target)
    except Exception as error:
        if is_full_disk(error) and not isinstance(error, UserError):
            raise full_disk(target) from error
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        draft.unlink(missing_ok=True)


def local_path(text: str, option: str) -> Path:
    """For a result that can only be written on this machine."""
    if re.match(r"\w+://", text):
        raise UserError(f"{option} must be a path on this machine, not an address.")
    return Path(text).expanduser()
