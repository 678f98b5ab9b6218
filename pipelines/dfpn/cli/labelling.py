"""Commands that write labelled sets, and that check their labels."""

from typing import Annotated, Literal

import typer

from dfpn import labelling
from dfpn.cli import options
from dfpn.cli.output import raise_for_inputs, working
from dfpn.cli.reading import Reading, reads_and_writes_sets, reads_sources

_Out = Annotated[str, typer.Option(metavar="DIR", help="The set's folder.")]
_Format = Annotated[Literal["coco", "yolo", "voc"], typer.Option("--format", help="Of the set.")]


def label(
    model: options.ModelArgument,
    inputs: options.Inputs,
    out: _Out,
    set_format: _Format = "coco",
    pick: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only those most worth labelling.")
    ] = None,
    every: options.Every = 1,
    min_score: options.MinScore = None,
    as_json: options.AsJson = False,
) -> None:
    """Pre-label photos or a video's frames, for people to correct."""
    with working():
        labelled = labelling.label(
            model, inputs, out, format=set_format, pick=pick, every=every, min_score=min_score
        )
    text = f"Wrote {labelled.images} images with {labelled.objects} model-labelled objects to {out}"
    options.say(labelled.model_dump(mode="json"), text, as_json)
    raise_for_inputs(labelled.errors)


@reads_sources
def audit(
    reading: Reading,
    data: options.Sources,
    model: Annotated[str, typer.Option(help=options.MODEL_HELP)],
    split: Annotated[
        options.SplitName | None, typer.Option(help="By default, all of them.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="For the page and the JSON.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Rank the likely mistakes in a dataset's labels."""
    from dfpn.cli.result_tables import print_audited

    with working():
        audited = labelling.audit(data, model, split=split, out=out, reading=reading)
    options.show(audited, print_audited, as_json)


@reads_and_writes_sets
def unpack(
    reading: Reading,
    sources: options.SourceArguments,
    out: _Out,
    set_format: _Format = "coco",
    as_json: options.AsJson = False,
) -> None:
    """Write a dataset version as files, with its splits, for another trainer."""
    with working():
        unpacked = labelling.unpack(sources, out, set_format, reading=reading)
    text = f"Wrote the {unpacked.images} images of data version {unpacked.version} to {out}"
    options.say(unpacked.model_dump(mode="json"), text, as_json)
