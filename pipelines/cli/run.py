"""The command that runs the whole graph on this machine."""

import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from components import GENERATED_SCENES
from dfpn_core import DEFAULT_FLOOR, DEFAULT_MARGIN
from dfpn_core.errors import ServiceError, UserError, full_disk
from dfpn_core.text import printable
from pipelines.cli import options
from pipelines.cli.reading import reads_sources
from pipelines.parameters import Parameters

if TYPE_CHECKING:
    from dfpn_core.data.ingest.options import IngestOptions

_FULL_BYTES = 2**20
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
    from components.claims import claiming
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
    files = RunFolder.of(folder.name)
    with ExitStack() as stack:
        with watching() as display:
            if is_demo:
                note("This is the demo, on generated scenes. --data FOLDER trains on your images.")
            with suppress(ServiceError):  # The graph reports it, to the webhook too.
                stack.enter_context(claiming(files.location))
            try:
                succeeded = run_locally(parameters, folder)
            except (KeyboardInterrupt, SystemExit):  # The graph's exit handler has died with it.
                clean_up(parameters.name, folder.name, "The run was stopped by a signal or Ctrl-C.")
                raise

        # A run can fail and still have an outcome: one recipe gave no model, and another did.
        with suppress(FileNotFoundError, *([] if succeeded else [ServiceError])):
            outcome = Outcome.model_validate_json(files.outcome.read_bytes())
            options.show(outcome, print_outcome, as_json)
        if display.mistakes:
            raise UserError(display.mistakes[0])
        if not succeeded and shutil.disk_usage(folder).free < _FULL_BYTES:
            raise full_disk(log_file(folder))  # Nor could the step that failed say why.
        if not succeeded:
            said = f"The pipeline failed. {files.failure()}\nIts log: {log_file(folder)}"
            print(printable(said, in_lines=True), file=sys.stderr)
            raise typer.Exit(1)
