"""The promote step: the best candidate meets the champion on images that neither has seen."""

import shlex

from components.detect import detect
from components.events import note
from components.handover import failure_of
from components.registry.champions import Champions
from components.registry.ledger import Entry
from components.registry.tracking import Registry
from components.results import Candidate, Failure, Plan, Verdict
from components.trust import HELD_OUT_TAG, LEARNT_TAG, Trust, learnt_tag
from components.workspace import Workspace
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.renames import later_names
from dfpn_core.data.splits import judging_images
from dfpn_core.evaluation.gate import Contestant, Decision, judge, judge_first
from dfpn_core.evaluation.unseen import unseen_images
from dfpn_core.models.folder import ModelFolder


def promote(plan: Plan, entrants: list[Candidate | Failure]) -> Verdict:
    if not (candidates := [entrant for entrant in entrants if isinstance(entrant, Candidate)]):
        raise failure_of([entrant for entrant in entrants if isinstance(entrant, Failure)])
    challenger = max(candidates, key=lambda candidate: (candidate.choice, -candidate.version))
    registry, version = Registry(), challenger.version
    champions = Champions(registry, plan.name)
    while True:
        met = standing = champions.current()
        decision = _decide(plan, challenger, met, registry)
        if decision.verdict == "promoted" and met and met.holds:
            decision.verdict = "held"
            decision.reason += f" But version {met.version} stays until `dfpn models release`."
        if decision.verdict != "promoted":
            break
        if standing := champions.append(met, version, "promoted", decision.reason):
            break
        note("Another run has changed the champion meanwhile, so the gate runs again.")
    if decision.verdict != "champion":
        registry.tag(plan.name, version, {"verdict": decision.verdict, "reason": decision.reason})
    elif met and "verdict" not in registry.version(plan.name, version).tags:  # After a crash.
        registry.tag(plan.name, version, {"verdict": met.action, "reason": met.reason})
    for other in (candidate for candidate in candidates if candidate.version != version):
        if "verdict" not in registry.version(plan.name, other.version).tags:
            reason = f"Version {version} of the same run scored higher on val."
            registry.tag(plan.name, other.version, {"verdict": "rejected", "reason": reason})
    return Verdict(
        **dict(decision),
        name=plan.name,
        version=version,
        promoted=decision.verdict == "promoted",
        rival=met.version if met else None,
        champion=standing.version if standing else None,
        ledger_entry=champions.mark(standing),
    )


def _decide(
    plan: Plan, challenger: Candidate, champion: Entry | None, registry: Registry
) -> Decision:
    if champion and champion.version == challenger.version:
        return Decision(
            verdict="champion", reason=f"Version {champion.version} is the champion already."
        )
    workspace, dataset = Workspace.from_environment(), Dataset.open(plan.data.uri)
    models = {challenger.version: ModelFolder(workspace.fetch(challenger.model))}
    records, names, trust = judging_images(dataset), {}, None
    if champion:
        trust = Trust.of(registry, plan.name, champion)
        models[champion.version] = trust.model
        names = later_names(trust.model.card.classes, trust.data, dataset, plan.data.renamed)
        records += trust.images_beyond(dataset, names)
    if not records:
        return judge_first([], Contestant(challenger.version, dataset.classes, []), plan.gate)
    # As a dataset of their own, a cluster can read them, and the next champion inherits them.
    held_out = Dataset.create(
        dataset.location.parent.parent, dataset.classes, dataset.class_ids, records
    )
    seen = [image for model in models.values() for image in model.seen()]
    records = unseen_images(held_out.records, seen, [*dataset.records, *records])

    paths = {f"judge version {version}": model.path for version, model in models.items()}
    new, *old = detect(paths, held_out, records)
    ours = Contestant(challenger.version, dataset.classes, new)
    if champion and trust:
        card = trust.model.card
        found = [image.renamed(names, card.recipe.detection.nms_iou) for image in old[0]]
        theirs = Contestant(champion.version, tuple(names.get(c, c) for c in card.classes), found)
        decision = judge(records, ours, theirs, plan.gate, trust.binding(names))
        decision.reason += _remedy(decision.fallen_sources, dataset, plan.name)
    else:
        decision = judge_first(records, ours, plan.gate)
    if unjudged := [name for name in held_out.sources if name not in {r.source for r in records}]:
        decision.reason += (
            f" {' and '.join(unjudged)} went unjudged, since these models were trained or chosen "
            "on all its held-out images. Add new ones there."
        )
    evidence = filter(
        None, [challenger.scores["aerial"], decision.held_out.get(challenger.version)]
    )
    tags = {HELD_OUT_TAG: held_out.version, LEARNT_TAG: learnt_tag(dataset.classes, evidence)}
    registry.tag(plan.name, challenger.version, tags)
    return decision


def _remedy(fallen: list[str], dataset: Dataset, name: str) -> str:
    if absent := [source for source in fallen if source not in dataset.sources]:
        sources = shlex.join(part for source in absent for part in ("--source", source))
        return (
            f" Train on {' and '.join(absent)} too, with another --data. If the model is no longer "
            f"needed there: dfpn models retire --name {name} {sources} --reason TEXT"
        )
    return " Train longer, or check whether its labels agree with the others'." * bool(fallen)
