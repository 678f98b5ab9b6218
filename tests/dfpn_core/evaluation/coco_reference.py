"""pycocotools' scores for our labels and detections."""

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

NAMES = "AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100"


def pycocotools_metrics(labels, detections, class_count):
    def entry(image, box, label):
        x1, y1, x2, y2 = map(float, box)
        bbox = [x1, y1, x2 - x1, y2 - y1]
        return {
            "image_id": image,
            "category_id": int(label),
            "bbox": bbox,
            "area": bbox[2] * bbox[3],
        }

    def coco(entries):
        index = COCO()
        index.dataset = {
            "images": [{"id": image} for image in range(len(labels))],
            "categories": [{"id": label} for label in range(class_count)],
            "annotations": [item | {"id": number} for number, item in enumerate(entries, start=1)],
        }
        index.createIndex()
        return index

    truth = coco(
        entry(image, box, label) | {"iscrowd": int(crowd)}
        for image, known in enumerate(labels)
        for box, label, crowd in zip(known.boxes, known.classes, known.crowd, strict=True)
    )
    results = coco(
        entry(image, box, label) | {"score": float(score)}
        for image, found in enumerate(detections)
        for box, label, score in zip(found.boxes, found.labels, found.scores, strict=True)
    )
    evaluation = COCOeval(truth, results, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return {
        n: None if value < 0 else value
        for n, value in zip(NAMES, evaluation.stats[:9], strict=True)
    }
