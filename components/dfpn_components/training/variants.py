"""A finished run's model under a recipe that differs only in what does not decide the weights."""

import tempfile
from pathlib import Path

from dfpn_components.cluster.detect import detect
from dfpn_components.context import Context
from dfpn_core.data.dataset import Dataset
from dfpn_core.errors import TRAIN_ANEW, DamagedError
from dfpn_core.evaluation.stored import load_detections, val_detections_of
from dfpn_core.hashing import content_name
from dfpn_core.location import Location
from dfpn_core.models.folder import CARD, ModelFolder, write_model
from dfpn_core.recipe import Recipe


def variant_for(context: Context, model: Location, recipe: Recipe, index: Location) -> Location:
    """`model` itself, or a copy beside it that has the recipe's name and settings for detection."""
    card = (original := _verified(context, model)).card
    wanted = card.recipe.presented_as(recipe)
    if wanted == card.recipe:
        return model
    copy = model.parent / f"as-{content_name([wanted.model_dump(mode='json')])}" / "model"
    if not (copy / CARD).is_file():
        from dfpn_core.training.result import measured  # It needs torch.

        dataset = Dataset.open(index)
        files = original.weights_file.read_bytes(), original.seen(), original.curves()
        new, val = card.model_copy(update={"recipe": wanted}), dataset.split("val")
        if wanted.detection == card.recipe.detection:
            found = load_detections(val_detections_of(model), dataset.classes) if val else []
        else:
            with tempfile.TemporaryDirectory() as scratch:
                write_model(Location.of(scratch), new, *files)
                (found,) = detect(
                    context.executor, {"score the new settings": Path(scratch)}, dataset, val
                )
        write_model(copy, measured(new, dataset, found, copy), *files)
    _verified(context, copy)
    return copy


def _verified(context: Context, model: Location) -> ModelFolder:
    try:
        return ModelFolder(context.workspace.fetch(model)).verified()
    except DamagedError as error:  # It may name this machine's copy.
        raise DamagedError(model / Path(error.file).name, TRAIN_ANEW) from None
