"""The step that refuses, before any training, a run that could not end well."""

from collections.abc import Sequence

from components.results import Data
from components.starts import fetch_start
from components.tracking import Registry, require_valid_name
from dfpn_core.errors import UserError
from dfpn_core.recipes import load_recipe


def preflight(
    data: Data, name: str, recipes: Sequence[str] = (), overrides: Sequence[str] = ()
) -> Data:
    require_valid_name(name)
    if not data.splits["val"].objects:
        raise UserError(
            f"Dataset {data.version} has no labelled object in a val split, so a model could not "
            "be scored. Add labelled images, or give a val folder or list."
        )
    registry = Registry()
    if champion := registry.champion(name):
        classes = registry.pull(champion).card.classes
        if not set(classes) & set(data.classes):
            raise UserError(
                f"This data ({', '.join(data.classes)}) shares no class with the champion of "
                f"'{name}' ({', '.join(classes)}). Register it under another --name."
            )
    for recipe in recipes:
        fetch_start(load_recipe(recipe, overrides))
    return data
