"""Commands about data."""

from typing import TYPE_CHECKING, Annotated

import typer

from dfpn_core.errors import UserError
from pipelines.cli import options
from pipelines.cli.reading import reads_sources

if TYPE_CHECKING:
    from dfpn_core.data.ingest.options import IngestOptions


@reads_sources
def ingest(
    reading: "IngestOptions",
    sources: options.SourceArguments,
    as_json: options.AsJson = False,
) -> None:
    """Check labelled images and store them as a dataset version."""
    from components.ingest import ingest
    from pipelines.cli.tables import print_data
    from pipelines.cli.watch import watching

    with watching():
        data = ingest(sources, reading)
    options.show(data, print_data, as_json)


@reads_sources
def stats(
    reading: "IngestOptions",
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
    from components.ingest import ingest
    from components.stats import stats
    from dfpn_core.location import Location
    from dfpn_core.outputs import SHEET_MARK, require_replaceable
    from pipelines.cli.tables import print_statistics
    from pipelines.cli.watch import watching

    if sheet and not sheet.lower().endswith((".jpg", ".jpeg", ".png")):
        raise UserError("--sheet must end in .jpg or .png.")
    if file := Location.of(sheet) if sheet else None:
        require_replaceable(file, SHEET_MARK, "--sheet")
    with watching():
        described = stats(ingest(sources, reading), split, file)
    options.show(described, print_statistics, as_json)


def clean(
    yes: Annotated[
        bool, typer.Option("--yes", help="Remove it. By default it is only shown.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show, or free, the storage that no model or dataset version needs."""
    from components.clean import clean
    from pipelines.cli.tables import print_cleaned

    options.show(clean(remove=yes), print_cleaned, as_json)
