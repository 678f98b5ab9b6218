import colorsys
import time
from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch

from dfpn_core.checksums import BLANK_SEAL
from dfpn_core.data.batches import TrainingData
from dfpn_core.data.cache import ImageCache
from dfpn_core.data.colour import draw_changes, recolour
from dfpn_core.data.framing import Framing
from dfpn_core.data.images import decode
from dfpn_core.data.sampling import SampleOrder
from dfpn_core.data.shards import Shards
from dfpn_core.data.views import build_views
from dfpn_core.data.views.crops import Crops
from dfpn_core.data.views.view import View
from dfpn_core.location import CacheSpace
from dfpn_core.recipes import load_recipe
from dfpn_core.threads import map_ahead
from dfpn_core.training.team import Team
from tests.harms import cut, zero
from tests.support import labels, record
from tests.tiny import TINY, ingested

CROPS = load_recipe("dfpn-n", ["input.min_size_px=192", "input.max_size_px=384"]).input
NATIVE = Framing(scale=1, crop_px=192)


@pytest.mark.parametrize("photo", [(640, 512), (5472, 3648)])
def test_tiny_objects_keep_their_pixels_in_any_photo(photo):
    assert Crops(CROPS, [record([(0, 0, 12, 16)], size=photo)]).framing == NATIVE


@pytest.mark.parametrize(
    ("side", "start", "scale", "says"),
    [
        (49, 1, 1, "keeps"),
        (12, 0.8, 0.8, "keeps"),
        (500, 1, 0.048, "fit"),
        (12, 0.25, 1, "too small"),
    ],
)
def test_fine_tuning_keeps_its_starts_scale_unless_the_objects_rule_it_out(
    side, start, scale, says
):
    records = [record([(0, 0, side, side)], size=(1920, 1080))]
    crops = Crops(CROPS, records, Framing(scale=start, crop_px=224))
    assert (crops.framing.scale, says in crops.remark) == (scale, True)
    assert says != "keeps" or (
        crops.framing.crop_px,
        Crops(CROPS, records).framing.scale != scale,
    ) == (224, True)


@pytest.mark.parametrize("sides", [[300], [2000], [10, 200], [40, 1000]])
def test_each_class_fits_in_a_crop(sides):
    boxes = [(0, 0, side, side) for side in sides]
    framing = Crops(CROPS, [record(boxes, range(len(sides)), size=(5472, 3648))]).framing
    assert 20 < max(sides) * framing.scale * max(CROPS.zoom) <= framing.crop_px <= 384


@pytest.mark.parametrize(("large_boxes", "scale"), [(1, 1), (50, 0.5)])
def test_huge_objects_do_not_cost_tiny_ones_their_pixels(large_boxes, scale):
    boxes = [(0, 0, 16, 16)] * 500 + [(0, 0, 3000, 60)] * large_boxes
    assert Crops(CROPS, [record(boxes, [0] * 500 + [1] * large_boxes)]).framing.scale == scale


@pytest.mark.parametrize("shrink", [1, 2])
@pytest.mark.parametrize("seed", range(8))
def test_boxes_follow_the_pixels(seed, shrink):
    image = record([(300, 200, 340, 230)])
    pixels = np.zeros((512, 640, 3), np.uint8)
    pixels[200:230, 300:340] = 255
    crops = Crops(CROPS.model_copy(update={"near_object": 1}), [image])
    view, canvas = crops.draw(0, np.random.default_rng(seed)), np.empty((192, 192, 3), np.uint8)
    view = view.flipped() if seed % 2 else view
    view.paint(pixels[::shrink, ::shrink].copy(), (640, 512), canvas)
    rows, columns = np.nonzero(canvas[..., 0] > 127)
    painted = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    np.testing.assert_allclose(view.targets(image.labels)[0], [painted], atol=0.6)


