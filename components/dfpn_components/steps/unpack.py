"""Writing a dataset version as files, for another trainer or a labelling tool."""

from pydantic import BaseModel

from dfpn_components.context import Context
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.labelling.sets import PATTERNS, Item, SetFormat, SetWriter, require_writable
from dfpn_core.location import Location
from dfpn_core.outputs import OutputFolder


class Unpacked(BaseModel):
    out: Location
    version: str
    images: int
    lost: dict[str, int]  # What the format cannot say, and how many of each.


def unpack(context: Context, data: DataSummary, out: Location, format_: SetFormat) -> Unpacked:
    require_writable(format_, data.classes)
    results, dataset = OutputFolder(out, "unpack", PATTERNS[format_]), Dataset.open(data.uri)
    records = sorted(dataset.records, key=lambda record: record.image[3:])  # As they are stored.
    items = (Item(r.name, dataset.read(r), *r.image[1:3], r.labels, r.split) for r in records)
    report = context.events.progress("unpack")
    with results.writing() as folder:
        write = SetWriter(folder, format_, dataset.classes, f"Data version {dataset.version}")
        for done, _ in enumerate(write(items), start=1):
            report(done, len(records))

    labels = [record.labels for record in records]
    crowds, difficult = (
        sum(int(getattr(one, flag).sum()) for one in labels) for flag in ("crowd", "difficult")
    )
    lost = {
        "ignored regions": sum(len(one.ignored) for one in labels) * (format_ == "yolo"),
        "crowd boxes": crowds * (format_ == "yolo"),
        "crowd flags": crowds * (format_ == "voc"),
        "difficult flags": difficult * (format_ != "voc"),
        "images' lists of unlabelled classes": sum(bool(len(one.undeclared)) for one in labels),
    }
    if lost := {what: count for what, count in lost.items() if count}:
        context.events.note(
            f"{format_} cannot hold {', '.join(f'{n} {w}' for w, n in lost.items())}."
        )
    return Unpacked(out=out, version=dataset.version, images=len(records), lost=lost)
