"""What `run` does without data."""

from typing import Any

from dfpn.arguments import Overrides, Recipes, as_assignments, request_of
from dfpn_components import GENERATED_SCENES
from dfpn_components.request import Request

DEMO_NOTE = "This is the demo, on generated scenes. --data FOLDER trains on your images."
_STEPS = 250
_SEARCH = "search={onset_shares: [0.8], weights: [2, 3]}"


def demo_request(
    recipe: Recipes | None, overrides: Overrides, minutes: float | None, **options: Any
) -> Request:
    changes = as_assignments(overrides)
    if minutes is None and not any(change.startswith("epochs=") for change in changes):
        changes = [f"steps={_STEPS}", *changes]
    if not recipe:
        changes = [_SEARCH, *changes]
    options["name"] = "dfpn-demo" if options["name"] is None else options["name"]
    return request_of(GENERATED_SCENES, recipe or "dfpn-n", changes, minutes, **options)
