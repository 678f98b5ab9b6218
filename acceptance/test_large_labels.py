"""A COCO file near the limit of 1 GiB."""

import json
import os
import subprocess

import pytest

from tests.real_sets import blank
from tests.support import DFPN

IMAGES = 4000
OUTLINE = json.dumps([[round(100 + number / 7, 2) for number in range(60)]])


@pytest.mark.parametrize("outline", ["[]", OUTLINE], ids=["boxes", "outlines"])
def test_a_coco_file_of_1_gb_ingests_in_under_4(tmp_path, outline):
    images = [{"id": number, "file_name": f"{number}.jpg"} for number in range(IMAGES)]
    for image in images:
        blank(tmp_path / "set" / image["file_name"], (640, 512))
    head = json.dumps({"images": images, "categories": [{"id": 1, "name": "car"}]})[:-1]
    with (tmp_path / "set/all.json").open("w") as file:
        count, size = 0, file.write(f'{head}, "annotations": [')
        while size < 10**9:
            size += file.write(
                f'{"," * bool(count)}{{"id":{count},"image_id":{count % IMAGES},"category_id":1,'
                f'"bbox":[{count % 600}.5,{count % 500},12,9],"segmentation":{outline}}}'
            )
            count += 1
        file.write("]}")
    process = subprocess.Popen([DFPN, "ingest", tmp_path / "set", "--json"], stdout=subprocess.PIPE)
    splits = json.load(process.stdout)["splits"]
    usage = os.wait4(process.pid, 0)[2]
    print(f"\n{count} boxes: {usage.ru_maxrss * 1024 / 1e9:.2f} GB, {usage.ru_utime:.0f} s")
    assert sum(split["objects"] for split in splits.values()) == count
    assert usage.ru_maxrss * 1024 < 4e9
