"""Who is champion. A ledger in storage says so, and MLflow's alias follows it.

An alias cannot be compared and swapped, but only one writer can create the ledger's next entry.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dfpn_components.registry.ledger import Action, Entry, Ledger
from dfpn_components.registry.names import require_valid_name
from dfpn_components.registry.proof import require_expected_boxes
from dfpn_components.registry.tracking import CHAMPION, Registry
from dfpn_core.errors import DamagedError, UserError
from dfpn_core.location import Location

_LONGEST_MOVE_S = 600
# On the registered model, so that nobody begins a second ledger elsewhere or misses a lost entry.
_PLACE_TAG, _LENGTH_TAG = "ledger", "ledger_entries"


class Champions:
    def __init__(self, registry: Registry, name: str) -> None:
        require_valid_name(name)
        self._registry, self._name = registry, name

    @property
    def folder(self) -> Location:
        return self._ledger().folder

    def mark(self, entry: Entry | None) -> str:
        """Differs between any two states of any two ledgers."""
        return f"{self.folder.name}/{entry.number if entry else 0}"

    def history(self) -> list[Entry]:
        self.current()
        return self._ledger().entries()

    def current(self) -> Entry | None:
        """The last entry, once the ledger and the alias agree."""
        while True:
            # In this order: whoever moves the alias has left a marker from before the entry.
            ledger = self._ledger()
            head, markers = ledger.last(), (ledger.folder / "moving").files("[0-9]+-[0-9a-f]{32}")
            alias = self._alias()
            if head is None and alias is None:
                return None
            if head and alias == head.version:
                self._clear_abandoned(markers)
                return head
            if head and alias is None and not self._is_registered(head.version):
                return head  # Pulling it fails, but a person can still promote another.
            if head and (alias is None or (markers and alias in self._past_versions())):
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
        entry = None
        while not entry:
            try:
                self.history()
            except DamagedError:
                entry = self._begin_anew(version, reason)
            else:
                entry = self.append(self.current(), version, "forced", reason)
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

    def _begin_anew(self, version: int, reason: str) -> Entry | None:
        """After a lost entry. Those before it stay, and are no longer read."""
        require_expected_boxes(self._registry, self._registry.version(self._name, version))
        number = self._ledger().length() + 1
        entry = Entry(
            number=number, version=version, action="forced", reason=reason, history_from=number
        )
        with self._moving():
            return self._add(entry)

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
        fields |= (
            {"number": after.number + 1, "history_from": after.history_from}
            if after
            else {"number": 1}
        )
        return self._add(Entry(version=version, action=action, reason=reason, **fields))

    def _add(self, entry: Entry) -> Entry | None:
        if not (ledger := self._ledger()).add(entry):
            return None
        self._registry.tag_model(self._name, _PLACE_TAG, str(ledger.folder))
        self._registry.tag_model(self._name, _LENGTH_TAG, str(entry.number))
        return entry

    @contextmanager
    def _moving(self) -> Iterator[None]:
        """Bring the alias up to the ledger after the block.

        The marker tells others that a difference is lag, not a person's doing. A crash leaves it.
        """
        ledger = self._ledger()
        marker = ledger.folder / "moving" / f"{int(time.time())}-{uuid.uuid4().hex}"
        marker.write("")
        yield
        followed = None
        while (head := ledger.last()) and head != followed:
            self._registry.move_alias(self._name, head.version)
            followed = head
        marker.remove()

    def _clear_abandoned(self, markers: list[Location]) -> None:
        for marker in markers:
            if time.time() - int(marker.name.partition("-")[0]) > _LONGEST_MOVE_S:
                marker.remove()

    def _is_registered(self, version: int) -> bool:
        return any(int(one.version) == version for one in self._registry.versions(self._name))

    def _past_versions(self) -> set[int]:
        return {entry.version for entry in self._ledger().entries()}

    def _alias(self) -> int | None:
        model = self._registry.model(self._name)
        return int(model.aliases[CHAMPION]) if model and CHAMPION in model.aliases else None

    def _ledger(self) -> Ledger:
        # A model that is deleted and registered again counts its versions from 1 again.
        model = self._registry.model(self._name)
        created, tags = (model.creation_timestamp, model.tags) if model else (0, {})
        folder = self._registry.workspace.storage / "ledgers" / f"{self._name}-{created}"
        ledger, place = Ledger(folder, self._name, 0), tags.get(_PLACE_TAG)
        if place not in (None, str(folder)) and not ledger.length():
            raise UserError(
                f"The ledger of '{self._name}' is at {place}, and not at {folder}. Set "
                "DFPN_STORAGE as its runs have it, or copy the ledger."
            )
        return ledger._replace(known_length=int(tags.get(_LENGTH_TAG, place is not None)))
