import json

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest

import dfpn
from dfpn_core.errors import UserError
from dfpn_core.geometry import projected
from dfpn_core.inference.video import read_video
from dfpn_core.tracking.motion import CameraMotion
from tests.flights import view, write_flight

SIZE = 320, 240
PARKED = np.mgrid[60:900:70, 200:420:70].reshape(2, -1).T.astype(float)


def write_mot(file, frames, rng):
    """From each frame's centres. A tenth are missed, and every third frame has a false alarm."""
    rows = []
    for number, centres in enumerate(frames, start=1):
        centres = np.vstack([centres, rng.random((int(number % 3 == 0), 2)) * SIZE])
        centres = centres[((centres > 0) & (centres < SIZE)).all(axis=1)]
        for centre in centres[rng.random(len(centres)) >= 0.1]:
            box = (np.hstack([centre - 7, centre + 7]) + rng.normal(0, 0.7, 4)).clip(0, SIZE * 2)
            rows.append([number, -1, *box[:2], *box[2:] - box[:2], 0.8, -1, -1, -1])
    np.savetxt(file, rows, "%g", ",")
    return file


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    """Out and back with a turn, over parked cars and one that drives from x=100 to 300."""
    folder, rng = tmp_path_factory.mktemp("flight"), np.random.default_rng(0)
    ground = cv2.resize(rng.integers(256, size=(60, 100, 3), dtype=np.uint8), (1000, 600))
    times = np.linspace(0, 1, 120)
    views = [view((200 + 420 * np.sin(np.pi * t) ** 2, 300), 25 * t, SIZE) for t in times]
    objects = [np.vstack([PARKED, [100 + 8 * n, 235]]) if n < 25 else PARKED for n in range(120)]
    frames = list(map(projected, views, objects))
    is_shown = np.array([((f > 0) & (f < SIZE)).all(axis=1)[: len(PARKED)] for f in frames])
    video = write_flight(folder / "flight.mp4", ground, views, SIZE)
    return video, write_mot(folder / "det.txt", frames, rng), is_shown.sum(axis=0)


@pytest.mark.parametrize("every", [1, 3])
def test_ground_that_is_flown_over_twice_is_counted_once(flight, every, tmp_path):
    video, detections, frames_shown = flight
    # On the ground at x=165, where parked cars sweep past in the picture; and one beside the road.
    lines = [(125, 0, 125, 240), (125, 240, 125, 0), (125, 100, 125, 240)]
    tracked = dfpn.track(video=video, detections=detections, every=every, lines=lines, out=tmp_path)
    assert (frames_shown > 20).sum() < tracked.counts["object"] <= (frames_shown > 0).sum() + 1
    assert tracked.frames == 120 / every
    one = {"object": 1}
    assert [(line.to_left, line.to_right) for line in tracked.lines] == [
        (one, {}),
        ({}, one),
        ({}, {}),
    ]

    table, mot = (
        pq.read_table(tmp_path / "tracks.parquet"),
        np.loadtxt(tmp_path / "tracks.txt", delimiter=","),
    )
    assert set(mot[:, 1]) == set(range(1, tracked.counts["object"] + 1))
    assert np.array_equal(mot[:, 0], np.add(table["frame"], 1))
    assert np.allclose(table["seconds"], np.divide(table["frame"], 30), atol=1e-3)
    assert np.allclose(
        mot[:, 2:4] + mot[:, 4:6], np.array(table["box"].to_pylist())[:, 2:], atol=0.02
    )
    assert json.loads((tmp_path / "counts.json").read_text())["counts"] == tracked.counts
    assert len(list(read_video(tmp_path / "tracks.mp4"))) == tracked.frames


