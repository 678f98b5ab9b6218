"""The command that runs the whole graph on this machine."""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from components import GENERATED_SCENES
from dfpn_core import DEFAULT_FLOOR, DEFAULT_MARGIN
from dfpn_core.errors import ServiceError, UserError
from pipelines.cli import options
from pipelines.cli.reading import reads_sources
from pipelines.parameters import Parameters

if TYPE_CHECKING:
    from dfpn_core.data.ingest.options import IngestOptions

_DEMO_STEPS = 250
_DEMO_SEARCH = "search={onset_shares: [0.8], weights: [2, 3]}"


@reads_sources
def run(
    reading: "IngestOptions",
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="SRC", help=f"{options.SOURCE_HELP} Without it, runs the demo."),
    ] = None,
    recipe: options.Recipes = None,
    overrides: options.Overrides = None,
    minutes: options.Minutes = None,
    workers: options.Workers = 1,
    name: Annotated[str | None, typer.Option(help="The registered model's name.")] = None,
    fresh: options.Fresh = False,
    floor: options.Floor = DEFAULT_FLOOR,
    margin: options.Margin = DEFAULT_MARGIN,
    as_json: options.AsJson = False,
) -> None:
    """Ingest, train, evaluate, register, and promote the model if it beats the champion."""
    is_demo, overrides = not data, overrides or []
    recipes = list(dict.fromkeys(recipe or ["dfpn-n" if is_demo else options.default_recipe()]))
    options.checked_recipes(recipes, overrides, minutes)
    if is_demo and minutes is None and not any(o.startswith("epochs=") for o in overrides):
        overrides = [f"steps={_DEMO_STEPS}", *overrides]
    if is_demo and not recipe:
        overrides = [_DEMO_SEARCH, *overrides]
    if name is None:
        name = "dfpn-demo" if is_demo else "dfpn"
    sources = data or [GENERATED_SCENES]
    parameters = Parameters(
        sources,
        recipes,
        overrides,
        minutes or 0.0,
        workers,
        name,
        fresh,
        reading.model_dump_json(),
        floor,
        margin,
    )
    _execute(parameters, is_demo, as_json)


def _execute(parameters: Parameters, is_demo: bool, as_json: bool) -> None:
    from components.conclude import clean_up
    from components.events import note
    from components.handover import RunFolder
    from components.results import Outcome
    from components.workspace import Workspace
    from pipelines.cli.tables import print_outcome
    from pipelines.cli.watch import watching
    from pipelines.local import log_file, run_locally

    logs = Workspace.from_environment().logs
    logs.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%dT%H%M%S-"), dir=logs))
    with watching(folder) as display:
        if is_demo:
            note("This is the demo, on generated scenes. --data FOLDER trains on your own images.")
        try:
            succeeded = run_locally(parameters, folder)
        except (KeyboardInterrupt, SystemExit):  # The graph's exit handler has died with it.
            clean_up(parameters.name, folder.name, "The run was stopped by a signal or Ctrl-C.")
            raise

    # A run can fail and still have an outcome: one recipe gave no model, and another did.
    with suppress(FileNotFoundError, *([] if succeeded else [ServiceError])):
        outcome = Outcome.model_validate_json(RunFolder.of(folder.name).outcome.read_bytes())
        options.show(outcome, print_outcome, as_json)
    if display.mistakes:
        raise UserError(display.mistakes[0])
    if not succeeded:
        cause = RunFolder.of(folder.name).failure()
        print(f"The pipeline failed. {cause}\nIts log: {log_file(folder)}", file=sys.stderr)
        raise typer.Exit(1)
