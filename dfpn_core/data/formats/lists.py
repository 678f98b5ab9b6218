"""Splits that are given as lists of images, as Pascal VOC, Darknet and Ultralytics give them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

from dfpn_core.data.formats.names import is_split_word, split_of_file
from dfpn_core.data.formats.pairing import Images, UnpairedError
from dfpn_core.data.formats.source import Read, Source, text_of
from dfpn_core.data.listing import File
from dfpn_core.data.records import SPLITS, Split
from dfpn_core.errors import UserError


def without_alternatives(files: Iterable[File], source: Source) -> Iterator[tuple[File, Split]]:
    """The lists among `files`, and their splits. test1.txt is an alternative to test.txt."""
    rivals = defaultdict(list)
    for file in files:
        if split := split_of_file(file.stem):
            rivals[file.folder, split, "trainval" in file.stem.lower()].append(file)
    for (_, split, _), own in rivals.items():
        plain = [file for file in own if is_split_word(file.stem)]
        if plain and (others := [file.name for file in own if file not in plain]):
            source.notes.append(f"{plain[0].path} gives {split}, and not {', '.join(others)}.")
        elif not plain and len({re.sub("[0-9]", "", file.stem) for file in own}) < len(own):
            raise UserError(
                f"{own[0]} and {own[1].name} look like two ways to choose {split}. Name the one "
                f"that you mean {split}.txt, or join them under that name."
            )
        yield from ((file, split) for file in plain or own)


class SplitLists:
    def __init__(self, images: Images) -> None:
        self._images = images
        self._listed: dict[File, set[Split]] = defaultdict(set)
        self._trainval: set[File] = set()  # It repeats two lists, and places only what they do not.
        self._scopes: set[str] = set()
        self.notes: list[str] = []

    def read(self, file: File, split: Split, read: Read, scope: str, is_stated: bool) -> None:
        """`scope` is the folder of its set. Unless it `is_stated` to be a list, it may be none."""
        is_list = is_stated or is_split_word(file.stem)  # Or it may be anyone's notes.
        text = text_of(file, read) if is_list else read(file).decode("utf-8-sig", "replace")
        images, lines = [], list(filter(str.strip, text.splitlines()))
        for line in lines:
            with suppress(UnpairedError):  # Lists outlive deleted images.
                images.append(self._images.named(line, scope, split))
        if is_stated and not images and (lines or split != "test"):
            found = (
                f"none of its images is here, such as {lines[0][:80]!r}" if lines else "is empty"
            )
            raise UserError(
                f"{file} gives the {split} split, but {found}. Add the images, or do without the "
                "list: remove it, and any line that names it."
            )
        if images and len(images) < len(lines):
            self.notes.append(f"{len(lines) - len(images)} images that {file} lists are not here.")
        if file.stem.lower() == "trainval":
            self._trainval.update(images)
            self._scopes.add(scope)
        else:
            self.add(images, split, scope)

    def add(self, images: Iterable[File], split: Split, scope: str) -> None:
        for image in images:
            self._listed[image].add(split)
            self._scopes.add(scope)

    def apply(self, source: Source) -> None:
        """Give each annotation its listed splits, and leave out what its set's lists omit."""
        source.notes += self.notes
        given = set().union(*self._listed.values())
        # Ultralytics demands a val, so people name one folder twice.
        for earlier, later in combinations(SPLITS, 2):
            repeated = [splits for splits in self._listed.values() if earlier in splits]
            if repeated and all(later in splits for splits in repeated):
                source.notes.append(
                    f"The given {later} split repeats {earlier}, which keeps those images."
                )
                for splits in repeated:
                    splits.remove(later)
        prefixes = tuple(f"{scope}/".lstrip("/") for scope in self._scopes)
        annotations, source.annotations = source.annotations, []
        for annotation in annotations:
            image = annotation.image
            if image in self._listed or image in self._trainval:
                own = max((p for p in prefixes if image.path.startswith(p)), key=len, default="")
                annotation.scope = self._images.folders.flight(own) or annotation.scope
            if listed := self._listed.get(image):
                source.annotations += [replace(annotation, split=split) for split in sorted(listed)]
            elif image in self._trainval:
                source.annotations.append(replace(annotation, split="train"))
            elif image.path.startswith(prefixes) and annotation.split in (None, *given):
                source.skip(image, "in none of the lists that give the splits")
            else:
                source.annotations.append(annotation)
