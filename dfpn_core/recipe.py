"""A recipe: every setting that decides what training produces, typed and checked once."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from dfpn_core.detector_spec import DetectorSpec, detector_specs
from dfpn_core.settings import Settings

Fraction = Annotated[float, Field(ge=0, le=1)]
Range = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(lambda r: (min(r), max(r)))]
CanvasSide = Annotated[int, Field(ge=64, multiple_of=32)]
Values = Annotated[tuple[JsonValue, ...], Field(min_length=1)]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
ProtocolName = Literal["aerial", "coco", "visdrone", "voc"]


class CropInput(Settings):
    """Square crops, at the scale and size that the data's objects call for."""

    kind: Literal["crops"] = "crops"
    min_size_px: CanvasSide
    max_size_px: CanvasSide
    small_object_px: PositiveFloat = 24
    near_object: Fraction = 0.8
    rare_class_power: Fraction = 0.5
    zoom: Range = (0.7, 1.4)
    flip: Fraction = 0.5

    @model_validator(mode="after")
    def _sizes_are_ordered(self) -> Self:
        if self.min_size_px > self.max_size_px:
            raise ValueError("min_size_px must not exceed max_size_px")
        return self


class LetterboxInput(Settings):
    """Whole images, fitted into a square and jittered in size, shape and place."""

    kind: Literal["letterbox"] = "letterbox"
    size_px: CanvasSide
    test_size_px: CanvasSide | None = None
    zoom: Range = (1, 1)
    aspect_jitter: Annotated[float, Field(ge=0, lt=1)] = 0
    flip: Fraction = 0.5


class ShortSideInput(Settings):
    """Whole images, resized so that their shorter side has one length."""

    kind: Literal["short_side"] = "short_side"
    size_px: CanvasSide
    flip: Fraction = 0.5


class ColourJitter(Settings):
    """The largest change either way: a share of the value, or of a full turn for hue."""

    space: Literal["rgb", "hsv"] = "rgb"  # In RGB all four are one cheap linear map.
    brightness: Fraction = 0
    contrast: Fraction = 0
    saturation: Fraction = 0
    hue: Fraction = 0


class OptimiserSettings(Settings):
    kind: Literal["adamw", "adam", "sgd", "muon"] = "adamw"
    rate: PositiveFloat
    weight_decay: NonNegativeFloat
    decay_biases_and_norms: bool = False
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9


class FallingSchedule(Settings):
    """The rate warms up, and then falls along half a cosine or a straight line."""

    kind: Literal["cosine", "linear"] = "cosine"
    warmup_share: Annotated[float, Field(ge=0, lt=1)] = 0.05
    final_share: Fraction = 0.01


class PeriodicSchedule(Settings):
    """The rate decays every epoch. Each period starts at the first rate with a new optimiser."""

    kind: Literal["periodic"] = "periodic"
    period_epochs: PositiveInt
    decay: Fraction


class StepSchedule(Settings):
    kind: Literal["step"] = "step"
    drop_epochs: tuple[PositiveInt, ...]
    factor: Fraction = 0.1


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
    max_detections: PositiveInt | None = None


class Span(Settings):
    """Any number from `low` to `high`; a whole one if both are."""

    low: int | float
    high: int | float
    log: bool = False

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @model_validator(mode="after")
    def _can_be_drawn_from(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 with log")
        return self


class SearchSettings(Settings):
    """What to try. A weight is the dynamic rule's `top`, or a list of one weight a level."""

    onset_shares: tuple[Annotated[float, Field(ge=0, lt=1)], ...] = ()  # Of the epochs.
    weights: tuple[PositiveFloat | tuple[PositiveFloat, ...], ...] | Span = ()
    settings: dict[str, Values | Span] = Field(default={})
    method: Literal["grid", "optuna"] = "grid"
    trials: PositiveInt = 12  # Optuna's.
    early_stopping: bool | None = None  # By default, with Optuna.

    @model_validator(mode="after")
    def _a_grid_has_points(self) -> Self:
        has_span = any(isinstance(axis, Span) for axis in (self.weights, *self.settings.values()))
        if has_span and self.method == "grid":
            raise ValueError("a range of values needs method: optuna")
        return self


if TYPE_CHECKING:
    AnyDetectorSpec = DetectorSpec
else:
    AnyDetectorSpec = Union[detector_specs()]  # noqa: UP007
InputSettings = CropInput | LetterboxInput | ShortSideInput
Schedule = FallingSchedule | PeriodicSchedule | StepSchedule


class Recipe(Settings):
    name: str
    description: str = ""
    model: AnyDetectorSpec = Field(discriminator="kind")
    start: Annotated[str, Field(min_length=1)] | None = None
    freeze_backbone_norm: bool = False
    input: InputSettings = Field(discriminator="kind")
    ignore_regions: bool = True
    colour: ColourJitter = ColourJitter()
    batch: PositiveInt
    batch_growth: Literal["auto"] | PositiveInt = 1
    micro_batch: PositiveInt | None = None
    epochs: PositiveInt
    steps: PositiveInt | None = None
    optimiser: OptimiserSettings
    schedule: Schedule = Field(FallingSchedule(), discriminator="kind")
    level_supervision: LevelSupervision = LevelSupervision()
    average_weights: bool = True
    validation: ValidationSettings = ValidationSettings()
    detection: DetectionSettings = DetectionSettings()
    precision: Precision = "auto"
    compile: Literal["auto", "never", "always", "cuda_graphs"] = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    search: SearchSettings | None = None

    @property
    def growth(self) -> int:
        """By what the batch is multiplied. A run replaces `auto` with a number at its start."""
        return 1 if self.batch_growth == "auto" else self.batch_growth

    @property
    def global_batch(self) -> int:
        return self.batch * self.growth

    def presented_as(self, other: "Recipe") -> "Recipe":
        """With the other's values for the settings that do not decide the weights."""
        validation = self.validation.model_copy(update={"protocol": other.validation.protocol})
        own = {key: getattr(other, key) for key in ("name", "description", "detection")}
        return self.model_copy(update=own | {"validation": validation})

    def deciding_weights(self) -> dict[str, Any]:
        """The other settings. The start counts by its content, so not by its name."""
        rest: Any = dict.fromkeys(["name", "description", "detection", "start"], True)
        return self.model_dump(mode="json", exclude=rest | {"validation": {"protocol"}})

    @model_validator(mode="after")
    def _compiling_is_possible(self) -> Self:
        if self.compile not in ("auto", "never") and not self.model.compiles:
            raise ValueError(f"{self.model.kind} cannot be compiled")
        return self

    @model_validator(mode="after")
    def _level_supervision_can_happen(self) -> Self:
        onset, weights = self.level_supervision.onset_epoch, self.level_supervision.weights
        if onset is not None and self.model.levels == 1:
            raise ValueError(f"{self.model.kind} has no levels for level_supervision to weight")
        if onset is not None and onset >= self.epochs:
            raise ValueError(
                f"level_supervision.onset_epoch ({onset}) must be below epochs ({self.epochs}), "
                "or null for none"
            )
        if weights is not None and len(weights) != self.model.levels:
            raise ValueError(f"level_supervision.weights needs {self.model.levels} numbers")
        return self
