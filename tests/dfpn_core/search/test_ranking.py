from types import SimpleNamespace

import pytest

from dfpn_core.evaluation.stored import save_detections, val_detections_of
from dfpn_core.location import Location
from dfpn_core.recipes import load_recipe
from dfpn_core.search.ranking import rank
from dfpn_core.search.trial import Report, Trial
from tests.dfpn_core.evaluation.test_gate import NAMES, contestant, images
from tests.tiny import tiny_job


def ranking(folder, recalls, count=60):
    """The first run is the control."""
    records, runs = images(count), []
    dataset = SimpleNamespace(classes=NAMES, location=Location.of(folder), split=lambda _: records)
    for number, recall in enumerate(recalls):
        job = tiny_job(dataset, folder / str(number), recipe=load_recipe("dfpn-n"))
        trial = Trial(job=job, search_folder=job.folder, fork_epochs=(), rung_epochs=())
        end = Report(state="finished", epoch=1, AP=0, first_step=0, last_step=1, steps=1)
        found = contestant(number + 2, records, dict.fromkeys(NAMES, recall)).found
        save_detections(val_detections_of(job.model_folder), found)
        runs.append(({"n": number}, trial, end))
    return rank(dataset, runs)


def test_the_best_of_twelve_equal_trials_does_not_win(tmp_path):
    result = ranking(tmp_path, [0.6] * 13)
    aps = [trial.metrics["AP"] for trial in result.trials]
    assert aps == sorted(aps, reverse=True)
    assert aps[0] > result.control.metrics["AP"]
    assert result.winner == "control"


@pytest.mark.parametrize(("count", "winner"), [(60, "trial 12"), (10, "control")])
def test_a_trial_that_is_really_better_wins_if_there_are_images_enough_to_tell(
    tmp_path, count, winner
):
    assert ranking(tmp_path, [0.6] * 12 + [0.8], count).winner == winner
