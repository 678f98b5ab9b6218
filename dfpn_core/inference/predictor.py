"""The one predictor, behind the command line, Python and evaluation."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from dfpn_core import DEFAULT_MIN_SCORE
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.framing import Framing, padded
from dfpn_core.data.images import PADDING_GREY, Pixels, resize
from dfpn_core.data.records import Record
from dfpn_core.detections import Detections
from dfpn_core.device import Compute
from dfpn_core.errors import UserError
from dfpn_core.inference.folding import fold_batch_norm
from dfpn_core.inference.inputs import ImageLike, to_pixels
from dfpn_core.models.build import build_detector
from dfpn_core.models.contract import Detector, Found
from dfpn_core.models.folder import ModelFolder
from dfpn_core.recipe import Recipe
from dfpn_core.threads import map_ahead

# A CPU is fastest while the activations stay in its cache; a GPU needs work to fill it.
_PIXELS_A_BATCH = {"cpu": 2**20, "cuda": 2**23}


class Framed(NamedTuple):
    """An image at the model's scale, and its original size."""

    pixels: Pixels
    width: int
    height: int


class Predictor:
    def __init__(
        self, detector: Detector, classes: tuple[str, ...], framing: Framing, recipe: Recipe
    ) -> None:
        self.classes = classes
        self._framing, self._settings = framing, recipe.detection
        self._compute = Compute.choose("fp32" if recipe.precision == "fp32" else "auto")
        self._detector = self._compute.place(fold_batch_norm(detector))

    @classmethod
    def open(cls, folder: Path) -> "Predictor":
        model = ModelFolder(folder)
        card = model.card
        with torch.device("meta"):  # No time is spent on random weights.
            detector = build_detector(card.recipe.model, len(card.classes))
        try:
            detector.load_state_dict(load_file(model.weights_file), assign=True)
        except (OSError, SafetensorError, RuntimeError) as error:
            raise UserError(
                f"{model.weights_file} is missing or damaged. Copy the model again."
            ) from error
        return cls(detector, card.classes, card.framing, card.recipe)

    def predict(
        self, images: ImageLike | Iterable[ImageLike], min_score: float = DEFAULT_MIN_SCORE
    ) -> list[Detections]:
        """One result for each path, file's bytes, RGB array or PIL image."""
        if isinstance(images, np.ndarray):
            images = list(images) if images.ndim == 4 else [images]
        elif isinstance(images, str | bytes) or not isinstance(images, Iterable):
            images = [images]
        return list(self.stream(map_ahead(self.frame, images), min_score))

    def predict_records(self, dataset: Dataset, records: Sequence[Record]) -> Iterator[Detections]:
        """Everything down to the recipe's lowest score, for scoring."""
        images = map_ahead(lambda record: self.frame(dataset.shards.read(record.image)), records)
        return self.stream(images, self._settings.min_score)

    def frame(self, image: ImageLike) -> Framed:
        pixels = to_pixels(image)
        height, width, _ = pixels.shape
        return Framed(resize(pixels, *self._framing.resized(width, height)), width, height)

    def stream(self, images: Iterable[Framed], min_score: float) -> Iterator[Detections]:
        """Results in order. Only images of one size share a batch, so none changes another's."""
        most_pixels = _PIXELS_A_BATCH[self._compute.device.type]
        batch: list[Framed] = []
        for image in images:
            height, width, _ = shape = image.pixels.shape
            is_full = (len(batch) + 1) * height * width > most_pixels
            if batch and (is_full or shape != batch[0].pixels.shape):
                yield from self._detect(batch, min_score)
                batch = []
            batch.append(image)
        if batch:
            yield from self._detect(batch, min_score)

    def _detect(self, batch: Sequence[Framed], min_score: float) -> list[Detections]:
        height, width, _ = batch[0].pixels.shape
        canvases = np.full((len(batch), padded(height), padded(width), 3), PADDING_GREY, np.uint8)
        for canvas, image in zip(canvases, batch, strict=True):
            canvas[:height, :width] = image.pixels
        images = torch.from_numpy(canvases).to(self._compute.device).permute(0, 3, 1, 2)
        settings = self._settings.model_copy(update={"min_score": min_score})
        with torch.inference_mode(), self._compute.autocast():
            found = self._detector.detect(images.float(), settings)
        return list(map(self._in_original_pixels, found, batch))

    def _in_original_pixels(self, found: Found, image: Framed) -> Detections:
        boxes, scores, labels = (tensor.cpu().numpy() for tensor in found)
        size = np.tile([image.width, image.height], 2)
        boxes = (boxes * (size / np.tile(image.pixels.shape[1::-1], 2))).clip(0, size)
        inside = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        return Detections(boxes[inside], scores[inside].astype(float), labels[inside], self.classes)
