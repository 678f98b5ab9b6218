"""Stored formats, spelled out. If a change fails these, it needs a version and a migration."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from dfpn_components.registry.ledger import Entry
from dfpn_core.data.dataset import Dataset
from dfpn_core.errors import DamagedError
from dfpn_core.hashing import content_name
from dfpn_core.location import Location
from dfpn_core.models.build import build_detector
from dfpn_core.models.dfpn.spec import DfpnSpec
from dfpn_core.models.dmffpn.spec import DmffpnSpec
from dfpn_core.models.folder import ModelFolder


def test_a_format_1_dataset_opens(tmp_path):
    image = {"sha256": hashlib.sha256(b"x").hexdigest(), "width": 9, "height": 8}
    row = image | {"shard": "s.parquet", "row_group": 0, "row": 0}
    row |= {"name": "a.jpg", "split": "val", "group": "a", "classes": [0]}
    row |= {"boxes": [[1, 2, 3, 4.5]], "difficult": [True], "crowd": [False], "ignored": []}
    table = pa.Table.from_pylist([row])
    for column in "boxes", "ignored":
        boxes = pa.array([row[column]], pa.list_(pa.list_(pa.float64(), 4)))
        table = table.drop_columns(column).append_column(column, boxes)
    earlier = {"dfpn": json.dumps({"format": 1, "version": "64fa7153a1b8fc53", "classes": ["car"]})}
    (tmp_path / "versions").mkdir()
    (tmp_path / "shards").mkdir()
    pq.write_table(table.replace_schema_metadata(earlier), tmp_path / "versions/v.parquet")
    pq.write_table(pa.Table.from_pylist([image | {"bytes": b"x"}]), tmp_path / "shards/s.parquet")

    dataset = Dataset.open(Location.of(tmp_path / "versions/v.parquet"))
    (record,) = dataset.split("val")
    assert (record.labels.boxes.tolist(), dataset.shards.read(record.image)) == (row["boxes"], b"x")
    assert (dataset.version, dataset.class_ids, record.source_id) == (
        "64fa7153a1b8fc53",
        (1,),
        None,
    )
    assert record.labels.undeclared.tolist() == []

    # The same row in format 3.
    again = Dataset.create(
        Location.of(tmp_path),
        dataset.classes,
        [7],
        [replace(record, source_id=3, source="yard", judges=True)],
    )
    assert again.version == "27b21a7615cbd8ab"
    stored = pq.read_table(str(again.location))
    assert stored.to_pylist() == [
        row | {"source_id": "3", "undeclared": [], "source": 0, "judges": True}
    ]
    header = {"format": 3, "version": again.version, "classes": ["car"], "class_ids": [7]}
    header["sources"] = ["yard"]
    assert json.loads(stored.schema.metadata[b"dfpn"]) == header

    changed = table.set_column(table.column_names.index("classes"), "classes", pa.array([[1]]))
    pq.write_table(changed.replace_schema_metadata(earlier), tmp_path / "versions/v.parquet")
    with pytest.raises(DamagedError, match=r"v\.parquet"):
        Dataset.open(dataset.location)


@pytest.mark.parametrize(
    ("settings", "names_and_shapes"),
    [
        (DfpnSpec(size="n"), "88e3a2a21086a8d3"),
        (DfpnSpec(size="n", box_head="distribution"), "d4ee58ee83bd0058"),
        (DmffpnSpec(backbone="resnet18"), "e0f3238e8f878890"),
    ],
    ids=["dfpn", "dfpn of format 3", "dmffpn"],
)
def test_weights_keep_their_names_and_shapes(settings, names_and_shapes):
    with torch.device("meta"):
        state = build_detector(settings, classes=3).state_dict()
    assert content_name(sorted((k, t.shape) for k, t in state.items())) == names_and_shapes


@pytest.mark.parametrize("format_", [1, 2])
def test_an_earlier_card_keeps_every_value_and_its_direct_boxes(tmp_path, format_):
    text = Path(__file__).with_name(f"model-format-{format_}.json").read_text()
    (tmp_path / "model.json").write_text(text)
    card = ModelFolder(tmp_path).card
    assert json.loads(card.model_dump_json(exclude_unset=True)) == json.loads(text)
    assert card.recipe.model.kind == "dmffpn" or card.recipe.model.box_head == "direct"


def test_an_earlier_list_of_seen_images_and_an_earlier_ledger_entry_open(tmp_path):
    (tmp_path / "seen.json").write_text('[{"sha256": "ab", "stem": "a", "group": "g"}]')
    assert ModelFolder(tmp_path).seen() == [("ab", "a", "g", None, None)]
    entry = Entry.model_validate_json(
        '{"format": 1, "number": 2, "version": 1, "action": "rolled back", "reason": "Why.", '
        '"time": "2026-12-01T02:00:00Z"}'
    )
    assert (entry.holds, entry.retired_sources, entry.retired_classes) == (True, [], [])