def test_a_mostly_hidden_object_is_ignored_not_background():
    view = View(np.ones(2), np.zeros(2), 100, 100)
    boxes, _, ignored = view.targets(labels([(92, 0, 102, 9), (98, 0, 108, 9), (200, 0, 209, 9)]))
    assert (boxes.tolist(), ignored.tolist()) == ([[92, 0, 100, 9]], [[98, 0, 100, 9]])


def test_without_ignoring_whatever_shows_is_learnt():
    view = View(np.ones(2), np.zeros(2), 100, 100)
    boxes, _, ignored = view.targets(labels([(98, 0, 108, 9)], ignored=[(0, 0, 9, 9)]), False)
    assert (boxes.tolist(), ignored.tolist()) == ([[98, 0, 100, 9]], [])


def test_the_dfpn_papers_views():
    settings = load_recipe("dfpn-paper-visdrone", ["input.test_size_px=768"]).input
    views, rng = build_views(settings, [record(size=(2000, 1000))]), np.random.default_rng(0)
    drawn = [views.draw(0, rng) for _ in range(500)]
    assert {(view.width, view.height) for view in drawn} == {(640, 640)}
    shown = np.array([view.stretch * (2000, 1000) for view in drawn])
    assert np.percentile(shown.max(axis=1), [0, 100]) == pytest.approx([160, 1280], abs=15)
    assert np.ptp(shown[:, 0] / shown[:, 1]) > 2
    assert views.framing.resized(2000, 1000) == (768, 384)


def test_the_dmffpn_papers_views():
    views = build_views(load_recipe("dmffpn-paper").input, [record(size=(1360, 765))])
    view = views.draw(0, np.random.default_rng(0))
    assert (view.width, view.height) == views.framing.resized(765, 1360)[::-1] == (1422, 800)
    assert view.targets(labels([(0, 0, 1360, 765)]))[0].tolist() == [[0, 0, 1422, 800]]


def test_a_rare_class_is_drawn_by_the_square_root_of_its_count():
    records = [record([(0, 0, 9, 9)] * 100), record([(0, 0, 9, 9)], [1]), record()]
    weights = Crops(CROPS, records).image_weights
    np.testing.assert_allclose(weights, 0.8 * np.array([10, 1, 0]) / 11 + 0.2 / 3)


