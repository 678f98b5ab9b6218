"""One set of labels written as each format and tool writes it.

A set is {(split, stem): [(class, x1, y1, x2, y2)]}, on images of SIZE.
"""

import json

from tests.support import write_image, write_voc

SIZE, CLASSES = (64, 32), ("car", "truck", "bus")


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, "utf-8")


def image(file):
    write_image(file, SIZE)


def rows(lines):
    return "".join(f"{line}\n" for line in lines)


def yolo_rows(objects):
    w, h = SIZE
    return rows(
        f"{CLASSES.index(c)} {(x1 + x2) / 2 / w} {(y1 + y2) / 2 / h} "
        f"{(x2 - x1) / w} {(y2 - y1) / h}"
        for c, x1, y1, x2, y2 in objects
    )


def coco_text(images, first_id=1, parent=()):
    """`images` is {file_name: objects}."""
    objects = [(number, *one) for number, own in enumerate(images.values()) for one in own]
    categories = [
        {"id": n, "name": c, "supercategory": "all"} for n, c in enumerate(CLASSES, first_id)
    ]
    return json.dumps(
        {
            "images": [
                {"id": n, "file_name": name, "width": SIZE[0], "height": SIZE[1]}
                for n, name in enumerate(images)
            ],
            "categories": [*parent, *categories],
            "annotations": [
                {
                    "image_id": n,
                    "category_id": CLASSES.index(c) + first_id,
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                }
                for n, c, x1, y1, x2, y2 in objects
            ],
        },
        ensure_ascii=False,
        indent=1,
    )


def by_split(labels):
    splits = {split for split, _ in labels}
    return {
        split: {stem: own for (s, stem), own in labels.items() if s == split} for split in splits
    }


def visdrone(root, labels):
    for (split, stem), objects in labels.items():
        image(root / f"VisDrone2019-DET-{split}/images/{stem}.jpg")
        lines = (
            f"{x1},{y1},{x2 - x1},{y2 - y1},1,{(4, 6, 9)[CLASSES.index(c)]},0,0"
            for c, x1, y1, x2, y2 in objects
        )
        write(root / f"VisDrone2019-DET-{split}/annotations/{stem}.txt", rows(lines))


def uavdt(root, labels):
    for (split, stem), objects in labels.items():
        image(root / f"UAV-benchmark-M/{stem}/img000001.jpg")
        lines = (
            f"1,9,{x1},{y1},{x2 - x1},{y2 - y1},1,1,{CLASSES.index(c) + 1}"
            for c, x1, y1, x2, y2 in objects
        )
        write(root / f"GT/{stem}_gt_whole.txt", rows(lines))
        write(root / f"M_attr/{split}/{stem}_attr.txt", "1,0,0")


def coco(root, labels):
    for split, own in by_split(labels).items():
        write(
            root / f"annotations/instances_{split}2017.json",
            coco_text({f"{s}.jpg": o for s, o in own.items()}),
        )
        for stem in own:
            image(root / f"{split}2017/{stem}.jpg")


def roboflow_coco(root, labels):
    parent = [{"id": 0, "name": "all", "supercategory": "none"}]
    for split, own in by_split(labels).items():
        folder = root / split.replace("val", "valid")
        write(
            folder / "_annotations.coco.json",
            coco_text({f"{s}.jpg": o for s, o in own.items()}, 1, parent),
        )
        for stem in own:
            image(folder / f"{stem}.jpg")


def label_studio_coco(root, labels):
    for split, own in by_split(labels).items():
        names = {
            f"..\\..\\label-studio\\media\\upload\\1\\{stem}.jpg": o for stem, o in own.items()
        }
        write(root / split / "result.json", coco_text(names, first_id=0))
        for stem in own:
            image(root / split / f"images/{stem}.jpg")


def ultralytics(root, labels):
    for (split, stem), objects in labels.items():
        image(root / f"images/{split[0]}/{stem}.jpg")
        write(root / f"labels/{split[0]}/{stem}.txt", yolo_rows(objects))
    names = rows(f"  {number}: {name}" for number, name in enumerate(CLASSES))
    write(
        root / "fleet.yaml",
        f"path: C:\\sets\\fleet\ntrain: images/t\nval: [images/v]\ntest:\nnames:\n{names}",
    )


