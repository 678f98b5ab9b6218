"""Who is champion. A ledger in storage says so, and MLflow's alias follows it.

An alias cannot be compared and swapped, but only one writer can create the ledger's next entry.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic_core import from_json

from components.registry.names import require_valid_name
from components.registry.proof import require_expected_boxes
from components.registry.tracking import CHAMPION, Registry
from components.s3 import put_if_absent
from components.workspace import Workspace
from dfpn_core.errors import UserError, require_format
from dfpn_core.location import Location

FORMAT_VERSION = 2
_LONGEST_MOVE_S = 600
_LEDGER_TAG = "ledger"  # On the registered model, so that nobody begins a second one elsewhere.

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

    @property
    def holds(self) -> bool:
        """A person's choice stands until they release it."""
        return self.action in ("forced", "rolled back") or self.still_held


class Champions:
    def __init__(self, registry: Registry, name: str) -> None:
        require_valid_name(name)
        self._registry, self._name = registry, name

    @property
    def folder(self) -> Location:
        # A model that is deleted and registered again counts its versions from 1 again.
        model = self._registry.model(self._name)
        created = model.creation_timestamp if model else 0
        return Workspace.from_environment().storage / "ledgers" / f"{self._name}-{created}"

    def mark(self, entry: Entry | None) -> str:
        """Differs between any two states of any two ledgers."""
        return f"{self.folder.name}/{entry.number if entry else 0}"

    def history(self) -> list[Entry]:
        self.current()
        return list(map(_read, self.folder.files()))

    def current(self) -> Entry | None:
        """The last entry, once the ledger and the alias agree."""
        while True:
            # In this order: whoever moves the alias has left a sign from before the entry.
            model, folder = self._registry.model(self._name), self.folder
            head, signs, alias = _last(folder), (folder / "moving").files(), self._alias()
            if head is None and model and _LEDGER_TAG in model.tags:
                raise UserError(
                    f"The ledger of '{self._name}' is at {model.tags[_LEDGER_TAG]}, and not at "
                    f"{folder}. Set DFPN_STORAGE as its runs have it, or copy the ledger."
                )
            if head is None and alias is None:
                return None
            if head and alias == head.version:
                self._clear_abandoned(signs)
                return head
            if head and alias is None and not self._is_registered(head.version):
                return head  # Pulling it fails, but a person can still promote another.
            if head and (alias is None or (signs and alias in self._past_versions())):
                with self._moving():
                    pass
            elif alias is not None:
                self._adopt(head, alias)

    def append(
        self, after: Entry | None, version: int, action: Action, reason: str, **fields: Any
    ) -> Entry | None:
        """Make `version` champion, unless another has written the entry that follows `after`."""
        if not after or after.version != version:
            require_expected_boxes(self._registry, self._registry.version(self._name, version))
        if self.current() != after:  # Also if the alias was moved by hand meanwhile.
            return None
        with self._moving():
            return self._write(after, version, action, reason, **fields)

    def force(self, version: int, reason: str) -> Entry:
        while not (entry := self.append(self.current(), version, "forced", reason)):
            pass
        self._registry.tag(self._name, version, {"verdict": "forced", "reason": reason})
        return entry

    def roll_back(self, reason: str) -> Entry:
        """To the champion before this one. Doing it again goes further back."""
        history, reigns = self.history(), list[int]()
        for entry in history:
            if entry.action == "rolled back":
                reigns.pop()
            elif reigns[-1:] != [entry.version]:
                reigns.append(entry.version)
        if len(reigns) < 2:
            raise UserError(
                f"'{self._name}' has no earlier champion. `dfpn models list` shows its history."
            )
        return self._unless_changed(self.append(history[-1], reigns[-2], "rolled back", reason))

    def release(self, reason: str) -> Entry:
        head = self.current()
        if not (head and head.holds):
            raise UserError(
                f"No rollback or forced promotion holds the champion of '{self._name}'."
            )
        return self._unless_changed(self.append(head, head.version, "released", reason))

    def retire(
        self, head: Entry, sources: list[str], classes: list[str], held_out: str | None, reason: str
    ) -> Entry:
        """Let a challenger do without these, for as long as the `head`'s champion reigns."""
        fields = {
            "retired_sources": sorted({*head.retired_sources, *sources}),
            "retired_classes": sorted({*head.retired_classes, *classes}),
            "held_out": held_out or head.held_out,
            "still_held": head.holds,
        }
        reason = f"{', '.join([*sources, *classes])}: {reason}"
        return self._unless_changed(self.append(head, head.version, "retired", reason, **fields))

    def _unless_changed(self, entry: Entry | None) -> Entry:
        if entry is None:
            raise UserError(
                "The champion has just changed. Look at `dfpn models list`, and try again."
            )
        return entry

    def _adopt(self, head: Entry | None, alias: int) -> None:
        # Format 1 versions were promoted without a ledger.
        if (
            head is None
            and self._registry.version(self._name, alias).tags.get("model_format") == "1"
        ):
            self._write(head, alias, "promoted", "It was champion when this ledger began.")
        else:
            self._write(head, alias, "forced", "The alias was moved in MLflow.")

    def _write(
        self, after: Entry | None, version: int, action: Action, reason: str, **fields: Any
    ) -> Entry | None:
        if after and after.version == version:
            fields = (
                after.model_dump(include={"retired_sources", "retired_classes", "held_out"})
                | fields
            )
        number = after.number + 1 if after else 1
        entry = Entry(number=number, version=version, action=action, reason=reason, **fields)
        if not put_if_absent(self.folder / f"{entry.number:06}.json", entry.model_dump_json()):
            return None
        self._registry.tag_model(self._name, _LEDGER_TAG, str(self.folder))
        return entry

    @contextmanager
    def _moving(self) -> Iterator[None]:
        """Bring the alias up to the ledger after the block.

        The sign tells others that a difference is lag and not a person's doing. A crash leaves it.
        """
        folder = self.folder
        sign = folder / "moving" / f"{int(time.time())}-{uuid.uuid4().hex}"
        sign.write("")
        yield
        followed = None
        while (head := _last(folder)) and head != followed:
            self._registry.move_alias(self._name, head.version)
            followed = head
        sign.remove()

    def _clear_abandoned(self, signs: list[Location]) -> None:
        for sign in signs:
            if time.time() - int(sign.name.partition("-")[0]) > _LONGEST_MOVE_S:
                sign.remove()

    def _is_registered(self, version: int) -> bool:
        return any(int(one.version) == version for one in self._registry.versions(self._name))

    def _past_versions(self) -> set[int]:
        return {_read(file).version for file in self.folder.files()}

    def _alias(self) -> int | None:
        model = self._registry.model(self._name)
        return int(model.aliases[CHAMPION]) if model and CHAMPION in model.aliases else None


def _last(folder: Location) -> Entry | None:
    return _read(files[-1]) if (files := folder.files()) else None


def _read(file: Location) -> Entry:
    fields = from_json(file.read_bytes())
    require_format(f"The ledger entry {file}", fields.get("format"), FORMAT_VERSION)
    return Entry.model_validate(fields)
