"""Predicting on image files and folders, and saving the results."""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import tee
from pathlib import Path
from typing import Any

from components.events import ProgressReporter
from dfpn_core.data.images import IMAGE_SUFFIXES, UnreadableImageError
from dfpn_core.device import keep_freed_memory
from dfpn_core.errors import UserError
from dfpn_core.files import atomically, visible_files
from dfpn_core.inference.drawing import draw
from dfpn_core.inference.inputs import to_pixels
from dfpn_core.inference.predictor import Framed, Predictor
from dfpn_core.models.folder import ModelFolder
from dfpn_core.threads import map_ahead

_PICTURE_SUFFIX = ".detections.jpg"


def predict(
    model: ModelFolder, inputs: Sequence[Path], min_score: float, out: Path | None
) -> list[dict[str, Any]]:
    """A result for each image. One that cannot be read gets an `error`, and the rest go on."""
    keep_freed_memory()
    files = _image_files(inputs)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    predictor, report = Predictor.open(model.path), ProgressReporter("predict")
    results: dict[Path, dict[str, Any]] = {f: {"file": str(f), "detections": []} for f in files}
    pictures = _picture_names(files)

    def frame(file: Path) -> tuple[Path, Framed] | None:
        try:
            return file, predictor.frame(file)
        except UnreadableImageError as error:
            results[file]["error"] = str(error)
            return None

    named, framed = tee(filter(None, map_ahead(frame, files)))
    found = predictor.stream((image for _, image in framed), min_score)
    for done, ((file, _), detections) in enumerate(zip(named, found, strict=True), start=1):
        results[file]["detections"] = detections.to_json()
        if out:
            with atomically(out / pictures[file], durable=False) as draft:
                draw(to_pixels(file), detections).save(draft, "JPEG", quality=92, subsampling=0)
            results[file]["picture"] = str(out / pictures[file])
        report(done, len(files))

    if out:
        with atomically(out / "detections.json") as draft:
            draft.write_text(json.dumps(list(results.values())))
    return list(results.values())


def _image_files(inputs: Sequence[Path]) -> list[Path]:
    files: list[Path] = []
    for path in inputs:
        if not path.exists():
            raise UserError(f"{path} does not exist. Give image files or folders of them.")
        files += filter(_is_input, visible_files(path)) if path.is_dir() else [path]
    if not files:
        suffixes = ", ".join(sorted(IMAGE_SUFFIXES))
        raise UserError(f"There is no image ({suffixes}) in {', '.join(map(str, inputs))}.")
    return list(dict.fromkeys(files))


def _is_input(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES and not file.name.endswith(_PICTURE_SUFFIX)


def _picture_names(files: Sequence[Path]) -> dict[Path, str]:
    """Names that replace neither an input nor one another."""
    uses: Counter[str] = Counter()
    names = {}
    for file in files:
        stem = file.stem
        while uses[stem.lower()]:
            uses[file.stem.lower()] += 1
            stem = f"{file.stem}-{uses[file.stem.lower()]}"
        uses[stem.lower()] += 1
        names[file] = stem + _PICTURE_SUFFIX
    return names
