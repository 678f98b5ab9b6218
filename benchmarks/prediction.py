"""JPEG files to boxes: DFPN-M beside YOLOX-M, whole and in tiles. The weights are random."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torchvision.io import decode_image
from torchvision.models.detection import fasterrcnn_resnet50_fpn

import dfpn_core
from benchmarks.inputs import photos
from benchmarks.measure import apart, dfpn, seconds, table
from benchmarks.peer_training import keep_ultralytics_offline
from dfpn_core.data.formats.visdrone import CLASSES
from dfpn_core.data.framing import Framing, padded
from dfpn_core.device import Compute
from dfpn_core.location import Location
from dfpn_core.models.build import build_detector
from dfpn_core.models.card import ModelCard
from dfpn_core.models.folder import write_model
from dfpn_core.recipes import load_recipe

SIDE_PX, FILES = 640, 17
OCCUPIED = 0.04  # Of the cells: three for each of the 70 objects of a VisDrone photo.
# As training on VisDrone makes it.
CROPS = Framing(crop_px=512, large_object_px=256)


def whole(arguments: Namespace, scratch: Path) -> None:
    """17 photos with their long side at 640, after a warm-up; best of two."""
    files, framing = photos(arguments.data)[:FILES], Framing(long_side_px=SIDE_PX)
    own = {
        p: apart(ours, random_model(scratch, framing, p, files=files), files)
        for p in ("auto", "fp32")
    }

    def rows():
        yield "DFPN-M", own["auto"] / len(files), "", ""
        yield "DFPN-M in fp32", own["fp32"] / len(files), "", ""
        for name, square, half in (
            ("YOLOX-M, on our input size", False, False),
            ("YOLOX-M, on its default square", True, False),
            ("YOLOX-M, on our input size and at our precision", False, True),
        ):
            theirs = apart(yolox, files, square, half)
            yield name, theirs / len(files), theirs / own["auto"], theirs / own["fp32"]

    table(["Predictor", "Seconds an image", "DFPN-M is faster by", "And in fp32 by"], rows())


def tiled(arguments: Namespace, scratch: Path) -> None:
    """One 12-megapixel photo at its own scale. SAHI has 640 px slices and its other defaults."""
    photo = _enlarged(arguments, scratch, (4000, 3000))
    own, theirs = apart(ours, random_model(scratch, CROPS), [photo], 1), apart(_sahi, photo)
    table(
        ["Predictor", "Seconds", "DFPN-M is faster by"],
        [("DFPN-M", own, ""), ("SAHI around YOLOX-M", theirs, theirs / own)],
    )


def huge(arguments: Namespace, scratch: Path) -> None:
    """`dfpn predict --out` on one 100-megapixel photo with DFPN-M, start-up included."""
    photo = _enlarged(arguments, scratch, (11_600, 8_700))
    timed = dfpn(
        scratch / "home", "predict", random_model(scratch, CROPS), photo, "--out", scratch / "out"
    )
    table(["Seconds", "Peak GB"], [timed[:2]])


def _enlarged(arguments: Namespace, scratch: Path, size: tuple[int, int]) -> Path:
    Image.open(photos(arguments.data)[0]).resize(size).save(
        file := scratch / "large.jpg", quality=90
    )
    return file


def _with_real_statistics(network: torch.nn.Module, forward) -> None:
    """Untrained batch norm lets activations vanish into denormals, which are slow."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        forward(torch.rand(2, 3, 256, 256) * 255)
    network.eval()


@torch.no_grad()
def _with_objects(detector, files: Sequence[Path]) -> None:
    """DFPN skips its class branch on empty cells, so some must seem to hold objects."""
    images = np.stack([Image.open(file).resize((SIDE_PX, 384)) for file in files[::4]])
    cells = detector.predict_cells(torch.from_numpy(images).permute(0, 3, 1, 2).float())
    counts = [level.rows * level.columns for level in cells.levels]
    for head, logits in zip(detector.heads, cells.objectness.split(counts, dim=1), strict=True):
        head.objectness.bias += torch.tensor(0.3).logit() - logits.quantile(1 - OCCUPIED)


def random_model(
    scratch: Path,
    framing: Framing,
    precision: str = "auto",
    recipe: str = "dfpn-m",
    files: Sequence[Path] = (),
) -> Path:
    settings = load_recipe(recipe, [f"precision={precision}"])
    detector = build_detector(settings.model, len(CLASSES))
    _with_real_statistics(detector, detector.detect)
    if files:
        _with_objects(detector, files)
    blank = {"data_version": "", "run_key": "", "step": 0, "protocol": "coco", "metrics": {}}
    card = ModelCard(classes=CLASSES, framing=framing, recipe=settings, **blank)
    write_model(
        Location.of(scratch / "model"), card, safetensors.torch.save(detector.state_dict()), [], {}
    )
    return scratch / "model"


