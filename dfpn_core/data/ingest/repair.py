"""Taking damaged shards out of a store, so that ingest stores what they have lost anew."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from dfpn_core.data.shards import EncodedImage, Shards
from dfpn_core.location import Location
from dfpn_core.storage import PARQUET_ERRORS


def set_aside_of(shards: Shards) -> Location:
    return shards.folder.parent / "damaged"


def repair(shards: Shards) -> list[str]:
    """Read the shards that nothing vouches for. Returns a note for each that was damaged."""
    notes = []
    for name in shards.unchecked():
        with suppress(FileNotFoundError):  # Another ingest has set it aside.
            content = (shard := shards.folder / name).read_bytes()
            if all(_images_in(content)):
                shards.mark_verified(name)
                continue
            kept = shards.append(filter(None, _images_in(content)))
            shard.move(set_aside_of(shards) / name)
            notes.append(
                f"{shard} was damaged. {len(kept)} of its images are kept, and the others are "
                "stored again as their sources are ingested."
            )
    return notes


def _images_in(shard: bytes) -> Iterator[EncodedImage | None]:
    """None stands for what is lost."""
    try:
        file = pq.ParquetFile(pa.BufferReader(shard))
    except PARQUET_ERRORS:
        yield None
        return
    for group in range(file.num_row_groups):
        try:
            images = [EncodedImage(**row) for row in file.read_row_group(group).to_pylist()]
            sound = [image for image in images if image.is_sound and image.width * image.height]
        except PARQUET_ERRORS:
            sound = []
        yield from sound
        if not 0 < len(sound) == file.metadata.row_group(group).num_rows:
            yield None
