"""Where images go whose labels a model made and nobody has changed."""

from collections.abc import Sequence

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.duplicates import Arrival
from dfpn_core.data.ingest.placing import Places
from dfpn_core.errors import UserError


def only_to_train(
    arrivals: Sequence[Arrival], versions: Sequence[Dataset], places: Places, notes: list[str]
) -> list[Arrival]:
    """Labels that a model made give way to any others of their image, and judge nothing."""
    if not any(one.is_model_labelled for one in arrivals):
        return list(arrivals)
    others = {one.record.image.sha256 for one in arrivals if not one.is_model_labelled}
    others |= {record.image.sha256 for version in versions for record in version.records}
    kept = []
    for one in arrivals:
        key = one.record.image.sha256
        if one.is_model_labelled and key in others:
            one.skip("model-labelled, and another source has the same image")
        elif one.is_model_labelled and {one.record.split, places.get(key, "train")} != {"train"}:
            one.skip("model-labelled and unchanged, so it cannot be in val or test")
        else:
            kept.append(one)
    if made := [one for one in kept if one.is_model_labelled]:
        notes.append(
            f"{len(made)} images still have a model's labels, so they are only trained on."
        )
    if not kept and not versions:
        raise UserError("All of these images are in val or test, with labels that a model made.")
    return kept
