"""Proof that a registered version works: in a new process, it finds what it found in training."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.entities.model_registry import ModelVersion

from dfpn_components.registry.tracking import Registry, damaged_artifact
from dfpn_core.checksums import first_damaged, list_checksums
from dfpn_core.data.dataset import Dataset
from dfpn_core.detections import Detections
from dfpn_core.errors import UserError

_BOXES = 10
_CHECKSUMS = "check/checksums.json"
# Another device's rounding moves a box a little, and may change which of two twins survives.
_LEAST_IOU, _SCORE_SLACK, _LEAST_SHARE = 0.5, 0.1, 0.8
_PREDICT = """
import gc
gc.disable()  # It would take a third of this process's time.
import json, sys, mlflow.pyfunc, pandas
model, image, out = sys.argv[1:]
images = pandas.DataFrame({"image": [open(image, "rb").read()]})
found = mlflow.pyfunc.load_model(model).predict(images, {"min_score": 0.001})
json.dump(found["detections"][0], open(out, "w"))
"""
_OPEN = """
import sys, numpy, dfpn_core
dfpn_core.load(sys.argv[1]).predict(numpy.zeros((64, 64), "uint8"))
"""


def write_expectation(folder: Path, dataset: Dataset, found: Sequence[Detections]) -> None:
    """Keep a val image, and its best boxes, beside the model and not in it: models travel.

    The checksums of all in `folder` go with them.
    """
    record, best = max(
        zip(dataset.split("val"), found, strict=True), key=lambda one: one[1].scores[:_BOXES].sum()
    )
    (folder / "check").mkdir()
    (folder / "check/image").write_bytes(dataset.shards.read(record.image))
    (folder / "check/expected.json").write_text(json.dumps(best[:_BOXES].to_json()))
    list_checksums(folder, folder / _CHECKSUMS)


def require_expected_boxes(registry: Registry, version: ModelVersion) -> None:
    registry.pull(version)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = registry.download(version, "model", folder)
        if version.tags.get("model_format") == "1":  # A plain folder, with nothing to compare.
            _run(version, _OPEN, model)
            return
        check = registry.download(version, "check", folder)
        listing = folder / _CHECKSUMS  # Versions of model formats 2 and 3 have none.
        if listing.exists() and (file := first_damaged(folder, listing)):
            raise damaged_artifact(version, file.relative_to(folder).as_posix())
        _run(version, _PREDICT, model, check / "image", folder / "found.json")
        expected, found = (
            json.loads(f.read_text()) for f in (check / "expected.json", folder / "found.json")
        )
    agreeing = sum(any(_agree(e, f) for f in found) for e in expected)
    if agreeing < _LEAST_SHARE * len(expected):
        raise _refusal(
            version, f"it finds {agreeing} of the {len(expected)} boxes that it found in training"
        )


def _run(version: ModelVersion, program: str, *arguments: Path) -> None:
    process = subprocess.run(
        [sys.executable, "-P", "-c", program, *arguments], capture_output=True, text=True
    )
    if process.returncode:
        reason = process.stderr.strip().rpartition("\n")[2] or f"exit status {process.returncode}"
        raise _refusal(version, f"it does not load and predict ({reason})")


def _refusal(version: ModelVersion, reason: str) -> UserError:
    return UserError(
        f"Version {version.version} of '{version.name}' cannot become champion: in a new process "
        f"{reason}. Its files in MLflow are damaged; restore them, or train again with --fresh."
    )


def _agree(a: dict[str, Any], b: dict[str, Any]) -> bool:
    if a["label"] != b["label"] or abs(a["score"] - b["score"]) > _SCORE_SLACK:
        return False
    corners = np.reshape([a["box"], b["box"]], (2, 2, 2))
    shared = (corners[:, 1].min(axis=0) - corners[:, 0].max(axis=0)).clip(min=0).prod()
    return bool(shared >= _LEAST_IOU * (np.diff(corners, axis=1).prod(axis=2).sum() - shared))
