"""Reading and writing video, as RGB frames."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from dfpn_core.data.images import Pixels, UnreadableImageError
from dfpn_core.errors import UserError

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".ts", ".webm"})
_STATED_SHARE = 0.9  # Some containers only estimate their length.


class Video:
    def __init__(self, path: Path) -> None:
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise UnreadableImageError("not a readable video")
        self.stated_frames = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self.frames_a_second = self._capture.get(cv2.CAP_PROP_FPS) or 30

    def frames(self) -> Iterator[Pixels]:
        count = 0
        while (read := self._capture.read())[0]:
            yield np.asarray(cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), np.uint8)
            count += 1
        self._capture.release()
        if not count or count + 2 < _STATED_SHARE * self.stated_frames:
            raise UnreadableImageError(
                f"the video ends after {count} of its {self.stated_frames} frames"
            )


@contextmanager
def writing_video(path: Path, frames_a_second: float) -> Iterator[Callable[[Pixels], None]]:
    writer = cv2.VideoWriter()

    def write(frame: Pixels) -> None:
        codec, size = cv2.VideoWriter.fourcc(*"mp4v"), (frame.shape[1], frame.shape[0])
        if not (writer.isOpened() or writer.open(str(path), codec, frames_a_second, size)):
            raise UserError(f"Cannot write a {size[0]}x{size[1]} video. Add --no-pictures.")
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

    try:
        yield write
    finally:
        writer.release()
