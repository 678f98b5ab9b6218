"""Finding the image that a label file describes, or that a list or a COCO file names.

Only the source's own listing is searched, so no path that a file states can lead outside it.
Drones reuse their file names on every flight, so a name alone is trusted last.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import takewhile
from operator import eq
from urllib.parse import unquote

from dfpn_core.data.formats.names import Folders, meaningful_parts
from dfpn_core.data.images import IMAGE_SUFFIXES
from dfpn_core.data.listing import File, Listing, composed
from dfpn_core.data.records import Split
from dfpn_core.outputs import PICTURE_MARK

_TOOLS_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio's.


class UnpairedError(Exception):
    """The message says why no one image can be meant."""


class Images:
    def __init__(self, listing: Listing) -> None:
        self.all = [
            file
            for file in listing.files
            if file.suffix in IMAGE_SUFFIXES
            and "/Segmentation" not in f"/{file.folder}"
            and not file.stem.endswith(PICTURE_MARK)
        ]
        self.folders = Folders(listing.name, {file.folder for file in listing.files})
        self._by_stem: dict[str, list[File]] = defaultdict(list)
        self._by_place: dict[tuple[object, ...], list[File]] = defaultdict(list)
        self._own_stems = {image.stem for image in self.all}
        for image in self.all:
            self._by_stem[image.stem].append(image)
            self._by_place[*meaningful_parts(image.folder)[-1:], image.stem].append(image)
        for stem, own in list(self._by_stem.items()):
            for plain in set(_plainer(stem)) - self._own_stems:
                self._by_stem[plain] += own
                for image in own:
                    self._by_place[*meaningful_parts(image.folder)[-1:], plain].append(image)
        self._folders = {meaningful_parts(image.folder) for image in self.all}
        self._folder_names = {name for folder in self._folders for name in folder[-1:]}

    def split_of(self, *files: File) -> Split | None:
        """The split that the first of these files' folders to name one names."""
        named = (self.folders.split(file.folder) for file in files)
        return next(filter(None, named), self.folders.whole_split)

    def has_stem(self, stem: str) -> bool:
        return self._known(stem) in self._by_stem

    def _known(self, stem: str) -> str:
        """An image's stem that a tool has made this one from, if no image goes by this one."""
        if stem in self._by_stem:
            return stem
        return next((plain for plain in _plainer(stem) if plain in self._own_stems), stem)

    def pair(
        self,
        labels: Collection[File],
        on_unpaired: Callable[[File, object], None],
        stated_name: Callable[[File], str] = lambda label: "",
    ) -> Iterator[tuple[File, File]]:
        """Each label file with its image. An image goes to the one file that claims it best."""
        claims: dict[File, list[File]] = defaultdict(list)
        # Where some flights' folders go by name, a folder without a twin has lost its images.
        by_name = any(
            self.folders.flight(folder)
            for folder in {label.folder for label in labels}
            if meaningful_parts(folder) in self._folders
        )
        for label in labels:
            try:
                claims[self._described_by(label, stated_name(label), by_name)].append(label)
            except UnpairedError as reason:
                on_unpaired(label, reason)
        for image, rivals in claims.items():
            if len(rivals) == 1:
                yield rivals[0], image
                continue
            distances = [
                (rival.stem != image.stem, _distance(rival.folder, image)) for rival in rivals
            ]
            for label, distance in zip(rivals, distances, strict=True):
                if distance == min(distances) and distances.count(distance) == 1:
                    yield label, image
                else:
                    on_unpaired(label, f"no image of its own: another file describes {image}")

    def named(self, path: str, near: str, split: Split | None = None) -> File:
        """The image meant by `path`, which a file of `split` in the folder `near` states."""
        folder, name, stem = _parts(path)
        stated, stem = meaningful_parts(folder), self._known(stem)
        if stated and stated[-1] in self._folder_names:
            candidates = self._by_place.get((stated[-1], stem), [])
        elif meaningful_parts(near) and meaningful_parts(near) in self._folders:
            candidates = self._within(near, stem)
        else:
            candidates = self._by_stem.get(stem, [])

        def rank(image: File) -> tuple[int, ...]:
            same_end = sum(
                takewhile(bool, map(eq, reversed(stated), reversed(meaningful_parts(image.folder))))
            )
            other_split = self.folders.split(image.folder) != split
            return -same_end, other_split, _distance(near, image), image.name != name

        return _best(candidates, rank)

    def _described_by(self, label: File, stated: str, by_name: bool) -> File:
        _, name, stated_stem = _parts(stated)
        is_bound = meaningful_parts(label.folder) in self._folders or (
            by_name and bool(self.folders.flight(label.folder))
        )
        # The file's own name comes first: a stated one goes stale when files are renamed.
        for stem in map(self._known, (label.stem, stated_stem)):
            candidates = self._within(label.folder, stem) if is_bound else self._by_stem.get(stem)
            if candidates:
                break
        names = name, label.stem  # As in a.jpg.txt.
        return _best(candidates or [], lambda i: (_distance(label.folder, i), i.name not in names))

    def _within(self, folder: str, stem: str) -> list[File]:
        place = meaningful_parts(folder)
        return [
            i
            for i in self._by_place.get((*place[-1:], stem), [])
            if meaningful_parts(i.folder) == place
        ]


def _plainer(stem: str) -> list[str]:
    """Without a doubled suffix; then also without a tool's prefix, and its escapes."""
    bare = _parts(stem)[2] if "." in stem else stem
    return [bare, plain := _TOOLS_PREFIX.sub("", bare), unquote(plain)]


def _parts(path: str) -> tuple[str, str, str]:
    """The folder, name and stem of a path that was written on any system."""
    folder, _, name = composed(path.strip()).replace("\\", "/").rpartition("/")
    stem, dot, suffix = name.rpartition(".")
    return folder, name, stem if dot + suffix.lower() in IMAGE_SUFFIXES else name


def _distance(folder: str, image: File) -> int:
    return len(set(folder.split("/")) ^ set(image.folder.split("/")))


def _best(candidates: Sequence[File], rank: Callable[[File], tuple[int, ...]]) -> File:
    if not candidates:
        raise UnpairedError("no image of this name")
    if len(candidates) == 1:
        return candidates[0]
    first, second, *_ = sorted(candidates, key=rank)
    # One picture in two types of file is no doubt. The other is left out as its twin.
    if rank(first) == rank(second) and (first.folder, first.stem) != (second.folder, second.stem):
        raise UnpairedError(f"it could mean {first} or {second}")
    return first
