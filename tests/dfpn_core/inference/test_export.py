import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import dfpn_core
from dfpn_core.data.scenes import example_scene
from dfpn_core.errors import UserError
from dfpn_core.evaluation.protocols import common_classes
from dfpn_core.inference import export
from dfpn_core.inference.onnx_operators import OPSET, TRANSLATIONS
from dfpn_core.recipes import load_recipe
from dfpn_core.torch_internals import skip_second_trace
from tests.support import assert_same_boxes, in_fp32
from tests.tiny import TINY, TINY_DMFFPN, finish, tiny_job

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dmffpn(dataset, tmp_path_factory):
    recipe = load_recipe("dmffpn-r18", [*TINY_DMFFPN, "steps=30"])
    return finish(tiny_job(dataset, tmp_path_factory.mktemp("run"), recipe=recipe))


@pytest.mark.parametrize(("detector", "nms"), [("model", "--no-nms"), ("dmffpn", "--nms")])
def test_an_export_gives_pytorchs_boxes_at_any_size(call, request, scenes, tmp_path, detector, nms):
    folder, file = in_fp32(request.getfixturevalue(detector), tmp_path), tmp_path / "fleet.onnx"
    assert call("export", folder, "--out", file, nms, "--json")["file"] == str(file)
    graph = onnx.load(file)
    assert json.loads({one.key: one.value for one in graph.metadata_props}["classes"]) == [
        "car",
        "person",
        "truck",
    ]
    assert ("NonMaxSuppression" in {node.op_type for node in graph.graph.node}) == (nms == "--nms")
    assert b"dfpn_core/" not in file.read_bytes()

    scene = Image.open(scenes / "val/scene-val-0000.jpg")
    images = [scene, scene.resize((501, 333)), scene.crop((0, 0, 31, 200))]
    assert_same_boxes(
        *(dfpn_core.load(one).predict(images, min_score=0.02) for one in (folder, file))
    )


def test_a_model_with_few_candidates_is_exported(dataset, tmp_path):
    """As one of a single class has. Here, 3 classes of 20 regions."""
    few = "model.test_proposals=20", "model.test_proposals_a_megapixel=0"
    recipe = load_recipe("dmffpn-r18", [*TINY_DMFFPN, *few])
    model = finish(tiny_job(dataset, tmp_path, recipe=recipe))
    wanted = export.Exported(file=tmp_path / "few.onnx", nms=False, size=(128, 128))
    _, scores = onnx.load(export.export_onnx(model, wanted)).graph.output
    assert [side.dim_value for side in scores.type.tensor_type.shape.dim] == [20, 3]


class _Untranslated(torch.nn.Module):
    def forward(self, x, y):
        grids = (torch.stack(torch.meshgrid(x, y, indexing=order)) for order in ("ij", "xy"))
        moved = (x + y[0]).add_(x).relu_().detach_().to("cpu", torch.float32)
        whole = y.long().to(y.device, non_blocking=True)
        return *grids, moved, whole, 2 - x, (x / x.abs() / (x - 3)).nan_to_num()


def test_our_operators_compute_what_torchs_do():
    inputs = torch.tensor([-2.0, 0, 3, 7]), torch.tensor([1.5, -4.5])
    trace = torch.export.export(_Untranslated(), inputs)
    skip_second_trace(trace)
    used = {node.target for node in trace.graph.nodes}
    assert {torch.ops.aten.relu_.default, torch.ops.aten.to.dtype_layout} <= used
    program = torch.onnx.export(trace, custom_translation_table=TRANSLATIONS, opset_version=OPSET)
    torch.testing.assert_close(program(*inputs), _Untranslated()(*inputs), rtol=0, atol=0)
    assert any(node.name.startswith("node_relu_") for node in program.model.graph)  # Traced once.


@pytest.mark.acceptance
@pytest.mark.parametrize("size", [None, (256, 192)])
@pytest.mark.parametrize(
    ("recipe", "changes"),
    [
        ("dfpn-n-pretrained", []),
        ("dfpn-n", ["model={kind: dfpn, size: s, neck: fpn, scam: false}"]),
        ("dfpn-n", ["model.size=n", "model.backbone=resnet18"]),
        ("dmffpn-r18", [*TINY_DMFFPN, "model.fusion=add", "model.backbone=resnet50"]),
    ],
)
def test_every_kind_of_network_is_exported(dataset, tmp_path, recipe, changes, size):
    settings = load_recipe(recipe, [*TINY, "start=null", *changes, "steps=30", "precision=fp32"])
    model = finish(tiny_job(dataset, tmp_path, recipe=settings))
    file = export.export_onnx(model, export.Exported(file=tmp_path / "a.onnx", nms=True, size=size))
    pixels = [np.array(example_scene().resize((256, 192)))]
    expected, found = (
        dfpn_core.load(one).predict(pixels, min_score=0.001) for one in (model.path, file)
    )
    assert len(found[0])
    assert np.allclose(found[0].scores[:5], expected[0].scores[:5], atol=1e-4)


