"""An exported model as the predictor's network, run by onnxruntime."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from dfpn_core.checksums import is_sound_file
from dfpn_core.data.images import Pixels
from dfpn_core.errors import DamagedError, UserError
from dfpn_core.inference.suppression import Found, suppress
from dfpn_core.models.contract import Candidates
from dfpn_core.models.folder import ModelCard
from dfpn_core.recipe import DetectionSettings

CARD_KEY = "dfpn_card"


class OnnxNetwork:
    pixels_a_batch = 0  # The graph takes one image.

    def __init__(self, file: Path) -> None:
        if not is_sound_file(file):
            raise DamagedError(file, "Copy or export it again.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        try:
            self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
            fields = json.loads(self._session.get_modelmeta().custom_metadata_map[CARD_KEY])
        except Exception as error:  # onnxruntime's errors share no base.
            raise UserError(f"{file} is not a whole model that `dfpn export` wrote.") from error
        self.card = ModelCard.checked(fields, file)
        self._suppresses = len(self._session.get_outputs()) == len(Found._fields)

    def __call__(self, canvases: Pixels, settings: DetectionSettings) -> list[Found]:
        return [self._detect(canvas, settings) for canvas in canvases]

    def outputs(self, image: Pixels, min_score: float) -> list[torch.Tensor]:
        threshold = {"min_score": np.array([min_score], np.float32)} if self._suppresses else {}
        return list(
            map(torch.from_numpy, self._session.run(None, {"image": image[None]} | threshold))
        )

    def _detect(self, canvas: Pixels, settings: DetectionSettings) -> Found:
        outputs = self.outputs(canvas, settings.min_score)
        return Found(*outputs) if self._suppresses else suppress(Candidates(*outputs), settings)