def roboflow_yolo(root, labels):
    for (split, stem), objects in labels.items():
        folder = root / split.replace("val", "valid")
        image(folder / f"images/{stem}.jpg")
        write(folder / f"labels/{stem}.txt", yolo_rows(objects))
        write(folder / f"labels/._{stem}.txt", "\0\5")
        write(folder / f"images/._{stem}.jpg", "\0\5")
    write(root / ".DS_Store", "\0")
    write(root / "README.roboflow.txt", "Exported")
    write(
        root / "data.yaml",
        f"train: ../train/images\nval: ../valid/images\nnc: 3\nnames: {list(CLASSES)}\n",
    )


def cvat_darknet(root, labels):
    for split, own in by_split(labels).items():
        write(
            root / f"{split.replace('val', 'valid')}.txt",
            rows(f"data\\obj\\{stem}.jpg" for stem in own),
        )
        for stem, objects in own.items():
            image(root / f"obj/{stem}.jpg")
            write(root / f"obj/{stem}.txt", yolo_rows(objects))
    write(root / "obj.names", rows(CLASSES))
    write(root / "obj.data", "classes = 3\n")


def labelimg_yolo(root, labels):
    for (split, stem), objects in labels.items():
        image(root / f"{split}/{stem}.jpg")
        write(root / f"{split}/{stem}.txt", yolo_rows(objects))
        write(root / f"{split}/classes.txt", rows(CLASSES))


def voc(root, labels):
    for split, own in by_split(labels).items():
        write(root / f"VOC2007/ImageSets/Main/{split}.txt", rows(own))
        for stem, objects in own.items():
            image(root / f"VOC2007/JPEGImages/{stem}.jpg")
            write_voc(root / f"VOC2007/Annotations/{stem}.xml", objects)


def labelimg_voc(root, labels):
    for (split, stem), objects in labels.items():
        image(root / f"{split}/{stem}.jpg")
        write_voc(
            root / f"{split}/{stem}.xml", objects, f"<filename>D:\\old\\{stem}.png</filename>"
        )


def dota(root, labels):
    for (split, stem), objects in labels.items():
        image(root / f"{split}/images/{stem}.jpg")
        # A diamond that touches each side of the box.
        lines = (
            f"{x1} {(y1 + y2) / 2} {(x1 + x2) / 2} {y1} {x2} {(y1 + y2) / 2} {(x1 + x2) / 2} {y2} "
            f"{c} 0"
            for c, x1, y1, x2, y2 in objects
        )
        write(root / f"{split}/labelTxt/{stem}.txt", rows(["gsd:0.1", *lines]))


def visdrone_video(root, labels):
    for (split, stem), objects in labels.items():
        image(root / f"VisDrone2019-MOT-{split}/sequences/{stem}/0000001.jpg")
        lines = (
            f"1,{n},{x1},{y1},{x2 - x1},{y2 - y1},1,{(4, 6, 9)[CLASSES.index(c)]},0,0"
            for n, (c, x1, y1, x2, y2) in enumerate(objects)
        )
        write(root / f"VisDrone2019-MOT-{split}/annotations/{stem}.txt", rows(lines))


def labelme(root, labels):
    for (split, stem), objects in labels.items():
        image(root / f"{split}/{stem}.jpg")
        shapes = [
            {"label": c, "points": [[x2, y1], [x1, y2]], "shape_type": "rectangle", "flags": {}}
            for c, x1, y1, x2, y2 in objects
        ]
        content = {"shapes": shapes, "imagePath": f"..\\{stem}.jpg", "imageData": None}
        content |= {"imageWidth": SIZE[0], "imageHeight": SIZE[1]}
        write(root / f"{split}/{stem}.json", json.dumps(content, indent=2, ensure_ascii=False))


def cvat(root, labels):
    lines = [f"<label><name>{name}</name></label>" for name in CLASSES]
    lines = ["<meta><project><labels>", *lines, "</labels></project></meta>"]
    for (split, stem), objects in labels.items():
        subset = {"train": "Train", "val": "Validation"}[split]
        image(root / f"images/{subset}/{stem}.jpg")
        lines += [
            f'<image name="{stem}.jpg" subset="{subset}" width="{SIZE[0]}" height="{SIZE[1]}">',
            *(
                f'<box label="{c}" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"/>'
                for c, x1, y1, x2, y2 in objects
            ),
            "</image>",
        ]
    head = '<?xml version="1.0" encoding="utf-8"?>'
    write(root / "annotations.xml", rows([head, "<annotations>", *lines, "</annotations>"]))


WRITERS = (
    dota,
    visdrone_video,
    labelme,
    cvat,
    visdrone,
    uavdt,
    coco,
    roboflow_coco,
    label_studio_coco,
    ultralytics,
    roboflow_yolo,
    cvat_darknet,
    labelimg_yolo,
    voc,
    labelimg_voc,
)
