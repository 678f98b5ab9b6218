"""Each command as users call it, start-up included, and each function of the API."""

import importlib
import os
import shutil
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from PIL import Image

import dfpn as api
from benchmarks.inputs import labels_of, photos, subset
from benchmarks.measure import PROGRAM, Timed, apart, dfpn, seconds, table
from benchmarks.prediction import random_model
from dfpn_core.data.framing import Framing
from tests.flights import view, write_flight, write_geotiff
from tests.pipelines import kubeflow_api
from tests.servers import Server, answers, free_port, serving

# So short that what surrounds training shows.
STEPS, ONE_TRIAL = "steps=20", "search={onset_shares: [0.5], weights: [2]}"
LARGE_VAL, FRAME_PX = 64, (640, 360)


class Inputs(NamedTuple):
    data: Path
    photos: Path
    video: Path
    map: Path


def small_and_large(arguments: Namespace, scratch: Path) -> None:
    """Seconds. Small: 17 photos, one of them val, 8 frames and a map of one photo. Large: all of
    VisDrone's train and 64 of val, 150 frames and a map of 36 photos. Training takes 20 steps,
    which gives a model that finds objects everywhere.
    """
    sizes = (
        _inputs(subset(arguments.data, scratch / "small", 16), 8, 1),
        _inputs(_large(arguments.data, scratch / "large"), 150, 6),
    )
    calls = [apart(_calls, one, scratch / f"api{n}") for n, one in enumerate(sizes)]
    small, large = (_commands(one, scratch / f"home{n}") for n, one in enumerate(sizes))
    table(
        ["Work", "Command, small", "Large", "Its peak GB", "Function, small", "Large"],
        (
            (name, a.seconds, b.seconds, b.gigabytes, *(own.get(name, "") for own in calls))
            for (name, a), (_, b) in zip(small, large, strict=True)
        ),
    )


