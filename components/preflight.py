"""The step that refuses, before any training, a run that could not end well."""

from collections.abc import Sequence

from components.cluster import require_capacity
from components.results import Data
from components.starts import fetch_start
from components.tracking import Registry, require_valid_name
from dfpn_core.errors import UserError
from dfpn_core.models.build import build_detector
from dfpn_core.models.starts.reading import read_start
from dfpn_core.models.starts.transfer import load_start
from dfpn_core.recipes import load_recipe


def preflight(
    data: Data,
    name: str,
    recipes: Sequence[str] = (),
    overrides: Sequence[str] = (),
    workers: int = 1,
) -> Data:
    require_valid_name(name)
    require_capacity(workers)
    if not data.splits["val"].objects:
        raise UserError(
            f"Dataset {data.version} has no labelled object in a val split, so a model could not "
            "be scored. Give a val folder or list, or images from more than one sequence."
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
        settings = load_recipe(recipe, overrides)
        if start := fetch_start(settings):
            detector = build_detector(settings.model, len(data.classes))
            load_start(detector, data.classes, read_start(start))
    return data
