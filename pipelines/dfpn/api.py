"""The Python API. Each function imports what it needs, so that `import dfpn` is instant."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import dfpn_core
from dfpn.arguments import (
    Data,
    Model,
    Overrides,
    Place,
    Recipes,
    model_reference,
    one_recipe,
    request_of,
)
from dfpn.light import needs_whole_install, require_whole_install
from dfpn.session import session
from dfpn_core import DEFAULT_FLOOR, DEFAULT_MARGIN
from dfpn_core.errors import UserError

if TYPE_CHECKING:
    from dfpn.graph.retrain import Graph
    from dfpn_components.results import Outcome, Trained
    from dfpn_components.steps.compare import Compared
    from dfpn_core.data.ingest.options import IngestOptions
    from dfpn_core.data.ingest.summary import Ingested
    from dfpn_core.data.records import Split
    from dfpn_core.inference.export import Exported
    from dfpn_core.inference.onnx_network import ExportPrecision
    from dfpn_core.inference.predictor import Predictor
    from dfpn_core.recipe import ProtocolName
    from dfpn_core.scores import Scores


@needs_whole_install
def run(
    data: Data | None = None,
    recipe: Recipes | None = None,
    *,
    overrides: Overrides = (),
    minutes: float | None = None,
    workers: int = 1,
    name: str | None = None,
    fresh: bool = False,
    reading: IngestOptions | None = None,
    floor: float = DEFAULT_FLOOR,
    margin: float = DEFAULT_MARGIN,
    pipeline: Graph | Place | None = None,
    progress: bool = True,
) -> Outcome:
    """Ingest, train, evaluate, register, and promote the best model if it beats the champion.

    Args:
        data: One or more sources, as for `ingest`. Without any, it runs the demo.
        recipe: One or more recipes, as for `train`. Each is trained, and the best competes.
        overrides: As for `train`, and so are `minutes`, `workers` and `fresh`.
        name: The registered model's. By default `dfpn`, or for the demo `dfpn-demo`.
        reading: As for `ingest`.
        floor: The AP, from 0 to 1, that a first model or a new class must reach.
        margin: How far the AP of a class or a source may fall.
        pipeline: A graph that adds steps to ours, or the Python file that defines it.
        progress: Whether to show notes and progress bars.

    Returns:
        The verdict, with the scores and the report's address, whether or not a model was promoted.

    Raises:
        UserError: For a mistake in the input, or a service that does not answer.
        RunError: If a step crashed or a recipe failed. Its `outcome` has the other recipes' result.

    Example:
        >>> outcome = dfpn.run(["harbour", "s3://fleet/fields"], minutes=10)
        >>> outcome.verdict, outcome.champion
        ('promoted', 2)
    """
    from dfpn.demo import DEMO_NOTE, demo_request
    from dfpn.graph.local import run_locally

    options = {"workers": workers, "fresh": fresh, "floor": floor, "margin": margin}
    given = {"name": name, "reading": reading, **options}
    if data is None:
        request = demo_request(recipe, overrides, minutes, **given)
    else:
        request = request_of(data, recipe or None, overrides, minutes, **given)
    with session(progress) as context:
        if data is None:
            context.events.note(DEMO_NOTE)
        return run_locally(context, request, pipeline)


@needs_whole_install
def ingest(data: Data, *, reading: IngestOptions | None = None, progress: bool = True) -> Ingested:
    """Check labelled images, and store them as a dataset version.

    Args:
        data: One or more of: a folder, a zip, an `s3://` or `https://` address, a `data.yaml`, a
            COCO file, a version, or what this function has returned.
        reading: How to read them, such as `IngestOptions(rename={"van": "car"})`.
        progress: Whether to show notes and progress bars.

    Returns:
        The version, its classes, the counts of its splits, and what was left out.

    Raises:
        UserError: If a source cannot be read, or seems to be misread.
    """
    from dfpn_components.steps import ingest

    with session(progress) as context:
        return ingest.ingest(context, request_of(data, recipe=(), reading=reading))


@needs_whole_install
def train(
    data: Data,
    recipe: Place | None = None,
    *,
    overrides: Overrides = (),
    minutes: float | None = None,
    workers: int = 1,
    fresh: bool = False,
    reading: IngestOptions | None = None,
    progress: bool = True,
) -> Trained:
    """Train a model folder, without registering it. The same call resumes, or returns its model.

    Args:
        data: As for `ingest`, and so are `reading` and `progress`.
        recipe: A built-in's name or a YAML file. By default `dfpn-n`, or on a GPU `dfpn-m`.
        overrides: Changes to the recipe, as `{"optimiser.rate": 0.002}` or `["batch=8"]`.
        minutes: The budget. By default, the recipe's epochs.
        workers: GPUs, or shares of the CPU.
        fresh: Whether to train anew, even if this run has begun or finished before.

    Returns:
        The `model`'s folder, and its `metrics` on val.

    Raises:
        UserError: For a mistake in the data or the recipe, or if training diverges.
        RunError: If the workers crashed.

    Example:
        >>> trained = dfpn.train("my-flights", "dfpn-n", minutes=5)
        >>> detector = dfpn.load(trained)
    """
    from dfpn_components.steps import ingest, train

    options = {"workers": workers, "fresh": fresh, "reading": reading}
    request = request_of(data, one_recipe(recipe), overrides, minutes, **options)
    with session(progress) as context:
        return train.train(context, ingest.ingest(context, request), request.recipes[0], request)


@needs_whole_install
def tune(
    data: Data,
    recipe: Place | None = None,
    *,
    overrides: Overrides = (),
    minutes: float | None = None,
    workers: int = 1,
    fresh: bool = False,
    name: str = "dfpn",
    out: Place | None = None,
    reading: IngestOptions | None = None,
    progress: bool = True,
) -> Trained:
    """Search the recipe's `search` section, or else level supervision, for the best model.

    Args:
        data: As for `train`, and so are the other arguments.
        minutes: The whole search's budget.
        name: The MLflow experiment that gets the trials.
        out: A folder for copies of the winner, its recipe and the plot.

    Returns:
        The winner, as `train` does. Its `search` has every trial.
    """
    from dfpn_components.steps import ingest, train
    from dfpn_components.training.search_files import copy_results, output_folder
    from dfpn_core.location import Location
    from dfpn_core.recipes import load_recipe
    from dfpn_core.search.space import with_search

    options = {"workers": workers, "fresh": fresh, "name": name, "reading": reading}
    request = request_of(data, one_recipe(recipe), overrides, minutes, **options)
    searching = with_search(load_recipe(request.recipes[0], request.overrides)).model_dump_json()
    request.overrides = []
    results = output_folder(Location.of(out)) if out else None
    with session(progress) as context:
        trained = train.train(context, ingest.ingest(context, request), searching, request)
    if not results:
        return trained
    with results.writing() as folder:
        return copy_results(trained, folder)


@needs_whole_install
def evaluate(
    data: Data,
    model: Model | None = None,
    *,
    detections: Place | None = None,
    split: Split = "val",
    protocol: ProtocolName = "aerial",
    out: Place | None = None,
    reading: IngestOptions | None = None,
    progress: bool = True,
) -> Scores:
    """Score a model, or another program's detections, on a split.

    Args:
        data: As for `ingest`, and so are `reading` and `progress`.
        model: As for `load`. Images that it was trained on are left out, except from train.
        detections: In place of a model: COCO results, or a folder of VisDrone or YOLO files.
        split: `train`, `val` or `test`.
        protocol: `aerial`, `coco`, `visdrone` or `voc`.
        out: A folder for the model's detections, as COCO and VisDrone results.

    Returns:
        AP and recall, from 0 to 1: in all, and by class, source and flight.

    Example:
        >>> dfpn.evaluate("my-flights", "models:/dfpn@champion", protocol="coco").metrics["AP"]
        0.469
    """
    from dfpn_components.detecting import require_known
    from dfpn_components.steps import ingest, score
    from dfpn_core.location import Location

    if bool(model) == bool(detections) or (detections and out):
        raise UserError("Give either --model or --detections; --out goes with --model.")
    require_known(split, protocol)
    folder = Location.of(out) if out else None
    with session(progress) as context:
        ingested = ingest.ingest(context, request_of(data, recipe=(), reading=reading))
        if not model:
            return score.score_files(context, ingested, Path(str(detections)), split, protocol)
        found = context.find_model(model_reference(model))
        return score.score_model(context, ingested, found, split, protocol, folder)


@needs_whole_install
def compare(
    data: Data,
    a: Model,
    b: Model,
    *,
    split: Split = "val",
    reading: IngestOptions | None = None,
    progress: bool = True,
) -> Compared:
    """Measure A's gain over B as the gate does, on the images that neither was trained on.

    Args:
        data: As for `evaluate`, and so are `split`, `reading` and `progress`.
        a: A model, as for `load`; or another program's detections, as for `evaluate`. So is `b`.

    Returns:
        The `gain` in AP with its interval: in all, and by class and by source.

    Example:
        >>> dfpn.compare("my-flights", "models:/dfpn@champion", "yolo/predictions.json").gain
        Interval(value=0.081, low=0.052, high=0.11)
    """
    from dfpn_components.detecting import require_known
    from dfpn_components.steps import compare, ingest

    require_known(split)
    with session(progress) as context:
        ingested = ingest.ingest(context, request_of(data, recipe=(), reading=reading))
        return compare.compare(context, ingested, model_reference(a), model_reference(b), split)


def load(model: Model) -> Predictor:
    """Open a model for prediction, on the GPU if there is one.

    Args:
        model: `models:/NAME@ALIAS`, `models:/NAME/VERSION`, a model folder here or in S3, an ONNX
            file that `export` wrote, or what `train`, `tune` or `run` has returned.

    Raises:
        UserError: If there is no such model.
        DamagedError: If one of its files is not as it was written.

    Example:
        >>> (found,) = dfpn.load("models:/dfpn@champion").predict("photo.jpg")
        >>> found.boxes, found.scores, found.names
    """
    reference = model_reference(model)
    is_here = not reference.startswith("models:") and "://" not in reference
    if not (is_here and reference.endswith(".onnx")):
        require_whole_install()
    if is_here:
        return dfpn_core.load(reference)
    with session() as context:
        return dfpn_core.load(context.find_model(reference))


@needs_whole_install
def export(
    model: Model,
    out: Place,
    *,
    nms: bool = True,
    precision: ExportPrecision = "fp32",
    size: tuple[int, int] | None = None,
    data: Data | None = None,
    reading: IngestOptions | None = None,
    progress: bool = True,
) -> Exported:
    """Write a model as ONNX, after checking that it gives PyTorch's boxes.

    Args:
        model: As for `load`.
        out: The file, which ends in `.onnx`.
        nms: Whether the graph suppresses duplicates itself. TensorRT wants it not to.
        precision: Of the convolutions: `fp32`, `fp16` or `int8`.
        size: The one width and height that the graph takes. By default it takes any.
        data: As for `ingest`, and so are `reading` and `progress`. An export in fewer bits or of
            one size is scored on its val. By default it is the model's own.

    Returns:
        The `file`, as which it also works; and if it was scored, its `ap` and its `loss`.
    """
    from dfpn_components.steps import export, ingest

    with session(progress) as context:
        ingested = ingest.ingest(context, request_of(data, (), reading=reading)) if data else None
        reference = model_reference(model)
        return export.export(context, reference, os.fspath(out), nms, precision, size, ingested)
