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
from dfpn_core.data.images import decode, facts_of, require_small_file
from dfpn_core.errors import UserError, is_full_disk
from dfpn_core.geo.camera import Camera
from dfpn_core.inference.drawing import draw
from dfpn_core.inference.inputs import Framed, Opened, open_map
from dfpn_core.inference.predictor import DECODED_BYTES_AHEAD, Predictor
from dfpn_core.inference.video import VIDEO_SUFFIXES, Frame, read_video, writing_video
from dfpn_core.location import Location
from dfpn_core.outputs import PICTURE_MARK
from dfpn_core.threads import iterate_ahead, map_ahead
from dfpn_core.writers import ImageResult, ResultFormat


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
    opened: Opened | None = None  # Kept to draw on.
    seconds: float = 0  # Into its video.

    @property
    def share(self) -> float:
        arrays = self.opened and self.opened.picture, self.framed and self.framed.pixels
        return sum(array.nbytes for array in arrays if array is not None) / DECODED_BYTES_AHEAD


class PredictOptions(BaseModel):
    min_score: float | None = None  # By default the model's own.
    classes: list[str] | None = None
    tile: bool = True
    out: Location | None = None
    formats: list[ResultFormat] = ["json"]
    pictures: bool = True

    def file_predictor(self, model: Path | Predictor) -> "FilePredictor":
        keep_freed_memory()
        predictor = Predictor.open(model) if isinstance(model, Path) else model
        predictor.thresholds(self.min_score, self.classes)  # A mistake shows before any work.
        return FilePredictor(predictor, self, self.out if self.pictures else None)


@dataclass(frozen=True)
class FilePredictor:
    predictor: Predictor
    options: PredictOptions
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
        result, file = ImageResult(image.shown, image.name, None), image.location
        try:
            if opened := open_map(file if file.is_remote else Path(file)):
                return self._frame(result._replace(bands=opened.bands, where=opened.grid), opened)
            require_small_file(file.stamp().size)
            pixels = decode(encoded := file.read_bytes())
            camera = Camera.of(encoded) if "geojson" in self.options.formats else None
            result = result._replace(bands=facts_of(encoded).bands, where=camera)
            return self._frame(result, Opened(pixels))
        except Exception as error:  # Whatever is odd about one file, the others have their results.
            return _Frame(_failed(result, error))

    def _frame(self, result: ImageResult, opened: Opened) -> _Frame:
        framed = opened.framed(self.predictor.framing)
        return _Frame(result, framed, opened if self.pictures else None)

    def _detected(self, frames: Iterable[_Frame]) -> Iterator[_Frame]:
        def is_read_later(frame: _Frame) -> bool:
            return frame.framed is not None and not isinstance(frame.framed.pixels, np.ndarray)

        for may_fail, some in groupby(frames, is_read_later):
            if not may_fail:
                yield from self._streamed(some)
                continue
            for frame in some:
                try:
                    yield from self._streamed([frame])
                except UserError as error:
                    yield _Frame(_failed(frame.result, error))

    def _streamed(self, frames: Iterable[_Frame]) -> Iterator[_Frame]:
        waiting, options = deque[_Frame](), self.options

        def readable() -> Iterator[Framed]:
            for frame in frames:
                waiting.append(frame)
                if frame.framed:
                    yield frame.framed

        for found in self.predictor.stream(
            readable(), options.min_score, options.tile, options.classes
        ):
            while not (frame := waiting.popleft()).framed:
                yield frame
            yield frame._replace(result=frame.result._replace(found=found), framed=None)
        yield from waiting

    def _with_picture(self, frame: _Frame) -> _Frame:
        if self.pictures is None or frame.opened is None or frame.result.found is None:
            return frame
        picture, image = (
            self.pictures / f"{frame.result.name}{PICTURE_MARK}.jpg",
            frame.opened.picture,
        )
        pixels = image if isinstance(image, np.ndarray) else image.overview()
        try:
            with picture.writing() as draft:
                draw(pixels, frame.result.found, image.shape).save(
                    draft, "JPEG", quality=92, subsampling=0
                )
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
                    yield self._frame(result, Opened(frame.pixels))._replace(seconds=frame.seconds)
            except Exception as error:  # The frames before it are still good.
                problems.append(error)

        picture = self.pictures and self.pictures / f"{source.name}{PICTURE_MARK}.mp4"
        with ExitStack() as stack:
            write = None
            for result, _, opened, seconds in self._detected(iterate_ahead(frames())):
                if picture and opened and result.found is not None:
                    write = write or stack.enter_context(
                        writing_video(stack.enter_context(picture.writing()))
                    )
                    write(Frame(np.asarray(draw(opened.picture[:, :], result.found)), seconds))
                yield result._replace(picture=str(picture) if picture else None)
        yield from (_failed(ImageResult(source.shown, source.name, None), one) for one in problems)


def _failed(result: ImageResult, error: Exception) -> ImageResult:
    if is_full_disk(error):  # The next file would fare no better.
        raise error
    is_plain = isinstance(error, OSError | UserError)
    return result._replace(error=f"{result.file}: {error if is_plain else repr(error)}")
