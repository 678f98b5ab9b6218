"""Labels are read as they were meant, or refused with the cause."""

import json
import math

import pytest
from PIL import Image

from dfpn_core.errors import UserError
from tests.dfpn_core.data import exports
from tests.dfpn_core.data.exports import image, write
from tests.support import write_image, write_voc
from tests.tiny import ingested

BOX = [8, 8, 24, 16]  # On 64x32 pixels, so 0.25 0.375 0.25 0.25 for YOLO.
YOLO = "0 0.25 0.375 0.25 0.25"


@pytest.fixture
def read(tmp_path):
    """The labels of the one image a.jpg, from one label file."""

    def read(name, text):
        image(tmp_path / "source/a.jpg")
        write(tmp_path / "source" / name, text if isinstance(text, str) else json.dumps(text))
        dataset, read.result = ingested(tmp_path / "source", tmp_path / "store")
        return dataset.records[0].labels

    return read


def coco(**fields):
    content = json.loads(exports.coco_text({"a.jpg": []}))
    return "all.json", content | {"annotations": [{"image_id": 0, "category_id": 1} | fields]}


def voc(inside):
    return "a.xml", f"<annotation><object><name>car</name>{inside}</object></annotation>"


def tags(name, **values):
    return f"<{name}>{''.join(f'<{k}>{v}</{k}>' for k, v in values.items())}</{name}>"


def labelme(*shapes):
    return "a.json", {"shapes": [{"label": "car"} | shape for shape in shapes]}


def cvat(shape):
    return "annotations.xml", f'<annotations><image name="a.jpg">{shape}</image></annotations>'


BNDBOX = tags("bndbox", xmin=8, ymin=8, xmax=24, ymax=16)
MEANT = {
    "a score": ("a.txt", f"{YOLO} 0.9"),
    "a track": ("a.txt", f"{YOLO} 17"),
    "keypoints": ("a.txt", f"{YOLO} 0.2 0.3 2 0 0 0"),
    "three keypoints": ("a.txt", f"{YOLO} 0.2 0.3 1 0.3 0.3 1 0.2 0.4 1"),
    "an outline": ("a.txt", "0 0.125 0.25 0.375 0.3 0.2 0.5"),
    "a turned box and a track": ("a.txt", "0 0.125 0.4 0.2 0.25 0.375 0.3 0.3 0.5 4"),
    "a doubled suffix": ("a.jpg.txt", YOLO),
    "a tool's prefix": ("0c1d2e3f__a.txt", YOLO),
    "DOTA with commas": ("a.txt", "8,12,16,8,24,12,16,16,small vehicle"),
    "DOTA with numbers for names": ("a.txt", "8 12 16 8 24 12 16 16 3 0"),
    "COCO with other meanings": coco(bbox=[8, 8, 16, 8], rotation=[0, 1], ignore=[]),
    "COCO from the far corner": coco(bbox=[24, 16, -16, -8]),
    "COCO in strings": coco(bbox=["8", "8.0", "16", "8"], area=math.nan),
    "COCO outlines": coco(bbox=[], segmentation=[[8, 8, 9, 9, 8, 9], [24, 16, 20, 12, 22, 9]]),
    "COCO with an angle and corners": coco(
        bbox=[1, 2, 3, 4, 0.5], segmentation=[[8, 12, 16, 8, 24, 12, 16, 16]]
    ),
    "VOC from the far corner": voc(tags("bndbox", xmin=24, ymin=8, xmax=8, ymax=16)),
    "VOC's polygon": voc(tags("polygon", x1=8, y1=9, x2=20, y2=8, x3=24, y3=15, x4=9, y4=16)),
    "roLabelImg": voc(tags("robndbox", cx=16, cy=12, w=8, h=16, angle=math.pi / 2)),
    "LabelMe's parts": labelme(
        {"points": [[8, 8], [9, 12], [10, 8]], "group_id": 1},
        {"points": [[20, 9], [24, 16], [22, 8]], "group_id": 1},
        {"points": [[12, 12]], "group_id": 1, "shape_type": "point"},
    ),
    "CVAT's turned box": cvat(
        '<box label="car" xtl="12" ytl="4" xbr="20" ybr="20" rotation="90"/>'
    ),
    "CVAT's polygon": cvat('<polygon label="car" points="8,9;24,8;10,16"/><tag label="night"/>'),
    "CVAT's ellipse": cvat('<ellipse label="car" cx="16" cy="12" rx="4" ry="8" rotation="270"/>'),
    "CVAT's mask": cvat('<mask label="car" rle="0, 128" left="8" top="8" width="16" height="8"/>'),
}


@pytest.mark.parametrize("case", MEANT)
def test_a_shape_gives_its_upright_box(read, case):
    assert read(*MEANT[case]).boxes.round(6).tolist() == [BOX]
    assert read.result.skipped == []


