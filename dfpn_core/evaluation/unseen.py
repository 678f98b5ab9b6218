"""The images on which models can be compared fairly."""

from collections import Counter
from collections.abc import Iterable

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.records import Record
from dfpn_core.data.splits import judging_images
from dfpn_core.models.folder import ModelFolder


def unseen_images(dataset: Dataset, models: Iterable[ModelFolder]) -> list[Record]:
    """The dataset's judging images, less those that any of `models` was trained or chosen on."""
    seen = [image for model in models for image in model.seen()]
    hashes = {image.sha256 for image in seen}
    # A seen image that has gone may have come back re-encoded, under its name. One that is
    # still here only shares the name, as train/0001.jpg does with test/0001.jpg.
    present = {record.image.sha256 for record in dataset.records}
    gone = [image for image in seen if image.sha256 not in present]
    stems, places = {image.stem for image in gone}, {image[1:] for image in gone}
    # Drones reuse their names on every flight; then it takes the same group too.
    uses = Counter(record.stem for record in dataset.records)

    def has_returned(record: Record) -> bool:
        is_placed = not places.isdisjoint([(record.stem, record.group), (record.stem, None)])
        return is_placed or (record.stem in stems and uses[record.stem] == 1)

    return [
        r for r in judging_images(dataset) if r.image.sha256 not in hashes and not has_returned(r)
    ]