def test_the_manuals_script_needs_only_onnxruntime(exported, scenes, tmp_path):
    folder, file = exported
    (tmp_path / "model.onnx").symlink_to(file)
    Image.open(scenes / "val/scene-val-0000.jpg").save(tmp_path / "photo.jpg")
    manual = (Path(__file__).parents[3] / "docs/using.md").read_text()
    (script,) = (
        block
        for block in re.findall(r"```python\n(.*?)```", manual, re.S)
        if "onnxruntime" in block
    )
    script += "\nimport sys; assert not {'torch', 'dfpn_core'} & set(sys.modules)"
    lines = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    ).splitlines()
    predictor = dfpn_core.load(folder)
    (expected,) = predictor.detect([predictor.frame(tmp_path / "photo.jpg")], 0.01)
    expected = expected[expected.scores > predictor.thresholds()[expected.labels]]
    assert [line.split()[0] for line in lines] == expected.names != []
    assert np.allclose(json.loads(lines[0].split(maxsplit=2)[2]), expected.boxes[0], atol=0.6)


def test_an_export_that_disagrees_is_not_written(model, tmp_path, monkeypatch):
    suppression = TRANSLATIONS[operator := torch.ops.dfpn.suppression.default]
    monkeypatch.setitem(
        TRANSLATIONS,
        operator,
        lambda b, s, most, iou, low: suppression(b, s, most, iou, iou),
    )
    with pytest.raises(UserError, match="not written"):
        export.export_onnx(
            model, export.Exported(file=tmp_path / "model.onnx", nms=True, size=(128, 128))
        )
    assert not list(tmp_path.glob("*.onnx"))


@pytest.mark.parametrize(("precision", "shrink"), [("fp16", 1.7), ("int8", 2.5)])
def test_a_narrow_export_of_one_size_is_scored_as_evaluate_scores_it(
    call, model, exported, scenes, tmp_path, precision, shrink
):
    """The scenes are larger than that size, so they are seen in tiles."""
    export = "export", model.path, "--out", (file := tmp_path / "edge.onnx"), "--size=256x192"
    assert "--data" in call(*export, status=2)
    said = call(*export, "--precision", precision, "--data", scenes, "--json")
    for one, ap in (model.path, said["original_ap"]), (file, said["ap"]):
        scores = call("evaluate", "--data", scenes, "--model", one, "--json")
        counted = common_classes(np.array(list(scores["objects"].values())))
        assert np.array([c["AP"] for c in scores["classes"].values()])[
            counted
        ].mean() == pytest.approx(ap)
    assert said["loss"] == said["original_ap"] - said["ap"] < 0.03
    assert file.stat().st_size < exported[1].stat().st_size / shrink
    (image, _) = onnx.load(file).graph.input
    assert [side.dim_value for side in image.type.tensor_type.shape.dim] == [1, 192, 256, 3]
    zeros = {
        one.data_type
        for one in onnx.load(file).graph.initializer
        if one.name.endswith("_zero_point") and not one.dims
    }
    assert zeros == ({onnx.TensorProto.UINT8} if precision == "int8" else set())
    assert "openvino_telemetry" not in sys.modules


def test_an_export_that_loses_much_is_not_written(model, dataset, tmp_path, monkeypatch):
    def blinded(graph):
        stem = next(node.input[1] for node in graph.graph.node if node.op_type == "Conv")
        (kernel,) = (one for one in graph.graph.initializer if one.name == stem)
        kernel.raw_data = bytes(len(kernel.raw_data))
        return graph

    monkeypatch.setattr(export.narrowing, "to_fp16", blinded)
    wanted = export.Exported(file=tmp_path / "a.onnx", nms=False, precision="fp16", size=(128, 128))
    with pytest.raises(UserError, match="AP on val"):
        export.export_onnx(model, wanted, dataset)
    assert not list(tmp_path.glob("*.onnx"))
