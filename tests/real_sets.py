"""Public labels with blank images of the right sizes."""

import csv
import functools
import io
import zipfile

from PIL import Image


def blank(file, size):
    """A comment gives each its own hash."""
    jpeg, name = _blank_jpeg(size), str(file).encode()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(jpeg[:2] + b"\xff\xfe" + (len(name) + 2).to_bytes(2) + name + jpeg[2:])


@functools.cache
def _blank_jpeg(size):
    Image.new("L", size).save(encoded := io.BytesIO(), "JPEG")
    return encoded.getvalue()


def visdrone(real_data, folder, splits, only=None):
    with zipfile.ZipFile(real_data / "visdrone-labels.zip") as archive:
        for row in csv.DictReader(io.TextIOWrapper(archive.open("image_sizes.csv"))):
            if row["split"] in splits and (only is None or row["name"] in only):
                top = f"VisDrone2019-DET-{row['split']}"
                archive.extract(f"{top}/annotations/{row['name']}.txt", folder)
                blank(
                    folder / top / f"images/{row['name']}.jpg",
                    (int(row["width"]), int(row["height"])),
                )
    return folder


def uavdt(real_data, folder, sequences=None):
    """With a frame wherever there is a label."""
    zipfile.ZipFile(real_data / "uavdt-labels.zip").extractall(folder)
    for file in folder.rglob("*_gt_whole.txt"):
        if sequences is None or file.name[:5] in sequences:
            for frame in {int(line.partition(",")[0]) for line in file.read_text().split()}:
                blank(folder / f"UAV-benchmark-M/{file.name[:5]}/img{frame:06}.jpg", (1024, 540))
    return folder
