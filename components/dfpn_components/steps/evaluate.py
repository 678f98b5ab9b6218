"""The evaluate step: a trained model's scores on val."""

from dfpn_components.context import Context
from dfpn_components.results import Evaluated, Trained
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.data.splits import selection_images
from dfpn_core.errors import UserError
from dfpn_core.evaluation.protocols import common_ap, detections_on, score
from dfpn_core.evaluation.stored import load_detections, val_detections_of
from dfpn_core.recipe import ProtocolName


def evaluate(context: Context, data: DataSummary, trained: Trained) -> Evaluated:
    """Score the model's detections on val under `aerial`, `coco` and its recipe's protocol."""
    dataset = Dataset.open(data.uri)
    if not (records := dataset.split("val")):
        raise UserError(f"Dataset {data.version} has no val images. Give a val folder or list.")
    found = load_detections(val_detections_of(trained.model), dataset.classes)
    protocols: tuple[ProtocolName, ...] = "aerial", "coco", trained.protocol
    scores = {
        name: score(records, found, dataset.classes, name, in_parts=name == "aerial")
        for name in dict.fromkeys(protocols)
    }
    selection = selection_images(dataset)
    ap = common_ap(selection, detections_on(selection, records, found), dataset.classes)
    return Evaluated(**dict(trained), scores=scores, selection_ap=ap)
