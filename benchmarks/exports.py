"""`--model` from JPEG to boxes on one core, in each form, beside YOLO26n under OpenVINO."""

import os
from argparse import Namespace
from pathlib import Path

import cv2
import numpy as np

import dfpn_core
from benchmarks.measure import apart, dfpn, seconds, table
from benchmarks.peer_training import keep_ultralytics_offline
from dfpn_core.allocator import keep_freed_memory

SIZE, FILES = (640, 512), 40


def _ours(model: Path, files: list[Path]) -> float:
    keep_freed_memory()
    predictor = dfpn_core.load(model)
    return 1000 * seconds(lambda: [predictor.predict(file) for file in files], 3) / len(files)


def _yolo26(files: list[Path], scratch: Path, int8: bool) -> float:
    """Only decoding and its network, which needs no suppression. The weights are random."""
    keep_ultralytics_offline(scratch)
    os.chdir(scratch)
    import onnx
    import openvino
    from ultralytics import YOLO

    from dfpn_core.inference.narrowing import to_int8

    def read(file: Path) -> np.ndarray:
        return cv2.dnn.blobFromImage(cv2.imread(str(file)), 1 / 255, SIZE, swapRB=True)

    YOLO("yolo26n.yaml").save("yolo.pt")
    if int8:  # Quantised as ours is.
        file = YOLO("yolo.pt").export(format="onnx", imgsz=SIZE[::-1], simplify=False)
        onnx.save(to_int8(onnx.load(file), ({"images": read(one)} for one in files[:8])), file)
    else:
        file = Path(YOLO("yolo.pt").export(format="openvino", imgsz=SIZE[::-1]), "yolo.xml")
    request = openvino.Core().compile_model(file, "CPU").create_infer_request()
    return 1000 * seconds(lambda: [request.infer([read(one)]) for one in files], 3) / len(files)


def one_core(arguments: Namespace, scratch: Path) -> None:
    """The best of three passes over 40 photos. Losses are in the common classes' AP on val."""
    photos = sorted(arguments.data.rglob("*.jpg"))
    files, forms = photos[:: len(photos) // FILES][:FILES], {"PyTorch": (arguments.model, "")}
    for precision in "fp16", "int8":
        export = "export", arguments.model, "--data", arguments.data, "--size={}x{}".format(*SIZE)
        said = dfpn(
            scratch / "home",
            *export,
            "--precision",
            precision,
            "--out",
            scratch / f"{precision}.onnx",
        ).result
        forms[f"{precision}, under OpenVINO"] = Path(said["file"]), 100 * said["loss"]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    rows = [(name, apart(_ours, model, files), loss) for name, (model, loss) in forms.items()]
    rows += [
        (f"YOLO26n{' in INT8' * int8}", apart(_yolo26, files, scratch, int8), "")
        for int8 in (False, True)
    ]
    os.sched_setaffinity(0, cores)
    table(["Predictor", "Ms an image", "AP lost"], rows)


PARTS = (one_core,)
