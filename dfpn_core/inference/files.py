"""Predicting on many image and video files, in memory that does not grow with their number."""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from dfpn_core.allocator import keep_freed_memory
from dfpn_core.data.images import Pixels, decode, facts_of, require_small_file
from dfpn_core.errors import UserError, is_full_disk
from dfpn_core.inference.drawing import draw
from dfpn_core.inference.predictor import DECODED_BYTES_AHEAD, Framed, Predictor
from dfpn_core.inference.video import VIDEO_SUFFIXES, Frame, read_video, writing_video
from dfpn_core.location import Location
from dfpn_core.outputs import PICTURE_MARK
from dfpn_core.threads import iterate_ahead, map_ahead
from dfpn_core.writers import ImageResult, ResultFormat

_LONGEST_JPEG_PX = 65_500


class Input(NamedTuple):
    location: Location
    shown: str  # As the user gave it.
    name: str  # Unique among the inputs.

    @property
    def is_video(self) -> bool:
        return PurePath(self.location.name).suffix.lower() in VIDEO_SUFFIXES


class _Frame(NamedTuple):
    result: ImageResult  # So far.
    framed: Framed | None = None
    pixels: Pixels | None = None  # Kept to draw on.
    seconds: float = 0  # Into its video.

    @property
    def share(self) -> float:
        arrays = self.pixels, self.framed.pixels if self.framed else None
        return sum(array.nbytes for array in arrays if array is not None) / DECODED_BYTES_AHEAD


@dataclass(frozen=True)
class FilePredictor:
    predictor: Predictor
    min_score: float | None
    tile: bool
    pictures: Location | None  # Where annotated copies go.

    def __call__(self, inputs: Sequence[Input]) -> Iterator[ImageResult]:
        """Results in order. What cannot be read gets an `error`, and the rest go on."""
        for is_video, some in groupby(inputs, lambda one: one.is_video):
            if is_video:
                for video in some:
                    with tempfile.TemporaryDirectory() as scratch:
                        yield from self._video(video, Path(scratch))
            else:
                frames = self._detected(
                    map_ahead(self._read, some, share=lambda frame: frame.share)
                )
                if self.pictures:
                    frames = map_ahead(self._with_picture, frames, share=lambda frame: frame.share)
                yield from (frame.result for frame in frames)

    def _read(self, image: Input) -> _Frame:
        result = ImageResult(image.shown, image.name, None)
        try:
            require_small_file(image.location.stamp().size)
            pixels = decode(encoded := image.location.read_bytes())
            return self._frame(result._replace(bands=facts_of(encoded).bands), pixels)
        except Exception as error:  # Whatever is odd about one file, the others have their results.
            return _Frame(_failed(result, error))

    def _frame(self, result: ImageResult, pixels: Pixels) -> _Frame:
        return _Frame(result, self.predictor.frame(pixels), pixels if self.pictures else None)

    def _detected(self, frames: Iterable[_Frame]) -> Iterator[_Frame]:
        waiting: deque[_Frame] = deque()

        def readable() -> Iterator[Framed]:
            for frame in frames:
                waiting.append(frame)
                if frame.framed:
                    yield frame.framed

        for found in self.predictor.stream(readable(), self.min_score, self.tile):
            while not (frame := waiting.popleft()).framed:
                yield frame
            yield frame._replace(result=frame.result._replace(found=found), framed=None)
        yield from waiting

    def _with_picture(self, frame: _Frame) -> _Frame:
        if self.pictures is None or frame.pixels is None or frame.result.found is None:
            return frame
        picture = self.pictures / f"{frame.result.name}{PICTURE_MARK}.jpg"
        drawn = draw(frame.pixels, frame.result.found, _LONGEST_JPEG_PX)
        try:
            with picture.writing() as draft:
                drawn.save(draft, "JPEG", quality=92, subsampling=0)
        except OSError as error:
            return frame._replace(result=_failed(frame.result, error))
        return frame._replace(result=frame.result._replace(picture=str(picture)))

    def _video(self, source: Input, scratch: Path) -> Iterator[ImageResult]:
        problems = []

        def frames() -> Iterator[_Frame]:
            try:
                for number, frame in enumerate(read_video(source.location.fetched(scratch))):
                    result = ImageResult(
                        source.shown, f"{source.name}-{number:06}", None, frame=number
                    )
                    yield self._frame(result, frame.pixels)._replace(seconds=frame.seconds)
            except Exception as error:  # The frames before it are still good.
                problems.append(error)

        picture = self.pictures and self.pictures / f"{source.name}{PICTURE_MARK}.mp4"
        with ExitStack() as stack:
            write = None
            for result, _, pixels, seconds in self._detected(iterate_ahead(frames())):
                if picture and pixels is not None and result.found is not None:
                    write = write or stack.enter_context(
                        writing_video(stack.enter_context(picture.writing()))
                    )
                    write(Frame(np.asarray(draw(pixels, result.found)), seconds))
                yield result._replace(picture=str(picture) if picture else None)
        yield from (_failed(ImageResult(source.shown, source.name, None), one) for one in problems)


class PredictOptions(BaseModel):
    min_score: float | None = None  # By default the model's own.
    tile: bool = True
    out: Location | None = None
    formats: list[ResultFormat] = ["json"]
    pictures: bool = True

    def file_predictor(self, model: Path) -> FilePredictor:
        keep_freed_memory()
        pictures = self.out if self.pictures else None
        return FilePredictor(Predictor.open(model), self.min_score, self.tile, pictures)


def _failed(result: ImageResult, error: Exception) -> ImageResult:
    if is_full_disk(error):  # The next file would fare no better.
        raise error
    is_plain = isinstance(error, OSError | UserError)
    return result._replace(error=f"{result.file}: {error if is_plain else repr(error)}")
