"""Commands for the whole graph."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from components import GENERATED_SCENES
from dfpn_core.errors import UserError
from pipelines.cli import options

_DEMO_STEPS = 400
_LOG_LINES_SHOWN = 30


def run(
    data: Annotated[
        str | None,
        typer.Option(metavar="SRC", help=f"{options.SOURCE_HELP} Without it, runs the demo."),
    ] = None,
    recipe: Annotated[
        list[str] | None, typer.Option(help="A recipe's name or YAML file. Repeatable.")
    ] = None,
    overrides: options.Overrides = None,
    minutes: options.Minutes = None,
    workers: options.Workers = 1,
    name: Annotated[str | None, typer.Option(help="The registered model's name.")] = None,
    fresh: options.Fresh = False,
    as_json: options.AsJson = False,
) -> None:
    """Ingest, train, evaluate, register, and promote the model if it beats the champion."""
    from components.events import note
    from components.results import Outcome
    from components.workspace import Workspace
    from pipelines.cli.tables import print_outcome
    from pipelines.cli.watch import watching
    from pipelines.local import log_file, run_locally

    is_demo, overrides = data is None, overrides or []
    recipes = list(dict.fromkeys(recipe or ["dfpn-n" if is_demo else options.default_recipe()]))
    options.check_training(recipes, overrides, minutes)
    if is_demo and minutes is None and not any(o.startswith("epochs=") for o in overrides):
        overrides = [f"steps={_DEMO_STEPS}", *overrides]
    arguments = {
        "source": GENERATED_SCENES if is_demo else data,
        "recipes": recipes,
        "overrides": overrides,
        "minutes": minutes or 0.0,
        "workers": workers,
        "name": name if name is not None else "dfpn-demo" if is_demo else "dfpn",
        "fresh": fresh,
    }

    logs = Workspace.from_environment().logs
    logs.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%dT%H%M%S-"), dir=logs))
    with watching(folder) as events:
        if is_demo:
            note("This is the demo, on generated scenes. --data FOLDER trains on your own images.")
        succeeded = run_locally(arguments, folder)

    if mistakes := [event.text for event in events if event.kind == "mistake"]:
        raise UserError(mistakes[0])
    if not succeeded:
        tail = log_file(folder).read_text("utf-8", "replace").splitlines()[-_LOG_LINES_SHOWN:]
        print(*tail, f"The pipeline failed. Its log: {log_file(folder)}", sep="\n", file=sys.stderr)
        raise typer.Exit(1)
    options.show(Outcome.model_validate_json(events[-1].text), print_outcome, as_json)


def compile_(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the YAML.")],
    image: Annotated[str | None, typer.Option(help="The steps' container image.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Write the graph that `dfpn run` executes as a Kubeflow pipeline."""
    from pipelines.retrain import DEFAULT_IMAGE, compile_pipeline

    if out.suffix not in (".yaml", ".yml"):
        raise UserError(f"--out must end in .yaml, not '{out.name}'.")
    out.parent.mkdir(parents=True, exist_ok=True)
    compile_pipeline(out, image or DEFAULT_IMAGE)
    print(json.dumps({"file": str(out)}) if as_json else f"Wrote {out}")
