"""With a detector that finds bright rectangles of the sizes that it was "trained" on."""

from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dfpn_core.data.framing import Framing
from dfpn_core.inference import tiling
from tests.support import detections

FRAMING = Framing(large_object_px=64)


@pytest.fixture(autouse=True, scope="module")
def _small_tiles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiling, "TILE_PX", 320)
        yield


def found_in(shape, boxes, largest=64):
    def detect(pixels):
        assert max(pixels.shape) <= tiling.TILE_PX
        stats = cv2.connectedComponentsWithStats((pixels[..., 0] > 127).astype(np.uint8))[2][1:]
        rows = [
            (x, y, x + w, y + h) for x, y, w, h, _ in stats.tolist() if 4 <= max(w, h) <= largest
        ]
        return detections(rows, [0.9] * len(rows))

    pixels = np.zeros((*shape, 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        pixels[y1:y2, x1:x2] = 255
    return sorted(
        tiling.detect_in_tiles(pixels, partial(map, detect), FRAMING, 0.65).boxes.tolist()
    )


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(200, 900), st.integers(330, 900))
def test_objects_on_seams_come_out_once_and_whole(seed, height, width):
    rng, boxes = np.random.default_rng(seed), []
    for x in range(0, width - 100, 100):
        for y in range(0, height - 100, 100):
            left, top = np.add(rng.integers(20, size=2), (x, y))
            w, h = rng.integers(4, 64, size=2)
            boxes.append([left, top, left + w, top + h])
    assert found_in((height, width), boxes) == sorted(boxes)


@pytest.mark.parametrize("largest", [64, 9999], ids=["blind to pieces", "seeing pieces"])
@pytest.mark.parametrize("box", [(150, 130, 330, 290), (96, 64, 864, 704)])
def test_an_object_larger_than_a_margin_or_a_tile_is_found_once(box, largest):
    (found,) = found_in((960, 1024), [box], largest)
    assert found == pytest.approx(box, abs=17)
