"""Two models or result files on the same images, with the gate's intervals."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel

from dfpn_components import detecting
from dfpn_components.context import Context
from dfpn_core.data.ingest.summary import Ingested
from dfpn_core.data.records import Split
from dfpn_core.errors import UserError
from dfpn_core.evaluation import comparison
from dfpn_core.evaluation.bootstrap import Interval
from dfpn_core.evaluation.protocols import common_classes, detections_on, match_under, summarise
from dfpn_core.models.folder import FILES
from dfpn_core.scores import Scores


class Compared(BaseModel):
    """Gains are of A over B, in AP under `aerial`."""

    gain: Interval  # In the mean of the `counted` classes.
    classes: dict[str, Interval]
    sources: dict[str, Interval]
    counted: list[str]  # Those that both know, and that have enough boxes.
    confidence: float
    resampled: str
    images: int
    seen_images: int  # Left out, since A or B was trained on them.
    a: Scores
    b: Scores


def compare(context: Context, data: Ingested, a: str, b: str, split: Split) -> Compared:
    places = [context.find_model(one) for one in (a, b)]
    dataset, every = detecting.open_split(data, split)
    names = {p: detecting.names_of(p, data, dataset) for p in places if _is_model(p)}
    saved = {
        p: detecting.from_files(context, data, dataset, every, p) for p in places if p not in names
    }
    records = detecting.untrained(context, dataset, every, list(names))
    matches, shared = [], np.ones(len(dataset.classes), bool)
    for place, task in zip(places, ("predict with A", "predict with B"), strict=True):
        if place in saved:
            found = detections_on(records, every, saved[place])
            labels = np.concatenate([image.labels for image in saved[place]])
            shared &= np.isin(np.arange(len(shared)), labels)
        else:
            found = detecting.detected(context, data, dataset, records, place, task)
            shared &= np.isin(dataset.classes, list(names[place].values()))
        matches.append(match_under("aerial", records, found, dataset.classes))
    if unshared := [name for name, both in zip(dataset.classes, shared, strict=True) if not both]:
        context.events.note(
            f"The mean leaves out what A or B never detects: {', '.join(unshared)}."
        )
    if not (counted := common_classes(matches[0].boxes_by_class * shared)).any():
        raise UserError(f"These {split} images have no object of a class that both A and B know.")
    gains = comparison.compare(records, matches[0], matches[1], dataset.classes, shared)
    scores = [summarise("aerial", one, dataset.classes, counted, records) for one in matches]
    return Compared(
        **gains.model_dump(include={"gain", "confidence", "resampled"}),
        classes=gains.class_gains,
        sources=gains.source_gains,
        counted=[name for name, counts in zip(dataset.classes, counted, strict=True) if counts],
        images=len(records),
        seen_images=len(every) - len(records),
        a=scores[0],
        b=scores[1],
    )


def _is_model(place: Path) -> bool:
    if place.suffix in (".pt", ".pth"):
        raise UserError(
            f"{place} is another program's model. Give its results: Ultralytics writes them with "
            "`yolo val save_json=True`."
        )
    return place.suffix == ".onnx" or any((place / name).is_file() for name in FILES)
