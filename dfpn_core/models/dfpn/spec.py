"""DFPN's settings."""

from typing import Literal

from dfpn_core.detector_spec import DetectorSpec, ResNetName


class DfpnSpec(DetectorSpec):
    network = "dfpn_core.models.dfpn.detector:DFPN"
    levels = 3
    compiles = True

    kind: Literal["dfpn"] = "dfpn"
    size: Literal["n", "s", "m", "l"]
    backbone: Literal["cspdarknet", "mobilenetv4_conv_small"] | ResNetName = "cspdarknet"
    neck: Literal["pafpn", "fpn"] = "pafpn"
    scam: bool = True
    box_head: Literal["direct", "distribution"] = "direct"
    box_loss: Literal["giou", "giou_nwd", "iou_squared"] = "giou"

    @property
    def requirements(self) -> tuple[str, ...]:
        return () if self.backbone == "cspdarknet" else ("timm",)
