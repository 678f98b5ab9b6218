from itertools import product

import pytest
import torch
from torchvision.ops import box_iou

from dfpn_core.models.build import build_detector
from dfpn_core.models.dfpn.decode import decode
from dfpn_core.models.dfpn.voting import voted_boxes
from dfpn_core.recipes import load_recipe


def one_by_one(boxes, shares):
    """(rows, columns, 4) and (rows, columns). An edge cell stands in for its missing neighbour."""
    rows, columns = shares.shape
    for y, x in product(range(rows), range(columns)):
        near = [(y, x), (y, max(x - 1, 0)), (y, min(x + 1, columns - 1))]
        near += [(max(y - 1, 0), x), (min(y + 1, rows - 1), x)]
        voters = [at for at in near if box_iou(boxes[y, x][None], boxes[at][None]) > 0.65]
        yield sum(boxes[at] * shares[at] for at in voters) / sum(shares[at] for at in voters)


@pytest.mark.parametrize(("seed", "size"), [(0, (32, 32)), (1, (96, 64)), (2, (32, 96))])
def test_a_box_is_the_mean_of_the_neighbours_that_agree(seed, size):
    torch.manual_seed(seed)
    spread, middle = torch.tensor([0.5, 0.5, 0.1, 0.1, 3, 1]), torch.tensor([0, 0, 2, 2, 0, 0])
    maps = [torch.randn(2, size[0] // s, size[1] // s, 6) * spread + middle for s in (8, 16, 32)]
    cells = decode(maps)
    counts, found = [level.rows * level.columns for level in cells.levels], voted_boxes(cells)
    for image in range(2):
        levels = zip(maps, cells.boxes[image].split(counts), strict=True)
        expected = [
            box
            for map_, boxes in levels
            for box in one_by_one(boxes.view(*map_.shape[1:3], 4), map_[image, ..., 4].sigmoid())
        ]
        torch.testing.assert_close(found[image], torch.stack(expected), atol=1e-3, rtol=0)
    assert not torch.allclose(found, cells.boxes, atol=0.5)


@pytest.mark.parametrize(("recipe", "votes"), [("dfpn-n", True), ("dfpn-paper-visdrone", False)])
@torch.no_grad()
def test_only_a_recipe_that_asks_for_it_votes(recipe, votes):
    detector = build_detector(load_recipe(recipe, ["model.size=p"]).model, 2).eval()
    for head in detector.heads:  # Large boxes, which overlap their neighbours'.
        head.box.bias[-1] = head.box.bias[len(head.box.bias) * 3 // 4 - 1] = 9 if votes else 3
    images = torch.rand(1, 3, 64, 64) * 255
    cells, (found,) = detector.predict_cells(images), detector.detect(images)
    assert not voted_boxes(cells).equal(cells.boxes)
    assert found.boxes.equal((voted_boxes(cells) if votes else cells.boxes)[0])
