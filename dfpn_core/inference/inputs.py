"""The forms in which callers may give an image."""

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from dfpn_core.data.images import decode, require_small_file
from dfpn_core.data.pixels import Pixels, UnreadableImageError, to_eight_bits

ImageLike = str | os.PathLike[str] | bytes | bytearray | Pixels | Image.Image


def to_pixels(image: ImageLike) -> Pixels:
    if isinstance(image, bytes | bytearray):
        return decode(bytes(image))
    if isinstance(image, Image.Image):
        upright = ImageOps.exif_transpose(image)
        is_deep = upright.mode.startswith(("I", "F"))  # convert() would clip these at 255.
        image = to_eight_bits(np.asarray(upright if is_deep else upright.convert("RGB")))
    if isinstance(image, np.ndarray):
        if image.ndim == 2:
            image = np.dstack([image] * 3)
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise UnreadableImageError(
                f"An image array must be (height, width, 3) RGB uint8, not {image.shape} "
                f"{image.dtype}."
            )
        return image
    try:
        require_small_file(Path(image).stat().st_size)
        return decode(Path(image).read_bytes())
    except OSError as error:
        raise UnreadableImageError(f"{image}: {error.strerror}") from error
    except UnreadableImageError as error:
        raise UnreadableImageError(f"{image}: {error}") from error
