"""The step that refuses a run that could not end well, and ends one that has nothing to do."""

import shlex
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError

from dfpn_components.context import Context
from dfpn_components.registry.champions import Champions
from dfpn_components.registry.scope import ChampionScope
from dfpn_components.registry.tracking import CHAMPION
from dfpn_components.request import Request
from dfpn_components.results import Candidate, Plan, Success
from dfpn_components.storage.pipeline_runs import RunFolder, last_success
from dfpn_components.training.starts import fetch_start, fitted_to_start
from dfpn_core.code_hash import code_hash
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.data.renames import later_names
from dfpn_core.errors import UserError
from dfpn_core.evaluation.gate import judge
from dfpn_core.hashing import content_name
from dfpn_core.models.folder import CARD
from dfpn_core.recipe import Recipe
from dfpn_core.recipes import load_recipe
from dfpn_core.search.space import Space
from dfpn_core.storage import moved
from dfpn_core.training.job import training_code, weights_hash


def preflight(context: Context, data: DataSummary, request: Request) -> Plan:
    registry, name = context.registry, request.name
    champions = Champions(registry, name)
    settings = [load_recipe(recipe, request.overrides) for recipe in request.recipes]
    if not settings:
        raise UserError("A run needs at least one recipe.")
    if not data.splits["val"].objects:
        raise UserError(
            f"Dataset {data.version} has no labelled object in a val split, so a model could not "
            "be scored. Give a val folder or list, or more images."
        )
    registry.experiment(name)
    context.executor.require_room(request.workers)
    if champion := champions.current():
        _require_classes(ChampionScope.of(registry, name, champion), data, name)
    described = [
        (
            recipe.model_dump(mode="json", exclude={"description"}),
            _checked(context, recipe, data, name),
            code_hash(*training_code(recipe), judge.__module__),
        )
        for recipe in settings
    ]
    gate = request.gate.model_dump()
    fingerprint = content_name([data.version, described, request.minutes, gate, version("dfpn")])
    plan = Plan(name=name, fingerprint=fingerprint, has_work=True)
    plan.has_work = request.fresh or not _repeat_outcome(
        context, data, plan, champions.mark(champion)
    )
    return plan


def _require_classes(scope: ChampionScope, data: DataSummary, name: str) -> None:
    """Refuse data from which no model could win."""
    classes = scope.model.card.classes
    if set(classes) <= set(data.classes):
        return
    names = later_names(classes, scope.data, Dataset.open(data.uri), data.renamed)
    if not {names.get(one, one) for one in classes} & set(data.classes):
        raise UserError(
            f"This data ({', '.join(data.classes)}) shares no class with the champion of '{name}' "
            f"({', '.join(classes)}). Register it under another --name, or --rename its classes."
        )
    if lost := [one for one in scope.required_classes(names) if one not in data.classes]:
        options = shlex.join(part for one in lost for part in ("--class", one))
        raise UserError(
            f"The champion of '{name}' detects {', '.join(lost)}, which this data lacks, so no "
            "model from it could win. Add a --data that has it; or if it is no longer needed: "
            f"dfpn models retire --name {name} {options} --reason TEXT"
        )


def _repeat_outcome(context: Context, data: DataSummary, plan: Plan, ledger_entry: str) -> bool:
    """If the last run that wholly succeeded had this plan, its outcome becomes this run's."""
    try:
        last = Success.model_validate_json(last_success(context.workspace, plan.name).read_bytes())
    except (FileNotFoundError, ValidationError):
        return False
    # After a rollback or a release, the same candidates may fare differently.
    if (last.fingerprint, last.outcome.ledger_entry) != (plan.fingerprint, ledger_entry):
        return False
    last = moved(last, last.outcome.report.parent.parent, context.workspace.storage)
    if not (last.outcome.report.is_file() and all(map(_is_there, last.outcome.candidates))):
        return False
    reason = (
        "Data, recipes and code are the same as in the last run, so nothing was trained. "
        f"Its verdict: {last.outcome.reason}"
    )
    outcome = last.outcome.model_copy(
        update={"unchanged": True, "promoted": False, "reason": reason, "data": data}
    )
    RunFolder.of(context.workspace, context.run).outcome.write(outcome.model_dump_json())
    context.events.note("Nothing has changed since the last run. --fresh trains anew.")
    return True


def _is_there(candidate: Candidate) -> bool:
    return (candidate.model / CARD).is_file()


def _checked(context: Context, recipe: Recipe, data: DataSummary, name: str) -> str | None:
    """Try its search space and its start. Returns what stands for the start's weights."""
    if recipe.search:
        Space.of(recipe)
    if not recipe.start:
        return None
    from dfpn_core.training.starting import starting_detector

    start = fetch_start(context, recipe) or Path()
    starting_detector(fitted_to_start(recipe, start), data.classes, start)
    # Were its own champion's weights to count, each promotion would make the next run retrain.
    return None if recipe.start == f"models:/{name}@{CHAMPION}" else weights_hash(start)