def _large(visdrone: Path, folder: Path) -> Path:
    val = photos(visdrone, "val")
    for photo in *photos(visdrone, "train"), *val[:: len(val) // LARGE_VAL][:LARGE_VAL]:
        for file in photo, labels_of(photo):
            (copy := folder / file.relative_to(visdrone)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return folder


def _inputs(data: Path, frames: int, photos_a_side: int) -> Inputs:
    first = photos(data, "val")[0]
    still = np.array(Image.open(first).convert("RGB"))
    centres = np.linspace(0.4, 0.6, frames)[:, None] * still.shape[1::-1]
    views = [view(centre, 0, FRAME_PX) for centre in centres]
    video = write_flight(data.with_suffix(".mp4"), still, views, FRAME_PX)
    mosaic = np.tile(still, (photos_a_side, photos_a_side, 1))
    map_ = write_geotiff(data.with_suffix(".tif"), mosaic, tiled=True, compress="JPEG")
    return Inputs(data, first.parent, video, map_)


def _commands(inputs: Inputs, home: Path) -> Iterator[tuple[str, Timed]]:
    data, run = f"--data={inputs.data}", partial(dfpn, home)
    training, found = (data, "--recipe=dfpn-n", f"--set={STEPS}"), home / "found/coco.json"
    yield "ingest", run("ingest", inputs.data)
    yield "stats", run("stats", inputs.data)
    yield "train", (trained := run("train", *training))
    model = trained.result["model"]
    yield "tune, one trial", run("tune", *training, f"--set={ONE_TRIAL}")
    yield "run, already trained", run("run", *training, "--floor=0")
    yield "run, unchanged", run("run", *training, "--floor=0")
    yield "evaluate", run("evaluate", data, "--model", model, "--out", found.parent)
    yield "evaluate --detections", run("evaluate", data, "--detections", found)
    yield "compare", run("compare", data, model, found)
    yield "predict", run("predict", model, inputs.photos)
    yield "predict --out", run("predict", model, inputs.photos, "--out", home / "drawn")
    yield "a map", run("predict", model, inputs.map, "--format=geojson", "--out", home / "map")
    yield "track", run("track", model, inputs.video)
    yield "label", run("label", model, inputs.photos, "--out", home / "labelled")
    yield "audit", run("audit", data, "--model", model, "--split=val")
    yield "unpack", run("unpack", inputs.data, "--out", home / "unpacked")
    yield "export", run("export", model, "--out", home / "model.onnx")
    yield "export, int8", run("export", model, data, "--precision=int8", "--out", home / "8.onnx")
    yield "run, training too", run("run", *training, "--set=seed=1", "--floor=0")
    run("models", "promote", 1, "--reason=To roll back to.")
    yield "ui, until it answers", _ui(home)
    for command in (
        ("models", "promote", 2, "--reason=Timed."),
        ("models", "rollback"),
        ("models", "release"),
        ("models", "retire", "--class=car", "--reason=Timed."),
        ("models", "list"),
        ("models", "pull", "models:/dfpn@champion", "--out", home / "pulled"),
        ("pipeline", "compile", "--out", home / "pipeline.yaml"),
        ("recipes",),
        ("doctor",),
        ("clean", "--yes"),
    ):
        yield " ".join(command[:2]), run(*command)


def _ui(home: Path) -> Timed:
    command = *PROGRAM, "ui", "--port", (port := free_port())
    is_up = partial(answers, f"http://127.0.0.1:{port}/")
    server = Server(command, is_up, {"DFPN_HOME": str(home)})
    try:
        took = seconds(server.start)
        leader = psutil.Process(server.process.pid)
        held = sum(one.memory_info().rss for one in [leader, *leader.children(recursive=True)])
    finally:
        server.kill()
    return Timed(took, held / 1e9, None)


def _calls(inputs: Inputs, home: Path) -> dict[str, float]:
    """In one program, which has imported torch already."""
    importlib.import_module("torch")
    os.environ["DFPN_HOME"] = str(home)
    (data, folder, video, map_), found = inputs, home / "found/coco.json"
    train = cache(lambda: api.train(data, "dfpn-n", overrides=[STEPS]))
    calls = {
        "ingest": lambda: api.ingest(data),
        "train": train,
        "tune, one trial": lambda: api.tune(data, "dfpn-n", overrides=[STEPS, ONE_TRIAL]),
        "run, already trained": lambda: api.run(data, "dfpn-n", overrides=[STEPS], floor=0),
        "evaluate": lambda: api.evaluate(data, train(), out=found.parent),
        "evaluate --detections": lambda: api.evaluate(data, detections=found),
        "compare": lambda: api.compare(data, train(), found),
        "predict": lambda: api.load(train()).predict(sorted(folder.iterdir())),
        "a map": lambda: api.locate(train(), map_),
        "track": lambda: api.track(train(), video),
        "label": lambda: api.label(train(), folder, home / "labelled"),
        "audit": lambda: api.audit(data, train(), split="val"),
        "unpack": lambda: api.unpack(data, home / "unpacked"),
        "export": lambda: api.export(train(), home / "model.onnx"),
        "export, int8": lambda: api.export(train(), home / "8.onnx", precision="int8"),
    }
    return {name: seconds(call) for name, call in calls.items()}


def networks(arguments: Namespace, scratch: Path) -> None:
    """Seconds of `dfpn export`, whose work follows the network and not the data."""

    def row(recipe: str) -> tuple[object, ...]:
        model, out = random_model(scratch, Framing(), recipe=recipe), scratch / f"{recipe}.onnx"
        return recipe, *dfpn(scratch / "home", "export", model, "--out", out)[:2]

    table(["Recipe", "Seconds", "Peak GB"], map(row, ("dfpn-n", "dfpn-m", "dmffpn-r50")))


def kubeflow(arguments: Namespace, scratch: Path) -> None:
    """Seconds, against the tests' stand-in for Kubeflow's server, which needs DFPN_TEST_DATA."""
    kubeflow_api.PAGE = 100  # As many as are asked for.
    schema = Path(os.environ["DFPN_TEST_DATA"], "schemas/kfp-api.swagger.json")
    job = "--data=s3://fleet/flights", "--image=fleet:1"
    commands = {"submit": job, "schedule": (*job, "--cron=0 2 * * *")}
    commands |= {"schedules": (), "unschedule": ()}

    def row(earlier_runs: int) -> tuple[object, ...]:
        with serving(kubeflow_api.handler_for(schema)) as server:
            server.stored, server.invalid, server.refusal = defaultdict(dict), [], None
            kubeflow_api.add_runs(server, "another", *["SUCCEEDED"] * earlier_runs)
            where = f"--host={server.url}", f"--namespace={kubeflow_api.NAMESPACE}"
            run = partial(dfpn, scratch / "home", "pipeline", KF_PIPELINES_TOKEN=kubeflow_api.TOKEN)
            return earlier_runs, *(run(c, *own, *where).seconds for c, own in commands.items())

    table(["Earlier runs", *commands], map(row, (0, 2000)))


PARTS = small_and_large, networks, kubeflow
