"""Commands that use a trained model."""

import json
import sys
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dfpn_core.errors import UserError
from pipelines.cli import options
from pipelines.cli.reading import reads_sources

if TYPE_CHECKING:
    from dfpn_core.data.ingest.options import IngestOptions

_ERRORS_SHOWN = 20


class _Format(StrEnum):
    json = "json"
    coco = "coco"
    visdrone = "visdrone"
    parquet = "parquet"


@reads_sources
def evaluate(
    reading: "IngestOptions",
    data: options.Sources,
    split: Annotated[options.SplitName, typer.Option()] = "val",
    model: Annotated[str | None, typer.Option(help=options.MODEL_HELP)] = None,
    detections: Annotated[
        Path | None, typer.Option(help="COCO results, or a folder of VisDrone or YOLO files.")
    ] = None,
    protocol: Annotated[Literal["aerial", "coco", "visdrone", "voc"], typer.Option()] = "aerial",
    out: Annotated[
        str | None,
        typer.Option(
            metavar="DIR", help="Save the model's detections as COCO and VisDrone results."
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a model, or detections from elsewhere, on a split."""
    from components.evaluate import score_files, score_model
    from components.ingest import ingest
    from components.models import find_model
    from dfpn_core.location import Location
    from pipelines.cli.tables import print_scores
    from pipelines.cli.watch import watching

    with watching():
        if model and not detections:
            folder = Location.of(out) if out else None
            scores = score_model(ingest(data, reading), find_model(model), split, protocol, folder)
        elif detections and not (model or out):
            scores = score_files(ingest(data, reading), detections, split, protocol)
        else:
            raise UserError("Give either --model or --detections; --out goes with --model.")
    options.show(scores, print_scores, as_json)


def predict(
    model: options.ModelArgument,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Images, videos, folders or s3:// prefixes."),
    ],
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Save results and pictures here.")
    ] = None,
    formats: Annotated[
        list[_Format] | None, typer.Option("--format", help="Of the saved results. Repeatable.")
    ] = None,
    pictures: Annotated[bool, typer.Option(help="Save annotated copies too.")] = True,
    min_score: Annotated[
        float | None, typer.Option(min=0, max=1, help="By default, the one chosen on val.")
    ] = None,
    tile: Annotated[bool, typer.Option(help="Look at large images in tiles.")] = True,
    as_json: options.AsJson = False,
) -> None:
    """Find objects in images and videos."""
    if formats and not out:
        raise UserError("--format needs --out DIR.")
    from components.models import find_model
    from components.predict import PredictOptions, predict
    from dfpn_core.location import Location
    from dfpn_core.writers import json_list
    from pipelines.cli.tables import describe_prediction
    from pipelines.cli.watch import watching

    settings = PredictOptions.model_validate(
        {
            "min_score": min_score,
            "tile": tile,
            "pictures": pictures,
            "formats": formats or [_Format.json],
        }
        | {"out": out and Location.of(out)}
    )
    stdout, errors = sys.stdout, []
    with ExitStack() as stack:
        add = stack.enter_context(json_list(stdout)) if as_json else None
        display = stack.enter_context(watching())
        for result in predict(find_model(model), inputs, settings):
            errors += [result.error] if result.error else []
            if add:
                add(json.dumps(result.to_json()))
            elif result.found is not None:
                display.print_result(describe_prediction(result), stdout)
    if errors:
        more = [f"And {len(errors) - _ERRORS_SHOWN} more."] * (len(errors) > _ERRORS_SHOWN)
        raise UserError("\n".join([*errors[:_ERRORS_SHOWN], *more, "The other files are done."]))


def export(
    model: options.ModelArgument,
    out: Annotated[str, typer.Option(metavar="FILE.onnx")],
    nms: Annotated[
        bool, typer.Option(help="Suppress inside the graph. TensorRT wants --no-nms.")
    ] = True,
    as_json: options.AsJson = False,
) -> None:
    """Write a model as ONNX, after checking it against PyTorch."""
    from dfpn_core.location import Location
    from dfpn_core.outputs import local_path, require_replaceable

    if (file := local_path(out, "--out")).suffix != ".onnx":
        raise UserError(f"--out must end in .onnx, not '{file.name}'.")
    from components.models import find_model
    from dfpn_core.inference.export import export_onnx
    from dfpn_core.inference.onnx_network import CARD_KEY
    from dfpn_core.models.folder import ModelFolder
    from pipelines.cli.watch import watching

    require_replaceable(Location.of(file), CARD_KEY, "--out")
    with watching():
        export_onnx(ModelFolder(find_model(model)), file, nms)
    options.say({"file": str(out), "nms": nms}, f"Wrote {out}", as_json)
