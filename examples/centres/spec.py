"""Its settings, which are a recipe's `model` section."""

from typing import Literal

from pydantic import PositiveInt

from dfpn_core.detector_spec import DetectorSpec


class CentresSpec(DetectorSpec):
    network = f"{__package__}.detector:Centres"

    kind: Literal["centres"] = "centres"
    width: PositiveInt = 16
