"""DMFFPN's settings."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from dfpn_core.detector_spec import DetectorSpec, ResNetName


class DmffpnSpec(DetectorSpec):
    """The defaults are the paper's. Counts are for one image."""

    network = "dfpn_core.models.dmffpn.detector:DMFFPN"
    exports_as_traced = True

    kind: Literal["dmffpn"] = "dmffpn"
    backbone: ResNetName
    pyramid_width: PositiveInt = 256
    dense_levels: tuple[Literal[2, 3], ...] = (2, 3)
    fusion: Literal["concat", "add"] = "concat"
    anchor_sizes_px: Annotated[tuple[PositiveFloat, ...], Field(min_length=5, max_length=5)] = (
        16, 32, 64, 128, 256,
    )  # fmt: skip
    anchor_assignment: Literal["iou", "distance"] = "iou"
    sampled_anchors: Annotated[int, Field(ge=2)] = 256
    train_proposals: PositiveInt = 2000
    test_proposals: PositiveInt = 2000
    test_proposals_a_megapixel: NonNegativeInt = 0  # Where that makes more.
    sampled_regions: Annotated[int, Field(ge=4)] = 512
    pooled_size: PositiveInt = 7
    head_width: PositiveInt = 1024
    box_loss: Literal["smooth_l1", "giou"] = "smooth_l1"

    @property
    def requirements(self) -> tuple[str, ...]:
        return ("timm",)
