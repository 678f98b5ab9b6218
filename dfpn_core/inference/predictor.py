"""The one predictor, behind the command line, Python, MLflow and evaluation."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from dfpn_core.data.framing import Framing, padded
from dfpn_core.data.images import PADDING_GREY, Pixels, resize
from dfpn_core.detections import Detections
from dfpn_core.errors import UserError
from dfpn_core.inference.drawing import draw
from dfpn_core.inference.inputs import ImageLike, to_pixels
from dfpn_core.inference.network import Network
from dfpn_core.inference.tiling import detect_in_tiles, needs_tiles
from dfpn_core.models.card import ModelCard
from dfpn_core.recipe import DetectionSettings
from dfpn_core.threads import map_ahead

T = TypeVar("T")

DECODED_BYTES_AHEAD = 2**28
_MOST_IMAGES = 32  # In a batch. DMFFPN's memory also follows their number.


@dataclass(frozen=True)
class Prediction(Detections):
    """One image's `boxes` (N, 4) as x1, y1, x2, y2, `scores`, `labels` and `names`, best first."""

    image: ImageLike = field(repr=False)  # As it was given.

    def draw(self) -> Image.Image:
        """The image with the boxes on it."""
        return draw(to_pixels(self.image), self)


class Framed(NamedTuple):
    """An image at the model's scale, and its original size."""

    pixels: Pixels
    width: int
    height: int


def read_ahead(read: Callable[[T], Framed], items: Iterable[T]) -> Iterator[Framed]:
    """Decode while the network runs: many small images ahead, or one large one."""
    return map_ahead(read, items, share=lambda image: image.pixels.nbytes / DECODED_BYTES_AHEAD)


@dataclass(frozen=True)
class Predictor:
    network: Network
    classes: tuple[str, ...]
    framing: Framing
    settings: DetectionSettings
    min_score: float  # The default of `predict`.
    class_ids: tuple[int, ...] = ()

    @classmethod
    def described_by(cls, card: ModelCard, network: Network) -> "Predictor":
        return cls(
            network,
            card.classes,
            card.framing,
            card.recipe.detection,
            card.min_score,
            card.result_ids,
        )

    @classmethod
    def open(cls, path: Path) -> "Predictor":
        """From a model folder or an exported ONNX file."""
        if path.suffix == ".onnx" and not path.is_dir():
            from dfpn_core.inference.onnx_network import OnnxNetwork

            network = OnnxNetwork(path)
            return cls.described_by(network.card, network)
        from dfpn_core.inference.torch_network import TorchNetwork
        from dfpn_core.models.build import load_detector
        from dfpn_core.models.folder import ModelFolder

        card = (model := ModelFolder(path)).card
        return cls.described_by(
            card, TorchNetwork(load_detector(model), card.classes, card.recipe.precision)
        )

    def predict(
        self,
        images: ImageLike | Iterable[ImageLike],
        min_score: float | None = None,
        tile: bool = True,
    ) -> list[Prediction]:
        """Find objects.

        Args:
            images: One or several of: a path, a file's bytes, an RGB `uint8` array, a PIL image.
            min_score: By default, the threshold that had the best F1 on val.
            tile: Whether to look at a large image in overlapping tiles.

        Returns:
            One `Prediction` for each image.
        """
        if min_score is not None and not 0 <= min_score <= 1:
            raise UserError(f"min_score must be from 0 to 1, not {min_score}.")
        if isinstance(images, np.ndarray):
            images = list(images) if images.ndim == 4 else [images]
        elif isinstance(images, str | bytes | bytearray) or not isinstance(images, Iterable):
            images = [images]
        given = list(images)
        found = self.stream(read_ahead(self.frame, given), min_score, tile)
        return [
            Prediction(**vars(one), image=image) for one, image in zip(found, given, strict=True)
        ]

    def predict_for_scoring(
        self, read: Callable[[T], bytes], items: Iterable[T]
    ) -> Iterator[Detections]:
        """Everything down to the recipe's lowest score, in the image files that `read` gives."""
        images = read_ahead(lambda item: self.frame(read(item)), items)
        return self.stream(images, self.settings.min_score)

    def frame(self, image: ImageLike) -> Framed:
        pixels = to_pixels(image)
        height, width, _ = pixels.shape
        return Framed(resize(pixels, *self.framing.resized(width, height)), width, height)

    def stream(
        self, images: Iterable[Framed], min_score: float | None = None, tile: bool = True
    ) -> Iterator[Detections]:
        """Results in order. Only images of one size share a batch, so none changes another's."""
        lowest = self.min_score if min_score is None else min_score
        settings = self.settings.model_copy(update={"min_score": lowest})

        def whole(images: Iterable[Pixels]) -> Generator[Detections, None, None]:
            for batch in self._batches(images, lambda pixels: pixels):
                yield from self.network(_canvases(batch), settings)

        for batch in self._batches(images, lambda image: image.pixels):
            pixels = [image.pixels for image in batch]
            if tile and needs_tiles(pixels[0]):
                found = (detect_in_tiles(p, whole, self.framing, settings.nms_iou) for p in pixels)
            else:
                found = whole(pixels)
            yield from map(_in_original_pixels, found, batch)

    def _batches(self, items: Iterable[T], pixels: Callable[[T], Pixels]) -> Iterator[list[T]]:
        for (height, width, _), alike in groupby(items, lambda item: pixels(item).shape):
            size = min(max(1, self.network.pixels_a_batch // (height * width)), _MOST_IMAGES)
            while batch := list(islice(alike, size)):
                yield batch


def _canvases(images: Sequence[Pixels]) -> Pixels:
    height, width, _ = images[0].shape
    canvases = np.full((len(images), padded(height), padded(width), 3), PADDING_GREY, np.uint8)
    for canvas, pixels in zip(canvases, images, strict=True):
        canvas[:height, :width] = pixels
    return canvases


def _in_original_pixels(found: Detections, image: Framed) -> Detections:
    size = np.tile([image.width, image.height], 2)
    boxes = (found.boxes * (size / np.tile(image.pixels.shape[1::-1], 2))).clip(0, size)
    return replace(found, boxes=boxes)[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
