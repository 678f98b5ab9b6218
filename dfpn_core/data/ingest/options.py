"""What users may say about how their sources are read."""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from dfpn_core.data.formats import FormatName
from dfpn_core.data.formats.source import REGION
from dfpn_core.data.listing import File
from dfpn_core.data.records import Integers
from dfpn_core.errors import UserError


class IngestOptions(BaseModel, extra="forbid"):
    """How sources are read. Each field is the command's option of that name."""

    format: FormatName | None = None
    group: str | None = None  # A pattern; its first group, or else its match, names the flight.
    rename: dict[str, str] = {}  # Classes that get one name are merged.
    ignore: list[str] = []  # Their boxes become ignored regions.
    unlabelled: Literal["auto", "background", "skip"] = "auto"  # Images without an annotation.
    background: str | None = None  # A pattern for the addresses of those that show nothing.

    def pattern(self, option: Literal["group", "background"]) -> re.Pattern[str] | None:
        text = getattr(self, option)
        try:
            return re.compile(text) if text else None
        except re.error as error:
            raise UserError(f"--{option} {text!r} is not a regular expression: {error}.") from error

    def is_background(self, image: File) -> bool:
        """Whether the user has said so of it, should it have no annotation."""
        pattern = self.pattern("background")
        return self.unlabelled == "background" or bool(pattern and pattern.search(str(image)))


class Classes(NamedTuple):
    """The dataset's classes, which sources share by name."""

    names: list[str]
    ids: list[int]
    # For each source, its class -> the dataset's. The last entry makes REGION index itself.
    mappings: list[Integers]
    renamed: dict[str, str]

    @classmethod
    def of(
        cls, declared: Sequence[tuple[Sequence[str], Mapping[str, int]]], options: IngestOptions
    ) -> "Classes":
        """From each source's names, and the ids that it has for them."""
        found = list(dict.fromkeys(name for own, _ in declared for name in own))
        final = {name: options.rename.get(name, name) for name in found}
        for name in [*options.rename, *(set(options.ignore) - set(final.values()))]:
            if name not in found:
                raise UserError(f"There is no class '{name}'. The classes are: {', '.join(found)}.")
        final = {old: new for old, new in final.items() if not {old, new} & set(options.ignore)}
        names = list(dict.fromkeys(final.values()))

        mappings = [
            np.array([*(names.index(final[n]) if n in final else REGION for n in own), REGION])
            for own, _ in declared
        ]
        renamed = {old: new for old, new in final.items() if old != new}
        classes = cls(names, list(range(1, len(names) + 1)), mappings, renamed)
        return (
            classes._replace(ids=classes.ids_from(declared[0][1]))
            if len(declared) == 1
            else classes
        )

    def ids_from(self, own: Mapping[str, int]) -> list[int]:
        """A source's ids for its own names, as ids of these classes; if it has one for each."""
        ids = {self.renamed.get(old, old): number for old, number in reversed(list(own.items()))}
        numbers = [ids[name] for name in self.names if name in ids]
        return numbers if len(set(numbers)) == len(self.names) else self.ids

    def ids_of_split(self, own: Mapping[str, int]) -> list[int]:
        """The same for one of its files. Classes that it lacks get ids that it leaves free."""
        known = {self.renamed.get(old, old) for old in own}
        lacking = (name for name in self.names if name not in known)
        return self.ids_from({**own, **dict(zip(lacking, count(max(own.values(), default=0) + 1)))})
