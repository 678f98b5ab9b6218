"""A Python program in a process group of its own, which never outlives its parent."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# The working folder is the user's, and may have a module with any library's name.
_PYTHON = {"PYTHONSAFEPATH": "1", "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}


@contextmanager
def child_group(
    module: list[str], variables: dict[str, str], log: Path, cwd: Path | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """`module` is a name and its arguments. The group is killed when the block ends."""
    with log.open("wb") as stream:
        child = subprocess.Popen(
            [sys.executable, "-m", *module],
            stdin=subprocess.PIPE,  # It closes when this process ends, however that happens.
            stdout=stream,
            stderr=subprocess.STDOUT,
            env=os.environ | _PYTHON | variables,
            cwd=cwd,
            start_new_session=True,
        )
    with child:
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def end_with_parent() -> None:
    """For the child."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()
