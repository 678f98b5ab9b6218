"""Optuna and early stopping under the real Ray Tune."""

import pytest

from tests.support import dfpn_json, sets
from tests.tiny import TINY


@pytest.mark.parametrize("workers", [1, 2])
def test_trials_that_do_not_learn_are_stopped_at_a_rung(scenes, model, workers):
    """From a trained model, the control and a low rate keep what it knows. High rates lose it."""
    method = "search.method=optuna" if workers == 1 else "search.early_stopping=true"
    rates = "search.settings.optimiser.rate=[1.0e-6, 2.0e-6, 0.3]"
    settings = *TINY, f"start={model.path}", "optimiser.rate=1e-6", "epochs=2", "steps=8"
    options = "--data", scenes, "--recipe=dfpn-n", "--workers", workers
    tuned = dfpn_json("tune", *options, *sets(*settings, method, rates))
    ends = {one["settings"]["optimiser.rate"]: one for one in tuned["trials"]}
    print({rate: (one["name"], one["state"], one["last_step"]) for rate, one in ends.items()})
    assert len(ends) == 3
    if ends[0.3]["name"] != "trial 1":  # The first has only the control to be compared with.
        assert (ends[0.3]["state"], ends[0.3]["last_step"]) == ("stopped", 4)
    assert "finished" in {one["state"] for one in ends.values()}
