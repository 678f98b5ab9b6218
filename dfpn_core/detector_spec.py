"""What the rest of the package knows about a detector. Reading it needs no torch.

A detector is a folder in `models/`. Its `spec.py` has one subclass of `DetectorSpec`, and its
`recipes/` has its built-in recipes.
"""

import importlib
from pathlib import Path
from typing import ClassVar, Literal, Self

from dfpn_core.settings import Settings

ResNetName = Literal["resnet18", "resnet34", "resnet50", "resnet101"]


class DetectorSpec(Settings):
    """Its fields are a recipe's `model` section."""

    kind: str  # A subclass makes it a `Literal` of its own.

    # "module:Class" of its `Detector`, which is called with the spec and the count of classes.
    network: ClassVar[str]
    levels: ClassVar[int] = 1  # By how many levels its losses are split, for level supervision.
    # Whether its detector has `compile_network`, and a `forward` that never waits for the GPU.
    compiles: ClassVar[bool] = False
    # Whether copies may train on several threads: `forward` leaves torch's generator alone.
    replicable: ClassVar[bool] = False
    # Whether ONNX has each operator of its `detect`, counting those of `onnx_operators.py`.
    exports_as_traced: ClassVar[bool] = False

    @property
    def requirements(self) -> tuple[str, ...]:
        """The packages that it needs to predict, besides torch and torchvision."""
        return ()

    def started_from(self, start: "DetectorSpec") -> Self:
        """With the settings that a run takes over from the model that it fine-tunes."""
        return self


def detector_folders() -> list[Path]:
    return sorted(file.parent for file in Path(__file__).parent.glob("models/*/spec.py"))


def detector_specs() -> tuple[type[DetectorSpec], ...]:
    for folder in detector_folders():
        importlib.import_module(f"{__package__}.models.{folder.name}.spec")
    return tuple(DetectorSpec.__subclasses__())
