"""A dataset's statistics, and a sheet of its images on which a misread shows at a glance."""

from collections.abc import Sequence

from PIL.PngImagePlugin import PngInfo

from dfpn_components.context import Context
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.images import decode
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.data.records import Record, Split
from dfpn_core.data.statistics import Statistics, describe
from dfpn_core.errors import UserError
from dfpn_core.inference.drawing import contact_sheet, draw_layers, label_layers
from dfpn_core.location import Location
from dfpn_core.outputs import SHEET_MARK

_PICTURES, _COLUMNS, _PICTURE_PX = 12, 3, 640


class Described(Statistics):
    version: str
    split: Split | None
    sheet: Location


def stats(
    context: Context, data: DataSummary, split: Split | None, sheet: Location | None
) -> Described:
    dataset = Dataset.open(data.uri)
    records = dataset.split(split) if split else dataset.records
    if not records:
        raise UserError(f"This data has no {split} images. Leave --split out to describe them all.")
    sheet = sheet or context.workspace.reports / f"sheet-{data.version}-{split or 'all'}.jpg"
    pictures = []
    for record in _spread(records):
        pixels = decode(dataset.shards.read(record.image))
        picture = draw_layers(pixels, label_layers(record.labels, dataset.classes), _PICTURE_PX)
        pictures.append((f"{record.split}: {record.name}"[:90], picture))
    with sheet.writing() as draft:
        (text := PngInfo()).add_text("Comment", SHEET_MARK)
        picture = contact_sheet(pictures, _COLUMNS)
        picture.save(draft, quality=90, subsampling=0, comment=SHEET_MARK, pnginfo=text)
    return Described(
        **dict(describe(records, dataset.classes)), version=data.version, split=split, sheet=sheet
    )


def _spread(records: Sequence[Record]) -> list[Record]:
    """From every part of the data, and with objects where there are any."""
    records = [record for record in records if len(record.labels.boxes)] or records
    count = min(_PICTURES, len(records))
    return [records[number * len(records) // count] for number in range(count)]
