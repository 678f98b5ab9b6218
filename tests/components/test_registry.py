import shutil

import pytest
from mlflow import MlflowClient
from mlflow.utils.validation import _validate_metric_name

from components.evaluate import evaluate
from components.ingest import ingest
from components.models import find_model
from components.preflight import preflight
from components.promote import promote
from components.register import register
from components.report import render, report
from components.tracking import key_part
from components.train import train
from dfpn_core.errors import UserError
from tests.support import TINY


def test_any_class_name_gives_a_valid_key_of_its_own():
    names = ["car (parked)", "car [parked]", "car _parked_", "a,b@c", "../x", "车", "x" * 300]
    keys = {f"coco/class/{key_part(name)}/AP" for name in names}
    assert len(keys) == len(names)
    for key in keys:
        _validate_metric_name(key)


@pytest.mark.slow
def test_a_registrys_life(model, scenes, home):
    data = preflight(ingest(str(scenes)), "fleet")
    weak = train(data, "dfpn-n", TINY)
    strong = weak.model_copy(update={"model": model.path})

    first = register(evaluate(data, weak), "fleet")
    assert promote(data, [first], "fleet").champion == 1
    assert register(evaluate(data, weak), "fleet").version == 1
    assert "champion already" in promote(data, [first], "fleet").reason

    second = register(evaluate(data, strong), "fleet")
    verdict = promote(data, [first, second], "fleet")
    assert (verdict.version, verdict.promoted, verdict.held_out[1].images) == (2, True, 6)
    assert not promote(data, [first], "fleet").promoted
    for uri in "models:/fleet@champion", "models:/fleet/2":
        assert find_model(uri).weights_file.read_bytes() == model.weights_file.read_bytes()

    client = MlflowClient(f"sqlite:///{home}/mlflow/mlflow.db")
    run = client.get_run(second.mlflow_run).data
    assert (run.params["optimiser.rate"], run.params["data_version"]) == ("0.003", data.version)
    assert run.metrics["coco/AP"] == second.scores["coco"].metrics["AP"]
    assert len(client.get_metric_history(second.mlflow_run, "loss")) == 120

    outcome = report(data, [first, second], verdict)
    assert verdict.reason in outcome.report.read_text()
    assert "<script>" not in render(outcome.model_copy(update={"reason": "<script>"}))

    with pytest.raises(UserError, match="another --name"):
        preflight(data.model_copy(update={"classes": ("boat",)}), "fleet")
    for uri in "models:/fleet/9", "models:/fleet@staging", "models:/other@champion":
        with pytest.raises(UserError, match="its models: fleet"):
            find_model(uri)

    # A champion that cannot be read is an error, never "no champion".
    shutil.rmtree(home / "cache/models")
    shutil.rmtree(home / "mlflow/artifacts")
    with pytest.raises(UserError, match="Cannot fetch version 2"):
        promote(data, [first], "fleet")
