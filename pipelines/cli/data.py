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
    from pipelines.cli.tables import print_statistics
    from pipelines.cli.watch import watching

    if sheet and not sheet.lower().endswith((".jpg", ".jpeg", ".png")):
        raise UserError("--sheet must end in .jpg or .png.")
    with watching():
        described = stats(ingest(sources, reading), split, Location.of(sheet) if sheet else None)
    options.show(described, print_statistics, as_json)
