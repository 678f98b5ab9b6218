"""One temporary folder for a call and all that it starts, so that nothing is left behind."""

import getpass
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dfpn_components.storage.locks import holding, is_held

_PREFIX, _ALIVE = "dfpn-", "dfpn-command.lock"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """The enclosing call's if there is one, since Ray's sockets need a short path.

    It first removes those of calls that were killed.
    """
    root = Path(tempfile.gettempdir())
    if (root / _ALIVE).exists():
        yield root
        return
    for lock in root.glob(f"{_PREFIX}*/{_ALIVE}"):
        with suppress(OSError):
            if lock.stat().st_uid == os.getuid() and not is_held(lock):
                shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as folder,
        holding(Path(folder, _ALIVE)),
    ):
        yield Path(folder)


def scratch_variables(folder: Path) -> dict[str, str]:
    """With these, a process keeps its temporary files there."""
    variables = {"TMPDIR": str(folder)}
    # What torch has compiled is worth keeping, in the place where it would have been.
    with suppress(KeyError):
        compiled = str(folder.parent / f"torchinductor_{getpass.getuser()}")
        variables["TORCHINDUCTOR_CACHE_DIR"] = os.environ.get("TORCHINDUCTOR_CACHE_DIR", compiled)
    return variables
