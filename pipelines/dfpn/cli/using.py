"""Commands that use a trained model."""

import json
import sys
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from dfpn import api
from dfpn.cli import options
from dfpn.cli.output import working
from dfpn.cli.reading import Reading, reads_sources
from dfpn_core.errors import UserError

_ERRORS_SHOWN = 20


class _Format(StrEnum):
    json = "json"
    coco = "coco"
    visdrone = "visdrone"
    parquet = "parquet"


@reads_sources
def evaluate(
    reading: Reading,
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
    from dfpn.cli.tables import print_scores

    with working():
        scores = api.evaluate(
            data,
            model,
            detections=detections,
            split=split,
            protocol=protocol,
            out=out,
            reading=reading,
        )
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
    from dfpn.cli.tables import describe_prediction
    from dfpn.progress import fitting_display
    from dfpn.session import session
    from dfpn_components.steps.predict import predict
    from dfpn_core.inference.files import PredictOptions
    from dfpn_core.location import Location
    from dfpn_core.writers import json_list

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
        stack.enter_context(working())
        context = stack.enter_context(session(display := fitting_display()))
        for result in predict(context, context.find_model(model), inputs, settings):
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
    with working():
        api.export(model, out, nms=nms)
    options.say({"file": str(out), "nms": nms}, f"Wrote {out}", as_json)
