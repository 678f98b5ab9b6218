"""Commands that run one step alone."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from dfpn_core import DEFAULT_MIN_SCORE
from dfpn_core.errors import UserError
from pipelines.cli import options


def ingest(
    source: Annotated[str, typer.Argument(metavar="SRC", help=options.SOURCE_HELP)],
    as_json: options.AsJson = False,
) -> None:
    """Check labelled images and store them as a dataset version."""
    from components.ingest import ingest
    from pipelines.cli.tables import print_data
    from pipelines.cli.watch import watching

    with watching():
        data = ingest(source)
    options.show(data, print_data, as_json)


def train(
    data: options.Source,
    recipe: Annotated[str | None, typer.Option(help="A recipe's name or YAML file.")] = None,
    overrides: options.Overrides = None,
    minutes: options.Minutes = None,
    workers: options.Workers = 1,
    fresh: options.Fresh = False,
    as_json: options.AsJson = False,
) -> None:
    """Train a model folder, without registering it."""
    recipe, overrides = recipe or options.default_recipe(), overrides or []
    options.check_training([recipe], overrides, minutes)

    from components.ingest import ingest
    from components.train import train
    from pipelines.cli.tables import print_trained
    from pipelines.cli.watch import watching

    with watching():
        trained = train(ingest(data), recipe, overrides, minutes, workers, fresh)
    options.show(trained, print_trained, as_json)


def evaluate(
    data: options.Source,
    split: Annotated[Literal["train", "val", "test"], typer.Option()] = "val",
    model: Annotated[str | None, typer.Option(help=options.MODEL_HELP)] = None,
    detections: Annotated[
        Path | None, typer.Option(help="A folder of VisDrone result files, or COCO results.")
    ] = None,
    protocol: Annotated[Literal["aerial", "coco", "visdrone"], typer.Option()] = "aerial",
    as_json: options.AsJson = False,
) -> None:
    """Score a model, or detections from elsewhere, on a split."""
    from components.evaluate import score_files, score_model
    from components.ingest import ingest
    from components.models import find_model
    from pipelines.cli.tables import print_scores
    from pipelines.cli.watch import watching

    with watching():
        if model and not detections:
            scores = score_model(ingest(data), find_model(model), split, protocol)
        elif detections and not model:
            scores = score_files(ingest(data), detections, split, protocol)
        else:
            raise UserError("Give either --model or --detections.")
    options.show(scores, print_scores, as_json)


def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=options.MODEL_HELP)],
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Images or folders.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Save pictures and JSON here."),
    ] = None,
    min_score: Annotated[
        float, typer.Option(min=0, max=1, help="Drop detections up to this score.")
    ] = DEFAULT_MIN_SCORE,
    as_json: options.AsJson = False,
) -> None:
    """Find objects in images."""
    from components.models import find_model
    from components.predict import predict
    from pipelines.cli.tables import print_predictions
    from pipelines.cli.watch import watching

    with watching():
        results = predict(find_model(model), inputs, min_score, out)
    if as_json:
        print(json.dumps(results))
    else:
        print_predictions(results)
    if errors := [result["error"] for result in results if "error" in result]:
        raise UserError("\n".join([*errors, "The other images are done."]))


def recipes(
    name: Annotated[str | None, typer.Argument(help="Print this recipe in full.")] = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """List the built-in recipes, or print one as YAML to start your own from."""
    import yaml

    from dfpn_core.recipes import built_in_names, load_recipe
    from pipelines.cli.tables import print_table

    if name:
        settings = load_recipe(name, overrides or []).model_dump(mode="json")
        print(json.dumps(settings) if as_json else yaml.safe_dump(settings, sort_keys=False))
        return
    descriptions = {name: load_recipe(name).description for name in built_in_names()}
    if as_json:
        print(json.dumps(descriptions))
    else:
        print_table(("recipe", "description"), descriptions.items(), align="left")
