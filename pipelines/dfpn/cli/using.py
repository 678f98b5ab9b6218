"""Commands that use a trained model."""

import json
import sys
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from dfpn import api
from dfpn.cli import options
from dfpn.cli.output import raise_for_inputs, working
from dfpn.cli.reading import Reading, reads_sources
from dfpn_core.errors import UserError


class _Format(StrEnum):
    json = "json"
    coco = "coco"
    visdrone = "visdrone"
    parquet = "parquet"
    geojson = "geojson"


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


@reads_sources
def compare(
    reading: Reading,
    data: options.Sources,
    a: Annotated[str, typer.Argument(help="A model, or detections as evaluate takes them.")],
    b: Annotated[str, typer.Argument(help="Another.")],
    split: Annotated[options.SplitName, typer.Option()] = "val",
    as_json: options.AsJson = False,
) -> None:
    """Measure A's gain over B, with the gate's intervals."""
    from dfpn.cli.result_tables import print_compared

    with working():
        compared = api.compare(data, a, b, split=split, reading=reading)
    options.show(compared, print_compared, as_json)


def predict(
    model: options.ModelArgument,
    inputs: options.Inputs,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Save results and pictures here.")
    ] = None,
    formats: Annotated[
        list[_Format] | None, typer.Option("--format", help="Of the saved results. Repeatable.")
    ] = None,
    pictures: Annotated[bool, typer.Option(help="Save annotated copies too.")] = True,
    min_score: options.MinScore = None,
    classes: options.Classes = None,
    tile: Annotated[bool, typer.Option(help="Look at large images in tiles.")] = True,
    as_json: options.AsJson = False,
) -> None:
    """Find objects in images and videos."""
    if formats and not out:
        raise UserError("--format needs --out DIR.")
    from dfpn.cli.result_tables import describe_prediction
    from dfpn.progress import fitting_display
    from dfpn.session import session
    from dfpn_components.steps.predict import predict
    from dfpn_core.inference.files import PredictOptions
    from dfpn_core.location import Location
    from dfpn_core.writers import json_list

    settings = PredictOptions.model_validate(
        {
            "min_score": min_score,
            "classes": classes,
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
    raise_for_inputs(errors)


@reads_sources
def export(
    reading: Reading,
    model: options.ModelArgument,
    out: Annotated[str, typer.Option(metavar="FILE.onnx")],
    nms: Annotated[
        bool, typer.Option(help="Suppress inside the graph. TensorRT wants --no-nms.")
    ] = True,
    precision: Annotated[Literal["fp32", "fp16", "int8"], typer.Option()] = "fp32",
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Fix the input's size.")] = None,
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="SRC", help="To score on. By default the model's own."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a model as ONNX, after checking it against PyTorch."""
    sides: Any = size and [int(s) if s.isdecimal() else 0 for s in size.lower().split("x")]
    with working():
        exported = api.export(
            model, out, nms=nms, precision=precision, size=sides, data=data, reading=reading
        )
    from dfpn.cli.result_tables import print_exported

    options.show(exported, print_exported, as_json)
