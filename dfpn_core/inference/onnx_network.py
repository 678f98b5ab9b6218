"""An exported model as the predictor's network."""

import json
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from dfpn_core.checksums import is_sound_file
from dfpn_core.data.images import PADDING_GREY, Pixels
from dfpn_core.detections import Detections
from dfpn_core.errors import DamagedError, UserError
from dfpn_core.inference.engines import onnx_session, openvino_engine
from dfpn_core.inference.network import candidate_limit, suppress
from dfpn_core.models.card import ModelCard
from dfpn_core.recipe import DetectionSettings

CARD_KEY, PRECISION_KEY = "dfpn_card", "precision"
ExportPrecision = Literal["fp32", "fp16", "int8"]


class OnnxNetwork:
    pixels_a_batch = 0  # The graph takes one image.

    def __init__(self, file: Path) -> None:
        if not is_sound_file(file):
            raise DamagedError(file, "Copy or export it again.")
        try:
            session = onnx_session(file)
            about = session.get_modelmeta().custom_metadata_map
            fields = json.loads(about[CARD_KEY])
        except Exception as error:  # onnxruntime's errors share no base.
            raise UserError(f"{file} is not a whole model that `dfpn export` wrote.") from error
        self.card = ModelCard.checked(fields, file)
        image, *others = session.get_inputs()
        self._has_nms, (_, height, width, _) = bool(others), image.shape
        self.largest = (width, height) if isinstance(width, int) else None
        faster = about.get(PRECISION_KEY, "fp32") != "fp32" and openvino_engine(file)
        self._run = faster or partial(session.run, None)

    def __call__(self, canvases: Pixels, settings: DetectionSettings) -> list[Detections]:
        return [self._detect(canvas[None], settings) for canvas in canvases]

    def _detect(self, image: Pixels, settings: DetectionSettings) -> Detections:
        if self.largest:
            below, beside = np.subtract(self.largest[::-1], image.shape[1:3])
            image = np.pad(
                image, ((0, 0), (0, below), (0, beside), (0, 0)), constant_values=PADDING_GREY
            )
        if self._has_nms:
            inputs = {"image": image, "min_score": np.array([settings.min_score], np.float32)}
            boxes, scores, labels = self._run(inputs)
            return Detections(boxes.astype(float), scores.astype(float), labels, self.card.classes)
        boxes, scores = self._run({"image": image})
        rows, labels = (scores > settings.min_score).nonzero()
        columns = boxes[rows].astype(float), scores[rows, labels].astype(float), labels
        candidates = Detections(*columns, self.card.classes).best_first()
        return suppress(candidates[: candidate_limit(len(boxes))], settings)
