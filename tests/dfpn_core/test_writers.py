import json
import os

from dfpn_core.location import Location
from dfpn_core.writers import ImageResult, writing_results
from tests.support import detections


def test_empty_unreadable_and_oddly_named_images_leave_valid_files(tmp_path):
    one, none = detections([(1, 2.5, 4, 6)], [0.25]), detections([], [])
    odd = os.fsdecode(b'"caf\xe9')
    with writing_results(Location.of(tmp_path), ["coco", "visdrone"], [7]) as write:
        for name, found in ("empty", none), ("007", one), ("cut", None), (odd, one), ("z", none):
            write(ImageResult(f"{name}.jpg", name, found))
    row = {"category_id": 7, "bbox": [1, 2.5, 3, 3.5], "score": 0.25}
    assert json.loads((tmp_path / "coco.json").read_text()) == [
        row | {"image_id": 7},
        row | {"image_id": odd},
    ]
    line = "1,2.5,3,3.5,0.25,7,-1,-1\n"
    texts = {file.stem: file.read_text() for file in (tmp_path / "visdrone").iterdir()}
    assert texts == {"empty": "", "007": line, odd: line, "z": ""}
