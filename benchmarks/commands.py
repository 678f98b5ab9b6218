"""Each command as users call it, start-up included."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import subset
from benchmarks.measure import Timed, dfpn, table

# So short that what surrounds training shows.
TRAINING = "--recipe=dfpn-n", "--set=steps=20"
ONE_TRIAL = "--set=search={onset_shares: [0.5], weights: [2]}"


def small_and_large(arguments: Namespace, scratch: Path) -> None:
    """On 16 training photos and one of val, then on all of VisDrone. Training takes 20 steps."""
    small = list(_commands(subset(arguments.data, scratch / "data", 16), scratch / "small"))
    large = _commands(arguments.data, scratch / "large")
    table(
        ["Command", "Small, seconds", "Large, seconds", "Large, peak GB"],
        ((name, a.seconds, *b[:2]) for (name, a), (_, b) in zip(small, large, strict=True)),
    )


def _commands(data: Path, home: Path) -> Iterator[tuple[str, Timed]]:
    yield "ingest", dfpn(home, "ingest", data)
    yield "stats", dfpn(home, "stats", data)
    yield "train", (trained := dfpn(home, "train", "--data", data, *TRAINING))
    yield "tune, one trial", dfpn(home, "tune", "--data", data, *TRAINING, ONE_TRIAL)
    model, found = trained.result["model"], home / "found"
    yield "evaluate", dfpn(home, "evaluate", "--data", data, "--model", model, "--out", found)
    detections = "--detections", found / "coco.json"
    yield "evaluate --detections", dfpn(home, "evaluate", "--data", data, *detections)
    photos = next(data.glob("*-val/images"))
    yield "predict --out, on val", dfpn(home, "predict", model, photos, "--out", home / "drawn")
    yield "predict, on val", dfpn(home, "predict", model, photos)
    yield "label, on val", dfpn(home, "label", model, photos, "--out", home / "labelled")
    yield "audit, on val", dfpn(home, "audit", "--data", data, "--model", model, "--split=val")
    yield "compare", dfpn(home, "compare", "--data", data, model, found / "coco.json")
    yield "unpack", dfpn(home, "unpack", data, "--out", home / "unpacked")
    yield "run, already trained", dfpn(home, "run", "--data", data, *TRAINING, "--floor=0")
    yield "run, unchanged", dfpn(home, "run", "--data", data, *TRAINING, "--floor=0")
    yield "export", dfpn(home, "export", model, "--out", home / "model.onnx")
    for command in (
        ("models", "promote", 1, "--reason=Timed."),
        ("models", "release"),
        ("models", "list"),
        ("models", "pull", "models:/dfpn@champion", "--out", home / "pulled"),
        ("pipeline", "compile", "--out", home / "pipeline.yaml"),
        ("recipes",),
        ("doctor",),
    ):
        yield " ".join(command[:2]), dfpn(home, *command)


PARTS = (small_and_large,)
