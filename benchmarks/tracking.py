"""Counts and identities on UAVDT's real tracks, beside ByteTrack; and what tracking costs."""

import io
import statistics
import zipfile
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import dfpn
from benchmarks.measure import seconds, table
from dfpn_core.geometry import ious_of
from dfpn_core.inference.files import Input, PredictOptions
from dfpn_core.location import Location
from tests.flights import view, write_flight

FRAME_PX, ALARMS_A_FRAME = (1024, 540), 0.4


def spoiled(truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """MOT rows: a tenth dropped, each edge 2 px off, and false alarms of one to five frames."""
    kept = truth[rng.random(len(truth)) > 0.1]
    rows = [np.column_stack([kept[:, [0, 2, 3, 4, 5]], rng.uniform(0.5, 1, len(kept))])]
    last = int(truth[:, 0].max())
    for _ in range(round(ALARMS_A_FRAME * last)):
        frames = rng.integers(1, last + 1) + np.arange(min(rng.geometric(0.6), 5))
        box = *rng.random(2) * FRAME_PX, *rng.choice(truth)[4:6]
        rows.append(
            np.reshape([(f, *box, rng.uniform(0.3, 0.9)) for f in frames if f <= last], (-1, 6))
        )
    rows = np.concatenate(rows)
    noise = rng.normal(0, 2, (len(rows), 4))
    rows[:, 1:3] += noise[:, :2]
    rows[:, 3:5] = (rows[:, 3:5] + noise[:, 2:] - noise[:, :2]).clip(min=2)
    return np.insert(rows[rows[:, 0].argsort(kind="stable")], 1, -1, axis=1)


def ours(rows: np.ndarray, scratch: Path) -> np.ndarray:
    np.savetxt(scratch / "det.txt", rows, "%.6g", ",")
    dfpn.track(detections=scratch / "det.txt", out=scratch / "out", progress=False)
    return np.loadtxt(scratch / "out/tracks.txt", delimiter=",", ndmin=2)


def bytetrack(rows: np.ndarray, scratch: Path) -> np.ndarray:
    import supervision
    from trackers import ByteTrackTracker

    tracker, tracks = ByteTrackTracker(), []
    for number, own in enumerate(_by_frame(rows, int(rows[:, 0].max())), start=1):
        found = tracker.update(supervision.Detections(_corners(own), confidence=own[:, 6]))
        for (x1, y1, x2, y2), id_ in zip(found.xyxy, found.tracker_id, strict=True):
            tracks += [(number, id_, x1, y1, x2 - x1, y2 - y1)] * bool(id_ >= 0)
    return np.array(tracks)


def without_brief(tracks: np.ndarray, frames: int = 8) -> np.ndarray:
    ids, counts = np.unique(tracks[:, 1], return_counts=True)
    return tracks[np.isin(tracks[:, 1], ids[counts >= frames])]


def scored(truth: np.ndarray, tracks: np.ndarray) -> tuple[float, float]:
    """The count's error, and TrackEval's IDF1, in percent."""
    from trackeval.metrics import Identity

    data, frames = {}, []
    for name, rows in ("gt", truth.copy()), ("tracker", tracks.copy()):
        ids, rows[:, 1] = np.unique(rows[:, 1], return_inverse=True)
        frames.append(_by_frame(rows, int(truth[:, 0].max())))
        data[f"{name}_ids"] = [own[:, 1].astype(int) for own in frames[-1]]
        data |= {f"num_{name}_ids": len(ids), f"num_{name}_dets": len(rows)}
    data["similarity_scores"] = [
        ious_of(*map(_corners, pair)) for pair in zip(*frames, strict=True)
    ]
    idf1 = Identity({"PRINT_CONFIG": False}).eval_sequence(data)["IDF1"]
    return 100 * abs(data["num_tracker_ids"] / data["num_gt_ids"] - 1), 100 * idf1


def _by_frame(rows: np.ndarray, last: int) -> list[np.ndarray]:
    rows = rows[rows[:, 0].argsort(kind="stable")]
    return np.split(rows, np.searchsorted(rows[:, 0], np.arange(2, last + 1)))


def _corners(rows: np.ndarray) -> np.ndarray:
    return np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])


def sequences(labels: Path, split: str):
    with zipfile.ZipFile(labels) as archive:
        for name in archive.read(f"{split}_sequences.txt").decode().split():
            rows = archive.read(f"UAV-benchmark-MOTD_v1.0/GT/{name}_gt_whole.txt")
            yield np.loadtxt(io.BytesIO(rows), delimiter=",")


def uavdt(arguments: Namespace, scratch: Path) -> None:
    """The 20 test sequences' boxes, spoiled, without their frames. `DATA` is the labels' zip."""
    rng, results = np.random.default_rng(0), []
    for truth in sequences(arguments.data, "test"):
        own, theirs = (
            track(rows, scratch) for rows in [spoiled(truth, rng)] for track in (ours, bytetrack)
        )
        results.append([scored(truth, one) for one in (own, theirs, without_brief(theirs))])
    names = "dfpn track", "ByteTrack", "ByteTrack, less its tracks of under 8 frames"
    table(
        ["Tracker", "Median count error", "Worst", "Mean IDF1"],
        (
            (name, statistics.median(errors), max(errors), statistics.fmean(idf1))
            for name, (errors, idf1) in zip(
                names, np.transpose(results, (1, 2, 0)).tolist(), strict=True
            )
        ),
    )


def panned(arguments: Namespace, scratch: Path) -> None:
    """Five seconds panned and turned over each of five photos in `DATA`, by `--model`."""
    predictor, photos = dfpn.load(arguments.model), sorted(arguments.data.rglob("*.jpg"))
    by_count = sorted(photos[::10], key=lambda photo: -len(predictor.predict(photo)[0]))

    def rows():
        for photo in by_count[:5]:
            still = np.array(Image.open(photo).convert("RGB"))
            size, turns = np.array(still.shape[1::-1]), np.linspace(0, 2 * np.pi, 150)
            centres = size / 2 + size / 4 * np.column_stack([np.cos(turns), np.sin(turns)])
            frame = tuple((size * 0.75 // 2 * 2).astype(int).tolist())
            views = [
                view(c, 12 * np.sin(1.5 * t), frame) for c, t in zip(centres, turns, strict=True)
            ]
            video = write_flight(scratch / "flight.mp4", still, views, frame)
            yield photo.name, len(predictor.predict(still)[0]), *counted(video)

    def counted(video: Path) -> tuple[int, float, float]:
        on_files, inputs = (
            PredictOptions().file_predictor(predictor),
            [Input(Location.of(video), "", "")],
        )
        track = partial(dfpn.track, predictor, video, progress=False)
        return sum(track().counts.values()), seconds(lambda: list(on_files(inputs))), seconds(track)

    table(["Photo", "On the still", "In the video", "Seconds to predict", "To track"], rows())


PARTS = uavdt, panned
