from fractions import Fraction

import av
import numpy as np
import pytest

from dfpn_core.data.images import UnreadableImageError
from dfpn_core.inference.video import read_video, writing_video

STEADY = [40 * number for number in range(50)]  # In milliseconds.
UNSTEADY = [*STEADY[:20], *range(1000, 7000, 500)]
CONTAINERS = {
    "a.mp4": {"format": "mp4", "options": {"movflags": "faststart"}},
    "a.mkv": {"format": "matroska"},
    "a.MTS": {"format": "mpegts", "options": {"mpegts_m2ts_mode": "1"}},
    "a.avi": {"format": "avi"},
}


def write(file, times, sound_s=0, degrees=0):
    """Noise, whose left half is brighter in each frame than in the last."""
    rng, tick = np.random.default_rng(0), Fraction(1, 25 if file.suffix == ".avi" else 1000)
    with av.open(file, "w", **CONTAINERS[file.name]) as container:
        codec = "mjpeg" if file.suffix == ".avi" else "h264"
        stream = container.add_stream(codec, 25, width=64, height=48, time_base=tick)
        stream.codec_context.pix_fmt = "yuvj420p"
        if degrees:
            stream.set_display_rotation(degrees)
        if sound_s:
            sound = container.add_stream("aac", 8000, layout="mono")
        for number, time in enumerate(times):
            pixels = rng.integers(256, size=(48, 64, 3), dtype=np.uint8)
            pixels[:, :32] = 4 * number
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = round(time / 1000 / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound_s:
            silence = np.zeros((1, 8000 * sound_s), np.float32)
            (frame := av.AudioFrame.from_ndarray(silence, "fltp", "mono")).sample_rate = 8000
            container.mux([*sound.encode(frame), *sound.encode()])
    return file


def numbers(frames):
    return [round(frame.pixels[:, :24].mean() / 4) for frame in frames]


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize("times", [STEADY, UNSTEADY], ids=["steady", "unsteady"])
def test_a_whole_video_gives_every_frame_and_a_cut_one_is_named(tmp_path, name, times, capfd):
    file = write(tmp_path / name, times, sound_s=0 if name == "a.avi" else 9)
    assert numbers(read_video(file)) == list(range(len(times)))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2 + 1])
    with pytest.raises(UnreadableImageError, match=r"cut short|damaged"):
        list(read_video(file))
    assert capfd.readouterr().err == ""


def test_a_video_that_was_trimmed_without_encoding_shows_what_is_left(tmp_path):
    """Its first ten frames are before its time 0, which an edit list hides."""
    assert numbers(read_video(write(tmp_path / "a.mp4", np.subtract(STEADY, 400)))) == [
        *range(10, 50)
    ]


def test_a_turned_video_is_upright(tmp_path):
    frame = next(read_video(write(tmp_path / "a.mp4", STEADY[:3], degrees=90)))
    assert frame.pixels.shape == (64, 48, 3)
    assert frame.pixels[40:].mean() < 5  # Turned anticlockwise, its left is at the bottom.


def test_a_copy_keeps_each_frames_time(tmp_path):
    with writing_video(tmp_path / "copy.mp4") as add:
        for frame in read_video(write(tmp_path / "a.mkv", UNSTEADY)):
            add(frame._replace(pixels=frame.pixels[:47, :63]))
    copy = list(read_video(tmp_path / "copy.mp4"))
    assert [1000 * frame.seconds for frame in copy] == pytest.approx(UNSTEADY, abs=1)
