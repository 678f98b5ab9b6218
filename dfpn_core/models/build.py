"""From a recipe's model settings to a detector."""

from dfpn_core.models.contract import Detector
from dfpn_core.models.dfpn.detector import DFPN
from dfpn_core.models.dmffpn.detector import DMFFPN
from dfpn_core.recipe import DfpnSettings, ModelSettings


def build_detector(settings: ModelSettings, classes: int) -> Detector:
    """A detector with random weights."""
    if isinstance(settings, DfpnSettings):
        return DFPN(settings, classes)
    return DMFFPN(settings, classes)
