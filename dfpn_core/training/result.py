"""What a finished run leaves behind: its model folder, and that model's detections on val."""

from pathlib import Path

import safetensors.torch

from dfpn_core.checksums import BLANK_SEAL, SEAL_KEY, seal
from dfpn_core.data.batches import TrainingData
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.splits import selection_images
from dfpn_core.detections import Detections
from dfpn_core.evaluation.curves import best_threshold
from dfpn_core.evaluation.protocols import FEWEST_BOXES, detections_on, match_under, score
from dfpn_core.evaluation.stored import save_detections, val_detections_of
from dfpn_core.geo.resolution import trained_pixel_m
from dfpn_core.location import Location
from dfpn_core.models.card import ModelCard
from dfpn_core.models.folder import ModelFolder, SeenImage, write_model
from dfpn_core.training.history import History
from dfpn_core.training.job import TrainingJob
from dfpn_core.training.schedule import Timeline


def write_result(
    job: TrainingJob,
    data: TrainingData,
    timeline: Timeline,
    history: History,
    found: list[Detections],
    start: Path | None,
) -> None:
    dataset = data.dataset
    pixel_m = trained_pixel_m(dataset.split("train"), dataset.read, data.framing)
    card = ModelCard(
        classes=dataset.classes,
        class_ids=dataset.class_ids,
        framing=data.framing.model_copy(update={"pixel_m": pixel_m}),
        recipe=timeline.recipe.model_copy(update={"steps": timeline.steps}),
        data_version=dataset.version,
        run_key=job.key,
        step=history.best_step,
        protocol=job.recipe.validation.protocol,
        metrics={},
    )
    seen = list(map(SeenImage.of, dataset.split("train") + selection_images(dataset)))
    if start and start.is_dir():
        seen = list(dict.fromkeys(seen + ModelFolder(start).seen()))
    card = measured(card, dataset, found, job.model_folder)
    seal(weights := bytearray(safetensors.torch.save(history.best_weights, {SEAL_KEY: BLANK_SEAL})))
    write_model(job.model_folder, card, bytes(weights), seen, history.curves)


def measured(
    card: ModelCard, dataset: Dataset, found: list[Detections], model: Location
) -> ModelCard:
    """With the scores and thresholds that follow from what was `found` on val, which is kept."""
    if not (val := dataset.split("val")):
        return card
    save_detections(val_detections_of(model), found)
    protocol, selection = card.recipe.validation.protocol, selection_images(dataset) or val
    matches = match_under(
        "aerial", selection, detections_on(selection, val, found), dataset.classes
    )
    min_score = best_threshold(matches) or card.min_score
    min_scores = [
        (boxes >= FEWEST_BOXES and best_threshold(matches, label)) or min_score
        for label, boxes in enumerate(matches.boxes_by_class.tolist())
    ]
    return card.model_copy(
        update={
            "protocol": protocol,
            "metrics": score(val, found, dataset.classes, protocol).metrics,
            "min_score": min_score,
            "min_scores": tuple(min_scores),
        }
    )
