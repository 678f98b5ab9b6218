import shutil
import threading
from contextlib import closing

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import dfpn_core
from dfpn_core.data.batches import TrainingData
from dfpn_core.device import Compute
from dfpn_core.errors import UserError
from dfpn_core.hashing import file_hash
from dfpn_core.location import CacheSpace
from dfpn_core.models.build import build_detector
from dfpn_core.recipes import load_recipe
from dfpn_core.training.checkpoint import Checkpoints
from dfpn_core.training.history import History
from dfpn_core.training.job import run_key
from dfpn_core.training.learner import Learner
from dfpn_core.training.muon import Muon
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.team import Team
from dfpn_core.training.validation import Validation
from tests import harms
from tests.tiny import TINY, TINY_DMFFPN, finish, steps_of, tiny_job

on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="bit-for-bit holds on a CPU")


def interrupted(job, after):
    with closing(steps_of(job)) as steps:
        next(progress for progress in steps if progress.step == after)
    return job


def last_checkpoint(job):
    checkpoints = Checkpoints(job.checkpoints)
    return checkpoints.load(checkpoints.steps()[-1])


def test_training_learns(model):
    assert model.card.metrics["AP50"] > 0.2


@on_cpu
def test_a_resumed_run_equals_an_uninterrupted_one(dataset, tmp_path):
    settings = "epochs=4", "steps=8", "level_supervision.onset_epoch=1"
    whole = finish(tiny_job(dataset, tmp_path / "whole", *settings))
    job = interrupted(tiny_job(dataset, tmp_path / "resumed", *settings), after=4)
    assert [progress.step for progress in steps_of(job)] == [5, 6, 7, 8]
    # The averaged weights, every rate and the best score are among these.
    for file in whole.path.iterdir():
        assert file.read_bytes() == (job.model_folder / file.name).read_bytes(), file.name
    assert [weight for _, weight in whole.curves()["level_weight/3"]] == [1, 1, *[2] * 6]
    assert not job.checkpoints.files()


@on_cpu
def test_a_damaged_checkpoint_gives_way_to_the_one_before(dataset, tmp_path):
    whole = finish(tiny_job(dataset, tmp_path / "whole", "steps=4"))
    job = interrupted(tiny_job(dataset, tmp_path / "first", "steps=4"), after=2)
    interrupted(job, after=3)
    for harm in harms.cut, harms.zero:
        folder = shutil.copytree(str(job.folder), tmp_path / harm.__name__)
        last = max(folder.glob("checkpoints/*"))
        for one in harm, harms.litter:
            one(last, np.random.default_rng(0))
        first, _ = steps_of(tiny_job(dataset, folder, "steps=4"))
        assert (first.step, str(last) in first.checkpoint_problem) == (3, True)
        assert file_hash(folder / "model/model.safetensors") == file_hash(whole.weights_file)


def test_checkpoints_are_written_within_an_epoch_and_pruned(dataset, tmp_path):
    job = tiny_job(dataset, tmp_path, "epochs=1", "steps=10000").model_copy(
        update={"checkpoint_every_s": 0}
    )
    checkpoints, written = Checkpoints(job.checkpoints), set()
    with closing(steps_of(job)) as steps:
        while len(written) < 4:
            step = next(steps).step
            written.update(checkpoints.steps())
    assert (len(checkpoints.steps()), checkpoints.steps()[-1]) == (2, step)


def test_training_goes_on_while_a_checkpoint_is_written_and_after_one_fails(
    dataset, tmp_path, monkeypatch
):
    disk_is_full = threading.Event()

    def slow_disk(tensors, file, header):
        disk_is_full.wait(60)
        file.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr("dfpn_core.training.checkpoint.save_file", slow_disk)
    job = tiny_job(dataset, tmp_path).model_copy(update={"checkpoint_every_s": 0})
    for progress in steps_of(job):
        assert not job.checkpoints.files()
        if progress.step == 3:
            assert progress.checkpoint_problem is None
            disk_is_full.set()
    assert "disk is full" in progress.checkpoint_problem
    assert job.is_finished()


@on_cpu
@pytest.mark.parametrize("optimiser", ["sgd", "adam", "muon"])
def test_dmffpn_resumes_bit_for_bit_and_predicts(dataset, tmp_path, optimiser):
    periods = "epochs=4", "steps=4", "schedule={kind: periodic, period_epochs: 3, decay: 0.5}"
    recipe = load_recipe("dmffpn-r18", [*TINY_DMFFPN, *periods, f"optimiser.kind={optimiser}"])
    whole = finish(tiny_job(dataset, tmp_path / "whole", recipe=recipe))
    resumed = finish(interrupted(tiny_job(dataset, tmp_path / "resumed", recipe=recipe), after=1))
    assert file_hash(whole.weights_file) == file_hash(resumed.weights_file)
    (found,) = dfpn_core.load(whole.path).predict(np.zeros((40, 70, 3), np.uint8), min_score=0)
    assert len(found)


