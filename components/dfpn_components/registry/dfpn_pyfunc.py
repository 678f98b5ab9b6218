"""What `mlflow.pyfunc.load_model` runs. It is copied into each model, with the core."""

from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

import dfpn_core
from dfpn_core.data.images import UnreadableImageError
from dfpn_core.inference.inputs import Framed
from dfpn_core.inference.predictor import read_ahead


class Detector:
    def __init__(self, folder: str) -> None:
        self._predictor = dfpn_core.load(folder)

    def predict(self, images: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        min_score = (params or {}).get("min_score", self._predictor.min_score)
        if not 0 <= min_score <= 1:
            raise MlflowException.invalid_parameter_value("min_score must be from 0 to 1.")
        if min_score == self._predictor.min_score:  # MLflow fills in the signature's default.
            min_score = None
        framed = read_ahead(self._frame, enumerate(images["image"]))
        found = self._predictor.stream(framed, min_score, (params or {}).get("tile", True))
        return pd.DataFrame(
            {"detections": [image.to_json() for image in found]}, index=images.index
        )

    def _frame(self, row: tuple[int, object]) -> Framed:
        number, image = row
        try:
            # The predictor would take text for a path, and a client must not choose files.
            if not isinstance(image, bytes | bytearray):
                raise UnreadableImageError("not an image file's bytes; paths and URLs are not read")
            return self._predictor.frame(image)
        except UnreadableImageError as error:
            raise MlflowException.invalid_parameter_value(
                f"The image in row {number} is {error}."
            ) from None


def _load_pyfunc(folder: str) -> Detector:
    return Detector(folder)
