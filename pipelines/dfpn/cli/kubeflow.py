"""Commands for a Kubeflow cluster."""

import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import typer

from dfpn.arguments import request_of
from dfpn.cli import options
from dfpn.cli.output import working_context
from dfpn.cli.reading import Reading, reads_sources
from dfpn.defaults import MAX_HOURS
from dfpn_components import DATA_VERSION, HUB_NAME
from dfpn_core.errors import UserError
from dfpn_core.links import concealed, revealed

if TYPE_CHECKING:
    from dfpn.graph.pods import Placement
    from dfpn_components.context import Context

app = typer.Typer(help="The graph, on Kubeflow Pipelines.", no_args_is_help=True)

_CLUSTER = "Cluster"
_MOST_HOURS = 365 * 24
Host = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="By default, KF_PIPELINES_ENDPOINT.", rich_help_panel=_CLUSTER
    ),
]
Namespace = Annotated[
    str | None, typer.Option(help="Yours, on a multi-user Kubeflow.", rich_help_panel=_CLUSTER)
]
Image = Annotated[
    str | None,
    typer.Option(envvar="DFPN_IMAGE", help="The steps' container image.", rich_help_panel=_CLUSTER),
]
StepMemory = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="For each step that holds data, such as 32Gi.",
        rich_help_panel=_CLUSTER,
    ),
]
MaxHours = Annotated[
    float, typer.Option(help="After which Kubeflow ends a run.", rich_help_panel=_CLUSTER)
]
Account = Annotated[
    str | None,
    typer.Option("--service-account", help="By default, Kubeflow's.", rich_help_panel=_CLUSTER),
]


