import hashlib
import io
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from dfpn_core.data.model_labels import MARK_FILE, Marks, mark_of
from dfpn_core.labelling.sets import Item, SetWriter
from dfpn_core.location import Location
from tests.support import labels
from tests.tiny import ingested

CLASSES = "no", "Straße & <b>", "010", "light truck"
NAMES = "a.jpg", "A.png", "b c.jpg", "ü#1.v2.jpg", ".x.jpg", "train.jpg"
FORMATS = pytest.mark.parametrize("format_", ["coco", "yolo", "voc"])


def item(number, name, own, split=None):
    image = Image.new("RGB", size := (331 + number, 207), (number, 9, 9))
    image.save(stream := io.BytesIO(), "PNG" if name.endswith("png") else "JPEG")
    return Item(name, stream.getvalue(), *size, own, split)


def write(folder, format_, items):
    return list(SetWriter(Location.of(folder), format_, CLASSES, "A set")(items))


def sha256(one):
    return hashlib.sha256(one.encoded).hexdigest()


sides = st.floats(2, 100).map(lambda side: round(side, 3))
boxes = st.tuples(sides, sides, sides, sides).map(
    lambda b: (b[0] - 2, b[1] - 2, b[0] + b[2], b[1] + b[3])
)
objects = st.lists(st.tuples(boxes, st.integers(0, 3), st.booleans(), st.booleans()), max_size=4)
images = st.tuples(
    st.sampled_from(NAMES),
    objects,
    st.lists(boxes, max_size=2),
    st.sampled_from(["train", "val", "test"]),
)


@FORMATS
@settings(max_examples=12)
@given(drawn=st.lists(images, min_size=1, max_size=5), has_splits=st.booleans())
def test_a_written_set_ingests_to_the_same_boxes(format_, tmp_path_factory, drawn, has_splits):
    drawn = [
        *drawn,
        *[("a.jpg", [((1, 2, 30, 20), 0, False, False)], [], s) for s in ("train", "val")],
    ]
    items = [
        item(
            n,
            name,
            labels(*zip(*rows, strict=True), ignored=regions),
            split if has_splits else None,
        )
        for n, (name, rows, regions, split) in enumerate(drawn)
    ]
    write((folder := tmp_path_factory.mktemp("set")) / "set", format_, items)
    dataset, said = ingested(folder / "set", folder / "store")
    assert (set(dataset.classes), said.skipped) == (set(CLASSES), [])
    records = {record.image.sha256: record for record in dataset.records}
    for one in items:
        own, back = one.labels, records[sha256(one)].labels
        kept = ~own.crowd | (format_ != "yolo")
        assert np.allclose(back.boxes, own.boxes[kept], atol=2e-4)
        assert [dataset.classes[n] for n in back.classes] == [CLASSES[n] for n in own.classes[kept]]
        assert np.allclose(back.ignored, own.ignored[: 2 * (format_ != "yolo")], atol=2e-4)
        assert format_ != "coco" or np.array_equal(back.crowd, own.crowd)
        assert format_ != "voc" or np.array_equal(back.difficult, own.difficult | own.crowd)
        assert one.split in (None, records[sha256(one)].split)


@FORMATS
@pytest.mark.parametrize("mark_is", ["in the set", "in storage"])
def test_only_labels_that_a_person_has_changed_may_judge(tmp_path, format_, mark_is):
    made = [item(n, f"{n}.jpg", labels([[1.5, 2, 30.1, 20 + n]] * (n % 5 > 0))) for n in range(40)]
    marks = Marks(about="")
    for one in made:
        marks.add(sha256(one), one.labels.boxes, ["no"] * len(one.labels.boxes))
    made[-1] = made[-1]._replace(labels=labels([[1, 2, 30, 59]]))  # By a tool of whole pixels.
    checked = [
        one._replace(labels=labels([[1.5, 2, 30.1, 20 + n]], [1])) for n, one in enumerate(made)
    ]
    write(tmp_path / "set", format_, [*checked[:20], *made[20:]])
    marks.save(Location.of(tmp_path / "set"), Location.of(tmp_path / "store"))
    if mark_is == "in storage":
        (tmp_path / "set" / MARK_FILE).unlink()
    else:
        shutil.rmtree(tmp_path / "store")
    dataset, said = ingested(tmp_path / "set", tmp_path / "store", rename={"no": "yes"})
    assert len(dataset.records) == 40
    assert {int(r.stem) < 20 for r in dataset.split("val") if len(r.labels.boxes)} == {True}
    count = 20 if mark_is == "in the set" else 16  # Elsewhere, no box may be a person's word.
    assert f"{count} images still have a model's labels" in " ".join(said.notes)

    write(tmp_path / "set", format_, checked)
    assert len(ingested(tmp_path / "set", tmp_path / "store")[0].split("val")) in (8, 9)


def test_a_models_labels_replace_no_persons_and_enter_no_stated_val(tmp_path):
    made = [
        item(n, f"{n}.jpg", labels([[1, 2, 30, 20]] * 2), "val" if n < 2 else "train")
        for n in range(4)
    ]
    write(tmp_path / "made", "coco", made)
    marks = Marks(about="", marks=[mark_of(sha256(o), o.labels.boxes, ["no"] * 2) for o in made])
    marks.save(Location.of(tmp_path / "made"), Location.of(tmp_path / "store"))
    write(
        tmp_path / "own", "coco", [made[n]._replace(labels=labels([[1, 2, 9, 9]])) for n in (1, 2)]
    )
    dataset, _ = ingested([tmp_path / "made", tmp_path / "own"], tmp_path / "store")
    found = {r.stem: (r.split, len(r.labels.boxes)) for r in dataset.records}
    assert found == {"1": ("val", 1), "2": ("train", 1), "3": ("train", 2)}
