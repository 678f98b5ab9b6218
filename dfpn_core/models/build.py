"""From a recipe's model settings to a detector."""

from dfpn_core.models.contract import Detector
from dfpn_core.models.dfpn.detector import DFPN
from dfpn_core.recipe import DfpnSettings


def build_detector(settings: DfpnSettings, classes: int) -> Detector:
    """A detector with random weights."""
    return DFPN(settings, classes)
