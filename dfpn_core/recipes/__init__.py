"""The built-in recipes, and reading a recipe with the user's changes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from dfpn_core.errors import UserError
from dfpn_core.recipe import Recipe

_FOLDER = Path(__file__).parent


def built_in_names() -> list[str]:
    return sorted(file.stem for file in _FOLDER.glob("*.yaml"))


def load_recipe(name_or_file: str, overrides: Sequence[str] = ()) -> Recipe:
    """Read a built-in recipe or a YAML file, and apply `dotted.key=value` overrides."""
    built_in = name_or_file in built_in_names()
    file = _FOLDER / f"{name_or_file}.yaml" if built_in else Path(name_or_file)
    if not file.is_file():
        raise UserError(
            f"There is no recipe '{name_or_file}'. "
            f"Give a YAML file or one of: {', '.join(built_in_names())}."
        )
    settings = _parse(file.read_bytes(), str(file))
    if not isinstance(settings, dict):
        raise UserError(f"{file} is not a recipe. `dfpn recipes dfpn-n` prints one to start from.")
    settings.setdefault("name", file.stem)
    for override in overrides:
        _apply(override, settings)
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        raise UserError(
            f"Recipe {name_or_file}: {_explain(error)}. `dfpn recipes NAME` shows every setting."
        ) from error


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise UserError(f"{origin} is not valid YAML: {error}") from error


def _apply(override: str, settings: dict[str, Any]) -> None:
    key, equals, value = override.partition("=")
    if not (key and equals and value.strip()):
        raise UserError(f"'{override}' is not KEY=VALUE. For example: --set optimiser.rate=0.001")
    *sections, leaf = key.strip().split(".")
    for section in sections:
        settings = settings.setdefault(section, {})
        if not isinstance(settings, dict):
            raise UserError(f"Cannot set {key}: {section} is a value, not a section of the recipe.")
    settings[leaf] = _parse(value, f"The value of {key}")


def _explain(error: ValidationError) -> str:
    problems = []
    for problem in error.errors():
        path = list(map(str, problem["loc"]))
        if path[:1] in (["model"], ["input"], ["schedule"]):
            del path[1:2]  # pydantic puts the section's kind here.
        key = ".".join(path)
        unknown = problem["type"] == "extra_forbidden"
        reason = "no such setting" if unknown else problem["msg"].removeprefix("Value error, ")
        problems.append(f"{key}: {reason}" if key else reason)
    return "; ".join(problems)
