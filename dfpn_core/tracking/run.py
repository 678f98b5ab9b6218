"""From a video and a model, or from saved detections, to counts and files."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from pydantic import BaseModel

from dfpn_core.allocator import keep_freed_memory
from dfpn_core.data.images import UnreadableImageError
from dfpn_core.data.records import Floats
from dfpn_core.detections import Detections
from dfpn_core.errors import UserError
from dfpn_core.inference.inputs import Framed
from dfpn_core.inference.predictor import Predictor
from dfpn_core.inference.video import VIDEO_SUFFIXES, Frame, read_video
from dfpn_core.location import Location
from dfpn_core.outputs import OutputFolder
from dfpn_core.threads import iterate_ahead
from dfpn_core.tracking import writers
from dfpn_core.tracking.detection_files import Saved
from dfpn_core.tracking.lines import Crossings, Line
from dfpn_core.tracking.motion import thumbnail
from dfpn_core.tracking.tracks import Sighted, Tracks

_MOT, _PARQUET, _DRAWN, _COUNTS = "tracks.txt", "tracks.parquet", "tracks.mp4", "counts.json"
_WEAK_SHARE = 0.5  # Of the threshold. A detection down to here may continue a track.


class Tracked(BaseModel):
    """A video's counts."""

    counts: dict[str, int]  # Of distinct objects, by class.
    lines: list[Crossings]
    frames: int  # That were looked at.
    out: Location | None = None


@dataclass
class Tracking:
    source: Predictor | Saved
    video: Location | None
    every: int = 1
    min_score: float | None = None
    fps: float = 30  # Without a video.
    on_frame: Callable[[int], None] = lambda number: None
    _problems: list[Exception] = field(default_factory=list)

    def __call__(
        self, lines: Sequence[Sequence[float]], out: Location | None, pictures: bool
    ) -> Tracked:
        """If the video is cut short, its results are written and then that is an error."""
        self._require_sense()
        counters, patterns = list(map(Line, lines)), [_MOT, _PARQUET, _COUNTS, _DRAWN]
        inputs = set(filter(None, [self.video, getattr(self.source, "file", None)]))
        results = out and OutputFolder(out, "track", patterns, inputs)
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            file = self.video.fetched(scratch) if self.video else None
            spool = stack.enter_context((scratch / "spool").open("w+b"))
            least = self.source.thresholds(self.min_score)
            tracks = Tracks(self._sighted(file, least * _WEAK_SHARE), least, spool)
            if self._problems and not tracks.frames:
                raise UserError(f"{self.video}: {self._problems[0]}.")
            sinks: list[writers.Write] = [line.see for line in counters]
            if results:
                folder = stack.enter_context(results.writing())
                files = [writers.mot(folder / _MOT), writers.parquet(folder / _PARQUET)]
                if file and pictures:
                    files.append(
                        writers.drawn(folder / _DRAWN, iterate_ahead(self._frames(file)), counters)
                    )
                sinks += map(stack.enter_context, files)
            for frame in tracks if sinks else ():
                for sink in sinks:
                    sink(frame)
            crossings = [line.crossings() for line in counters]
            tracked = Tracked(counts=tracks.counts, lines=crossings, frames=tracks.frames, out=out)
            if results:
                (folder / _COUNTS).write(tracked.model_dump_json(indent=2, exclude={"out"}))
        if self._problems:
            kept = f" What it has is tracked in {out}." if out else ""
            raise UserError(f"{self.video}: {self._problems[0]}.{kept}")
        return tracked

    def _require_sense(self) -> None:
        if not (isinstance(self.every, int) and self.every >= 1 and self.fps > 0):
            raise UserError("--every must be a whole number from 1 up, and --fps above 0.")
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise UserError(f"min_score must be from 0 to 1, not {self.min_score}.")
        if self.video and not self.video.is_file():
            raise UserError(f"{self.video} is not a file. Give one video.")
        if self.video and PurePath(self.video.name).suffix.lower() not in VIDEO_SUFFIXES:
            raise UserError(f"{self.video} is not a video ({', '.join(sorted(VIDEO_SUFFIXES))}).")

    def _frames(self, file: Path) -> Iterator[Frame]:
        step = self.source.numbers.step if isinstance(self.source, Saved) else 1
        first = self.source.numbers.start if isinstance(self.source, Saved) else 0
        try:
            yield from read_video(file, self.every * step, first)
        except UnreadableImageError as error:  # The frames before it are still good.
            self._problems.append(error)

    def _sighted(self, file: Path | None, lowest: Floats) -> Iterator[Sighted]:
        source = self.source
        if isinstance(source, Predictor):
            assert file
            frames = self._predicted(source, file, lowest.min())
        elif file:
            frames = iterate_ahead(
                Sighted(
                    f.number, f.seconds, source.of(f.number, f.size), thumbnail(f.pixels), f.size
                )
                for f in self._frames(file)
            )
        else:
            frames = (Sighted(n, n / self.fps, source.of(n)) for n in source.numbers[:: self.every])
        number = -1
        for frame in frames:
            self.on_frame(number := frame.number)
            yield frame._replace(
                found=frame.found[frame.found.scores >= lowest[frame.found.labels]]
            )
        if isinstance(source, Saved) and number < max(source.numbers[:: self.every], default=-1):
            self._problems.append(
                UserError("it ends before the detections do, so they are another's")
            )

    def _predicted(self, predictor: Predictor, file: Path, lowest: float) -> Iterator[Sighted]:
        keep_freed_memory()
        waiting: deque[Sighted] = deque()

        def framed() -> Iterator[Framed]:
            nothing = Detections.none(predictor.classes)
            for f in self._frames(file):
                waiting.append(Sighted(f.number, f.seconds, nothing, thumbnail(f.pixels), f.size))
                yield predictor.frame(f.pixels)

        for found in predictor.stream(iterate_ahead(framed()), lowest):
            yield waiting.popleft()._replace(found=found)
