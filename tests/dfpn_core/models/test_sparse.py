import pytest
import torch

from dfpn_core.inference.folding import fold_batch_norm
from dfpn_core.models.build import build_detector
from dfpn_core.recipes import load_recipe


@pytest.mark.parametrize("setting", ["scam=true", "scam=false", "backbone=mobilenetv4_conv_small"])
@pytest.mark.parametrize("share", [0, 0.005, 0.03, 0.9])
def test_skipping_cells_changes_no_score_above_the_threshold(setting, share):
    torch.manual_seed(0)
    detector = build_detector(load_recipe("dfpn-n", ["model.size=n", f"model.{setting}"]).model, 3)
    images = torch.rand(2, 3, 160, 224) * 255
    for norm in detector.modules():
        norm.momentum = 1.0
    with torch.no_grad():
        detector.detect(images)
        expected = torch.stack([one.scores for one in detector.eval().detect(images)])
        objectness = detector.predict_cells(images).objectness.sigmoid()
        lowest = float(objectness.quantile(1 - share)) * 1.0001
        found = torch.stack(
            [one.scores for one in fold_batch_norm(detector).detect_above(images, lowest)]
        )
    wanted = objectness > lowest * 1.001
    assert wanted.any() == bool(share)
    assert torch.allclose(found[wanted], expected[wanted], rtol=2e-3)
    assert (found[objectness < lowest * 0.999] <= lowest).all()