@pytest.mark.parametrize(
    "labels",
    [
        coco(bbox=[8, 8, 16, 8], ignore=1),
        voc(f"<ignore>1</ignore>{BNDBOX}"),
        labelme({"points": [BOX[:2], BOX[2:]], "flags": {"ignore": True}}),
        labelme({"points": [BOX[:2], BOX[2:]], "label": "__ignore__"}),
        cvat(
            '<box label="car" xtl="8" ytl="8" xbr="24" ybr="16">'
            '<attribute name="ignore">true</attribute></box>'
        ),
    ],
)
def test_an_ignore_flag_makes_a_region(read, labels):
    found = read(*labels)
    assert (found.boxes.tolist(), found.ignored.tolist()) == ([], [BOX])


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (coco(bbox=[0.1, 0.2, 0.25, 0.25]), "fractions"),
        (voc(tags("bndbox", xmin=0.1, ymin=0.2, xmax=0.4, ymax=0.5)), "fractions"),
        (("a.txt", "0.1 0.1 0.4 0.1 0.4 0.4 0.1 0.4 car 0"), "fractions"),
        (("a.txt", f"{YOLO} 0.2 0.3 0.3 0.4".replace("0.25 0.25", "0.1 0.2")), "kpt_shape"),
        (("a.txt", "0 .7 .7 .1 .1 .68 .68 0 0"), "kpt_shape"),
        (("a.txt", "0 .7 .7 .1 .1 .68 .68 .93 .72 .72 .88"), "kpt_shape"),
        (("a.txt", f"{YOLO} -0.4"), "an angle"),
        (("a.txt", f"{YOLO} 1.31"), "an angle"),
        (("a.txt", f"{YOLO} 45\n{YOLO} 45"), "an angle"),
        (coco(bbox=[8, 8, 16, 8, 30]), "an angle"),
        (coco(bbox=[8, 8, 16, 8], angle=0.3), "an angle"),
        (voc(f"<angle>30</angle>{BNDBOX}"), "an angle"),
    ],
)
def test_what_cannot_be_meant_stops_the_ingest(read, labels, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        read(*labels)
    assert labels[0] in str(refusal.value)


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "writer",
    [exports.coco, exports.voc, exports.dota, exports.labelme, exports.cvat, exports.ultralytics],
)
def test_text_that_is_not_utf8_is_refused_by_name(tmp_path, writer, encoding):
    writer(root := tmp_path / "source", {(s, s[0]): [("car", *BOX)] for s in ("train", "val")})
    file = max(f for f in root.rglob("*.*") if f.suffix != ".jpg" and "car" in f.read_text())
    text = file.read_text().replace("car", "vélo" if encoding == "cp1252" else "汽车")
    file.write_bytes(text.encode(encoding))
    if file.suffix == ".xml" and encoding == "utf-16" and writer is exports.voc:  # XML says which.
        assert "汽车" in ingested(root, tmp_path / "store")[0].classes
        return
    with pytest.raises(UserError, match=f"{file.name} is not UTF-8"):
        ingested(root, tmp_path / "store")


def test_the_tracks_of_a_video_in_cvats_xml(tmp_path):
    for frame in range(4):
        image(tmp_path / f"source/images/frame_{frame:06}.PNG")
    boxes = (
        f'<box frame="{n}" outside="{int(n == 2)}" xtl="{n}" ytl="1" xbr="9" ybr="9"/>'
        for n in range(3)
    )
    meta = f"<meta>{tags('task', start_frame=0, stop_frame=3)}</meta>"
    track = f'<track label="car">{"".join(boxes)}</track>'
    write(tmp_path / "source/annotations.xml", f"<annotations>{meta}{track}</annotations>")
    records = sorted(ingested(tmp_path / "source", tmp_path)[0].records, key=lambda r: r.name)
    assert [r.labels.boxes[:, 0].tolist() for r in records] == [[0], [1], [], []]


@pytest.mark.parametrize("writer", [exports.coco, exports.labelimg_yolo, exports.labelimg_voc])
def test_twins_and_drawn_pictures_are_not_background(tmp_path, writer):
    writer(root := tmp_path / "source", {("train", f"p{n}"): [("car", *BOX)] for n in range(20)})
    photo = next(root.rglob("p0.jpg"))
    image(photo.with_suffix(".png"))
    image(photo.with_name("p1.detections.jpg"))
    dataset, _ = ingested(root, tmp_path / "store")
    assert [len(record.labels.boxes) for record in dataset.records] == [1] * 20


def test_one_or_two_images_without_labels_among_labelled_ones_are_background(tmp_path):
    exports.labelimg_yolo(
        root := tmp_path / "source", {("val", n): [("car", *BOX)] for n in "abcd"}
    )
    image(root / "val/field.jpg")
    assert ingested(root, tmp_path / "store")[1].splits["val"].background == 1


def test_what_may_mislead_is_mentioned(tmp_path):
    (exif := Image.Exif())[274] = 3
    write_image(tmp_path / "source/a.jfif", format="JPEG", exif=exif)
    write_voc(tmp_path / "source/a.xml", [("ignored-regions", *BOX)])
    write(tmp_path / "source/b.HEIC", "")
    for _ in "read", "remembered":
        notes = " ".join(ingested(tmp_path / "source", tmp_path / "store")[1].notes)
        assert all(part in notes for part in ("EXIF", "--ignore ignored-regions", "1 .heic"))


def test_labels_that_match_no_image_are_refused_with_an_example(tmp_path):
    for number in range(4):
        image(tmp_path / f"source/photo{number}.jpg")
        write(tmp_path / f"source/label{number}.txt", YOLO)
    with pytest.raises(UserError, match=r"label3\.txt and photo3\.jpg"):
        ingested(tmp_path / "source", tmp_path / "store")
