"""What the compiled graph tells Kubeflow."""

import json

from tests.infra.documents import below

HOUR, WEEK = 3600, 7 * 24 * 3600


def test_the_graph_installs_and_caches_nothing_and_has_typed_artifacts(graph):
    spec, steps = graph[0], graph[1]["deploymentSpec"]["executors"]
    executors = spec["deploymentSpec"]["executors"]
    assert set(below(executors, "image")) == {"fleet:1"}
    assert "pip install" not in json.dumps(spec)
    assert not any(below(spec, "enableCache"))
    assert set(below(spec, "schemaTitle")) == {
        f"system.{kind}" for kind in ("Artifact", "Dataset", "Model", "Metrics", "HTML")
    }
    assert below(spec, "parallelismLimit") == []
    assert steps.keys() == executors.keys()
    assert all(step["podMetadata"]["labels"] == {"dfpn/step": "true"} for step in steps.values())


def test_steps_take_each_others_artifacts_and_the_graph_gives_its_result(graph):
    spec, _ = graph
    inputs = spec["components"]["comp-evaluate"]["inputDefinitions"]["artifacts"]
    assert below(inputs, "schemaTitle") == ["system.Dataset", "system.Model"]
    outputs = spec["root"]["outputDefinitions"]
    assert below(outputs["parameters"], "parameterType") == ["STRING", "NUMBER_INTEGER"]
    assert below(outputs["artifacts"]["model"], "schemaTitle") == ["system.Model"]
    # Kubeflow makes a task of this form the exit handler of the one that it follows.
    handler = spec["root"]["dag"]["tasks"]["clean-up"]
    assert handler["dependentTasks"] == ["retrain"]
    assert handler["triggerPolicy"] == {"strategy": "ALL_UPSTREAM_TASKS_COMPLETED"}


def test_every_step_is_retried_after_any_failure_however_late(graph):
    spec, _ = graph
    policies = below(spec, "retryPolicy")
    assert len(policies) == len(spec["deploymentSpec"]["executors"])
    assert {
        (one["policy"], one["maxRetryCount"], one["backoffMaxDuration"]) for one in policies
    } == {("POLICY_ALWAYS", 2, f"{WEEK}s")}


def test_nothing_can_wait_for_ever(graph):
    spec, platform = graph
    steps = platform["deploymentSpec"]["executors"]
    deadlines = {name: int(step["activeDeadlineSeconds"]) for name, step in steps.items()}
    assert platform["pipelineConfig"]["activeDeadlineSeconds"] == deadlines["exec-train"] == WEEK
    # The one step that waits for no other, and the exit handler, which outlives the run's deadline.
    tasks = spec["components"]["comp-retrain"]["dag"]["tasks"]
    assert [name for name, task in tasks.items() if "dependentTasks" not in task] == ["check-setup"]
    assert max(deadlines["exec-check-setup"], deadlines["exec-clean-up"]) < HOUR
    sources = [
        one
        for kind in ("secret", "configMap")
        for some in below(steps, f"{kind}AsEnv")
        for one in some
    ]
    assert {one["optional"] for one in sources} == {True}


def test_kubeflows_launcher_is_given_none_of_our_aws_variables(graph):
    variables = set(below(graph[1], "envVar"))
    assert {"DFPN_AWS_ENDPOINT_URL", "DFPN_AWS_SESSION_TOKEN"} <= variables
    assert not [name for name in variables if name.startswith("AWS_")]
