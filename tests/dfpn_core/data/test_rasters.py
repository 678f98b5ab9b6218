"""TIFFs as GDAL writes them, and other deep images."""

import io

import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from dfpn_core.data.images import UnreadableImageError, checked_size, decode, facts_of

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

# Every band spans 1 to 255 inside the border.
SCENE = np.random.default_rng(0).integers(1, 256, (6, 40, 56))
SCENE[:, 10, 10], SCENE[:, 11, 11] = 1, 255
# A type -> what a level of the scene is stored as, and the values that may mean no data.
DEPTHS = {
    "uint8": (lambda level: level, [0]),
    "uint16": (lambda level: 7000 + 3 * level, [0, 65535]),
    "int16": (lambda level: 9 * level - 900, [-32768]),
    "uint32": (lambda level: 10**9 + level, [0]),
    "float32": (lambda level: level / 8 - 5, [-9999, np.nan]),
    "float64": (lambda level: level * 1e-6, [-1e300, np.nan]),
}


def tiff(bands, mask=None, **profile):
    count, height, width = bands.shape
    with rasterio.MemoryFile() as file, rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        with file.open("GTiff", width, height, count, dtype=bands.dtype, **profile) as raster:
            raster.write(bands)
            if mask is not None:
                raster.write_mask(mask)
        return file.read()


@settings(max_examples=300)
@given(
    depth=st.sampled_from(list(DEPTHS)),
    count=st.integers(1, 6),
    interleave=st.sampled_from(["pixel", "band"]),
    compress=st.sampled_from(["none", "lzw", "deflate", "zstd", "packbits", "lzma", "lerc"]),
    border=st.sampled_from([None, "mask", 0, -1]),
    layout=st.fixed_dictionaries(
        {
            "tiled": st.booleans(),
            "bigtiff": st.sampled_from(["yes", "no"]),
            "endianness": st.sampled_from(["little", "big"]),
        }
    ),
)
def test_one_scene_reads_alike_however_it_is_stored(
    depth, count, interleave, compress, border, layout
):
    stored, nodata = DEPTHS[depth]
    bands, options = stored(SCENE[:count]).astype(depth), {}
    expected = SCENE[[0, 1, 2] if count >= 3 else [0, 0, 0]].transpose(1, 2, 0)
    if depth != "uint8":
        expected = (expected - 1) * 255 / 254
    if border is not None:
        bands[..., :6], expected[:, :6] = nodata[0], 0
        if border == "mask":
            options["mask"] = np.tile(np.arange(56) >= 6, (40, 1))
        else:
            bands[..., :6] = options["nodata"] = nodata[border]
    if compress == "lerc":
        layout |= {"endianness": "little"}  # GDAL writes no other.
    encoded = tiff(bands, interleave=interleave, compress=compress, **layout, **options)
    assert np.abs(decode(encoded) - expected).max() <= 0.51


@pytest.mark.parametrize("kind", ["tif", "png"])
def test_stuck_pixels_cost_no_contrast_and_tiny_warm_objects_keep_theirs(kind):
    counts = np.random.default_rng(0).integers(8000, 8101, (100, 100), np.uint16)
    counts[50, 50:53] = 8130, 8140, 8170
    expected = (counts - 8000) * 1.5
    counts[0, :20], counts[99, 99], expected[0, :20], expected[99, 99] = 3, 16383, 0, 255
    pixels = decode(cv2.imencode(f".{kind}", counts)[1].tobytes())
    assert np.abs(pixels - expected[..., None]).max() <= 0.5


@pytest.mark.parametrize("depth", ["uint8", "uint16"])
def test_near_infrared_that_is_marked_as_alpha_changes_nothing(depth):
    bands = SCENE[:4].astype(depth)
    bands[3, :20] = 0
    assert np.array_equal(
        decode(tiff(bands, photometric="rgb", alpha="yes")), decode(tiff(bands[:3]))
    )


@pytest.mark.parametrize(
    ("depth", "border"), [("uint16", 0), ("float32", -9999), ("float32", -3e38)]
)
def test_a_border_that_the_file_does_not_declare_costs_no_contrast(depth, border):
    bands = (8000 + SCENE[:1]).astype(depth)
    inside = decode(tiff(bands))[:, 6:]
    bands[..., :6] = border
    assert np.array_equal(decode(tiff(bands))[:, 6:], inside)


def test_a_marked_alpha_band_masks_whatever_its_place_and_scale():
    bands = (8000 + SCENE).astype("uint16")
    bands[5], inside = 255, decode(tiff(bands[:3]))[:, 6:]
    bands[:5, :, :6], bands[5, :, :6] = 100, 0
    with rasterio.MemoryFile() as file:
        with file.open("GTiff", 56, 40, 6, dtype="uint16") as raster:
            raster.colorinterp = [*raster.colorinterp[:5], rasterio.enums.ColorInterp.alpha]
            raster.write(bands)
        assert np.array_equal(decode(file.read())[:, 6:], inside)


def test_few_bits_and_white_as_zero():
    levels = (SCENE[:1] // 16).astype("uint8")
    assert np.array_equal(decode(tiff(levels, nbits=4))[..., 0], 17 * levels[0])
    assert np.array_equal(decode(tiff(levels, photometric="miniswhite"))[..., 0], 255 - levels[0])


def test_bands_that_are_marked_with_their_colours_are_taken_by_them():
    with rasterio.MemoryFile() as file:
        with file.open("GTiff", 56, 40, 5, dtype="uint8") as raster:
            names = "blue", "green", "red", "undefined", "undefined"
            raster.colorinterp = [rasterio.enums.ColorInterp[name] for name in names]
            raster.write(SCENE[:5].astype("uint8"))
        encoded = file.read()
    assert np.array_equal(decode(encoded), SCENE[[2, 1, 0]].transpose(1, 2, 0))
    assert facts_of(encoded).bands == 5


@pytest.mark.parametrize("code", range(1, 9))
def test_a_tiff_is_turned_as_a_viewer_turns_a_photo(code):
    picture = Image.fromarray(SCENE[:3].transpose(1, 2, 0).astype("uint8"))
    picture.save(encoded := io.BytesIO(), "TIFF", tiffinfo={274: code})
    picture.getexif()[274] = code
    assert np.array_equal(decode(encoded.getvalue()), np.asarray(ImageOps.exif_transpose(picture)))


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 8), st.booleans())
def test_a_jpegs_checked_size_is_that_of_its_pixels(width, height, turn, progressive):
    picture, exif = Image.fromarray(SCENE[0, :height, :width].astype("uint8")), Image.Exif()
    exif[274] = turn
    picture.convert("RGB").save(file := io.BytesIO(), "JPEG", exif=exif, progressive=progressive)
    assert checked_size(file.getvalue()) == ImageOps.exif_transpose(Image.open(file)).size


def test_a_cut_tiff_is_refused_and_no_library_prints(capfd):
    whole = tiff(SCENE[:3].astype("uint16"), crs="EPSG:32617", compress="deflate")
    decode(whole)
    with pytest.raises(UnreadableImageError, match="cut short"):
        decode(whole[: len(whole) // 2])
    assert capfd.readouterr() == ("", "")


def test_a_real_geotiff_is_what_pillow_shows(real_data):
    (file,) = real_data.glob("geotiff/*.tif")
    assert np.array_equal(decode(file.read_bytes()), np.asarray(Image.open(file).convert("RGB")))
