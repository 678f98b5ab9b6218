"""A recipe: every setting that decides what training produces, typed and checked once."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Fraction = Annotated[float, Field(ge=0, le=1)]
CanvasSide = Annotated[int, Field(ge=64, multiple_of=32)]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
ProtocolName = Literal["aerial", "coco"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DfpnSettings(Settings):
    kind: Literal["dfpn"] = "dfpn"
    size: Literal["n", "s", "m", "l"]
    neck: Literal["pafpn", "fpn"] = "pafpn"
    scam: bool = True
    box_loss: Literal["giou", "iou_squared"] = "giou"

    @property
    def levels(self) -> int:
        return 3


class CropInput(Settings):
    """Square crops, at the scale and size that the data's objects call for."""

    kind: Literal["crops"] = "crops"
    min_size_px: CanvasSide
    max_size_px: CanvasSide
    small_object_px: PositiveFloat = 24
    near_object: Fraction = 0.8
    rare_class_power: Fraction = 0.5
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.7, 1.4)
    flip: Fraction = 0.5

    @model_validator(mode="after")
    def _sizes_are_ordered(self) -> Self:
        if self.min_size_px > self.max_size_px:
            raise ValueError("min_size_px must not exceed max_size_px")
        return self


class ColourJitter(Settings):
    """The largest change either way: a share of the value, or of a full turn for hue."""

    brightness: Fraction = 0
    contrast: Fraction = 0
    saturation: Fraction = 0
    hue: Fraction = 0


class OptimiserSettings(Settings):
    kind: Literal["adamw"] = "adamw"
    rate: PositiveFloat
    weight_decay: NonNegativeFloat
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9


class CosineSchedule(Settings):
    kind: Literal["cosine"] = "cosine"
    warmup_share: Annotated[float, Field(ge=0, lt=1)] = 0.05
    final_share: Fraction = 0.01


class LevelSupervision(Settings):
    """From `onset_epoch` on, levels are weighted: by `weights`, or else dynamically up to `top`."""

    onset_epoch: NonNegativeInt | None = None
    top: PositiveFloat = 2
    weights: tuple[PositiveFloat, ...] | None = None


class ValidationSettings(Settings):
    every_epochs: PositiveInt = 1
    protocol: ProtocolName = "aerial"
    keep: Literal["best", "last"] = "best"


class DetectionSettings(Settings):
    min_score: Fraction = 0.001
    nms_iou: Fraction = 0.65


class Recipe(Settings):
    name: str
    description: str = ""
    model: DfpnSettings
    input: CropInput
    colour: ColourJitter = ColourJitter()
    batch: PositiveInt
    micro_batch: PositiveInt | None = None
    epochs: PositiveInt
    steps: PositiveInt | None = None
    optimiser: OptimiserSettings
    schedule: CosineSchedule = CosineSchedule()
    level_supervision: LevelSupervision = LevelSupervision()
    average_weights: bool = True
    validation: ValidationSettings = ValidationSettings()
    detection: DetectionSettings = DetectionSettings()
    precision: Precision = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    @model_validator(mode="after")
    def _level_supervision_can_happen(self) -> Self:
        onset, weights = self.level_supervision.onset_epoch, self.level_supervision.weights
        if onset is not None and onset >= self.epochs:
            raise ValueError(
                f"level_supervision.onset_epoch ({onset}) must be below epochs ({self.epochs}), "
                "or null for none"
            )
        if weights is not None and len(weights) != self.model.levels:
            raise ValueError(f"level_supervision.weights needs {self.model.levels} numbers")
        return self
