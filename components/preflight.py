"""The step that refuses a run that could not end well, and ends one that has nothing to do."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError

from components.cluster.capacity import shape_of
from components.events import note
from components.handover import RunFolder, last_success
from components.registry.champions import Champions
from components.registry.tracking import Registry
from components.results import Plan, Success, Training
from components.workspace import Workspace
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.errors import UserError
from dfpn_core.evaluation.gate import GateSettings
from dfpn_core.hashing import content_name, source_hash
from dfpn_core.recipe import Recipe
from dfpn_core.recipes import load_recipe
from dfpn_core.search.space import Space


def preflight(
    data: DataSummary, name: str, recipes: Sequence[str], training: Training, gate: GateSettings
) -> Plan:
    workspace, registry = Workspace.from_environment(), Registry()
    champions = Champions(registry, name)
    settings = [load_recipe(r, training.overrides) for r in recipes]
    if not settings:
        raise UserError("A run needs at least one recipe.")
    if not data.splits["val"].objects:
        raise UserError(
            f"Dataset {data.version} has no labelled object in a val split, so a model could not "
            "be scored. Give a val folder or list, or more images."
        )
    registry.experiment(name)
    if workspace.cluster:
        from components.cluster.jobs_api import JobsApi

        JobsApi(workspace.cluster)
    elif training.workers > 1:
        shape_of(training.workers)
    if champion := champions.current():
        classes = registry.pull(registry.version(name, champion.version)).card.classes
        if not set(classes) & set(data.classes):
            raise UserError(
                f"This data ({', '.join(data.classes)}) shares no class with the champion of "
                f"'{name}' ({', '.join(classes)}). Register it under another --name."
            )
    described = [(recipe.model_dump(mode="json"), _checked(recipe, data)) for recipe in settings]
    code = source_hash(), version("dfpn")
    fingerprint = content_name([data.version, described, training.minutes, gate.model_dump(), code])
    has_work = training.fresh or not _repeat_outcome(
        data, name, fingerprint, champions.mark(champion)
    )
    return Plan(
        data=data,
        name=name,
        training=training,
        gate=gate,
        fingerprint=fingerprint,
        has_work=has_work,
    )


def _repeat_outcome(data: DataSummary, name: str, fingerprint: str, ledger_entry: str) -> bool:
    """If the last run that wholly succeeded had this plan, its outcome becomes this run's."""
    try:
        last = Success.model_validate_json(last_success(name).read_bytes())
    except (FileNotFoundError, ValidationError):
        return False
    # After a rollback or a release, the same candidates may fare differently.
    if (last.fingerprint, last.outcome.ledger_entry) != (fingerprint, ledger_entry):
        return False
    reason = (
        "Data, recipes and code are the same as in the last run, so nothing was trained. "
        f"Its verdict: {last.outcome.reason}"
    )
    outcome = last.outcome.model_copy(
        update={"unchanged": True, "promoted": False, "reason": reason, "data": data}
    )
    RunFolder.of().outcome.write(outcome.model_dump_json())
    note("Nothing has changed since the last run. --fresh trains anew.")
    return True


def _checked(recipe: Recipe, data: DataSummary) -> str | None:
    """Try its search space and its start. Returns what stands for the start's weights."""
    if recipe.search:
        Space.of(recipe)
    if not recipe.start:
        return None
    from components.starts import fetch_start
    from dfpn_core.training.job import weights_hash
    from dfpn_core.training.starting import starting_detector

    start = fetch_start(recipe) or Path()
    starting_detector(recipe, data.classes, start)
    # Were the champion's weights to count, each promotion would make the next run retrain.
    return None if recipe.start.startswith("models:") else weights_hash(start)