@app.command("compile")
def compile_(
    out: Annotated[str, typer.Option(metavar="FILE", help="Where to write the YAML.")],
    image: Image = None,
    step_memory: StepMemory = None,
    max_hours: MaxHours = MAX_HOURS,
    pipeline: options.Pipeline = None,
    manifests: Annotated[
        bool, typer.Option("--manifests", help="As Pipeline and PipelineVersion resources.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Write the graph that `dfpn run` executes as a Kubeflow pipeline."""
    from dfpn.graph.retrain import PIPELINE_NAME, compile_pipeline
    from dfpn_core.files import local_path
    from dfpn_core.location import Location
    from dfpn_core.outputs import require_replaceable

    if (file := local_path(out, "--out")).suffix not in (".yaml", ".yml"):
        raise UserError(f"--out must end in .yaml, not '{file.name}'.")
    require_replaceable(Location.of(file), f"name: {PIPELINE_NAME}", "--out")
    file.parent.mkdir(parents=True, exist_ok=True)
    compile_pipeline(file, _placement(image, step_memory, max_hours), pipeline, manifests)
    options.say({"file": str(out)}, f"Wrote {out}", as_json)


@app.command("submit", help="Start one run on the cluster.")
@app.command(
    "schedule", help="Retrain at the times that --cron gives. Repeating it updates the schedule."
)
@reads_sources
@options.promotes
@options.trains
def launch(
    reading: Reading,
    training: dict[str, Any],
    promotion: dict[str, Any],
    context: typer.Context,
    data: options.Sources,
    cron: Annotated[str | None, typer.Option(help="For schedule: five fields, in UTC.")] = None,
    recipe: options.Recipes = None,
    pipeline: options.Pipeline = None,
    host: Host = None,
    namespace: Namespace = None,
    image: Image = None,
    step_memory: StepMemory = None,
    max_hours: MaxHours = MAX_HOURS,
    account: Account = None,
    as_json: options.AsJson = False,
) -> None:
    if (context.info_name == "schedule") != (cron is not None):
        raise UserError("`schedule` needs --cron, such as '0 2 * * *', and `submit` takes none.")
    from dfpn.graph.kubeflow import Kubeflow
    from dfpn.graph.retrain import compile_pipeline
    from dfpn_components.registry.names import require_valid_name
    from dfpn_components.request import CLUSTER_RECIPES
    from dfpn_core.recipes import load_recipe
    from dfpn_core.training.growth import may_grow

    request = request_of(data, recipe or CLUSTER_RECIPES, reading=reading, **training, **promotion)
    require_valid_name(request.name)
    settings = [load_recipe(one, request.overrides) for one in request.recipes]
    for address in [*data, *(one.start for one in settings if one.start)]:
        _require_reachable(address)
    if not image:
        raise UserError("Give --image, the one that your overlay names, or set DFPN_IMAGE.")
    place = _placement(image, step_memory, max_hours)
    if (request.minutes or 0) * len(settings) >= 60 * max_hours:
        raise UserError(
            f"--minutes would not fit in a run's {max_hours:g} hours. Raise --max-hours."
        )
    request.recipes = list(map(_portable, request.recipes))
    workers = request.workers
    plans = [
        {"recipe": one.name, "gpus": workers, "global_batch": one.global_batch} for one in settings
    ]
    for one in settings:
        most = f", or in a long run up to {one.batch * workers}" * may_grow(one, workers)
        line = f"{one.name}: {workers} GPUs, a global batch of {one.global_batch}{most}"
        print(line, file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        compile_pipeline(package := Path(scratch, "graph.yaml"), place, pipeline)
        kubeflow = Kubeflow(host, namespace)
        if cron is None:
            run = kubeflow.submit(request, package, account)
            options.say({"run": run, "recipes": plans}, f"Started the run {run}.", as_json)
        else:
            schedule = kubeflow.schedule(request, package, account, cron)
            text = f"'{request.name}' retrains at {cron} (UTC)."
            options.say(schedule._asdict() | {"recipes": plans}, text, as_json)


@app.command()
def schedules(
    host: Host = None, namespace: Namespace = None, as_json: options.AsJson = False
) -> None:
    """List the schedules, and how each one's last run stands."""
    from dfpn.cli.tables import print_table
    from dfpn.graph.kubeflow import Kubeflow, Schedule

    found = Kubeflow(host, namespace).schedules()
    if as_json:
        print(json.dumps([schedule._asdict() for schedule in found]))
    else:
        print_table(Schedule._fields, found, align="left")


@app.command()
def unschedule(
    name: options.Name = "dfpn",
    host: Host = None,
    namespace: Namespace = None,
    as_json: options.AsJson = False,
) -> None:
    """Remove a model's schedule. A run in progress goes on."""
    from dfpn.graph.kubeflow import Kubeflow

    removed = [schedule._asdict() for schedule in Kubeflow(host, namespace).unschedule(name)]
    options.say({"removed": removed}, f"'{name}' is no longer scheduled.", as_json)


def doctor(host: Host = None, namespace: Namespace = None, as_json: options.AsJson = False) -> None:
    """Check storage, MLflow, Ray, GPUs and Kubeflow, and that their versions agree."""
    from dfpn.cli.tables import print_table
    from dfpn_components.steps.doctor import examine

    def kubeflow(context: "Context") -> str:
        if not (host or os.environ.get("KF_PIPELINES_ENDPOINT")):
            return "Not checked: neither --host nor KF_PIPELINES_ENDPOINT names a server."
        from dfpn.graph.kubeflow import Kubeflow

        return Kubeflow(host, namespace).describe()

    with working_context() as context:
        findings = examine(context, {"kubeflow": kubeflow})
    is_well = all(finding.ok for finding in findings)
    if as_json:
        print(json.dumps({"ok": is_well, "checks": [finding.model_dump() for finding in findings]}))
    else:
        rows = [(one.check, "ok" if one.ok else "FAILED", one.detail) for one in findings]
        print_table(("check", "", ""), rows, align="left")
    if not is_well:
        raise typer.Exit(2)


def _placement(image: str | None, memory: str | None, max_hours: float) -> "Placement":
    from dfpn.graph.pods import Placement, Pods

    if memory is not None and not re.fullmatch(r"[1-9]\d*[MGT]i?", memory):
        raise UserError(f"--step-memory must be a whole size such as 32Gi, not '{memory}'.")
    if not 1 <= max_hours <= _MOST_HOURS:
        raise UserError(f"--max-hours must be from 1 to {_MOST_HOURS}.")
    return Placement(Pods(image or Pods().image, memory, max_hours))


def _require_reachable(place: str) -> None:
    parts = urlsplit(place)
    if concealed(revealed(place)) != revealed(place):
        raise UserError(
            "An address with a password or a query may hold a key, which everyone who sees the "
            "run would see. Copy the file to S3 instead."
        )
    if not parts.scheme and not (HUB_NAME.fullmatch(place) or DATA_VERSION.fullmatch(place)):
        raise UserError(
            f"The cluster cannot read '{place}' on this machine. Copy it to s3://BUCKET/PREFIX."
        )


def _portable(reference: str) -> str:
    """A recipe's file on this machine travels as its content."""
    from dfpn_core.recipes import built_in_names, load_recipe

    is_shared = reference in built_in_names() or reference.startswith("s3://")
    return reference if is_shared else load_recipe(reference).model_dump_json()
