"""Zip archives, read in place. Nothing is unpacked, so no member can land anywhere."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from dfpn_core.data.listing import File, Listing, is_visible
from dfpn_core.errors import UserError

# Images hardly compress, so a real archive that is large unpacks to little more than itself.
_ANY_ARCHIVE_BYTES, _LARGEST_RATIO = 10 * 2**30, 100


class Archive:
    is_remote = False

    def __init__(self, path: Path, origin: str) -> None:
        self.origin = origin
        try:
            self._zip = zipfile.ZipFile(path, metadata_encoding="utf-8")
        except zipfile.BadZipFile as error:
            raise UserError(f"{origin} is not a zip archive, or it is cut short.") from error
        except UnicodeDecodeError as error:
            raise UserError(f"The names in {origin} are not UTF-8. Unpack it first.") from error
        unpacked = sum(member.file_size for member in self._zip.infolist())
        if unpacked > max(_ANY_ARCHIVE_BYTES, _LARGEST_RATIO * path.stat().st_size):
            raise UserError(
                f"{origin} unpacks to {unpacked / 2**30:.0f} GiB. The limit is "
                f"{_ANY_ARCHIVE_BYTES // 2**30} GiB or {_LARGEST_RATIO} times the archive's size."
            )

    def read(self, member: str) -> bytes:
        try:
            return self._zip.read(member)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise OSError(f"damaged in the archive: {error}") from error
        except (RuntimeError, NotImplementedError) as error:  # Encrypted, or a rare compression.
            raise UserError(f"Cannot read {self.origin}: {error}. Unpack it first.") from error

    def listing(self, name: str) -> Listing:
        """A folder that wraps everything is the source itself, as it was before it was zipped."""
        members = dict(self._members())
        tops = {path.partition("/")[0] for path in members}
        wrapper = f"{min(tops)}/" if len(tops) == 1 and "/" in min(members) else ""
        files = (
            File.at(
                path.removeprefix(wrapper), m.file_size, f"{m.file_size}-{m.CRC}", self, m.filename
            )
            for path, m in members.items()
        )
        return Listing.of(self.origin, wrapper.rstrip("/") or name, files)

    def _members(self) -> Iterator[tuple[str, zipfile.ZipInfo]]:
        for member in self._zip.infolist():
            path = member.filename.replace("\\", "/").removeprefix("./")
            if PureWindowsPath(path).anchor or ".." in path.split("/"):
                raise UserError(
                    f"{self.origin} has a member outside itself, {member.filename!r}. "
                    "Make the archive again from inside its folder."
                )
            if is_visible(path):
                yield path, member


def mounted(archive: Listing, zip_file: File) -> Iterator[File]:
    """An archive's files, as if it were unpacked into a folder of its name beside it."""
    folders = filter(None, [zip_file.folder, *dict.fromkeys([zip_file.stem, archive.name])])
    top = "/".join(folders)
    for file in archive.files:
        yield File.at(f"{top}/{file.path}", file.size, file.stamp, file.volume, file.member)
