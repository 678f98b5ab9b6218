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

from dfpn_core.data.images import Pixels, UnreadableImageError, decode
from dfpn_core.errors import ServiceError
from dfpn_core.inference.drawing import draw
from dfpn_core.inference.predictor import DECODED_BYTES_AHEAD, Framed, Predictor
from dfpn_core.inference.video import VIDEO_SUFFIXES, Video, writing_video
from dfpn_core.location import Location
from dfpn_core.threads import iterate_ahead, map_ahead
from dfpn_core.writers import Result

PICTURE_MARK = ".detections"


class Input(NamedTuple):
    location: Location
    shown: str  # As the user gave it.
    name: str  # Unique among the inputs.

    @property
    def is_video(self) -> bool:
        return PurePath(self.location.name).suffix.lower() in VIDEO_SUFFIXES


class _Frame(NamedTuple):
    result: Result  # So far.
    framed: Framed | None = None
    pixels: Pixels | None = None  # Kept to draw on.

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

    def __call__(self, inputs: Sequence[Input]) -> Iterator[Result]:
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
        result = Result(image.shown, image.name, None)
        try:
            return self._frame(result, decode(image.location.read_bytes()))
        except (OSError, ServiceError, UnreadableImageError) as error:
            return _Frame(result._replace(error=f"{image.shown}: {error}"))

    def _frame(self, result: Result, pixels: Pixels) -> _Frame:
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
            yield _Frame(frame.result._replace(found=found), None, frame.pixels)
        yield from waiting

    def _with_picture(self, frame: _Frame) -> _Frame:
        if self.pictures is None or frame.pixels is None or frame.result.found is None:
            return frame
        picture = self.pictures / f"{frame.result.name}{PICTURE_MARK}.jpg"
        with picture.writing() as draft:
            draw(frame.pixels, frame.result.found).save(draft, "JPEG", quality=92, subsampling=0)
        return frame._replace(result=frame.result._replace(picture=str(picture)))

    def _video(self, source: Input, scratch: Path) -> Iterator[Result]:
        problem = None

        def frames(video: Video) -> Iterator[_Frame]:
            nonlocal problem
            try:
                for number, pixels in enumerate(video.frames()):
                    result = Result(source.shown, f"{source.name}-{number:06}", None, frame=number)
                    yield self._frame(result, pixels)
            except UnreadableImageError as error:  # The frames before it are still good.
                problem = error

        try:
            video = Video(source.location.fetched(scratch))
        except (OSError, ServiceError, UnreadableImageError) as error:
            yield Result(source.shown, source.name, None, f"{source.shown}: {error}")
            return
        picture = self.pictures and self.pictures / f"{source.name}{PICTURE_MARK}.mp4"
        with ExitStack() as stack:
            write = None
            for result, _, pixels in self._detected(iterate_ahead(frames(video))):
                if picture and pixels is not None and result.found is not None:
                    write = write or stack.enter_context(
                        writing_video(stack.enter_context(picture.writing()), video.frames_a_second)
                    )
                    write(np.asarray(draw(pixels, result.found)))
                yield result._replace(picture=str(picture) if picture else None)
        if problem:
            yield Result(source.shown, source.name, None, f"{source.shown}: {problem}")
