"""`dfpn pipeline`, through the real kfp client."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from dfpn_core.recipes import as_yaml, load_recipe
from tests.infra.documents import ROOT
from tests.pipelines.kubeflow_api import NAMESPACE, TOKEN, add_runs, handler_for
from tests.servers import serving

DATA = "--data", "s3://fleet/flights"


@pytest.fixture
def kubeflow(real_data, monkeypatch):
    with serving(handler_for(real_data / "schemas/kfp-api.swagger.json")) as server:
        server.stored, server.invalid, server.refusal = defaultdict(dict), [], None
        monkeypatch.setenv("KF_PIPELINES_ENDPOINT", server.url)
        monkeypatch.setenv("KF_PIPELINES_TOKEN", TOKEN)
        monkeypatch.setenv("DFPN_IMAGE", "fleet:1")
        yield server
    assert server.invalid == []


@pytest.fixture
def pipeline(call, kubeflow):
    # In a thread: kfp inspects its stack for each task, and pytest's takes seconds.
    with ThreadPoolExecutor(1) as thread:
        yield lambda *arguments, **options: thread.submit(
            call, "pipeline", *arguments, "--namespace", NAMESPACE, **options
        ).result()


def test_submit_sends_the_graph_and_says_what_will_train(pipeline, kubeflow, tmp_path):
    said = pipeline("submit", *DATA, "--workers", 4, "--image", "fleet:2")
    assert "dfpn-m: 4 GPUs, a global batch of 16" in said
    (run,) = kubeflow.stored["run"].values()
    parameters, spec = run["runtime_config"]["parameters"], run["pipeline_spec"]
    assert (parameters["recipes"], parameters["sources"]) == (["dfpn-m", "dmffpn-r50"], [DATA[1]])
    assert (
        parameters.keys() == spec["pipeline_spec"]["root"]["inputDefinitions"]["parameters"].keys()
    )
    assert "fleet:2" in str(spec)
    assert "dfpn-ray" in str(spec["platform_spec"])
    assert TOKEN not in str(parameters)

    mine = load_recipe("dfpn-n", ["seed=7"])
    (tmp_path / "mine.yaml").write_text(as_yaml(mine))
    started = pipeline("submit", *DATA, "--recipe", tmp_path / "mine.yaml", "--json")
    (sent,) = kubeflow.stored["run"][started["run"]]["runtime_config"]["parameters"]["recipes"]
    assert (load_recipe(sent), len(kubeflow.stored["experiment"])) == (mine, 1)


def test_the_example_pipeline_is_submitted_with_its_step_placed_like_ours(pipeline, kubeflow):
    pipeline("submit", *DATA, "--pipeline", ROOT / "examples/export_champion.py")
    (run,) = kubeflow.stored["run"].values()
    spec, platform = (run["pipeline_spec"][key] for key in ("pipeline_spec", "platform_spec"))
    assert spec["deploymentSpec"]["executors"]["exec-export"]["container"]["image"] == "fleet:1"
    pods = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    assert pods["exec-export"] == pods["exec-ingest"]
    outputs = spec["root"]["outputDefinitions"]
    assert {*outputs["parameters"], *outputs["artifacts"]} == {"verdict", "version", "model"}


def test_a_schedule_is_updated_listed_and_removed_across_pages(pipeline, kubeflow):
    stored = kubeflow.stored["recurring_run"]
    for number in range(3):
        stored[f"other{number}"] = {
            "recurring_run_id": f"other{number}",
            "display_name": "Someone else's",
        }
    pipeline("schedule", *DATA, "--cron", "0 2 * * *")
    pipeline("schedule", *DATA, "--cron", "0 3 * * *", "--name", "boats")
    latest = pipeline("schedule", *DATA, "--cron", "30 4 * * 1", "--json")
    listed = [(one["name"], one["cron"], one["status"]) for one in pipeline("schedules", "--json")]
    assert listed == [("boats", "0 0 3 * * *", "ENABLED"), ("dfpn", "0 30 4 * * 1", "ENABLED")]
    assert stored[latest["id"]]["max_concurrency"] == "1"
    assert stored[latest["id"]]["no_catchup"]

    pipeline("unschedule")
    assert len(stored) == 4
    assert "those there are: boats" in pipeline("unschedule", status=2)


def test_an_update_that_fails_or_would_overlap_leaves_the_old_schedule(pipeline, kubeflow):
    old = pipeline("schedule", *DATA, "--cron", "0 2 * * *", "--json")["id"]
    update = "schedule", *DATA, "--cron", "0 3 * * *"
    kubeflow.refusal = "The database is down"
    assert "Kubeflow answered 500" in pipeline(*update, status=2)
    kubeflow.refusal = None
    add_runs(kubeflow, old, "SUCCEEDED", "FAILED", "RUNNING")
    assert "r2 of this schedule has not finished" in pipeline(*update, status=2)
    assert list(kubeflow.stored["recurring_run"]) == [old]


def test_a_run_in_progress_is_listed_and_outlives_its_schedule(pipeline, kubeflow):
    schedule = pipeline("schedule", *DATA, "--cron", "0 2 * * *", "--json")["id"]
    add_runs(kubeflow, schedule, "SUCCEEDED", "FAILED", "RUNNING")
    (listed,) = pipeline("schedules", "--json")
    assert (listed["last_run"], listed["last_run_at"]) == ("RUNNING", "2027-01-03T02:00Z")
    pipeline("unschedule")
    assert (len(kubeflow.stored["recurring_run"]), len(kubeflow.stored["run"])) == (0, 3)


def test_the_steps_memory_and_the_runs_deadline_are_options(pipeline, kubeflow):
    pipeline("submit", *DATA, "--step-memory", "48Gi", "--max-hours", 2)
    (run,) = kubeflow.stored["run"].values()
    spec, platform = (run["pipeline_spec"][key] for key in ("pipeline_spec", "platform_spec"))
    sizes = spec["deploymentSpec"]["executors"]["exec-ingest"]["container"]["resources"]
    assert (sizes["resourceMemoryRequest"], sizes["resourceMemoryLimit"]) == ("48Gi", "48Gi")
    assert platform["platforms"]["kubernetes"]["pipelineConfig"]["activeDeadlineSeconds"] == 7200


def test_a_run_that_could_not_start_or_finish_is_refused(pipeline, kubeflow, monkeypatch):
    assert "such as 32Gi" in pipeline("submit", *DATA, "--step-memory", "32", status=2)
    assert "Raise --max-hours" in pipeline("submit", *DATA, "--minutes", 9000, status=2)
    monkeypatch.delenv("DFPN_IMAGE")
    assert "Give --image" in pipeline("schedule", *DATA, "--cron", "0 2 * * *", status=2)
    assert not kubeflow.stored


def test_a_wrong_token_or_cron_is_explained(pipeline, monkeypatch):
    assert "five fields" in pipeline("schedule", *DATA, "--cron", "nightly", status=2)
    monkeypatch.setenv("KF_PIPELINES_TOKEN", "stale")
    assert "Check KF_PIPELINES_TOKEN" in pipeline("submit", *DATA, status=2)