def test_the_saved_weights_are_the_moving_average_of_every_steps(dataset, tmp_path):
    job, key = tiny_job(dataset, tmp_path, "steps=4", "epochs=1"), "backbone.stem.conv.weight"
    live = [
        last_checkpoint(interrupted(job, after=step))["learner"]["detector"][key]
        for step in (1, 2, 3, 4)
    ]
    average = live[0]
    for step, weights in enumerate(live[1:], start=1):
        average = average + (weights - average) * 9 / (step + 9)
    saved = load_file(finish(job).weights_file)[key]
    torch.testing.assert_close(saved, average, atol=1e-6, rtol=0)
    assert (saved - live[-1]).abs().max() > 1e-4


def test_each_period_starts_a_new_optimiser(dataset, tmp_path):
    periods = "epochs=6", "schedule={kind: periodic, period_epochs: 3, decay: 0.5}"
    job = interrupted(tiny_job(dataset, tmp_path, *periods), after=5)
    assert dict(last_checkpoint(job)["learner"]["moments"][0])[0]["step"] == 2


@on_cpu
def test_minutes_become_a_step_count_that_repeats_the_run(dataset, tmp_path):
    timed = finish(tiny_job(dataset, tmp_path / "timed", minutes=0.03))
    counted = finish(tiny_job(dataset, tmp_path / "counted", f"steps={timed.card.recipe.steps}"))
    assert timed.weights_file.read_bytes() == counted.weights_file.read_bytes()


def test_a_resumed_run_keeps_its_step_count(dataset, tmp_path):
    job = tiny_job(dataset, tmp_path, minutes=60)
    job.plan_file.write('{"steps": 3, "batch_growth": 1}')
    assert [progress.steps for progress in steps_of(job)] == [3, 3, 3]


def test_divergence_is_an_error_and_leaves_no_model(dataset, tmp_path):
    job = tiny_job(dataset, tmp_path, "optimiser.rate=1000", "steps=40")
    with pytest.raises(UserError, match="diverged"):
        finish(job)
    assert not job.is_finished()


def test_micro_batches_give_the_whole_batchs_gradient(dataset, tmp_path):
    def gradient(micro_batch):
        recipe = load_recipe("dfpn-n", [*TINY, "precision=fp32", f"micro_batch={micro_batch}"])
        torch.manual_seed(0)
        learner = Learner(build_detector(recipe.model, 3), recipe, Compute.choose("fp32"), Team())
        learner.detector.eval()  # Batch norm would otherwise see different images.
        (passes,) = learner.feed(TrainingData(dataset, recipe, CacheSpace(tmp_path, 0)), [0])
        learner.step(0, Timeline(recipe, 6), passes)
        return len(passes), [parameter.grad for parameter in learner.detector.parameters()]

    (one, whole), (four, parts) = gradient(4), gradient(1)
    assert (one, four) == (1, 4)
    torch.testing.assert_close(parts, whole, atol=1e-5, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("optimiser", ["adamw", "sgd"])
def test_fp16_skips_overflowing_steps_and_then_learns(dataset, tmp_path, optimiser):
    small = "batch=2", "input.min_size_px=64", "input.max_size_px=64", "steps=20"
    job = tiny_job(
        dataset,
        tmp_path,
        *small,
        "precision=fp16",
        f"optimiser.kind={optimiser}",
        "optimiser.rate=0.001",
    )
    before = last_checkpoint(interrupted(job, after=1))["learner"]
    assert before["scaler"]["scale"] < 2**16
    after, key = load_file(finish(job).weights_file), "backbone.stem.conv.weight"
    assert 0 < (after[key] - before["detector"][key]).abs().max() < 1


@pytest.mark.parametrize(("keep_last", "kept"), [(False, 2), (True, 3)])
def test_the_best_epoch_is_chosen_on_the_choosing_images(keep_last, kept):
    history, network = History(), torch.nn.Linear(1, 1)
    for history.step, (whole_val, choice) in enumerate([(0.9, 0.1), (0.2, 0.5), (0.3, 0.4)], 1):
        network.bias.data.fill_(history.step)
        history.log_validation(Validation({"AP": whole_val}, choice, []), network, keep_last)
    assert history.best_step == history.best_weights["bias"].item() == kept


def test_the_run_key_follows_data_recipe_seed_and_budget():
    recipe, reseeded = load_recipe("dfpn-n"), load_recipe("dfpn-n", ["seed=1"])
    runs = [("a", recipe, None), ("b", recipe, None), ("a", reseeded, None), ("a", recipe, 1.0)]
    assert len({run_key(*run) for run in runs * 2}) == 4


def test_muon_equals_torchs_own_on_kernels_laid_out_as_matrices():
    torch.manual_seed(0)
    kernels = [torch.randn(32, 16, 3, 3).to(memory_format=torch.channels_last) for _ in range(2)]
    kernels.append(torch.randn(48, 16))
    matrices = [kernel.movedim(1, -1).flatten(1).clone() for kernel in kernels]
    ours = Muon(kernels, 0.01, 0.1, torch.bfloat16)
    theirs = torch.optim.Muon(matrices, 0.01, 0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for kernel, matrix in zip(kernels, matrices, strict=True):
            kernel.grad = torch.randn_like(kernel)
            matrix.grad = kernel.grad.movedim(1, -1).flatten(1).clone()
        ours.step()
        theirs.step()
    torch.testing.assert_close(
        [k.movedim(1, -1).flatten(1) for k in kernels], matrices, atol=5e-4, rtol=0
    )
