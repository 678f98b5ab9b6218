"""Writes the tutorial's two sites here: `meadow` by day, and `night` in false colour."""

from pathlib import Path

from PIL import Image, ImageOps

from dfpn_core.data.scenes import write_scenes

write_scenes(Path("meadow"), {"train": 60, "val": 20, "test": 30})

# Other scenes, as a flat folder with no splits.
write_scenes(Path("night"), {"train": 160})
for number, photo in enumerate(sorted(Path("night/train").glob("*.jpg"))):
    labels, new = photo.with_suffix(".xml"), Path(f"night/DJI_{number:04}.jpg")
    if number >= 60:
        ImageOps.invert(Image.open(photo)).save(new, quality=90)
        labels.replace(new.with_suffix(".xml"))
    photo.unlink()
    labels.unlink(missing_ok=True)
Path("night/train").rmdir()
