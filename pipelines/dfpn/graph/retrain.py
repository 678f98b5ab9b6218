"""The one graph, and compiling it or a pipeline that is built around it."""

import runpy
from collections.abc import Callable
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from kfp import compiler, dsl
from kfp.compiler.compiler_utils import KubernetesManifestOptions

from dfpn.graph import components
from dfpn.graph.parameters import Parameters, taking_a_request, wanted_by
from dfpn.graph.pods import Placement
from dfpn_core.errors import UserError

PIPELINE_NAME = "dfpn-retrain"


class Outputs(NamedTuple):
    verdict: str
    version: int
    model: dsl.Model


class Builder(NamedTuple):
    """What a pipeline of your own is given."""

    request: Parameters  # Its inputs, which are those of ours.
    place: Placement
    steps: Any

    def retrain(self) -> dsl.PipelineTask:
        """Add our steps: ingest, train each recipe, and promote the best if it beats the champion.

        Returns:
            One task for them all. Its `outputs` are the `verdict`, and the `version` and `model`
            that it is about. The verdict is `unchanged` if there was nothing to do.
        """
        whole = self.steps(**self.request).set_caching_options(False)
        # An exit handler, in the form that lets the outputs out.
        clean_up = self.place(components.clean_up(name=self.request["name"]), is_brief=True)
        clean_up.after(whole).ignore_upstream_failure()
        return whole


# It adds tasks, and returns the one from `Builder.retrain`.
Graph = Callable[[Builder], dsl.PipelineTask]


def _retrain_only(builder: Builder) -> dsl.PipelineTask:
    """Ingest, train each recipe, and promote the best if it beats the champion."""
    return builder.retrain()


def _steps(place: Placement) -> Any:
    def task(component: Any, given: Parameters, is_brief: bool = False, **inputs: Any) -> Any:
        return place(component(**wanted_by(component, given), **inputs), is_brief)

    def compete(given: Parameters) -> None:
        with dsl.If(given["has_work"] == True):  # noqa: E712 - It builds a condition.
            # On one machine, recipes take turns.
            with dsl.ParallelFor(given["recipes"], parallelism=0 if place.pods else 1) as recipe:
                trained = task(components.train, given, recipe=recipe, keep_going=True)
                evaluated = task(components.evaluate, given, model=trained.output)
                registered = task(components.register, given, metrics=evaluated.output)
            promoted = task(components.promote, given, models=dsl.Collected(registered.output))
            task(components.report, given, verdict=promoted.output)

    # A pipeline of its own, since nothing outside a condition can wait for a task inside it.
    inputs = {"dataset": dsl.Input[dsl.Dataset], "has_work": bool}
    contest = dsl.pipeline(taking_a_request(compete, "compete", None, **inputs))

    def steps(given: Parameters) -> Outputs:
        # Where no pod can start, this one's short deadline ends the run.
        checked = place(components.check_setup(), is_brief=True)
        dataset = task(components.ingest, given).after(checked).output
        planned = task(components.preflight, given, dataset=dataset).outputs
        contested = contest(dataset=dataset, has_work=planned["Output"], **given)
        concluded = task(components.conclude, {}, is_brief=True, plan=planned["plan"])
        return Outputs(**concluded.after(contested.set_caching_options(False)).outputs)

    return dsl.pipeline(taking_a_request(steps, "retrain", Outputs))


def compile_pipeline(
    file: Path,
    place: Placement,
    graph: Graph | str | PathLike[str] | None = None,
    as_manifests: bool = False,
) -> None:
    """As the file that Kubeflow's pages and client take, or as its Kubernetes resources."""
    build = graph if callable(graph) else _graph_in(Path(graph)) if graph else _retrain_only
    steps = _steps(place)

    def whole(request: Parameters) -> Outputs:
        outputs = getattr(build(Builder(request, place, steps)), "outputs", {})
        if set(outputs) != set(Outputs._fields):
            raise UserError("A pipeline must return what `builder.retrain()` has given it.")
        return Outputs(**outputs)

    # Only the run's own deadline ends a pod for which no node has room.
    limits = place.pods and dsl.PipelineConfig(active_deadline_seconds=place.pods.deadline_s)
    pipeline = dsl.pipeline(
        taking_a_request(whole, PIPELINE_NAME, Outputs),
        name=PIPELINE_NAME,
        description=(build.__doc__ or "").partition("\n")[0],
        pipeline_config=limits,
    )
    options = {}
    if as_manifests:
        manifest = KubernetesManifestOptions(
            pipeline_name=PIPELINE_NAME,
            pipeline_version_name=f"{PIPELINE_NAME}-{version('dfpn').replace('.', '-')}",
            include_pipeline_manifest=True,
        )
        options = {"kubernetes_manifest_format": True, "kubernetes_manifest_options": manifest}
    compiler.Compiler().compile(pipeline, str(file), **options)


def _graph_in(file: Path) -> Graph:
    graph: Graph | None = runpy.run_path(str(file)).get("pipeline") if file.is_file() else None
    if not callable(graph):
        raise UserError(f"{file} is not a Python file that defines `pipeline(builder)`.")
    return graph
