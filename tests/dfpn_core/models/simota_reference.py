"""SimOTA one box at a time, straight from its definition."""

import math

import torch
from torch.nn.functional import binary_cross_entropy, one_hot
from torchvision.ops import box_iou


def reference_assignment(predictions, batch):
    """{(image, cell): box}"""
    centres = torch.tensor(
        [
            ((column + 0.5) * stride, (row + 0.5) * stride, stride)
            for stride, rows, columns in predictions.levels
            for row in range(rows)
            for column in range(columns)
        ]
    )
    owners = {}
    for number, (box, label) in enumerate(zip(batch.boxes, batch.labels, strict=True)):
        if label < 0:
            continue
        image = int(batch.box_images[number])
        distances = (centres[:, :2] - (box[:2] + box[2:]) / 2).abs()
        (cells,) = (distances < 1.5 * centres[:, 2:]).all(dim=1).nonzero(as_tuple=True)
        ious = box_iou(box[None].double(), predictions.boxes[image, cells].double())[0]
        classes = predictions.classes[image, cells].double().sigmoid()
        scores = (classes * predictions.objectness[image, cells, None].double().sigmoid()).sqrt()
        target = one_hot(label, scores.shape[1]).double().expand_as(scores)
        costs = binary_cross_entropy(scores, target, reduction="none").sum(dim=1)
        costs -= 3 * (ious + 1e-8).log()
        wanted = max(1, math.floor(sum(sorted(ious.tolist())[-10:])))
        for cost, cell in sorted(zip(costs.tolist(), cells.tolist(), strict=True))[:wanted]:
            owners[image, cell] = min(owners.get((image, cell), (math.inf,)), (cost, number))
    return {place: number for place, (_, number) in owners.items()}
