"""Options that several commands share."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from dfpn.cli.shared import with_options
from dfpn_core import DEFAULT_FLOOR, DEFAULT_MARGIN
from dfpn_core.text import printable

if TYPE_CHECKING:
    from pydantic import BaseModel


SOURCE_HELP = "A folder or zip of labelled images, its URL, or an ingested version. Repeatable."
MODEL_HELP = "A model folder, models:/NAME@ALIAS or models:/NAME/VERSION."
_GATE = "Promotion"

Sources = Annotated[list[str], typer.Option("--data", metavar="SRC", help=SOURCE_HELP)]
SourceArguments = Annotated[list[str], typer.Argument(metavar="SRC...", help=SOURCE_HELP)]
ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Images, videos, folders or s3:// prefixes.")
]
SplitName = Literal["train", "val", "test"]
OneRecipe = Annotated[str | None, typer.Option("--recipe", help="A recipe's name or YAML file.")]
Recipes = Annotated[
    list[str] | None, typer.Option("--recipe", help="A recipe's name or YAML file. Repeatable.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe's setting. Repeatable."),
]
Name = Annotated[str, typer.Option(help="The registered model's name.")]
Pipeline = Annotated[
    str | None, typer.Option(metavar="FILE.py", help="A pipeline that adds steps to ours.")
]
MinScore = Annotated[
    float | None, typer.Option(min=0, max=1, help="By default, each class's own, chosen on val.")
]
Classes = Annotated[list[str] | None, typer.Option("--class", help="Keep only this. Repeatable.")]
Every = Annotated[int, typer.Option(min=1, metavar="N", help="Look at every Nth frame.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


Result = TypeVar("Result", bound="BaseModel")


def show(result: Result, for_people: Callable[[Result], None], as_json: bool) -> None:
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        for_people(result)


def say(fields: Any, text: str, as_json: bool) -> None:
    print(json.dumps(fields) if as_json else printable(text, in_lines=True))


def _training(
    overrides: Overrides = None,
    minutes: Annotated[
        float | None, typer.Option(help="Each recipe's budget, with its search if it has one.")
    ] = None,
    workers: Annotated[
        int, typer.Option(min=1, help="GPUs, or shares of the CPU, for one training.")
    ] = 1,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Train anew instead of resuming or reusing.")
    ] = False,
) -> dict[str, Any]:
    return {"overrides": overrides or [], "minutes": minutes, "workers": workers, "fresh": fresh}


def _fraction(help_: str) -> Any:
    return typer.Option(min=0, max=1, help=help_, rich_help_panel=_GATE)


def _promotion(
    name: Annotated[
        str | None, typer.Option(help="The registered model's name.", rich_help_panel=_GATE)
    ] = None,
    floor: Annotated[
        float, _fraction("The AP that a first model or a new class needs.")
    ] = DEFAULT_FLOOR,
    margin: Annotated[float, _fraction("How far a class's AP may fall.")] = DEFAULT_MARGIN,
) -> dict[str, Any]:
    return {"name": name, "floor": floor, "margin": margin}


trains, promotes = with_options("training", _training), with_options("promotion", _promotion)
