"""The built-in recipes, and reading a recipe with the user's changes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from dfpn_core.detector_spec import detector_folders
from dfpn_core.errors import UserError
from dfpn_core.links import concealed
from dfpn_core.location import Location
from dfpn_core.recipe import Recipe

_BUILT_IN = {file.stem: file for one in detector_folders() for file in one.glob("recipes/*.yaml")}


def built_in_names() -> list[str]:
    return sorted(_BUILT_IN)


def load_recipe(reference: str, overrides: Sequence[str] = ()) -> Recipe:
    """Read a recipe and apply `dotted.key=value` overrides.

    `reference` is a built-in name, a YAML file here or in S3, or a recipe's JSON itself.
    """
    if reference.startswith("{"):
        settings, origin = json.loads(reference), "given"
    else:
        settings, origin = _read(reference), reference
    return _validated(settings, map(_key_and_value, overrides), origin)


def recipe_name(reference: str) -> str:
    """For a message, even about a recipe that cannot be read."""
    with suppress(UserError):
        return load_recipe(reference).name
    return reference


def changed(recipe: Recipe, changes: Mapping[str, Any]) -> Recipe:
    """`recipe` with other values under some dotted keys."""
    return _validated(recipe.model_dump(mode="json"), changes.items(), recipe.name)


def as_yaml(recipe: Recipe) -> str:
    return yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def _read(name_or_file: str) -> dict[str, Any]:
    file = Location.of(_BUILT_IN.get(name_or_file, name_or_file))
    if not file.is_file():
        raise UserError(
            f"There is no recipe '{name_or_file}'. "
            f"Give a YAML file or one of: {', '.join(built_in_names())}."
        )
    settings = _parse(file.read_bytes(), str(file))
    if not isinstance(settings, dict):
        raise UserError(f"{file} is not a recipe. `dfpn recipes dfpn-n` prints one to start from.")
    return {"name": Path(file.name).stem} | settings


def _validated(settings: dict[str, Any], changes: Iterable[tuple[str, Any]], origin: str) -> Recipe:
    for key, value in changes:
        _put(settings, key, value)
    if isinstance(settings.get("start"), str):
        settings["start"] = concealed(settings["start"])
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        raise UserError(
            f"Recipe {origin}: {_explain(error)}. `dfpn recipes NAME` shows every setting."
        ) from error


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise UserError(f"{origin} is not valid YAML: {error}") from error


def _key_and_value(override: str) -> tuple[str, Any]:
    key, equals, value = override.partition("=")
    if not (key and equals and value.strip()):
        raise UserError(f"'{override}' is not KEY=VALUE. For example: --set optimiser.rate=0.001")
    return key.strip(), _parse(value, f"The value of {key}")


def _put(settings: dict[str, Any], key: str, value: Any) -> None:
    # The keys under search.settings have dots of their own.
    *sections, leaf = key.split(".", 2 if key.startswith("search.settings.") else -1)
    for section in sections:
        if settings.get(section) is None:
            settings[section] = {}
        settings = settings[section]
        if not isinstance(settings, dict):
            raise UserError(f"Cannot set {key}: {section} is a value, not a section of the recipe.")
    settings[leaf] = value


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
