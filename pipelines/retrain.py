"""The one graph. Kubeflow copies each step's source, so a body imports what it calls."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

from kfp import compiler, dsl
from kfp.dsl import HTML, Dataset, Metrics, Model, Output

from dfpn_core import DEFAULT_FLOOR, DEFAULT_MARGIN
from pipelines import CLUSTER_RECIPES, DEFAULT_IMAGE
from pipelines.pods import Pods

PIPELINE_NAME = "dfpn-retrain"


def check_setup() -> None:
    from components.checks import check_setup

    check_setup()


def ingest(sources: list[str], reading: str, dataset: Output[Dataset]) -> str:
    from components.artifacts import as_dataset
    from components.handover import run_step
    from components.ingest import ingest_for_pipeline

    return run_step(ingest_for_pipeline, show=as_dataset(dataset), sources=sources, options=reading)


def preflight(
    data: str,
    name: str,
    recipes: list[str],
    overrides: list[str],
    minutes: float,
    workers: int,
    fresh: bool,
    floor: float,
    margin: float,
) -> str:
    from components.handover import run_step
    from components.preflight import preflight

    return run_step(
        preflight,
        {"data": data},
        name=name,
        recipes=recipes,
        training={
            "overrides": overrides,
            "minutes": minutes or None,
            "workers": workers,
            "fresh": fresh,
        },
        gate={"floor": floor, "margin": margin},
    )


def has_work(plan: str) -> bool:
    from components.handover import result_at
    from components.results import Plan

    return result_at(plan, Plan).has_work


def train(plan: str, recipe: str) -> str:
    from components.handover import run_step
    from components.train import train_in_pipeline

    return run_step(train_in_pipeline, {"plan": plan}, recipe=recipe)


def evaluate(plan: str, trained: str) -> str:
    from components.evaluate import evaluate
    from components.handover import run_step

    return run_step(evaluate, {"plan": plan, "trained": trained})


def register(plan: str, evaluated: str, model: Output[Model], metrics: Output[Metrics]) -> str:
    from components.artifacts import as_model
    from components.handover import run_step
    from components.register import register

    return run_step(register, {"plan": plan, "evaluated": evaluated}, as_model(model, metrics))


def promote(plan: str, entrants: list[str]) -> str:
    from components.handover import run_step
    from components.promote import promote

    return run_step(promote, {"plan": plan, "entrants": entrants})


def report(plan: str, entrants: list[str], verdict: str, page: Output[HTML]) -> str:
    from components.artifacts import as_page
    from components.handover import run_step
    from components.report.step import report

    return run_step(report, {"plan": plan, "entrants": entrants, "verdict": verdict}, as_page(page))


def conclude(plan: str, outcome: str) -> str:
    from components.conclude import conclude
    from components.handover import run_step

    return run_step(conclude, {"plan": plan, "outcome": outcome})


def clean_up(name: str) -> None:
    from components.conclude import clean_up

    clean_up(name)


@dataclass(frozen=True)
class Placement:
    """Where the graph runs. On one machine recipes take turns, and a failure is final."""

    pods: Pods | None  # On a cluster.

    def task(self, body: Callable[..., Any], **inputs: Any) -> Any:
        image = self.pods.image if self.pods else DEFAULT_IMAGE
        task = dsl.component(body, base_image=image, install_kfp_package=False)(**inputs)
        if self.pods:
            self.pods.fit(task, is_brief=body in (check_setup, has_work, conclude, clean_up))
        return _uncached(task)

    def step(self, body: Callable[..., Any], **inputs: Any) -> Any:
        return self.task(body, **inputs).outputs["Output"]


def build_pipeline(placement: Placement) -> Any:
    step = placement.step

    # A pipeline of its own: in a loop, kfp's local runner replaces every input that comes
    # straight from an earlier step with the loop's item.
    def compete(plan: str, recipes: list[str]) -> list[str]:
        with dsl.ParallelFor(recipes, parallelism=0 if placement.pods else 1) as recipe:
            trained = step(train, plan=plan, recipe=recipe)
            evaluated = step(evaluate, plan=plan, trained=trained)
            entrant = step(register, plan=plan, evaluated=evaluated)
        return cast(list[str], dsl.Collected(entrant))

    each_recipe = dsl.pipeline(compete)

    def retrain(
        sources: list[str],
        recipes: list[str] = CLUSTER_RECIPES,
        overrides: list[str] = [],  # noqa: B006 - Kubeflow reads defaults from here.
        minutes: float = 0.0,
        workers: int = 1,
        name: str = "dfpn",
        fresh: bool = False,
        reading: str = "{}",
        floor: float = DEFAULT_FLOOR,
        margin: float = DEFAULT_MARGIN,
    ) -> None:
        """Ingest, train each recipe, and promote the best if it beats the champion."""
        with dsl.ExitHandler(placement.task(clean_up, name=name)):
            # Where no pod can start, this one's short deadline ends the run.
            checked = placement.task(check_setup)
            ingested = placement.task(ingest, sources=sources, reading=reading).after(checked)
            training = {
                "overrides": overrides,
                "minutes": minutes,
                "workers": workers,
                "fresh": fresh,
            }
            plan = step(
                preflight,
                data=ingested.outputs["Output"],
                name=name,
                recipes=recipes,
                floor=floor,
                margin=margin,
                **training,
            )
            with dsl.If(step(has_work, plan=plan) == True):  # noqa: E712 - It builds a condition.
                entrants = _uncached(each_recipe(plan=plan, recipes=recipes)).output
                verdict = step(promote, plan=plan, entrants=entrants)
                outcome = step(report, plan=plan, entrants=entrants, verdict=verdict)
                step(conclude, plan=plan, outcome=outcome)

    # Only the run's own deadline ends a pod for which no node has room.
    limits = placement.pods and dsl.PipelineConfig(
        active_deadline_seconds=placement.pods.deadline_s
    )
    return dsl.pipeline(retrain, name=PIPELINE_NAME, pipeline_config=limits)


def _uncached(task: Any) -> Any:
    """Kubeflow's cache sees parameters, not the files and the registry behind them."""
    return task.set_caching_options(False)


def compile_pipeline(file: Path, pods: Pods, as_manifests: bool = False) -> None:
    """As the file that Kubeflow's pages and client take, or as its Kubernetes resources."""
    options = {}
    if as_manifests:
        from kfp.compiler.compiler_utils import KubernetesManifestOptions

        names = {
            "pipeline_name": PIPELINE_NAME,
            "pipeline_version_name": f"{PIPELINE_NAME}-{version('dfpn').replace('.', '-')}",
        }
        manifest = KubernetesManifestOptions(**names, include_pipeline_manifest=True)
        options = {"kubernetes_manifest_format": True, "kubernetes_manifest_options": manifest}
    compiler.Compiler().compile(build_pipeline(Placement(pods)), str(file), **options)
