"""Options that several commands share."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from dfpn_core.errors import UserError

if TYPE_CHECKING:
    from pydantic import BaseModel

SOURCE_HELP = "A folder with Pascal VOC or VisDrone labels, or an ingested version."
MODEL_HELP = "A model folder, models:/NAME@ALIAS or models:/NAME/VERSION."

Source = Annotated[str, typer.Option("--data", metavar="SRC", help=SOURCE_HELP)]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe's setting. Repeatable."),
]
Minutes = Annotated[float | None, typer.Option(help="Each recipe's training budget.")]
Workers = Annotated[int, typer.Option(min=1, help="More than one train under Ray Train.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Train anew instead of resuming or reusing.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


Result = TypeVar("Result", bound="BaseModel")


def show(result: Result, for_people: Callable[[Result], None], as_json: bool) -> None:
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        for_people(result)


def default_recipe() -> str:
    import torch

    return "dfpn-m" if torch.cuda.is_available() else "dfpn-n"


def check_training(recipes: Sequence[str], overrides: Sequence[str], minutes: float | None) -> None:
    """Refuse mistaken options before any work."""
    from dfpn_core.recipes import load_recipe

    if minutes is not None and not 0 < minutes < math.inf:
        raise UserError("--minutes must be a number above 0.")
    if minutes is not None and any(override.startswith("steps=") for override in overrides):
        raise UserError("--minutes and --set steps both say how long to train. Give one of them.")
    for recipe in recipes:
        load_recipe(recipe, overrides)
