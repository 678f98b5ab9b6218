import json

import numpy as np
import pytest
from PIL import ExifTags
from scipy.spatial.distance import cdist

from dfpn_core.geo.camera import Camera
from dfpn_core.inference.survey import surveyed
from dfpn_core.writers import ImageResult
from tests.flights import FOCAL_PX, metres_from_home, photo, sighted, survey_of
from tests.support import detections

Tag = ExifTags.Base


@pytest.mark.parametrize(
    ("yaw", "pitch", "roll"), [(0, -90, 0), (-120, -90, 180), (37, -45, 0), (160, -60, 8)]
)
def test_objects_land_within_half_a_metre(yaw, pitch, roll):
    objects = np.mgrid[-90:90:9, -90:90:9].reshape(2, -1).T
    result, is_shown = sighted(objects, (3, -2), 40, yaw, pitch, roll)
    whole = [
        o
        for o in surveyed([result]).objects
        if min(o.box) > 0 and o.box[2] < 800 and o.box[3] < 600
    ]
    assert len(whole) > 10
    assert {one.position for one in whole} == {"ground"}
    assert cdist(metres_from_home(whole), objects[is_shown]).min(axis=1).max() < 0.5
    if (yaw, pitch) == (0, -90):
        assert np.allclose([(one.width_m, one.height_m) for one in whole], 2, atol=0.03)


@pytest.mark.parametrize(
    "tags",
    [
        {"xmp": {"CalibratedFocalLength": 5 * FOCAL_PX, "CalibratedOpticalCenterX": 2000}},
        {
            "lens": {
                Tag.FocalLength: 10.0,
                Tag.FocalPlaneXResolution: 2 * FOCAL_PX,
                Tag.FocalPlaneResolutionUnit: 3,
                Tag.ExifImageWidth: 1600,
            }
        },
        {"lens": {Tag.FocalLengthIn35mmFilm: 24, Tag.DigitalZoomRatio: 29 / 24}},
    ],
)
def test_the_focal_length_is_found_however_it_is_stated_and_after_resizing(tags):
    assert Camera.of(photo((0, 0), 40, **tags)).pose.focal_px == pytest.approx(FOCAL_PX, rel=1e-3)


def test_a_wide_photo_keeps_its_sensors_width_and_any_other_shape_is_a_crop():
    wide, cut = (
        photo((0, 0), 40, pixels=np.zeros((rows, 800, 3), np.uint8)) for rows in (450, 700)
    )
    assert Camera.of(wide).pose.focal_px == pytest.approx(FOCAL_PX, rel=1e-3)
    assert "cropped" in Camera.of(cut).lacks


def test_xmp_that_an_editor_saved_as_elements_reads_alike():
    original = photo((0, 0), 40, 12.5)
    attribute, element = (
        b'drone-dji:GimbalYawDegree="+12.50"',
        b"<drone-dji:GimbalYawDegree>12.50</",
    )
    assert attribute in original
    assert Camera.of(original.replace(attribute, element)) == Camera.of(original)


@pytest.mark.parametrize(("share", "pitch"), [(1, -90), (0.4, -45), (0.1, -90)])
def test_overlapping_photos_count_each_object_once_under_gps_noise(share, pitch):
    survey, objects = survey_of(share, pitch, seed=0)
    assert survey.counts["car"] == pytest.approx(len(objects), rel=0.05)
    assert np.median(cdist(metres_from_home(survey.objects), objects).min(axis=1)) < 1


def test_no_position_is_guessed_in_silence(tmp_path):
    found = detections([[390, 20, 410, 40], [390, 560, 410, 580]], [0.9, 0.8])
    photos = {
        "no-height.jpg": photo((10, 0)),
        "no-lens.jpg": photo((20, 0), 40, lens={}),
        "no-gimbal.jpg": photo((30, 0), 40, 0, 0),
        "cropped.jpg": photo((40, 0), 40, lens={Tag.ExifImageWidth: 9, Tag.ExifImageHeight: 9}),
        "horizon.jpg": photo((50, 0), 40, 0, -10),
        "no-gps.jpg": b"\xff\xd8",
    }
    survey = surveyed(ImageResult(n, n, found, where=Camera.of(one)) for n, one in photos.items())
    assert [one.position for one in survey.objects] == [*["camera"] * 9, *["unknown"] * 2, "ground"]
    cameras = np.repeat([[10, 0], [20, 0], [30, 0], [40, 0], [50, 0]], 2, axis=0)[:9]
    assert np.allclose(metres_from_home(survey.objects[:9]), cameras, atol=0.01)
    causes = "height", "focal length", "gimbal", "cropped", "horizon", "no geometry"
    for note, name, cause in zip(survey.notes, photos, causes, strict=True):
        assert name in note
        assert cause in note
    survey.write(tmp_path / "map.geojson")
    features = json.loads((tmp_path / "map.geojson").read_text())["features"]
    assert [one["geometry"] is None for one in features] == [False] * 9 + [True] * 2 + [False]
