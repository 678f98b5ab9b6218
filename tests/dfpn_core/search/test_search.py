from dataclasses import replace

import pytest

from dfpn_core.errors import UserError
from dfpn_core.location import CacheSpace, Location
from dfpn_core.recipes import load_recipe
from dfpn_core.search.ranking import rank
from dfpn_core.search.space import Space
from dfpn_core.search.trial import Trial, train_trial
from dfpn_core.training.team import Team
from tests.tiny import finish, tiny_job

TEN = "epochs=10", "steps=10"


def run(dataset, folder, name, *overrides, rungs=(), goes_on=lambda: True):
    job = tiny_job(dataset, folder / name, *TEN, *overrides).model_copy(update={"key": name})
    trial = Trial(
        job=job,
        search_folder=Location.of(folder),
        fork_epochs=(6, 8),
        rung_epochs=rungs,
        is_control=name == "control",
    )
    steps = train_trial(trial, Team(), CacheSpace(folder, 0), goes_on)
    return trial, [progress.step for progress in steps]


@pytest.mark.parametrize("weights", ["top: 3", "weights: [1, 2, 4]"])
def test_a_forked_trial_trains_only_its_tail_and_equals_a_run_from_scratch(
    dataset, tmp_path, weights
):
    supervised = f"level_supervision={{onset_epoch: 6, {weights}}}"
    control, _ = run(dataset, tmp_path, "control", rungs=(7, 9))
    trial, steps = run(dataset, tmp_path, "key", supervised, rungs=(7, 9))
    assert (steps, trial.end().first_step) == ([7, 8, 9, 10], 6)
    scratch = finish(tiny_job(dataset, tmp_path / "scratch", *TEN, supervised))
    for file in scratch.path.iterdir():
        assert file.read_bytes() == (trial.job.model_folder / file.name).read_bytes(), file.name
    assert (
        scratch.weights_file.read_bytes()
        != (control.job.model_folder / "model.safetensors").read_bytes()
    )


def test_the_control_wins_where_no_image_is_left_to_choose_on(dataset, tmp_path):
    judged = replace(dataset, records=tuple(replace(r, judges=True) for r in dataset.records))
    control, _ = run(dataset, tmp_path, "control")
    ranking = rank(judged, [({}, control, control.end())] * 2)
    assert ranking.reason.startswith("The control wins: 0 images cannot tell a gain from luck")


def test_trials_share_a_trunk_only_if_their_other_settings_are_equal(dataset, tmp_path):
    run(dataset, tmp_path, "control")
    starts = [
        run(
            dataset,
            tmp_path,
            f"t{n}",
            "optimiser.rate=0.002",
            f"level_supervision.onset_epoch={onset}",
        )[1][0]
        for n, onset in enumerate([8, 6])
    ]
    assert starts == [1, 7]


def test_a_trial_reports_at_the_rungs_after_its_onset_and_may_pause_there(dataset, tmp_path):
    settings = "key", "level_supervision.onset_epoch=6"
    trial, steps = run(dataset, tmp_path, *settings, rungs=(6, 7, 9), goes_on=lambda: False)
    assert ([one.epoch for one in trial.reports()], steps[-1], trial.end()) == ([7], 7, None)
    trial, steps = run(dataset, tmp_path, *settings, rungs=(6, 7, 9))
    assert ([one.last_step for one in trial.reports()], steps) == ([7, 9, 10], [8, 9, 10])
    assert trial.end().state == "finished"


def test_a_trial_that_diverges_ends_alone(dataset, tmp_path):
    trial, _ = run(dataset, tmp_path, "trial", "optimiser.rate=1e9", "steps=40")
    assert trial.end().state == "diverged"


def space_of(*overrides, recipe="dfpn-n"):
    return Space.of(load_recipe(recipe, overrides))


def test_the_default_grid_is_the_papers_shape_at_a_third_of_the_cost():
    space = space_of(recipe="dfpn-paper-visdrone")
    assert (space.onsets, space.trials, space.cost) == ((180, 160, 140, 120), 12, pytest.approx(4))
    assert (space.control.level_supervision.onset_epoch, space.rung_epochs) == (None, ())
    assert space_of("search.method=optuna").rung_epochs == (28, 32, 36)
    assert list(space_of(recipe="dmffpn-r18").axes) == ["optimiser.rate"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("search.settings.optimiser.rte=[1]", "no such setting"),
        ("search.settings.batch=[4, 0]", "greater than 0"),
        ("search.settings.start=[a]", "cannot be searched"),
        ("search={onset_shares: [0.5], weights: [[1, 2]]}", "needs 3 numbers"),
        ("search.weights=[2]", "needs an onset"),
        ("search.weights={low: 1, high: 3}", "needs method: optuna"),
    ],
)
def test_a_space_that_cannot_be_searched_is_refused(override, message):
    with pytest.raises(UserError, match=message):
        space_of(override)
