"""The splits that ingest has chosen, kept by image, so that none moves as data grows or moves."""

import json
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from dfpn_core.data.dataset import Dataset, index_of
from dfpn_core.data.ingest.groups import Evidence
from dfpn_core.data.ingest.placing import Places
from dfpn_core.errors import UserError, require_format
from dfpn_core.hashing import content_name
from dfpn_core.location import Location

FORMAT_VERSION = 1


class PlaceMemory:
    """Files that are only added, so ingests need no lock. Each `--group` pattern has its own."""

    def __init__(self, store: Location, pattern: str | None) -> None:
        self._folder = store / "places" / content_name([pattern])
        self._files = [file for file in self._folder.files() if file.name.endswith(".parquet")]
        self.places: Places = {}
        for file in self._files:
            with file.reading() as stream:
                table = pq.ParquetFile(stream).read()
            require_format(str(file), int(table.schema.metadata[b"dfpn_format"]), FORMAT_VERSION)
            self.places.update(zip(*table.to_pydict().values(), strict=True))
        self._saved = dict(self.places)
        if not self._files:
            for dataset in _made_before_places(store, has_pattern=bool(pattern)):
                for key, place in _places_in(dataset).items():
                    if place != "val" or self.places.get(key, "train") == "train":  # Keep halves.
                        self.places[key] = place

    def save(self) -> None:
        new = {key: place for key, place in self.places.items() if self._saved.get(key) != place}
        if new:
            columns = {"sha256": list(new), "place": list(new.values())}
            file = self._folder / f"{len(self._files):06}-{content_name([new])}.parquet"
            with file.writing() as draft:
                pq.write_table(
                    pa.table(columns, metadata={"dfpn_format": str(FORMAT_VERSION)}), draft
                )


def _made_before_places(store: Location, has_pattern: bool) -> Iterator[Dataset]:
    """The last version of each ingest of dataset format 2, the largest last."""
    files = (file for file in (store / "sources").files() if file.name.endswith(".json"))
    results = [json.loads(file.read_bytes())["result"] for file in files]
    results.sort(key=lambda result: sum(split["images"] for split in result["splits"].values()))
    for result in results:
        if "sources" not in result and (Evidence.PATTERN in result["grouped_by"]) == has_pattern:
            with suppress(UserError):  # It has been deleted.
                yield Dataset.open(index_of(store, result["version"]))


def _places_in(dataset: Dataset) -> Places:
    val = dataset.split("val")
    is_halved = any(record.judges for record in val)
    places: Places = {record.image.sha256: "train" for record in dataset.split("train")}
    for record in val:
        places[record.image.sha256] = (
            "judging" if record.judges else "choosing" if is_halved else "val"
        )
    return places
