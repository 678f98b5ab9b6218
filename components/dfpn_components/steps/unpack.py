"""Writing a dataset version as files, for another trainer or a labelling tool."""

from pydantic import BaseModel

from dfpn_components.context import Context
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.labelling.sets import PATTERNS, Item, SetFormat, SetWriter, lost_in, require_writable
from dfpn_core.location import Location
from dfpn_core.outputs import OutputFolder


class Unpacked(BaseModel):
    """A dataset version as files."""

    out: Location
    version: str
    images: int
    lost: dict[str, int]  # What the format cannot say, and how many of each.


def unpack(context: Context, data: DataSummary, out: Location, format_: SetFormat) -> Unpacked:
    require_writable(format_, data.classes)
    results, dataset = OutputFolder(out, "unpack", PATTERNS[format_]), Dataset.open(data.uri)
    records = sorted(dataset.records, key=lambda record: record.image.place)
    items = (Item(r.name, dataset.read(r), *r.image.size, r.labels, r.split) for r in records)
    report = context.events.progress("unpack")
    with results.writing() as folder:
        write = SetWriter(folder, format_, dataset.classes, f"Data version {dataset.version}")
        for done, _ in enumerate(write(items), start=1):
            report(done, len(records))

    if lost := lost_in(format_, [record.labels for record in records]):
        listed = ", ".join(f"{count} {what}" for what, count in lost.items())
        context.events.note(f"{format_} cannot hold {listed}.")
    return Unpacked(out=out, version=dataset.version, images=len(records), lost=lost)
