"""What a finished run leaves behind: its model folder, and that model's detections on val."""

from pathlib import Path

import safetensors.torch

from dfpn_core.data.batches import TrainingData
from dfpn_core.data.splits import choosing_images
from dfpn_core.detections import Detections
from dfpn_core.evaluation.curves import best_threshold
from dfpn_core.evaluation.protocols import detections_on, match_under
from dfpn_core.evaluation.stored import save_detections, val_detections_of
from dfpn_core.models.folder import ModelCard, ModelFolder, SeenImage, write_model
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
    card = ModelCard(
        classes=dataset.classes,
        class_ids=dataset.class_ids,
        framing=data.framing,
        recipe=job.recipe.model_copy(update={"steps": timeline.steps}),
        data_version=dataset.version,
        run_key=job.key,
        step=history.best_step,
        protocol=job.recipe.validation.protocol,
        metrics=history.best_metrics,
    )
    if choosing := choosing_images(dataset):
        on_choosing = detections_on(choosing, dataset.split("val"), found)
        matches = match_under("aerial", choosing, on_choosing, dataset.classes)
        card.min_score = best_threshold(matches) or card.min_score
        save_detections(val_detections_of(job.model_folder), found)

    seen = [SeenImage(r.image.sha256, r.stem, r.group) for r in dataset.split("train") + choosing]
    if start and start.is_dir():
        seen = list(dict.fromkeys(seen + ModelFolder(start).seen()))
    weights = safetensors.torch.save(history.best_weights)
    write_model(job.model_folder, card, weights, seen, history.curves)
