"""The adapter for Megvii's YOLOX checkpoints: the only place that knows their names."""

import re
from collections.abc import Mapping

from torch import Tensor

STEM = "backbone.backbone.stem.conv.conv.weight"

COCO_CLASSES = tuple(
    name.replace("_", " ")
    for name in """
    person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant
    stop_sign parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack
    umbrella handbag tie suitcase frisbee skis snowboard sports_ball kite baseball_bat
    baseball_glove skateboard surfboard tennis_racket bottle wine_glass cup fork knife spoon bowl
    banana apple sandwich orange broccoli carrot hot_dog pizza donut cake chair couch potted_plant
    bed dining_table toilet tv laptop mouse remote keyboard cell_phone microwave oven toaster sink
    refrigerator book clock vase scissors teddy_bear hair_drier toothbrush
    """.split()  # noqa: SIM905
)

# Applied in order to each key.
_RENAMES = (
    (r"^backbone\.backbone\.stem\.conv", "backbone.stem"),
    (r"^backbone\.backbone\.dark5\.1\.conv2", "backbone.stages.3.1.merge"),
    (r"^backbone\.backbone\.dark2", "backbone.stages.0"),
    (r"^backbone\.backbone\.dark3", "backbone.stages.1"),
    (r"^backbone\.backbone\.dark4", "backbone.stages.2"),
    (r"^backbone\.backbone\.dark5", "backbone.stages.3"),
    (r"^backbone\.lateral_conv0", "neck.reduce3"),
    (r"^backbone\.C3_p4", "neck.top_down2"),
    (r"^backbone\.reduce_conv1", "neck.reduce2"),
    (r"^backbone\.C3_p3", "neck.top_down1"),
    (r"^backbone\.bu_conv2", "neck.halve1"),
    (r"^backbone\.C3_n3", "neck.bottom_up2"),
    (r"^backbone\.bu_conv1", "neck.halve2"),
    (r"^backbone\.C3_n4", "neck.bottom_up3"),
    (r"^head\.stems", "locs"),
    (r"^head\.reg_convs\.(\d)", r"heads.\1.box_branch"),
    (r"^head\.cls_convs\.(\d)", r"heads.\1.class_branch"),
    (r"^head\.reg_preds\.(\d)", r"heads.\1.box"),
    (r"^head\.obj_preds\.(\d)", r"heads.\1.objectness"),
    (r"^head\.cls_preds\.(\d)", r"heads.\1.classes"),
    (r"\.m\.(\d+)\.conv1", r".bottlenecks.\1.mix"),
    (r"\.m\.(\d+)\.conv2", r".bottlenecks.\1.spread"),
    (r"\.conv1\.", ".enter."),
    (r"\.conv2\.", ".bypass."),
    (r"\.conv3\.", ".merge."),
    (r"\.bn\.", ".norm."),
)


def adapt(theirs: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], tuple[str, ...]]:
    """The weights under DFPN's names, and their classes: COCO's if there are 80, else unknown."""
    ours = {_renamed(key): tensor for key, tensor in theirs.items()}
    ours[_renamed(STEM)] = _as_strided_rgb(theirs[STEM])
    is_coco = len(ours.get("heads.0.classes.bias", ())) == len(COCO_CLASSES)
    return ours, COCO_CLASSES if is_coco else ()


def _renamed(key: str) -> str:
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)
    return key


def _as_strided_rgb(focus: Tensor) -> Tensor:
    """Focus's (out, 12, 3, 3) kernel on BGR pixels -> the equal (out, 3, 6, 6) one on RGB."""
    # Its 12 inputs run over a pixel's column in a 2x2 block, then its row, then its colour.
    by_pixel: Tensor = focus.unflatten(1, (2, 2, 3)).flip(3)
    return by_pixel.permute(0, 3, 4, 2, 5, 1).reshape(len(focus), 3, 6, 6)