def test_identities_outlast_a_crossing_a_gap_and_a_jolt(tmp_path):
    frames = []
    for n in range(90):
        driving = [
            [20 + 3 * n, 100],
            [290 - 3 * n, 106],
            [160, 10 + 2 * n if not 50 < n < 65 else -99],
        ]
        frames.append(np.vstack([driving, PARKED[:16:4] - (20, 0)]) + np.array([0, 22]) * (n > 20))
    file = write_mot(tmp_path / "det.txt", frames, np.random.default_rng(0))
    assert dfpn.track(detections=file, out=tmp_path / "out").counts == {"object": 7}
    mot = np.loadtxt(tmp_path / "out/tracks.txt", delimiter=",")
    truth = [np.linalg.norm(frames[int(row[0]) - 1] - row[2:4] - 7, axis=1).argmin() for row in mot]
    pairs, counts = np.unique(np.column_stack([mot[:, 1], truth]), axis=0, return_counts=True)
    assert len(pairs[counts > 2]) == 7


def test_a_trembling_box_on_a_line_crosses_nothing_and_has_its_commonest_class(tmp_path):
    results = [
        {
            "file": "a.mp4",
            "frame": n,
            "detections": [
                {
                    "box": [90 + n % 2 * 2, 50, 108 + n % 2 * 2, 70],
                    "score": 0.5,
                    "label": "van" if n % 4 else "car",
                }
            ],
        }
        for n in range(40)
    ]
    (file := tmp_path / "detections.json").write_text(json.dumps(results))
    tracked = dfpn.track(detections=file, lines=[(100, 0, 100, 200)])
    assert (tracked.counts, tracked.lines[0].crossings) == ({"car": 0, "van": 1}, 0)
    assert dfpn.track(detections=file, min_score=0.6).counts == {"car": 0, "van": 0}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("1,-1,5,5,9,9,0.9", {"lines": [(1, 2, 1, 2)]}, "two different points"),
        ("1,-1,5,5,9,9,0.9", {"lines": [(1, 2, 3)]}, "X1,Y1,X2,Y2"),
        ("1,-1,5,5,9,9,0.9", {"every": 0}, "--every"),
        ("1,-1,5,5,9,9,87", {}, "scores must be from 0 to 1"),
        ("1,-1,5,5,9,9,0.9", {"lines": [(0.5, 0, 0.5, 1)]}, "in pixels"),
        ("frame,id\n1,2", {}, "MOT rows"),
        ("1,-1,5,5", {}, "MOT rows"),
    ],
)
def test_mistakes_are_named(tmp_path, text, options, cause):
    (file := tmp_path / "det.txt").write_text(text)
    with pytest.raises(UserError, match=cause):
        dfpn.track(detections=file, **options)


def test_another_videos_detections_are_refused(flight, tmp_path):
    (file := tmp_path / "det.txt").write_text("1,-1,5,5,9,9,0.9\n500,-1,5,5,9,9,0.9")
    with pytest.raises(UserError, match="ends before the detections"):
        dfpn.track(video=flight[0], detections=file)
    file.write_text("frame,id,x,y,w,h,score\n1,-1,900,5,9,9,-1")
    with pytest.raises(UserError, match="outside the video's 320x240"):
        dfpn.track(video=flight[0], detections=file)


def test_a_few_blips_are_no_object_and_no_input_is_replaced(flight, tmp_path):
    blip = [{"box": [5, 5, 19, 19], "score": 0.9, "label": "car"}]
    results = [{"file": "a", "frame": n, "detections": [] if n % 10 else blip} for n in range(30)]
    (file := tmp_path / "detections.json").write_text(json.dumps(results))
    tracked = dfpn.track(detections=file, out=tmp_path)
    assert (tracked.frames, tracked.counts) == (30, {"car": 0})
    with pytest.raises(UserError, match="is an input"):
        dfpn.track(detections=tmp_path / "tracks.txt", out=tmp_path)


def test_the_camera_coasts_through_a_few_blank_frames_and_no_more():
    noise = np.random.default_rng(0).integers(256, size=(24, 40), dtype=np.uint8)
    ground, camera = cv2.resize(noise, (400, 240)), CameraMotion()
    frames = [ground[:, 3 * n : 3 * n + 320] * np.uint8(n < 3) for n in range(7)]
    first, *moves, last = (camera(frame, 320, np.empty((0, 4))) for frame in frames)
    assert first is last is None
    assert np.allclose([move[:2, 2] for move in moves], [-3, 0], atol=0.1)
