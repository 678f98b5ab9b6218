"""A model as an ONNX file, written only if it holds up against the original."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from pydantic import BaseModel

from dfpn_core.checksums import BLANK_SEAL, SEAL_KEY, seal_file
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.images import PADDING_GREY
from dfpn_core.data.records import Record
from dfpn_core.errors import UserError
from dfpn_core.evaluation.protocols import common_ap
from dfpn_core.files import atomically
from dfpn_core.inference import narrowing
from dfpn_core.inference.network import Size
from dfpn_core.inference.onnx_graph import Graph
from dfpn_core.inference.onnx_network import CARD_KEY, PRECISION_KEY, ExportPrecision, OnnxNetwork
from dfpn_core.inference.predictor import Predictor
from dfpn_core.models.card import ModelCard
from dfpn_core.models.folder import ModelFolder

_CALIBRATION_IMAGES, _CALIBRATION_SIZE = 48, (640, 512)
_MOST_LOST, _MOST_LOST_SHARE = 0.03, 0.1  # An export is refused if it loses more than both.


class Exported(BaseModel):
    """An ONNX file. It works as a path."""

    file: Path
    nms: bool
    precision: ExportPrecision = "fp32"
    size: Size | None = None
    # If it was scored: the common classes' AP on val, under `aerial`.
    original_ap: float | None = None
    ap: float | None = None
    loss: float | None = None

    def __fspath__(self) -> str:
        return str(self.file)


def export_onnx(
    model: ModelFolder,
    wanted: Exported,
    dataset: Dataset | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Exported:
    """Any precision but fp32 needs the `dataset`, on which the export is then scored."""
    graph = Graph(model)
    traced = graph.traced(wanted.nms, wanted.size)
    with atomically(wanted.file) as draft:
        _save(traced, model.card, "fp32", draft)
        graph.require_agreement(OnnxNetwork(draft))
        if not dataset:
            return wanted
        original = Predictor.open(model.path)
        if wanted.precision == "int8":
            traced = narrowing.to_int8(traced, _examples(original, dataset, wanted))
        elif wanted.precision == "fp16":
            traced = narrowing.to_fp16(traced)
        _save(traced, model.card, wanted.precision, draft)
        val = dataset.split("val")
        before, after = (
            _ap(predictor, dataset, val, lambda done, n=n: on_progress(n + done, 2 * len(val)))
            for predictor, n in ((original, 0), (Predictor.open(draft), len(val)))
        )
        if before - after > max(_MOST_LOST, _MOST_LOST_SHARE * before):
            raise UserError(
                f"The export has {100 * after:.1f} AP on val, and the model {100 * before:.1f}, so "
                "it was not written. Give it more bits with --precision, or a larger --size."
            )
    return wanted.model_copy(update={"original_ap": before, "ap": after, "loss": before - after})


def _ap(
    predictor: Predictor, dataset: Dataset, val: Sequence[Record], report: Callable[..., None]
) -> float:
    found = []
    for image in predictor.predict_for_scoring(dataset.read, val):
        found.append(image)
        report(len(found))
    return common_ap(val, found, dataset.classes)


def _examples(predictor: Predictor, dataset: Dataset, wanted: Exported) -> Iterator[dict[str, Any]]:
    """Parts of training images that have objects."""
    records = [r for r in dataset.split("train") or dataset.records if len(r.labels.boxes)]
    size = np.array(wanted.size or _CALIBRATION_SIZE)
    rest = {"min_score": np.array([predictor.min_score], np.float32)} if wanted.nms else {}
    for record in records[:: max(1, len(records) // _CALIBRATION_IMAGES)]:
        pixels = predictor.frame(dataset.read(record)).pixels
        sides = np.array(pixels.shape[1::-1])
        corner = record.boxes_in_fractions[0, :2] * sides - size / 2
        left, top = corner.clip(0, (sides - size).clip(min=0)).astype(int)
        part = pixels[top : top + size[1], left : left + size[0]]
        canvas = np.full((1, size[1], size[0], 3), PADDING_GREY, np.uint8)
        canvas[0, : part.shape[0], : part.shape[1]] = part
        yield {"image": canvas, **rest}


def _save(graph: onnx.ModelProto, card: ModelCard, precision: ExportPrecision, file: Path) -> None:
    metadata = {
        "classes": json.dumps(card.classes),
        "min_score": str(card.min_score),
        "min_scores": json.dumps(card.thresholds),
        "nms_iou": str(card.recipe.detection.nms_iou),
        "framing": card.framing.model_dump_json(),
        PRECISION_KEY: precision,
        CARD_KEY: card.model_dump_json(),
        SEAL_KEY: BLANK_SEAL,
    }
    onnx.helper.set_model_props(graph, metadata)
    onnx.save(graph, file)
    seal_file(file)
