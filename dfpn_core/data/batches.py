"""Training batches. Each slot of each step is a function of the seed alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dfpn_core.data.cache import ImageCache
from dfpn_core.data.colour import draw_changes, recolour
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.framing import Framing, padded
from dfpn_core.data.sampling import SampleOrder
from dfpn_core.data.shards import Shards
from dfpn_core.data.views import build_views
from dfpn_core.data.views.view import View
from dfpn_core.errors import UserError
from dfpn_core.location import CacheSpace
from dfpn_core.recipe import ColourJitter, Recipe

_FEWEST_ROWS = 64


class Batch(NamedTuple):
    """B images, with the boxes of all of them in one list.

    The lists are padded to a power of two, so that their shapes come from a few fixed sizes.
    Padding has no area and the label -1.
    """

    images: Tensor  # (B, 3, H, W), RGB from 0 to 255
    boxes: Tensor  # (N, 4)
    labels: Tensor  # (N,)
    box_images: Tensor  # (N,), the image that each box is in
    ignored: Tensor  # (M, 4)
    ignored_images: Tensor  # (M,)
    undeclared: Tensor  # (B, classes), whether the image's source leaves the class unlabelled
    seeds: Tensor  # (B,)


class HostBatch(NamedTuple):
    """A batch before it moves to the device: its images are (B, H, W, 3) `uint8`."""

    tensors: Batch
    colour_changes: Tensor
    colour: ColourJitter

    def to(self, device: torch.device) -> Batch:
        batch = Batch(*(tensor.to(device, non_blocking=True) for tensor in self.tensors))
        changes = self.colour_changes.to(device, non_blocking=True)
        return batch._replace(images=recolour(batch.images, changes, self.colour.space))


class TrainingData:
    def __init__(
        self, dataset: Dataset, recipe: Recipe, cache: CacheSpace, start: Framing | None = None
    ) -> None:
        """`start` is how the model that is fine-tuned saw its images."""
        self.dataset, self._recipe = dataset, recipe
        self._records = records = dataset.split("train")
        if not any(len(record.labels.boxes) for record in records):
            raise UserError(
                f"Dataset {dataset.version} has no labelled object in its train split. "
                "Check the counts that `dfpn ingest` prints."
            )
        self.views = build_views(recipe.input, records, start)
        self.framing = self.views.framing.fitted_to(records)

        weights, draws = self.views.image_weights, self.views.draws_a_pass
        self.order = SampleOrder(records, weights, draws, recipe.global_batch, recipe.seed)
        shards = Shards(dataset.shards.folder, self.order.row_groups_in_play)
        images = [record.image for record in records]
        self._images = ImageCache(cache, shards, self.views.cached, images)

    def load(self, step: int, slots: Sequence[int], pin: bool = False) -> HostBatch:
        """Some slots of a step's global batch; `pin` lets a GPU copy them asynchronously."""
        indices = self.order[step][list(slots)].tolist()
        rngs = [np.random.default_rng([self._recipe.seed, step, slot, 1]) for slot in slots]
        views = list(map(self._draw_view, indices, rngs))
        height = padded(max(view.height for view in views))
        width = padded(max(view.width for view in views))

        canvases = np.empty((len(views), height, width, 3), np.uint8)
        targets, undeclared = [], np.zeros((len(views), len(self.dataset.classes)), bool)
        for index, view, canvas, unknown in zip(indices, views, canvases, undeclared, strict=True):
            record = self._records[index]
            unknown[record.labels.undeclared] = True
            view.paint(
                self._images[record.image], (record.image.width, record.image.height), canvas
            )
            targets.append(view.targets(record.labels, self._recipe.ignore_regions))
        boxes, labels, ignored = zip(*targets, strict=True)
        changes = np.stack([draw_changes(self._recipe.colour, rng) for rng in rngs])

        arrays = (
            canvases,
            _joined(boxes).astype(np.float32),
            _joined(labels, padding=-1),
            _owners(boxes),
            _joined(ignored).astype(np.float32),
            _owners(ignored),
            undeclared,
            np.array([rng.integers(2**62) for rng in rngs]),
            changes.astype(np.float32),
        )
        *tensors, colour_changes = (
            t.pin_memory() if pin else t for t in map(torch.from_numpy, arrays)
        )
        return HostBatch(Batch(*tensors), colour_changes, self._recipe.colour)

    def _draw_view(self, index: int, rng: np.random.Generator) -> View:
        view = self.views.draw(index, rng)
        return view.flipped() if rng.random() < self._recipe.input.flip else view


def _joined(per_image: Sequence[NDArray[Any]], padding: int = 0) -> NDArray[Any]:
    rows = np.concatenate(per_image)
    length = max(_FEWEST_ROWS, 1 << (len(rows) - 1).bit_length())
    joined = np.full((length, *rows.shape[1:]), padding, rows.dtype)
    joined[: len(rows)] = rows
    return joined


def _owners(per_image: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return _joined([np.full(len(rows), image) for image, rows in enumerate(per_image)])
