"""The step that refuses a run that could not end well, and ends one that has nothing to do."""

import shlex
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError

from components.cluster.capacity import shape_of
from components.events import note
from components.handover import RunFolder, last_success
from components.registry.champions import Champions
from components.registry.tracking import CHAMPION, Registry
from components.results import Candidate, Plan, Success, Training
from components.trust import Trust
from components.workspace import Workspace
from dfpn_core.code_hash import code_hash
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.data.renames import later_names
from dfpn_core.errors import UserError
from dfpn_core.evaluation.gate import GateSettings, judge
from dfpn_core.hashing import content_name
from dfpn_core.models.folder import CARD
from dfpn_core.recipe import Recipe
from dfpn_core.recipes import load_recipe
from dfpn_core.search.space import Space
from dfpn_core.storage import moved
from dfpn_core.training.job import TRAINING_CODE, weights_hash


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
        _require_classes(Trust.of(registry, name, champion), data, name)
    described = [
        (recipe.model_dump(mode="json", exclude={"description"}), _checked(recipe, data, name))
        for recipe in settings
    ]
    code = code_hash(*TRAINING_CODE, judge.__module__), version("dfpn")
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


def _require_classes(trust: Trust, data: DataSummary, name: str) -> None:
    """Refuse data from which no model could win."""
    classes = trust.model.card.classes
    if set(classes) <= set(data.classes):
        return
    names = later_names(classes, trust.data, Dataset.open(data.uri), data.renamed)
    if not {names.get(one, one) for one in classes} & set(data.classes):
        raise UserError(
            f"This data ({', '.join(data.classes)}) shares no class with the champion of '{name}' "
            f"({', '.join(classes)}). Register it under another --name, or --rename its classes."
        )
    if lost := [one for one in trust.binding(names) if one not in data.classes]:
        options = shlex.join(part for one in lost for part in ("--class", one))
        raise UserError(
            f"The champion of '{name}' detects {', '.join(lost)}, which this data lacks, so no "
            "model from it could win. Add a --data that has it; or if it is no longer needed: "
            f"dfpn models retire --name {name} {options} --reason TEXT"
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
    last = moved(last, last.outcome.report.parent.parent, Workspace.from_environment().storage)
    if not (last.outcome.report.is_file() and all(map(_is_there, last.outcome.candidates))):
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


def _is_there(candidate: Candidate) -> bool:
    return (candidate.model / CARD).is_file()


def _checked(recipe: Recipe, data: DataSummary, name: str) -> str | None:
    """Try its search space and its start. Returns what stands for the start's weights."""
    if recipe.search:
        Space.of(recipe)
    if not recipe.start:
        return None
    from components.starts import fetch_start
    from dfpn_core.training.starting import starting_detector

    start = fetch_start(recipe) or Path()
    starting_detector(recipe, data.classes, start)
    # Were its own champion's weights to count, each promotion would make the next run retrain.
    return None if recipe.start == f"models:/{name}@{CHAMPION}" else weights_hash(start)
