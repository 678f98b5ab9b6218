"""Scoring the detector on `val` during training, with the images split among the workers."""

import math
from itertools import chain
from typing import NamedTuple

from dfpn_core.data.batches import TrainingData
from dfpn_core.data.records import Record
from dfpn_core.data.splits import selection_images
from dfpn_core.detections import Detections
from dfpn_core.evaluation.protocols import common_ap, detections_on, score
from dfpn_core.inference.predictor import Predictor
from dfpn_core.inference.torch_network import TorchNetwork
from dfpn_core.models.contract import Detector
from dfpn_core.recipe import Recipe
from dfpn_core.scores import Metrics
from dfpn_core.training.team import Team

# Predicting a pixel costs about a quarter of learning from one, so this is 5% of the work.
_TRAINED_PER_VALIDATED_PIXEL = 5


class Validation(NamedTuple):
    metrics: Metrics  # On all of val.
    selection_ap: float  # The common classes' AP, on the selection images.
    found: list[Detections]


class Validator:
    def __init__(self, data: TrainingData, recipe: Recipe, team: Team) -> None:
        self._data, self._recipe, self._team = data, recipe, team
        self.records = data.dataset.split("val")
        sizes = (data.framing.resized(r.image.width, r.image.height) for r in self.records)
        steps = sum(map(math.prod, sizes)) / (recipe.global_batch * data.views.pixels_a_draw)
        self.least_gap_steps = math.ceil(_TRAINED_PER_VALIDATED_PIXEL * steps)

    def __call__(self, detector: Detector) -> Validation:
        if not self.records:
            return Validation({}, 0.0, [])
        dataset, protocol = self._data.dataset, self._recipe.validation.protocol
        found = self.detect(detector, self.records)
        scores = score(self.records, found, dataset.classes, protocol)
        selection = selection_images(dataset)
        selection_ap = common_ap(
            selection, detections_on(selection, self.records, found), dataset.classes
        )
        return Validation(scores.metrics, selection_ap, found)

    def selection_ap(self, detector: Detector) -> float:
        """The same figure as a whole validation's `selection_ap`, for less work."""
        selection = selection_images(self._data.dataset)
        return common_ap(selection, self.detect(detector, selection), self._data.dataset.classes)

    def detect(self, detector: Detector, records: list[Record]) -> list[Detections]:
        data, team = self._data, self._team
        for statistics in detector.buffers():  # Each worker's batch norm saw other images.
            team.copy_from_leader(statistics)
        classes, settings = data.dataset.classes, self._recipe.detection
        network = TorchNetwork(detector, classes, self._recipe.precision)
        predictor = Predictor(network, classes, data.framing, settings, settings.min_score)
        first, last = (len(records) * rank // team.size for rank in (team.rank, team.rank + 1))
        mine = predictor.predict_for_scoring(data.dataset.read, records[first:last])
        return list(chain.from_iterable(team.gather(list(mine))))
