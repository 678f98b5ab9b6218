"""The options for reading sources, which every command that takes a source has."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import typer

from dfpn.cli.shared import with_options
from dfpn_core.errors import UserError

if TYPE_CHECKING:
    from dfpn_core.data.ingest.options import IngestOptions

Reading: TypeAlias = "IngestOptions"
_Formats: TypeAlias = (
    Literal["coco", "cvat", "dota", "labelme", "uavdt", "visdrone", "visdrone-video", "voc", "yolo"]
    | None
)


def _option(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, **settings, rich_help_panel="Reading sources")


def _reading(
    format_: Annotated[
        _Formats,
        _option(
            "--format",
            metavar="FORMAT",
            help="Of the labels, such as coco or yolo, if a source has several.",
        ),
    ] = None,
    group: Annotated[
        str | None, _option(metavar="REGEX", help="Finds an image's flight in its path.")
    ] = None,
    rename: Annotated[
        list[str] | None, _option(metavar="OLD=NEW", help="Rename or merge classes. Repeatable.")
    ] = None,
    ignore: Annotated[
        list[str] | None,
        _option(metavar="CLASS", help="Make its boxes ignored regions. Repeatable."),
    ] = None,
    unlabelled: Annotated[
        Literal["auto", "background", "skip"], _option(help="For images without an annotation.")
    ] = "auto",
    background: Annotated[
        str | None,
        _option(metavar="REGEX", help="Images with it in their path show nothing if unlabelled."),
    ] = None,
) -> "IngestOptions":
    from dfpn_core.data.ingest.options import IngestOptions

    pairs = [pair.rpartition("=") for pair in rename or []]
    if not all(old and new for old, _, new in pairs):
        raise UserError("--rename takes OLD=NEW. For example: --rename van=car")
    options = IngestOptions(
        format=format_,
        group=group,
        rename={old: new for old, _, new in pairs},
        ignore=ignore or [],
        unlabelled=unlabelled,
        background=background,
    )
    options.pattern("group")
    options.pattern("background")
    return options


reads_sources = with_options("reading", _reading)
# For a command whose own --format is that of its result.
reads_and_writes_sets = with_options(
    "reading", _reading, format_=Annotated[_Formats, _option("--source-format", metavar="FORMAT")]
)
