"""DFPN's settings."""

from typing import Literal, Self

from dfpn_core.detector_spec import DetectorSpec, ResNetName


class DfpnSpec(DetectorSpec):
    network = "dfpn_core.models.dfpn.detector:DFPN"
    levels = 3
    compiles = replicable = exports_as_traced = True

    kind: Literal["dfpn"] = "dfpn"
    size: Literal["p", "n", "s", "m", "l"]
    backbone: Literal["cspdarknet", "mobilenetv4_conv_small"] | ResNetName = "cspdarknet"
    neck: Literal["pafpn", "fpn"] = "pafpn"
    scam: bool = True
    box_head: Literal["direct", "distribution"] = "direct"
    box_loss: Literal["giou", "giou_nwd", "iou_squared"] = "giou"
    objectness_target: Literal["one", "iou"] = "one"
    box_voting: bool = False

    @property
    def is_slim(self) -> bool:
        return self.size == "p"

    @property
    def requirements(self) -> tuple[str, ...]:
        return () if self.backbone == "cspdarknet" else ("timm",)

    def started_from(self, start: DetectorSpec) -> Self:
        """The sizes for a CPU train alike, so between them a start keeps its own network."""
        if isinstance(start, DfpnSpec) and {self.size, start.size} <= {"p", "n"}:
            return self.model_copy(update={"size": start.size, "backbone": start.backbone})
        return self
