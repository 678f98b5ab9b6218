"""Commands about data."""

from typing import Annotated

import typer

from dfpn import api
from dfpn.cli import options
from dfpn.cli.output import working, working_context
from dfpn.cli.reading import Reading, reads_sources
from dfpn_core.errors import UserError


@reads_sources
def ingest(
    reading: Reading,
    sources: options.SourceArguments,
    as_json: options.AsJson = False,
) -> None:
    """Check labelled images and store them as a dataset version."""
    from dfpn.cli.tables import print_data

    with working():
        data = api.ingest(sources, reading=reading)
    options.show(data, print_data, as_json)


@reads_sources
def stats(
    reading: Reading,
    sources: options.SourceArguments,
    split: Annotated[
        options.SplitName | None, typer.Option(help="By default, all of them.")
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="FILE.jpg", help="Where to draw some labelled images.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Count and measure the objects, and draw a sheet of images with their labels."""
    from dfpn.cli.tables import print_statistics
    from dfpn_components.steps.stats import stats
    from dfpn_core.location import Location
    from dfpn_core.outputs import SHEET_MARK, require_replaceable

    if sheet and not sheet.lower().endswith((".jpg", ".jpeg", ".png")):
        raise UserError("--sheet must end in .jpg or .png.")
    if file := Location.of(sheet) if sheet else None:
        require_replaceable(file, SHEET_MARK, "--sheet")
    with working():
        data = api.ingest(sources, reading=reading)
    with working_context() as context:
        described = stats(context, data, split, file)
    options.show(described, print_statistics, as_json)


def clean(
    yes: Annotated[
        bool, typer.Option("--yes", help="Remove it. By default it is only shown.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show, or free, the storage that no model or dataset version needs."""
    from dfpn.cli.tables import print_cleaned
    from dfpn_components.steps.clean import clean

    with working_context() as context:
        cleaned = clean(context, remove=yes)
    options.show(cleaned, print_cleaned, as_json)
