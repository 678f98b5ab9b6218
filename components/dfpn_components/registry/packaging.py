"""A model folder as an MLflow model, which carries the code that predicts with it."""

import io
import re
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array, Object, Property

import dfpn_core
from dfpn_core.data.scenes import example_scene
from dfpn_core.hashing import source_hash
from dfpn_core.models.folder import FILES, ModelFolder

_LOADER = Path(__file__).with_name("dfpn_pyfunc.py")
_NEEDED = (
    "mlflow",
    "numpy",
    "opencv-python-headless",
    "pillow",
    "pyarrow",
    "pydantic",
    "rasterio",
    "safetensors",
    "torch",
    "torchvision",
    "xxhash",
)


def package(model: ModelFolder, target: Path) -> None:
    """The plain files stay at the top, so `target` is still a model folder."""
    card, example = model.card, io.BytesIO()
    example_scene().save(example, "JPEG")
    detection = Object(
        [Property("box", Array("double")), Property("score", "double"), Property("label", "string")]
    )
    signature = ModelSignature(
        Schema([ColSpec("binary", "image")]),
        Schema([ColSpec(Array(detection), "detections")]),
        ParamSchema(
            [ParamSpec("min_score", "double", card.min_score), ParamSpec("tile", "boolean", True)]
        ),
    )
    needed = (*_NEEDED, *card.recipe.model.requirements)
    with tempfile.TemporaryDirectory() as scratch:
        code = _code_in(Path(scratch))
        mlflow.pyfunc.save_model(
            str(target),
            loader_module=f"{code.name}.{_LOADER.stem}",
            code_paths=[str(code)],
            signature=signature,
            input_example=pd.DataFrame({"image": [example.getvalue()]}),
            # Without a build's suffix, such as +cu130, which no public index has.
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in needed],
            metadata={"classes": list(card.classes)},
        )
    for name in FILES:
        shutil.copyfile(model.path / name, target / name)


def _code_in(folder: Path) -> Path:
    """A copy of the core under a name of its own, since one process imports a name only once."""
    core = Path(dfpn_core.__file__).parent
    copy = folder / f"{core.name}_{source_hash()}"
    shutil.copytree(core, copy, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copyfile(_LOADER, copy / _LOADER.name)
    for file in copy.rglob("*.py"):
        file.write_text(re.sub(rf"\b{core.name}\b", copy.name, file.read_text("utf-8")), "utf-8")
    return copy