def ours(folder: Path, files: list[Path], repeats: int = 2) -> float:
    predictor = dfpn_core.load(folder)
    predictor.predict(Image.new("RGB", (SIDE_PX, SIDE_PX)))
    return seconds(lambda: predictor.predict(files), repeats)


def _peer():
    from yolox.config import YoloxConfig
    from yolox.models import Yolox, YoloxProcessor

    config, device = YoloxConfig.get_named_config("yolox_m"), Compute.choose().device
    config.num_classes = len(CLASSES)
    network = config.get_model()
    network.head.eval()
    _with_real_statistics(network, network.backbone)
    network.to(device).register_forward_pre_hook(lambda _, images: images[0].to(device))
    peer = Yolox(network, YoloxProcessor(config))
    with torch.no_grad():
        peer([Image.new("RGB", (SIDE_PX, SIDE_PX))])
    return peer


def yolox(files: list[Path], square: bool, half: bool) -> float:
    peer = _peer()

    def work() -> None:
        for photo in (Image.open(file).convert("RGB") for file in files):
            width, height = Framing(long_side_px=SIDE_PX).resized(*photo.size)
            peer.processor.config.test_size = (
                (SIDE_PX, SIDE_PX) if square else (padded(height), padded(width))
            )
            with torch.no_grad(), Compute.choose().autocast() if half else nullcontext():
                peer([photo], threshold=0.3)

    return seconds(work, 2)


def yolo11(files: list[Path], scratch: Path) -> float:
    """In batches, and on a GPU in half precision."""
    keep_ultralytics_offline(scratch)
    from ultralytics import YOLO

    model, half = YOLO("yolo11m.yaml"), {"quantize": 16} if torch.cuda.is_available() else {}
    _with_real_statistics(model.model, lambda images: model.model(images / 255))
    (scratch / "photos.txt").write_text("\n".join(map(str, files)))
    settings = {"imgsz": SIDE_PX, "batch": 16, "conf": 0.3, "verbose": False, **half}
    return seconds(lambda: model.predict(scratch / "photos.txt", **settings), 3)


def faster_rcnn(files: list[Path]) -> float:
    """In batches of eight, at our precision."""
    compute = Compute.choose()
    network = fasterrcnn_resnet50_fpn(
        weights_backbone=None, num_classes=len(CLASSES) + 1, min_size=SIDE_PX, max_size=SIDE_PX
    )
    _with_real_statistics(network, lambda images: network.backbone(images / 255))
    network.to(compute.device)

    def work() -> None:
        for first in range(0, len(files), 8):
            photos = (decode_image(str(file), "RGB") for file in files[first : first + 8])
            with torch.no_grad(), compute.autocast():
                found = network([photo.to(compute.device) / 255 for photo in photos])
            [one["boxes"].cpu() for one in found]

    return seconds(work, 3)


def _sahi(photo: Path) -> float:
    from sahi.models.base import DetectionModel
    from sahi.predict import get_sliced_prediction
    from sahi.prediction import ObjectPrediction
    from sahi.utils.compatibility import fix_full_shape_list, fix_shift_amount_list

    class Adapter(DetectionModel):
        def load_model(self) -> None:
            self.model = _peer()

        def perform_inference(self, image) -> None:
            with torch.no_grad():
                (self._original_predictions,) = self.model([Image.fromarray(image)], threshold=0.3)

        def _create_object_prediction_list_from_original_predictions(
            self, shift_amount_list=None, full_shape_list=None
        ) -> None:
            found = self._original_predictions
            self._object_prediction_list_per_image = [
                [
                    ObjectPrediction(
                        [max(0, edge) for edge in box],
                        label,
                        CLASSES[label],
                        score=score,
                        shift_amount=fix_shift_amount_list(shift_amount_list)[0],
                        full_shape=(fix_full_shape_list(full_shape_list) or [None])[0],
                    )
                    for box, score, label in zip(
                        found["bboxes"], found["scores"], found["labels"], strict=True
                    )
                ]
            ]

    model = Adapter()
    return seconds(lambda: get_sliced_prediction(str(photo), model, SIDE_PX, SIDE_PX, verbose=0))


PARTS = whole, tiled, huge
