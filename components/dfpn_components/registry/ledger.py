"""A ledger's entries, as files that are only ever added."""

from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from dfpn_components.storage.s3 import put_if_absent
from dfpn_core.errors import require_format
from dfpn_core.location import Location
from dfpn_core.storage import read_json

FORMAT_VERSION = 2

Action = Literal["promoted", "forced", "rolled back", "released", "retired"]


class Entry(BaseModel):
    format: int = FORMAT_VERSION
    number: int
    version: int
    action: Action
    reason: str
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    # What this champion is no longer trusted for, and whether a hold outlasts saying so.
    retired_sources: list[str] = []
    retired_classes: list[str] = []
    held_out: str | None = None  # A dataset version of the images that still judge it.
    still_held: bool = False
    history_from: int = 1  # Later, once a person has gone on without a lost entry.

    @property
    def holds(self) -> bool:
        """A person's choice stands until they release it."""
        return self.action in ("forced", "rolled back") or self.still_held


class Ledger(NamedTuple):
    folder: Location
    name: str
    known_length: int  # By the registry's word, so that a lost last entry shows.

    def length(self) -> int:
        names = self.folder.stamps(r"[0-9]{6}\.json")
        return max([self.known_length, *(int(name[:6]) for name in names)])

    def last(self) -> Entry | None:
        return self._read(length) if (length := self.length()) else None

    def entries(self) -> list[Entry]:
        last = self.last()
        return list(map(self._read, range(last.history_from, last.number + 1))) if last else []

    def add(self, entry: Entry) -> bool:
        """Unless another has written that number."""
        return put_if_absent(self._file(entry.number), entry.model_dump_json())

    def _read(self, number: int) -> Entry:
        file = self._file(number)
        remedy = (
            "Restore it. Or say who is champion, and the history begins anew: "
            f"dfpn models promote VERSION --name {self.name} --reason TEXT"
        )
        found = read_json(file, dict[str, Any], remedy).get("format")
        require_format(f"The ledger entry {file}", found, FORMAT_VERSION)
        return read_json(file, Entry, remedy)

    def _file(self, number: int) -> Location:
        return self.folder / f"{number:06}.json"
