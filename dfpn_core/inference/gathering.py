"""The images and videos among the files, folders and S3 prefixes that a user names."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

from dfpn_core.data.formats import LABEL_SUFFIXES
from dfpn_core.data.images import IMAGE_SUFFIXES
from dfpn_core.data.listing import Listing, list_folder, passed_over
from dfpn_core.errors import UserError
from dfpn_core.inference.files import Input
from dfpn_core.inference.video import VIDEO_SUFFIXES
from dfpn_core.location import Location
from dfpn_core.outputs import PICTURE_MARK

Note = Callable[[str], None]
ListPrefix = Callable[[Location], Listing]

_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_LONGEST_NAME = 220  # In bytes. It leaves room for a number and a suffix.


def gathered(
    references: Sequence[str], note: Note, list_prefix: ListPrefix, outside: Location | None = None
) -> list[Input]:
    files = _files(references, note, list_prefix)
    if outside and not (
        files := {f: n for f, n in files.items() if not str(f).startswith(f"{outside}/")}
    ):
        raise UserError(f"The images are inside {outside}. Give --out another folder.")
    return _named(files)


def require_stills(inputs: Sequence[Input]) -> None:
    if video := next((one for one in inputs if one.is_video), None):
        raise UserError(
            f"{video.shown} is a video, whose frames do not say where they are. Give the photos "
            "alone for a map, and count a video's objects with `dfpn track`."
        )


def _files(references: Sequence[str], note: Note, list_prefix: ListPrefix) -> dict[Location, str]:
    """Each with the name that the user knows it by."""
    files: dict[Location, str] = {}
    for reference in references:
        location = Location.of(reference)
        if location.is_file():
            files.setdefault(location, reference)
            continue
        if not (location.is_remote or Path(str(location)).is_dir()):
            raise UserError(
                f"{reference} does not exist. Give image or video files, or folders of them."
            )
        listing = list_prefix(location) if location.is_remote else list_folder(Path(str(location)))
        for text in passed_over(listing, _SUFFIXES | LABEL_SUFFIXES):
            note(text)
        for file in listing.files:
            if file.suffix in _SUFFIXES and not file.stem.endswith(PICTURE_MARK):
                files.setdefault(location / file.member, f"{reference.rstrip('/')}/{file.member}")
    if not files:
        suffixes = ", ".join(sorted(_SUFFIXES))
        raise UserError(f"There is no image or video ({suffixes}) in {', '.join(references)}.")
    return files


def _named(files: dict[Location, str]) -> list[Input]:
    """Under names that replace neither an input nor one another."""
    uses: dict[str, int] = {}
    inputs = []
    for location, shown in files.items():
        name = stem = os.fsencode(PurePath(location.name).stem)[:_LONGEST_NAME].decode(
            errors="ignore"
        )
        while name.lower() in uses:
            uses[stem.lower()] += 1
            name = f"{stem}-{uses[stem.lower()]}"
        uses[name.lower()] = 1
        inputs.append(Input(location, shown, name))
    return inputs
