"""One temporary folder for a command and all that it starts, so that nothing is left behind."""

import getpass
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from components.locks import holding, is_held

_PREFIX, _ALIVE = "dfpn-", "dfpn-command.lock"


@contextmanager
def own_scratch() -> Iterator[Path]:
    """It first removes those of commands that were killed."""
    root = Path(tempfile.gettempdir())
    for lock in root.glob(f"{_PREFIX}*/{_ALIVE}"):
        with suppress(OSError):
            if lock.stat().st_uid == os.getuid() and not is_held(lock):
                shutil.rmtree(lock.parent)
    # What torch has compiled is worth keeping, in the place where it would have been.
    with suppress(KeyError):
        compiled = root / f"torchinductor_{getpass.getuser()}"
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(compiled))
    before = os.environ.get("TMPDIR"), tempfile.tempdir
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as folder,
        holding(Path(folder, _ALIVE)),
    ):
        os.environ["TMPDIR"] = tempfile.tempdir = folder
        try:
            yield Path(folder)
        finally:
            tempfile.tempdir = before[1]
            if before[0] is None:
                del os.environ["TMPDIR"]
            else:
                os.environ["TMPDIR"] = before[0]
