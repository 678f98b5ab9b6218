"""Each step as a Kubeflow component. Kubeflow copies a body's source, so it imports what it calls.

A parameter that is left out has the default of `dfpn.run`. A `Dataset` or a `Model` has, as its
metadata's `location`, the address that `dfpn.ingest` or `dfpn.load` takes.
"""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple, no_type_check

from kfp import dsl
from kfp.dsl import HTML, Artifact, Dataset, Input, Metrics, Model, Output

DEFAULT_IMAGE = f"dfpn:{version('dfpn')}"


def component(body: Callable[..., Any]) -> Any:
    """`dsl.component`, for a step that runs in dfpn's image and installs nothing."""
    return dsl.component(
        body, base_image=DEFAULT_IMAGE, install_kfp_package=False, artifact_previews=False
    )


@component
def check_setup() -> None:
    """Fail quickly if a setting is missing, or storage does not answer."""
    from dfpn_components.pipeline import run_step
    from dfpn_components.steps.check_setup import check_setup

    run_step(check_setup)


@component
def ingest(sources: list[str], dataset: Output[Dataset], reading: str | None = None) -> None:
    """Store labelled images as a dataset version. `reading` is `IngestOptions` as JSON."""
    from dfpn_components.pipeline import request_of, run_step
    from dfpn_components.steps.ingest import ingest_into_storage

    run_step(ingest_into_storage, dataset, request=request_of(sources=sources, reading=reading))


@component
def preflight(
    dataset: Input[Dataset],
    recipes: list[str],
    plan: Output[Artifact],
    overrides: list[str] | None = None,
    minutes: float | None = None,
    workers: int = 1,
    name: str | None = None,
    fresh: bool | None = None,
    floor: float | None = None,
    margin: float | None = None,
) -> bool:
    """Refuse a run that could not end well. Returns whether anything changed since the last."""
    given = dict(locals())
    from dfpn_components.pipeline import request_of, run_step
    from dfpn_components.steps.preflight import preflight

    return run_step(preflight, plan, {"data": dataset}, request=request_of(**given)).open().has_work


@component
def train(
    dataset: Input[Dataset],
    recipe: str,
    model: Output[Model],
    overrides: list[str] | None = None,
    minutes: float | None = None,
    workers: int = 1,
    name: str | None = None,
    fresh: bool | None = None,
    keep_going: bool = False,
) -> None:
    """Train one recipe. With `keep_going`, a failure is handed on in the model's place."""
    given = dict(locals())
    from dfpn_components.pipeline import request_of, run_step
    from dfpn_components.steps.train import train

    inputs, request = {"data": dataset}, request_of(**given)
    run_step(train, model, inputs, keep_going=keep_going, recipe=recipe, request=request)


@component
def evaluate(dataset: Input[Dataset], model: Input[Model], metrics: Output[Metrics]) -> None:
    """Score a model on the val split of the dataset that it was trained from."""
    from dfpn_components.pipeline import run_step
    from dfpn_components.steps.evaluate import evaluate

    run_step(evaluate, metrics, {"data": dataset, "trained": model})


@component
def register(
    dataset: Input[Dataset], metrics: Input[Metrics], model: Output[Model], name: str | None = None
) -> None:
    """Make the model that `metrics` are of a version in MLflow."""
    from dfpn_components.pipeline import request_of, run_step
    from dfpn_components.steps.register import register

    run_step(
        register, model, {"data": dataset, "evaluated": metrics}, request=request_of(name=name)
    )


@component
def promote(
    dataset: Input[Dataset],
    models: Input[list[Model]],
    verdict: Output[Artifact],
    name: str | None = None,
    floor: float | None = None,
    margin: float | None = None,
) -> None:
    """Make the best of the registered models champion, if it beats the one there is."""
    given = dict(locals())
    from dfpn_components.pipeline import request_of, run_step
    from dfpn_components.steps.promote import promote

    run_step(promote, verdict, {"data": dataset, "entrants": models}, request=request_of(**given))


@component
def report(dataset: Input[Dataset], verdict: Input[Artifact], page: Output[HTML]) -> None:
    """Write the run's page."""
    from dfpn_components.pipeline import run_step
    from dfpn_components.steps.report import report

    run_step(report, page, {"data": dataset, "verdict": verdict})


@component
@no_type_check  # Kubeflow wants the named outputs in the annotation itself.
def conclude(plan: Input[Artifact], model: Output[Model]) -> NamedTuple(
    "Outputs", verdict=str, version=int
):
    """Give the run's verdict, and its best model. It fails if a recipe did."""
    from dfpn_components.pipeline import run_step
    from dfpn_components.steps.conclude import conclude

    conclusion = run_step(conclude, model, {"plan": plan}).open()
    return conclusion.verdict, conclusion.version


@component
def clean_up(name: str) -> None:
    """Tell the webhook how the run ended, and stop its stray jobs."""
    from dfpn_components.pipeline import step_context
    from dfpn_components.steps.clean_up import clean_up

    clean_up(step_context(), name)
