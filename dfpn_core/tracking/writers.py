"""Tracks written frame by frame: as MOT's text, as Parquet, and drawn on their video."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dfpn_core.geometry import sides_of
from dfpn_core.inference.drawing import draw_tracks
from dfpn_core.inference.video import Frame, writing_video
from dfpn_core.location import Location
from dfpn_core.tracking.lines import Line
from dfpn_core.tracking.tracks import TrackedFrame

Write = Callable[[TrackedFrame], None]

_SCHEMA = pa.schema(
    {
        "frame": pa.int64(),
        "seconds": pa.float64(),
        "id": pa.int64(),
        "label": pa.string(),
        "score": pa.float64(),
        "box": pa.list_(pa.float64(), 4),
    }
)
_FRAMES_AT_ONCE = 1024


@contextmanager
def mot(file: Location) -> Iterator[Write]:
    with file.writing() as draft, draft.open("w") as stream:

        def write(frame: TrackedFrame) -> None:
            found = frame.found
            rows = np.column_stack(
                [frame.ids, found.boxes[:, :2], sides_of(found.boxes), found.scores]
            )
            line = f"{frame.number + 1},%d,%.2f,%.2f,%.2f,%.2f,%.4f,-1,-1,-1\n"
            stream.writelines(line % tuple(row) for row in rows.tolist())

        yield write


@contextmanager
def parquet(file: Location) -> Iterator[Write]:
    waiting: list[TrackedFrame] = []
    with file.writing() as draft, pq.ParquetWriter(draft, _SCHEMA) as writer:

        def flush() -> None:
            counts = [len(frame.ids) for frame in waiting]
            boxes = np.concatenate([frame.found.boxes for frame in waiting]).round(2)
            columns = [
                np.repeat([frame.number for frame in waiting], counts),
                np.repeat([frame.seconds for frame in waiting], counts),
                np.concatenate([frame.ids for frame in waiting]),
                [name for frame in waiting for name in frame.found.names],
                np.concatenate([frame.found.scores for frame in waiting]).round(5),
                pa.FixedSizeListArray.from_arrays(boxes.ravel(), 4),
            ]
            writer.write_table(pa.table(columns, schema=_SCHEMA))
            waiting.clear()

        def write(frame: TrackedFrame) -> None:
            waiting.append(frame)
            if len(waiting) == _FRAMES_AT_ONCE:
                flush()

        yield write
        if waiting:
            flush()


@contextmanager
def drawn(file: Location, video: Iterator[Frame], lines: Sequence[Line]) -> Iterator[Write]:
    """`video` has the frames that were tracked."""
    with file.writing() as draft, writing_video(draft) as add:

        def write(frame: TrackedFrame) -> None:
            ends = [line.ends for line in lines]
            picture = draw_tracks(next(video).pixels, frame.found, frame.ids, ends)
            add(Frame(picture, frame.seconds))

        yield write
