"""Geometric augmentation: the ways of showing training images to a network."""

from collections.abc import Sequence

from dfpn_core.data.framing import Framing
from dfpn_core.data.records import Record
from dfpn_core.data.views.crops import Crops
from dfpn_core.data.views.view import Views
from dfpn_core.data.views.whole import Letterboxes, ShortSides
from dfpn_core.recipe import CropInput, InputSettings, LetterboxInput, ShortSideInput


def build_views(
    settings: InputSettings, records: Sequence[Record], start: Framing | None = None
) -> Views:
    match settings:
        case CropInput():
            return Crops(settings, records, start)
        case LetterboxInput():
            return Letterboxes(settings, records)
        case ShortSideInput():
            return ShortSides(settings, records)
