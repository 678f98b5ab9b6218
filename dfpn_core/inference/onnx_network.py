"""An exported model as the predictor's network, run by onnxruntime."""

import json
from pathlib import Path

import numpy as np
import onnxruntime

from dfpn_core.checksums import is_sound_file
from dfpn_core.data.images import Pixels
from dfpn_core.detections import Detections
from dfpn_core.errors import DamagedError, UserError
from dfpn_core.inference.network import candidate_limit, suppress
from dfpn_core.models.card import ModelCard
from dfpn_core.recipe import DetectionSettings
from dfpn_core.threads import compute_threads

CARD_KEY = "dfpn_card"


class OnnxNetwork:
    pixels_a_batch = 0  # The graph takes one image.

    def __init__(self, file: Path) -> None:
        if not is_sound_file(file):
            raise DamagedError(file, "Copy or export it again.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = compute_threads(), 3
        try:
            self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
            fields = json.loads(self._session.get_modelmeta().custom_metadata_map[CARD_KEY])
        except Exception as error:  # onnxruntime's errors share no base.
            raise UserError(f"{file} is not a whole model that `dfpn export` wrote.") from error
        self.card = ModelCard.checked(fields, file)
        self._has_nms = len(self._session.get_inputs()) > 1

    def __call__(self, canvases: Pixels, settings: DetectionSettings) -> list[Detections]:
        return [self._detect(canvas[None], settings) for canvas in canvases]

    def _detect(self, image: Pixels, settings: DetectionSettings) -> Detections:
        if self._has_nms:
            inputs = {"image": image, "min_score": np.array([settings.min_score], np.float32)}
            boxes, scores, labels = self._session.run(None, inputs)
            return Detections(boxes.astype(float), scores.astype(float), labels, self.card.classes)
        boxes, scores = self._session.run(None, {"image": image})
        rows, labels = (scores > settings.min_score).nonzero()
        columns = boxes[rows].astype(float), scores[rows, labels].astype(float), labels
        candidates = Detections(*columns, self.card.classes).best_first()
        return suppress(candidates[: candidate_limit(len(boxes))], settings)
