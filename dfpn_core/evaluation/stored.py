"""A model's detections on a list of images, kept so that later steps need not predict again."""

from collections.abc import Sequence

import pyarrow as pa

from dfpn_core.data.columns import arrays_of, list_column
from dfpn_core.detections import Detections
from dfpn_core.errors import TRAIN_ANEW, require_format
from dfpn_core.location import Location
from dfpn_core.storage import reading_parquet, write_table

FORMAT_VERSION = 1
_COLUMNS = ("boxes", "scores", "labels")


def val_detections_of(model_folder: Location) -> Location:
    """Where a run leaves what its model finds on val."""
    return model_folder.parent / "val.parquet"


def save_detections(location: Location, found: Sequence[Detections]) -> None:
    columns = {name: list_column([getattr(image, name) for image in found]) for name in _COLUMNS}
    write_table(location, pa.table(columns, metadata={"dfpn_format": str(FORMAT_VERSION)}))


def load_detections(location: Location, classes: tuple[str, ...]) -> list[Detections]:
    with reading_parquet(location, TRAIN_ANEW) as file:
        table = file.read()
    require_format(str(location), int(table.schema.metadata[b"dfpn_format"]), FORMAT_VERSION)
    boxes, scores, labels = (arrays_of(table[name].combine_chunks()) for name in _COLUMNS)
    return [Detections(*image, classes) for image in zip(boxes, scores, labels, strict=True)]
