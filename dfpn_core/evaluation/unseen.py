"""The images on which models can be scored fairly."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from dfpn_core.data.records import Record
from dfpn_core.models.folder import SeenImage

_SAME_BOX = 0.015  # Of the image's sides. It allows for a box that was drawn again.


def unseen_images(
    records: Iterable[Record], seen: Sequence[SeenImage], known: Sequence[Record]
) -> list[Record]:
    """`records` less those that are among the `seen`. `known` is all the data that is at hand."""
    hashes = {image.sha256 for image in seen}
    # A seen image that has gone may have come back re-encoded, under its name. One that is
    # still here only shares the name, as train/0001.jpg does with test/0001.jpg.
    present, gone = {record.image.sha256: record for record in known}, defaultdict(list)
    for image in seen:
        if image.sha256 not in present:
            gone[image.stem].append(image)
    uses = Counter(record.stem for record in present.values())

    def has_returned(record: Record, image: SeenImage) -> bool:
        """Drones reuse their names on every flight, so its objects or else its group must agree."""
        if image.box and len(boxes := record.boxes_in_fractions):
            return bool(abs(boxes - image.box).max(axis=1).min() < _SAME_BOX)
        return image.group in (record.group, None) or uses[record.stem] == 1

    return [
        record
        for record in records
        if record.image.sha256 not in hashes
        and not any(has_returned(record, image) for image in gone.get(record.stem, ()))
    ]
