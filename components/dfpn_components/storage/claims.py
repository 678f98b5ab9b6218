"""What is in use in storage, so that nothing is removed from under a process on any machine.

A claim is a file that its holder keeps writing. Workers and `dfpn clean` each write theirs before
they look for the other's, so at least one of them sees the other.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dfpn_components.events import Events
from dfpn_components.storage.locks import holding, is_held
from dfpn_components.storage.workspace import Workspace
from dfpn_core.errors import UserError
from dfpn_core.location import Location

_RENEWAL_S, _LAPSE_S, _POLL_S = 60, 600, 0.5
_CLEANING = "cleaning"
_NAME = r"[0-9a-f]{32}\.(work|cleaning)"


class Claim(NamedTuple):
    file: Location
    workspace: Workspace

    def others(self, kind: str = "work") -> list[Location]:
        """What other living processes have claimed. The claims of dead ones are removed."""
        stamps, places = self.file.parent.stamps(_NAME), []
        now_ns = stamps[self.file.name].time_ns if self.file.name in stamps else time.time_ns()
        for name, stamp in stamps.items():
            file, lock = self.file.parent / name, _lock_of(name, self.workspace)
            if file == self.file or not name.endswith(kind):
                continue
            # This machine's holders are known by their locks, and others' by the store's clock.
            if is_held(lock) if lock.exists() else now_ns - stamp.time_ns < _LAPSE_S * 10**9:
                with suppress(FileNotFoundError):
                    places.append(self.workspace.storage / file.read_bytes().decode())
            else:
                file.remove()
                lock.unlink(missing_ok=True)
        return places


@contextmanager
def claiming(workspace: Workspace, events: Events, place: Location) -> Iterator[Claim]:
    """Keep `dfpn clean` away from a folder in storage."""
    with _holding(workspace, place, "work") as claim:
        if claim.others(_CLEANING):
            events.note("Waiting for `dfpn clean` to finish.")
            while claim.others(_CLEANING):
                time.sleep(_POLL_S)
        yield claim


@contextmanager
def cleaning(workspace: Workspace) -> Iterator[Claim]:
    """New work waits until the block ends."""
    with _holding(workspace, workspace.storage, _CLEANING) as claim:
        yield claim


@contextmanager
def _holding(workspace: Workspace, place: Location, kind: str) -> Iterator[Claim]:
    ended = threading.Event()
    file = workspace.storage / "claims" / f"{uuid.uuid4().hex}.{kind}"
    path = str(place).removeprefix(f"{workspace.storage}/") if kind != _CLEANING else ""

    def renew() -> None:
        while not ended.wait(_RENEWAL_S):
            with suppress(UserError, OSError):  # The next may get through.
                file.write(path)

    with holding(_lock_of(file.name, workspace)):
        (renewing := threading.Thread(target=renew)).start()
        try:
            file.write(path)
            yield Claim(file, workspace)
        finally:
            ended.set()
            renewing.join()
            with suppress(UserError):  # It will lapse.
                file.remove()


def _lock_of(name: str, workspace: Workspace) -> Path:
    return workspace.locks / name
