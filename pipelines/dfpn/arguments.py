"""The forms in which callers give data, recipes and models, and the one request made of them."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from dfpn_core.errors import UserError

if TYPE_CHECKING:
    from dfpn_components.request import Request
    from dfpn_components.results import Outcome, Trained
    from dfpn_core.data.ingest.summary import DataSummary
    from dfpn_core.location import Location

T = TypeVar("T")

Place: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = "Place | DataSummary | Sequence[Place | DataSummary]"
Recipes: TypeAlias = Place | Sequence[Place]
Overrides: TypeAlias = Mapping[str, Any] | Sequence[str]
Model: TypeAlias = "Place | Location | Trained | Outcome"


def request_of(
    data: Data | None,
    recipe: Recipes | None = None,
    overrides: Overrides = (),
    minutes: float | None = None,
    **options: Any,
) -> Request:
    """Mistakes are refused here, before any work. An option that is None takes its default."""
    from dfpn_components.request import Request
    from dfpn_core.recipes import load_recipe

    if not (sources := [as_text(getattr(one, "uri", one)) for one in listed(data)]):
        raise UserError("Give at least one source of labelled images.")
    recipes = list(
        dict.fromkeys(map(as_text, listed(default_recipe() if recipe is None else recipe)))
    )
    changes = as_assignments(overrides)
    if minutes is not None and not (isinstance(minutes, Real) and 0 < minutes < math.inf):
        raise UserError("--minutes must be a number above 0.")
    if minutes is not None and any(change.startswith("steps=") for change in changes):
        raise UserError("--minutes and --set steps both say how long to train. Give one of them.")
    for one in recipes:
        load_recipe(one, changes)
    given = {name: value for name, value in options.items() if value is not None}
    return checked(
        Request, sources=sources, recipes=recipes, overrides=changes, minutes=minutes, **given
    )


def checked(kind: Callable[..., T], **fields: Any) -> T:
    """A pydantic model, whose first complaint is the user's mistake."""
    from pydantic import ValidationError

    try:
        return kind(**fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


def as_assignments(overrides: Overrides) -> list[str]:
    """As `--set` takes them."""
    if not isinstance(overrides, Mapping):
        return listed(overrides)
    changes = overrides.items()
    return [
        f"{key}={json.dumps(value, default=_plain, ensure_ascii=False)}" for key, value in changes
    ]


def model_reference(model: Model) -> str:
    """A run stands for its best model, whether or not that was promoted."""
    result = getattr(model, "challenger", model)
    if not isinstance(place := getattr(result, "model", result), str | os.PathLike):
        raise UserError(f"Give a model's address, or a result, and not a {type(model).__name__}.")
    return as_text(place)


def one_recipe(recipe: Place | None) -> str | None:
    if not isinstance(recipe, str | os.PathLike | None):
        raise UserError("Give one recipe's name or file. Only `run` takes several.")
    return as_text(recipe) if recipe else None


def default_recipe() -> str:
    import torch

    return "dfpn-m" if torch.cuda.is_available() else "dfpn-n"


def _plain(value: Any) -> Any:
    """NumPy's numbers, paths, and results that stand for a model."""
    return value.tolist() if hasattr(value, "tolist") else model_reference(value)


def as_text(place: object) -> str:
    """A path need not print as itself, and a location in S3 is no path."""
    is_path = isinstance(place, os.PathLike) and not getattr(place, "is_remote", False)
    return os.fspath(cast(Place, place)) if is_path else str(place)


def listed(given: Any) -> list[Any]:
    is_one = isinstance(given, str | os.PathLike) or hasattr(given, "uri")
    return [given] if is_one else list(given or ())
