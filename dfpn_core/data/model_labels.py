"""Recognising labels that a model made and nobody has changed. They must not judge a model."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from dfpn_core.data.listing import Listing
from dfpn_core.data.records import Floats
from dfpn_core.errors import DamagedError
from dfpn_core.hashing import content_name
from dfpn_core.location import Location
from dfpn_core.storage import read_json

MARK_FILE = "model-labelled.json"
DIGITS = 1  # Boxes are written with these, so a tool that saves them again keeps their mark.
_REMEDY = "Restore it, or remove it if people have checked those labels."


class Marks(BaseModel):
    format: Literal[1] = 1
    about: str
    marks: list[str] = []
    empty: list[str] = []  # Of images without a box. A person's background has the same mark.

    def add(self, sha256: str, boxes: Floats, names: Sequence[str]) -> None:
        """Also as tools save them that keep only whole pixels."""
        forms = boxes, np.floor(boxes), np.floor(boxes + 0.5), boxes.round()
        own = dict.fromkeys(mark_of(sha256, form, names) for form in forms)
        (self.marks if len(boxes) else self.empty).extend(own)

    def save(self, folder: Location, store: Location) -> None:
        """With the set; and in storage, since a labelling tool does not give this file back."""
        (folder / MARK_FILE).write(self.model_dump_json(indent=2))
        kept = _kept_in(store) / f"{content_name(self.marks)}.json"
        kept.write(self.model_dump_json(exclude={"empty"}))


def mark_of(sha256: str, boxes: Floats, names: Iterable[str]) -> str:
    corners = np.nan_to_num(boxes * 10**DIGITS).round().clip(-1e9, 1e9).astype(int).tolist()
    return content_name([sha256, sorted(zip(corners, names, strict=True))])


def known_marks(store: Location, listings: Iterable[Listing]) -> set[str]:
    marks = {m for file in _kept_in(store).files() for m in read_json(file, Marks, _REMEDY).marks}
    for file in (f for listing in listings for f in listing.files if f.name == MARK_FILE):
        try:
            own = Marks.model_validate_json(file.read())
        except ValidationError as error:
            raise DamagedError(file, _REMEDY) from error
        marks.update(own.marks, own.empty)
    return marks


def _kept_in(store: Location) -> Location:
    return store / "model-labelled"
