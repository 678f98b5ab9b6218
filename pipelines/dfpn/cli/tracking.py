"""The command that follows objects through a video."""

from typing import Annotated, Any

import typer

from dfpn import survey
from dfpn.cli import options
from dfpn.cli.output import working
from dfpn_core.errors import UserError


def track(
    given: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="MODEL VIDEO", help="With --detections, the video alone or nothing."
        ),
    ] = None,
    detections: Annotated[
        str | None, typer.Option(metavar="FILE", help="What predict saved, or MOT rows.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Save the tracks and a drawn video here.")
    ] = None,
    every: options.Every = 1,
    lines: Annotated[
        list[str] | None,
        typer.Option("--line", metavar="X1,Y1,X2,Y2", help="In the first frame. Repeatable."),
    ] = None,
    min_score: options.MinScore = None,
    fps: Annotated[float, typer.Option(help="Of detections without their video.")] = 30,
    pictures: Annotated[bool, typer.Option(help="Save the drawn video too.")] = True,
    as_json: options.AsJson = False,
) -> None:
    """Count the distinct objects in a video, and those that cross lines."""
    from dfpn.cli.result_tables import print_tracked

    places = [*[None] * bool(detections), *(given or ())]
    if len(places) > 2:
        raise UserError("Give one video, and either a model or --detections.")
    ends: Any = [line.split(",") for line in lines or ()]
    with working():
        tracked = survey.track(
            *places,
            detections=detections,
            out=out,
            every=every,
            lines=ends,
            min_score=min_score,
            fps=fps,
            pictures=pictures,
        )
    options.show(tracked, print_tracked, as_json)
