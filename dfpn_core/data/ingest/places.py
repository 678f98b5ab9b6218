"""The splits that ingest has chosen, kept by image, so that none moves as data grows or moves."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from dfpn_core.data.dataset import Dataset, index_of
from dfpn_core.data.ingest.finished import Finished
from dfpn_core.data.ingest.groups import Evidence
from dfpn_core.data.ingest.placing import Places
from dfpn_core.errors import UserError, require_format
from dfpn_core.hashing import content_name
from dfpn_core.location import Location
from dfpn_core.storage import reading_parquet, write_table

FORMAT_VERSION = 1
_REMEDY = "Restore it, or delete it; its images are then placed as the stored versions have them."


class PlaceMemory:
    """Files that are only added, so ingests need no lock. Each `--group` pattern has its own."""

    def __init__(self, store: Location, pattern: str | None) -> None:
        self._folder = store / "places" / content_name([pattern])
        self._files = self._folder.files(r"[0-9]{6}-[0-9a-f]{16}\.parquet")
        self.places: Places = {}
        for file in self._files:
            with reading_parquet(file, _REMEDY) as parquet:
                table = parquet.read()
                format_ = int(table.schema.metadata[b"dfpn_format"])
            require_format(str(file), format_, FORMAT_VERSION)
            self.places.update(zip(*table.to_pydict().values(), strict=True))
        self._saved = dict(self.places)
        for dataset in self._unremembered(store, has_pattern=bool(pattern)):
            for key, place in _places_in(dataset).items():
                is_half = self.places.get(key, "train") != "train"
                if key not in self._saved and not (place == "val" and is_half):
                    self.places[key] = place

    def save(self) -> None:
        new = {key: place for key, place in self.places.items() if self._saved.get(key) != place}
        if new:
            columns = {"sha256": list(new), "place": list(new.values())}
            file = self._folder / f"{len(self._files):06}-{content_name([new])}.parquet"
            write_table(file, pa.table(columns, metadata={"dfpn_format": str(FORMAT_VERSION)}))
            self._files.append(file)

    @property
    def names(self) -> list[str]:
        return [f"{self._folder.name}/{file.name}" for file in self._files]

    def _unremembered(self, store: Location, has_pattern: bool) -> Iterator[Dataset]:
        """The last versions whose files are lost, or that are older than these. Largest last."""

        def size(one: Finished) -> int:
            return sum(split.images for split in one.result.splits.values())

        for one in sorted(Finished.all_in(store), key=size):
            if one.places is None:
                had_pattern = Evidence.PATTERN in (one.result.grouped_by or "")
                is_lost = not self._files and had_pattern == has_pattern
            else:
                own = {name for name in one.places if name.startswith(self._folder.name)}
                is_lost = not own <= set(self.names)
            if is_lost:
                with suppress(UserError):  # It has been deleted.
                    yield Dataset.open(index_of(store, one.result.version))


def _places_in(dataset: Dataset) -> Places:
    val = dataset.split("val")
    is_halved = any(record.judges for record in val)
    places: Places = {record.image.sha256: "train" for record in dataset.split("train")}
    for record in val:
        places[record.image.sha256] = (
            "judging" if record.judges else "choosing" if is_halved else "val"
        )
    return places
