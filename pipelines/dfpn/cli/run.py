"""The command that runs the whole graph on this machine."""

from typing import Annotated, Any

import typer

from dfpn import api
from dfpn.cli import options
from dfpn.cli.output import working
from dfpn.cli.reading import Reading, reads_sources
from dfpn_core.errors import RunError


@reads_sources
@options.promotes
@options.trains
def run(
    reading: Reading,
    training: dict[str, Any],
    promotion: dict[str, Any],
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="SRC", help=f"{options.SOURCE_HELP} Without it, runs the demo."),
    ] = None,
    recipe: options.Recipes = None,
    pipeline: options.Pipeline = None,
    as_json: options.AsJson = False,
) -> None:
    """Ingest, train, evaluate, register, and promote the model if it beats the champion."""
    from dfpn.cli.tables import print_outcome

    try:
        with working():
            outcome = api.run(
                data or None,
                recipe or None,
                reading=reading,
                pipeline=pipeline,
                **training,
                **promotion,
            )
    except RunError as error:
        if error.outcome:
            options.show(error.outcome, print_outcome, as_json)
        raise
    options.show(outcome, print_outcome, as_json)
