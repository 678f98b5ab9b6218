"""VisDrone-VID and -MOT: `sequences/NAME/0000001.jpg`, with all its boxes in `NAME.txt`."""

from collections import defaultdict

from dfpn_core.data.formats import visdrone
from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import CLASS, NO_ROWS, Annotation, Read, Source
from dfpn_core.data.formats.tables import comma_separated, read_tables
from dfpn_core.data.listing import File, Listing

LAYOUT = "VisDrone-VID or -MOT (sequences/NAME/0000001.jpg beside annotations/NAME.txt)"
_ROWS = comma_separated("VisDrone's frame,id,x,y,w,h,score,category,truncation,occlusion", 8, 10)


def label_files(listing: Listing, images: Images, read: Read) -> list[File]:
    folders = {image.folder for image in images.all}
    return [f for f in listing.files if f.suffix == ".txt" and _frames_folder(f) in folders]


def read_labels(files: list[File], listing: Listing, images: Images, read: Read) -> Source:
    source, frames = visdrone.new_source(), defaultdict(list)
    for image in images.all:
        if image.stem.isascii() and image.stem.isdigit():
            frames[image.folder].append(image)
    for file in files:
        (table,) = read_tables([file], read, _ROWS)
        objects = table.by_frame(visdrone.rows_in(table, first=2)[0])
        for image in frames[_frames_folder(file)]:  # The file covers them all, even the empty.
            rows = objects.pop(int(image.stem), NO_ROWS)
            rows = rows[rows[:, CLASS] < len(visdrone.CLASSES)]
            split = images.split_of(file, image)
            source.annotations.append(Annotation(image, file, split, rows, file.stem))
        if objects:
            source.skip(file, f"{len(objects)} of its frames have no image, such as {min(objects)}")
    return source


def _frames_folder(file: File) -> str:
    top, _, folder = file.folder.rpartition("/")
    return f"{top}/sequences/{file.stem}".lstrip("/") if folder.lower() == "annotations" else "/"
