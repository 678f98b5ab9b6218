"""Where users ask for results. What dfpn did not write there, it never replaces or removes."""

import mmap
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import translate
from pathlib import Path

from pydantic import BaseModel

from dfpn_core.checksums import checksum
from dfpn_core.errors import DamagedError, UserError
from dfpn_core.files import DRAFT
from dfpn_core.location import Location, Stamp
from dfpn_core.storage import read_json

PICTURE_MARK = ".detections"  # Ends the stem of a picture that has boxes drawn on it.
SHEET_MARK = "Drawn by dfpn stats"  # In a sheet's comment.


class _Written(BaseModel):
    patterns: list[str]
    files: dict[str, str] | None  # Each one's fingerprint. None if the command was killed.


class OutputFolder:
    """A command's results take the place of its earlier ones there, which a hidden file lists."""

    def __init__(
        self,
        folder: Location,
        command: str,
        patterns: Sequence[str],
        inputs: Container[Location] = (),
    ) -> None:
        """`patterns` match all that it may write. A file in their way is refused at once."""
        self.folder, self._patterns, self._inputs = folder, list(patterns), inputs
        self._list = folder / f".dfpn-{command}.json"
        if folder.is_file():
            raise UserError(f"{folder} is a file. Give --out a folder.")
        self._earlier_results()

    @contextmanager
    def writing(self) -> Iterator[Location]:
        for file in self._earlier_results():
            file.remove()
        self._list.write(_Written(patterns=self._patterns, files=None).model_dump_json())
        try:
            yield self.folder
        finally:
            found = _matching(self.folder, self._patterns).items()
            files = {name: _fingerprint(self.folder / name, stamp) for name, stamp in found}
            self._list.write(_Written(patterns=self._patterns, files=files).model_dump_json())

    def _earlier_results(self) -> list[Location]:
        ours = [file for file in _listed_in(self._list) if file not in self._inputs]
        in_the_way = {self.folder / name for name in _matching(self.folder, self._patterns)}
        if others := in_the_way.difference(ours):
            raise _not_ours(min(others, key=str), "--out")
        return ours


def results_in(folder: Location) -> list[Location]:
    """What any command has written there and nobody has changed, but for labelled sets."""
    records = folder.files(r"\.dfpn-(?!label|unpack)\w+\.json")
    return [file for one in records for file in _listed_in(one)]


def _listed_in(record: Location) -> list[Location]:
    try:
        folder, written = record.parent, read_json(record, _Written, remedy="")
    except DamagedError:
        return []
    if written.files is None:  # Only each image's own results appear before the end.
        each = _matching(folder, [pattern for pattern in written.patterns if "*" in pattern])
        return [folder / name for name in each] + folder.files(f"{re.escape(DRAFT)}.*")
    return [
        folder / name
        for name, stamp in _matching(folder, written.patterns).items()
        if written.files.get(name) == _fingerprint(folder / name, stamp)
    ]


def _matching(folder: Location, patterns: Sequence[str]) -> dict[str, Stamp]:
    found: dict[str, Stamp] = {}
    for within, _, name in (pattern.rpartition("/") for pattern in patterns):
        if ".." not in within:
            stamps = (folder / within).stamps(f"(?!\\.)(?i:{translate(name)})")
            found |= {f"{within}/{n}".lstrip("/"): stamp for n, stamp in stamps.items()}
    return found


def _fingerprint(file: Location, stamp: Stamp) -> str:
    """Here it survives a copy of the folder."""
    return str(stamp) if file.is_remote else checksum(Path(str(file)))


def require_replaceable(file: Location, mark: str, option: str) -> None:
    """A single result says in its own bytes that it is ours."""
    if not (file.is_file() and file.stamp().size):
        return
    if file.is_remote:
        is_ours = mark.encode() in file.read_bytes()
    else:
        with Path(str(file)).open("rb") as stream:
            is_ours = (
                mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ).find(mark.encode()) >= 0
            )
    if not is_ours:
        raise _not_ours(file, option)


def _not_ours(file: Location, option: str) -> UserError:
    return UserError(
        f"{file} is in the way: it is an input, or this command did not write it so. Give {option} "
        "another place, or remove the file."
    )