def test_a_pass_draws_by_weight_and_a_slot_reads_few_row_groups(monkeypatch):
    monkeypatch.setattr("dfpn_core.data.sampling._WINDOW_ROW_GROUPS", 8)  # 20 images a lane.
    records = [record(row_group=index // 10) for index in range(400)]
    weights = np.tile([1.0, 3.0], 200)
    order = SampleOrder(records, weights, 1600, batch=4, seed=0)
    drawn = np.array([order[step] for step in range(order.steps_a_pass)])
    assert Counter(drawn.flat) == {index: 2 * weight for index, weight in enumerate(weights)}
    assert all(len(set(lane // 10)) <= 11 for lane in drawn.T)
    assert all(len(set(lane[:80])) <= 21 for lane in drawn.T)
    assert order[order.steps_a_pass].tolist() != drawn[0].tolist()


@pytest.mark.parametrize("passes", [2, 3])
def test_each_pass_of_a_batch_sees_both_of_two_sites(passes):
    records = [record(row_group=site) for site in range(2) for _ in range(120)]
    order = SampleOrder(records, np.ones(240), 240, batch=24, seed=0)
    share = Team().share(load_recipe("dfpn-n", [f"micro_batch={24 // passes}"]))
    assert [np.mean(order[5][slots] // 120) for slots in share] == [0.5] * passes


def test_the_cache_is_bounded_and_mends_itself(dataset, tmp_path):
    images, limit = (
        [record.image for record in dataset.records],
        3 * (320 * 256 * 3 + len(BLANK_SEAL)),
    )
    folder = tmp_path / "images"
    for wanted, harm in zip([images[:8], *[images[8:]] * 3], [cut, cut, zero, cut], strict=True):
        cache = ImageCache(CacheSpace(tmp_path, limit), dataset.shards, NATIVE, wanted)
        for image in wanted * 2:
            assert np.array_equal(cache[image], decode(dataset.shards.read(image)))
        assert sum(file.stat().st_size for file in folder.iterdir()) == limit
        harm(next(folder.iterdir()), np.random.default_rng(0))


def test_a_slot_is_the_same_whoever_loads_it(dataset, tmp_path):
    recipe = load_recipe("dfpn-n", TINY)
    whole = (
        TrainingData(dataset, recipe, CacheSpace(tmp_path, 10**8)).load(7, [0, 1, 2, 3]).to("cpu")
    )
    part = TrainingData(dataset, recipe, CacheSpace(tmp_path, 0)).load(7, [2]).to("cpu")
    assert whole.images[2].equal(part.images[0])
    assert whole.boxes[whole.box_images == 2].equal(part.boxes[part.labels >= 0])


def recoloured(colours, changes, space):
    images = torch.tensor(colours, dtype=torch.uint8).view(1, 1, -1, 3)
    return recolour(images, torch.tensor([changes]).float(), space)[0, :, 0].T.numpy()


@pytest.mark.parametrize("space", ["rgb", "hsv"])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([1, 1, 1, 0], [(200, 50, 20), (90, 90, 90)]),
        ([0.5, 1, 1, 0], [(100, 25, 10), (45, 45, 45)]),
        ([1, 1, 1, 1 / 3], [(20, 200, 50), (90, 90, 90)]),
        ([1, 0, 0, 0], [(127.5,) * 3] * 2),
    ],
)
def test_colour_changes_worked_by_hand(space, changes, expected):
    found = recoloured([(200, 50, 20), (90, 90, 90)], changes, space)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_hsv_jitter_equals_colorsys(seed):
    rng = np.random.default_rng(seed)
    colours = rng.choice([0, 1, 80, 200, 255], (60, 3))
    gain, _, saturation, hue = changes = draw_changes(load_recipe("dfpn-paper-uavdt").colour, rng)
    expected = [
        colorsys.hsv_to_rgb((h + hue) % 1, min(s * saturation, 1), min(v * gain, 255))
        for h, s, v in (colorsys.rgb_to_hsv(*colour) for colour in colours.tolist())
    ]
    np.testing.assert_allclose(recoloured(colours, changes.tolist(), "hsv"), expected, atol=1e-3)


def test_a_photo_larger_than_any_in_training_is_not_shrunk_further():
    records = [record([(0, 0, 100, 50)], size=size) for size in ((2000, 1500), (1000, 750))]
    framing = Framing(long_side_px=640).fitted_to(records)
    assert [framing.resized(side, side)[0] for side in (500, 2000, 10_000)] == [640, 640, 3200]
    assert framing.large_object_px == 64


@pytest.mark.parametrize("disk_bytes", [0, 10**8], ids=["in memory", "on disk"])
def test_sixteen_threads_read_and_decode_what_one_would(scenes, tmp_path, monkeypatch, disk_bytes):
    monkeypatch.setattr("dfpn_core.data.shards._ROW_GROUP_BYTES", 50_000)
    dataset, _ = ingested(scenes, tmp_path / "store")
    calls = []

    def counted(function):
        def slowly(*arguments):
            calls.append(function.__name__)
            time.sleep(0.005)
            return function(*arguments)

        return slowly

    monkeypatch.setattr(Shards, "_read_row_group", counted(Shards._read_row_group))
    monkeypatch.setattr(ImageCache, "_decode", counted(ImageCache._decode))
    counts = []
    for threads in 1, 16:
        calls.clear()
        cache = CacheSpace(tmp_path / str(threads), disk_bytes)
        data = TrainingData(dataset, load_recipe("dfpn-n", TINY), cache)
        list(map_ahead(partial(data.load, slots=range(4)), range(data.order.steps_a_pass), threads))
        counts.append(Counter(calls))
    assert counts[0] == counts[1]
    assert counts[0]["_decode"] == 24
