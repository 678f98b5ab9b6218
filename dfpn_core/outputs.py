"""Where users ask for results. What dfpn did not write there, it never replaces or removes."""

import mmap
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import translate
from pathlib import Path

from pydantic import BaseModel

from dfpn_core.errors import DamagedError, UserError
from dfpn_core.location import Location, Stamp
from dfpn_core.storage import read_json

PICTURE_MARK = ".detections"  # Ends the stem of a picture that has boxes drawn on it.
SHEET_MARK = "Drawn by dfpn stats"  # In a sheet's comment.


class _Written(BaseModel):
    patterns: list[str]
    files: dict[str, Stamp] | None  # None if the command was killed: all that match are its own.


class OutputFolder:
    """A command's results take the place of its earlier ones there, which a hidden file lists."""

    def __init__(self, folder: Location, command: str, patterns: Sequence[str]) -> None:
        """`patterns` match all that it may write. A file in their way is refused at once."""
        self.folder, self._patterns = folder, list(patterns)
        self._list = list_of_results(folder, command)
        if folder.is_file():
            raise UserError(f"{folder} is a file. Give --out a folder.")
        self._earlier_results()

    @contextmanager
    def writing(self) -> Iterator[Location]:
        for name in self._earlier_results():
            (self.folder / name).remove()
        self._list.write(_Written(patterns=self._patterns, files=None).model_dump_json())
        try:
            yield self.folder
        finally:
            written = _Written(patterns=self._patterns, files=self._matching(self._patterns))
            self._list.write(written.model_dump_json())

    def _earlier_results(self) -> list[str]:
        ours = []
        with suppress(DamagedError):
            written = read_json(self._list, _Written, remedy="")
            ours = [
                name
                for name, stamp in self._matching(written.patterns).items()
                if written.files is None or written.files.get(name) == stamp
            ]
        if others := self._matching(self._patterns).keys() - ours:
            raise _not_ours(self.folder / min(others), "--out")
        return ours

    def _matching(self, patterns: Sequence[str]) -> dict[str, Stamp]:
        found: dict[str, Stamp] = {}
        for within, _, name in (pattern.rpartition("/") for pattern in patterns):
            if ".." not in within:
                folder = self.folder / within if within else self.folder
                stamps = folder.stamps(f"(?!\\.)(?i:{translate(name)})")
                found |= {f"{within}/{n}".lstrip("/"): stamp for n, stamp in stamps.items()}
        return found


def list_of_results(folder: Location, command: str) -> Location:
    return folder / f".dfpn-{command}.json"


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


def local_path(text: str, option: str) -> Path:
    """For a result that can only be written on this machine."""
    if re.match(r"\w+://", text):
        raise UserError(f"{option} must be a path on this machine, not an address.")
    return Path(text).expanduser()


def _not_ours(file: Location, option: str) -> UserError:
    return UserError(
        f"{file} is in the way, and this command did not write it as it is now. Give {option} "
        "another place, or remove the file."
    )
