"""Photos and video frames with a model's boxes on them, ready to be written as a set."""

import hashlib
import io
import math
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, starmap
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import Image

from dfpn_core.data.images import Pixels, decode, is_tiff, require_small_file
from dfpn_core.data.model_labels import DIGITS
from dfpn_core.data.pixels import MOST_PIXELS
from dfpn_core.data.records import Labels
from dfpn_core.detections import Detections
from dfpn_core.errors import UserError, is_full_disk
from dfpn_core.inference.files import Input
from dfpn_core.inference.inputs import Framed, Opened, open_map
from dfpn_core.inference.predictor import DECODED_BYTES_AHEAD, Predictor
from dfpn_core.inference.video import read_video
from dfpn_core.labelling.picking import Prospect, look_of, picked, worth_of
from dfpn_core.labelling.sets import Item
from dfpn_core.models.folder import SeenImage
from dfpn_core.threads import iterate_ahead, map_ahead

_BROWSERS_SHOW = {".jpg", ".jpeg", ".png"}
_DOUBTED_SHARE = 0.3  # Of the threshold. Down to here, a detection tells of the model's doubt.
_SAME_BOX = 0.02  # Of the image's sides.


class _Still(NamedTuple):
    name: str  # Without its suffix.
    pixels: Pixels
    framed: Framed
    original: tuple[str, bytes] | None = None  # Its file's suffix and bytes, unless it is a frame.

    def encoded(self) -> tuple[str, bytes]:
        """As the model saw it, in a type that labelling tools show."""
        if self.original and self.original[0] in _BROWSERS_SHOW and not _is_deep(self.original[1]):
            return self.original
        kind, stream = "png" if self.original else "jpeg", io.BytesIO()
        Image.fromarray(self.pixels).save(stream, kind, quality=95, subsampling=0, compress_level=1)
        return f".{kind.replace('jpeg', 'jpg')}", stream.getvalue()


@dataclass
class Prelabeller:
    predictor: Predictor
    inputs: Sequence[Input]
    min_score: float | None
    every: int
    on_progress: Callable[..., None]
    errors: dict[str, None] = field(default_factory=dict)  # Of inputs that could not be read.
    known: int = 0  # Images that were passed over, as the model's own.

    def everything(self) -> Iterator[Item]:
        stills = self._predicted(lambda images: self.predictor.stream(images, self.min_score))
        return self._items(stills)

    def best(self, count: int, seen: Sequence[SeenImage], hashes: Container[str]) -> Iterator[Item]:
        """Images with one of the `hashes`, or that are copies of the `seen`, are not picked."""
        predictor, by_stem = self.predictor, {image.stem: image.box for image in seen}
        thresholds = predictor.thresholds(self.min_score)
        prospects, labels = [], []
        lowest = _DOUBTED_SHARE * float(thresholds.min())
        for still, found in self._predicted(lambda images: predictor.stream(images, lowest)):
            shown = found[found.scores > thresholds[found.labels]]
            is_known = still.original and hashlib.sha256(still.original[1]).hexdigest() in hashes
            if is_known or _has_box(shown, by_stem.get(still.name), still.pixels):
                self.known += 1
                continue
            prospects.append(Prospect(look_of(still.pixels), worth_of(found, thresholds)))
            labels.append((still.name, shown))
        chosen = dict(labels[number] for number in picked(prospects, count))
        sources = {*chosen, *(name.rpartition("-")[0] for name in chosen)}
        stills = self._stills([one for one in self.inputs if one.name in sources])
        return self._items((still, chosen[still.name]) for still in stills if still.name in chosen)

    def _items(self, stills: Iterable[tuple[_Still, Detections]]) -> Iterator[Item]:
        def item(pair: tuple[_Still, Detections]) -> Item:
            (still, found), none = pair, np.empty(0, np.int64)
            boxes = found.boxes.round(DIGITS)
            kept = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
            flags = np.zeros((2, kept.sum()), bool)
            labels = Labels(boxes[kept], found.labels[kept], flags[0], flags[1], boxes[:0], none)
            (suffix, encoded), (height, width, _) = still.encoded(), still.pixels.shape
            return Item(still.name + suffix, encoded, width, height, labels)

        return map_ahead(item, stills, threads=2, ahead=1)

    def _predicted(
        self, predict: Callable[[Iterable[Framed]], Iterator[Detections]]
    ) -> Iterator[tuple[_Still, Detections]]:
        waiting = deque[_Still]()

        def framed() -> Iterator[Framed]:
            for still in self._stills(self.inputs):
                waiting.append(still)
                yield still.framed

        return ((waiting.popleft(), found) for found in predict(iterate_ahead(framed())))

    def _stills(self, inputs: Sequence[Input]) -> Iterator[_Still]:
        def share(stills: Sequence[_Still]) -> float:
            return sum(2 * still.pixels.nbytes for still in stills) / DECODED_BYTES_AHEAD

        def by_file(is_video: bool, some: Iterable[Input]) -> Iterable[Iterable[_Still]]:
            return (
                map(self._frames, some) if is_video else map_ahead(self._photo, some, share=share)
            )

        runs = starmap(by_file, groupby(inputs, lambda one: one.is_video))
        for done, stills in enumerate(chain.from_iterable(runs), start=1):
            yield from stills
            self.on_progress(done, len(inputs))

    def _photo(self, photo: Input) -> list[_Still]:
        """Empty if it cannot be read."""
        file = photo.location
        try:
            opened = open_map(file if file.is_remote else Path(file))
            if opened and math.prod(opened.picture.shape[:2]) > MOST_PIXELS:
                raise UserError(
                    "too large for a labelling tool. Cut it into tiles, as gdal_retile does"
                )
            require_small_file(file.stamp().size)
            encoded = file.read_bytes()
            pixels = opened.picture[:, :] if opened else decode(encoded)
            framed = Opened(pixels, opened.grid if opened else None).framed(self.predictor.framing)
        except (OSError, UserError) as error:
            self.errors[f"{photo.shown}: {error}"] = None
            return []
        return [_Still(photo.name, pixels, framed, (PurePath(file.name).suffix.lower(), encoded))]

    def _frames(self, video: Input) -> Iterator[_Still]:
        try:
            with TemporaryDirectory() as scratch:
                for frame in read_video(video.location.fetched(Path(scratch)), self.every):
                    name = f"{video.name}-{frame.number:06}"
                    yield _Still(name, frame.pixels, self.predictor.frame(frame.pixels))
        except (OSError, UserError) as error:
            if is_full_disk(error):
                raise
            self.errors[f"{video.shown}: {error}"] = None


def _is_deep(encoded: bytes) -> bool:
    """Tools would show a thermal camera's PNG black."""
    return is_tiff(encoded) or encoded[:4] + encoded[24:25] == b"\x89PNG\x10"


def _has_box(found: Detections, box: Sequence[float] | None, pixels: Pixels) -> bool:
    """Drones reuse their names, so a namesake is the same image only if an object agrees."""
    if box is None or not found:
        return False
    return bool(abs(found.boxes / (pixels.shape[1::-1] * 2) - box).max(axis=1).min() < _SAME_BOX)
