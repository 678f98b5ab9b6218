"""Options that several commands share."""

import json
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from dfpn_core.errors import UserError
from dfpn_core.text import printable

if TYPE_CHECKING:
    from pydantic import BaseModel

    from dfpn_core.recipe import Recipe

SOURCE_HELP = "A folder or zip of labelled images, its URL, or an ingested version. Repeatable."
MODEL_HELP = "A model folder, models:/NAME@ALIAS or models:/NAME/VERSION."
_GATE = "Promotion"

Sources = Annotated[list[str], typer.Option("--data", metavar="SRC", help=SOURCE_HELP)]
SourceArguments = Annotated[list[str], typer.Argument(metavar="SRC...", help=SOURCE_HELP)]
ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
SplitName = Literal["train", "val", "test"]
OneRecipe = Annotated[str | None, typer.Option("--recipe", help="A recipe's name or YAML file.")]
Recipes = Annotated[
    list[str] | None, typer.Option("--recipe", help="A recipe's name or YAML file. Repeatable.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe's setting. Repeatable."),
]
Minutes = Annotated[float | None, typer.Option(help="Each recipe's training budget.")]
Workers = Annotated[int, typer.Option(min=1, help="GPUs, or shares of the CPU, for one training.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Train anew instead of resuming or reusing.")]
Name = Annotated[str, typer.Option(help="The registered model's name.")]
Floor = Annotated[
    float,
    typer.Option(
        min=0, max=1, help="The AP that a first model or a new class needs.", rich_help_panel=_GATE
    ),
]
Margin = Annotated[
    float, typer.Option(min=0, max=1, help="How far a class's AP may fall.", rich_help_panel=_GATE)
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


Result = TypeVar("Result", bound="BaseModel")


def show(result: Result, for_people: Callable[[Result], None], as_json: bool) -> None:
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        for_people(result)


def say(fields: Any, text: str, as_json: bool) -> None:
    print(json.dumps(fields) if as_json else printable(text, in_lines=True))


def default_recipe() -> str:
    import torch

    return "dfpn-m" if torch.cuda.is_available() else "dfpn-n"


def checked_recipes(
    recipes: Sequence[str], overrides: Sequence[str], minutes: float | None
) -> list["Recipe"]:
    """Refuse mistaken options before any work."""
    from dfpn_core.recipes import load_recipe

    if minutes is not None and not 0 < minutes < math.inf:
        raise UserError("--minutes must be a number above 0.")
    if minutes is not None and any(override.startswith("steps=") for override in overrides):
        raise UserError("--minutes and --set steps both say how long to train. Give one of them.")
    return [load_recipe(recipe, overrides) for recipe in recipes]
