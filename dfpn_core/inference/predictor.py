"""The one predictor, behind the command line, Python, MLflow and evaluation."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from dfpn_core.data.framing import Framing, padded
from dfpn_core.data.images import PADDING_GREY, Pixels
from dfpn_core.data.pixels import require_few_pixels
from dfpn_core.data.records import Floats
from dfpn_core.detections import Detections
from dfpn_core.errors import UserError
from dfpn_core.inference.drawing import draw
from dfpn_core.inference.inputs import Framed, ImageLike, open_image
from dfpn_core.inference.network import Network
from dfpn_core.inference.pictures import Picture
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
        """The image with the boxes on it; of a large orthomosaic, an overview."""
        picture = open_image(self.image).picture
        return draw(
            picture if isinstance(picture, np.ndarray) else picture.overview(), self, picture.shape
        )


def read_ahead(read: Callable[[T], Framed], items: Iterable[T]) -> Iterator[Framed]:
    """Decode while the network runs: many small images ahead, or one large one."""
    return map_ahead(read, items, share=lambda image: image.pixels.nbytes / DECODED_BYTES_AHEAD)


@dataclass(frozen=True)
class Predictor:
    network: Network
    classes: tuple[str, ...]
    framing: Framing
    settings: DetectionSettings
    min_score: float  # The best for all classes together.
    class_ids: tuple[int, ...] = ()
    min_scores: tuple[float, ...] = ()  # The defaults of `predict`, by class.

    @classmethod
    def described_by(cls, card: ModelCard, network: Network) -> "Predictor":
        return cls(
            network,
            card.classes,
            card.framing,
            card.recipe.detection,
            card.min_score,
            card.result_ids,
            card.thresholds,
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
        classes: Collection[str] | None = None,
    ) -> list[Prediction]:
        """Find objects.

        Args:
            images: One or several of: a path, a file's bytes, an RGB `uint8` array, a PIL image.
            min_score: By default, each class's threshold that had the best F1 on val.
            tile: Whether to look at a large image in overlapping tiles.
            classes: The names of those to keep. By default, all.

        Returns:
            One `Prediction` for each image.
        """
        if isinstance(images, np.ndarray):
            images = list(images) if images.ndim == 4 else [images]
        elif isinstance(images, str | bytes | bytearray) or not isinstance(images, Iterable):
            images = [images]
        given = list(images)
        found = self.stream(read_ahead(self.frame, given), min_score, tile, classes)
        return [
            Prediction(**vars(one), image=image) for one, image in zip(found, given, strict=True)
        ]

    def predict_for_scoring(
        self, read: Callable[[T], bytes], items: Iterable[T], min_score: float | None = None
    ) -> Iterator[Detections]:
        """Everything down to `min_score` or the recipe's, in the image files that `read` gives."""
        images = read_ahead(lambda item: self.frame(read(item)), items)
        return self.detect(images, min_score or self.settings.min_score)

    def frame(self, image: ImageLike) -> Framed:
        return open_image(image).framed(self.framing)

    def thresholds(
        self, min_score: float | None = None, classes: Collection[str] | None = None
    ) -> Floats:
        """By class: infinite for those that are not wanted."""
        if min_score is not None and not 0 <= min_score <= 1:
            raise UserError(f"min_score must be from 0 to 1, not {min_score}.")
        wanted = [classes] if isinstance(classes, str) else classes or self.classes
        if unknown := [name for name in wanted if name not in self.classes]:
            raise UserError(
                f"The model has no class '{unknown[0]}'. It has {', '.join(self.classes)}."
            )
        own = (self.min_scores or self.min_score) if min_score is None else min_score
        return np.where([name in wanted for name in self.classes], own, np.inf)

    def stream(
        self,
        images: Iterable[Framed],
        min_score: float | None = None,
        tile: bool = True,
        classes: Collection[str] | None = None,
    ) -> Iterator[Detections]:
        """As `predict`, in order. A truck is no car, even if only cars are wanted."""
        every, wanted = self.thresholds(min_score), self.thresholds(min_score, classes)
        found = self.detect(images, every.min(), tile)
        found = (one[one.scores > every[one.labels]] for one in found)
        if every.max() > self.settings.min_score:  # Or else they are for scoring.
            found = map(Detections.one_an_object, found)
        return (one[np.isfinite(wanted[one.labels])] for one in found)

    def detect(
        self, images: Iterable[Framed], min_score: float, tile: bool = True
    ) -> Iterator[Detections]:
        """Each class's boxes. Only images of one size share a batch, so none changes another's."""
        settings, largest = (
            self.settings.model_copy(update={"min_score": float(min_score)}),
            self.network.largest,
        )

        def in_tiles(tiles: Iterable[Pixels]) -> Generator[Detections, None, None]:
            for is_blank, alike in groupby(tiles, _is_blank):  # As beyond an orthomosaic's edge.
                if is_blank:
                    yield from (Detections.none(self.classes) for _ in alike)
                for batch in self._batches(alike, lambda pixels: pixels):
                    yield from self.network(_canvases(batch), settings)

        found: Iterable[Detections]
        for batch in self._batches(images, lambda image: image.pixels):
            pixels = [image.pixels for image in batch]
            if (tile or largest) and needs_tiles(pixels[0], largest):
                found = (
                    detect_in_tiles(p, in_tiles, self.framing, settings.nms_iou, largest)
                    for p in pixels
                )
            else:
                found = self.network(_canvases(pixels), settings)
            yield from map(_in_original_pixels, found, batch)

    def _batches(self, items: Iterable[T], pixels: Callable[[T], Picture]) -> Iterator[list[T]]:
        for (height, width, _), alike in groupby(items, lambda item: pixels(item).shape):
            size = min(max(1, self.network.pixels_a_batch // (height * width)), _MOST_IMAGES)
            while batch := list(islice(alike, size)):
                yield batch


def _is_blank(pixels: Pixels) -> bool:
    return all((some == pixels[0, 0]).all() for some in (pixels[::32, ::32], pixels))


def _canvases(images: Sequence[Picture]) -> Pixels:
    height, width, _ = images[0].shape
    require_few_pixels(width, height)
    canvases = np.full((len(images), padded(height), padded(width), 3), PADDING_GREY, np.uint8)
    for canvas, pixels in zip(canvases, images, strict=True):
        canvas[:height, :width] = pixels[:, :]
    return canvases


def _in_original_pixels(found: Detections, image: Framed) -> Detections:
    size = np.tile([image.width, image.height], 2)
    boxes = (found.boxes * (size / np.tile(image.pixels.shape[1::-1], 2))).clip(0, size)
    return replace(found, boxes=boxes)[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
