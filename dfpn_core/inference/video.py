"""Reading and writing video, as RGB frames with their times."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from dfpn_core.data.images import resize
from dfpn_core.data.pixels import Pixels, UnreadableImageError

VIDEO_SUFFIXES = frozenset(
    ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ts .webm .wmv".split()  # noqa: SIM905
)
# No playlists, which can name other files and hosts.
_CONTAINERS = "asf,avi,flv,matroska,mov,mpeg,mpegts,mpegvideo,h264,hevc"
_STATED_SLACK_S = 0.25
_TICK, _LONGEST_SIDE_PX = Fraction(1, 60_000), 8190  # MPEG-4's finest clock, and its limit.


class Frame(NamedTuple):
    pixels: Pixels
    seconds: float  # From the first frame.
    number: int = 0

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]


def read_video(path: Path, every: int = 1, first: int = 0) -> Iterator[Frame]:
    """Each frame that a player shows, upright. If the file is cut short, an error follows them."""
    count, start, end_s, is_broken = 0, None, 0.0, False
    try:
        with av.open(f"file:{path}", options={"format_whitelist": _CONTAINERS}) as container:
            if not (stream := container.streams.best("video")):
                raise UnreadableImageError("not a video: it has no pictures")
            assert isinstance(stream, av.VideoStream)
            stream.codec_context.thread_type = "AUTO"
            usual_s = float(1 / (stream.guessed_rate or 30))
            for packet in container.demux(stream):
                is_broken |= packet.is_corrupt
                for frame in packet.decode():
                    is_broken |= frame.is_corrupt
                    time = frame.time if frame.time is not None else (start or 0) + end_s
                    start = time if start is None else start
                    if count % every == first:
                        pixels = frame.to_ndarray(format="rgb24")
                        pixels = np.rot90(pixels, round(frame.rotation / 90))
                        yield Frame(np.ascontiguousarray(pixels, np.uint8), time - start, count)
                    length_s = float(frame.duration * (stream.time_base or 0)) or usual_s
                    count, end_s = count + 1, max(end_s, time - start + length_s)
            stated_s = _stated_seconds(container, stream, start or 0)
            is_broken |= container.format.name == "mpegts" and not _has_whole_packets(path)
    except av.FFmpegError as error:
        where = f"damaged after {count} frames" if count else "not a readable video, or cut short"
        raise UnreadableImageError(where) from error
    if not count or is_broken or end_s < stated_s - max(_STATED_SLACK_S, 3 * usual_s):
        raise UnreadableImageError(
            f"the video is cut short or damaged: it ends after {count} frames"
        )


def _stated_seconds(container: Any, stream: Any, start_s: float) -> float:
    """The pictures' length by the file's header, which outlives a cut. Sound may go on longer."""
    if container.format.name == "avi":
        return float(stream.frames * stream.time_base)
    if clock := stream.metadata.get("DURATION"):  # Matroska's.
        return sum(float(n) * 60**i for i, n in enumerate(reversed(clock.split(":")))) - start_s
    if stream.duration:
        return float(((stream.start_time or 0) + stream.duration) * stream.time_base) - start_s
    return (container.duration or 0) / av.time_base - start_s if len(container.streams) == 1 else 0


def _has_whole_packets(path: Path) -> bool:
    """A transport stream states no length, but is made of packets of one size."""
    with path.open("rb") as stream:
        stream.seek(-1, os.SEEK_END)
        length, is_padded = stream.tell() + 1, stream.read() == b"\0"
    return is_padded or any(length % size == 0 for size in (188, 192, 204))


@contextmanager
def writing_video(path: Path) -> Iterator[Callable[[Frame], None]]:
    """An MP4 of the first frame's size, in which each frame keeps its time."""
    with av.open(f"file:{path}", "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", time_base=_TICK, options={"qmax": "4"})
        codec, last_tick = stream.codec_context, -1

        def write(frame: Frame) -> None:
            nonlocal last_tick
            if last_tick < 0:
                sides = np.array(frame.pixels.shape[1::-1])
                sides = (sides * min(1, _LONGEST_SIDE_PX / sides.max())).astype(int).clip(min=1)
                codec.width, codec.height = sides.tolist()
            pixels = resize(frame.pixels, codec.width, codec.height)
            picture = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            picture.time_base = _TICK
            picture.pts = last_tick = max(last_tick + 1, round(frame.seconds / _TICK))
            container.mux(stream.encode(picture))

        yield write
        container.mux(stream.encode())
