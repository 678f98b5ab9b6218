"""The promote step: the best candidate meets the champion on images that neither has seen."""

import shlex

from dfpn_components.cluster.detect import detect
from dfpn_components.context import Context
from dfpn_components.envelope import Envelope, Failure
from dfpn_components.registry.champions import Champions
from dfpn_components.registry.ledger import Entry
from dfpn_components.registry.scope import HELD_OUT_TAG, LEARNT_TAG, ChampionScope, learnt_tag
from dfpn_components.request import Request
from dfpn_components.results import Candidate, Verdict
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.data.renames import later_names
from dfpn_core.data.splits import held_out_images
from dfpn_core.evaluation.gate import Contestant, Decision, judge, judge_first
from dfpn_core.evaluation.unseen import unseen_images
from dfpn_core.models.folder import ModelFolder


def promote(
    context: Context, data: DataSummary, entrants: list[Envelope[Candidate]], request: Request
) -> Verdict:
    candidates = [entrant.result for entrant in entrants if entrant.result]
    failures = [entrant.failure for entrant in entrants if entrant.failure]
    if not candidates:
        raise Failure.of_recipes(failures).error()
    challenger = max(candidates, key=lambda candidate: (candidate.selection_ap, -candidate.version))
    registry, name, version = context.registry, request.name, challenger.version
    champions = Champions(registry, name)
    while True:
        met = standing = champions.current()
        decision = _decide(context, data, request, challenger, met)
        if decision.verdict == "promoted" and met and met.holds:
            decision.verdict = "held"
            decision.reason += f" But version {met.version} stays until `dfpn models release`."
        if decision.verdict != "promoted":
            break
        if standing := champions.append(met, version, "promoted", decision.reason):
            break
        context.events.note(
            "Another run has changed the champion meanwhile, so the gate runs again."
        )
    if decision.verdict != "champion":
        registry.tag(name, version, {"verdict": decision.verdict, "reason": decision.reason})
    elif met and "verdict" not in registry.version(name, version).tags:  # After a crash.
        registry.tag(name, version, {"verdict": met.action, "reason": met.reason})
    for other in (candidate for candidate in candidates if candidate.version != version):
        if "verdict" not in registry.version(name, other.version).tags:
            reason = f"Version {version} of the same run scored higher on val."
            registry.tag(name, other.version, {"verdict": "rejected", "reason": reason})
    return Verdict(
        **dict(decision),
        name=name,
        version=version,
        promoted=decision.verdict == "promoted",
        rival=met.version if met else None,
        champion=standing.version if standing else None,
        ledger_entry=champions.mark(standing),
        candidates=candidates,
        failures=failures,
    )


def _decide(
    context: Context,
    data: DataSummary,
    request: Request,
    challenger: Candidate,
    champion: Entry | None,
) -> Decision:
    if champion and champion.version == challenger.version:
        return Decision(
            verdict="champion", reason=f"Version {champion.version} is the champion already."
        )
    registry, name, dataset = context.registry, request.name, Dataset.open(data.uri)
    models = {challenger.version: ModelFolder(context.workspace.fetch(challenger.model))}
    records, names, scope = held_out_images(dataset), {}, None
    if champion:
        scope = ChampionScope.of(registry, name, champion)
        models[champion.version] = scope.model
        names = later_names(scope.model.card.classes, scope.data, dataset, data.renamed)
        records += scope.images_beyond(dataset, names)
    if not records:
        return judge_first([], Contestant(challenger.version, dataset.classes, []), request.gate)
    # As a dataset of their own, a cluster can read them, and the next champion inherits them.
    held_out = Dataset.create(
        dataset.location.parent.parent, dataset.classes, dataset.class_ids, records
    )
    seen = [image for model in models.values() for image in model.seen()]
    records = unseen_images(held_out.records, seen, [*dataset.records, *records])

    paths = {f"judge version {version}": model.path for version, model in models.items()}
    new, *old = detect(context.executor, paths, held_out, records)
    ours = Contestant(challenger.version, dataset.classes, new)
    if champion and scope:
        card = scope.model.card
        found = [image.renamed(names, card.recipe.detection.nms_iou) for image in old[0]]
        theirs = Contestant(champion.version, tuple(names.get(c, c) for c in card.classes), found)
        decision = judge(records, ours, theirs, request.gate, scope.required_classes(names))
        decision.reason += _remedy(decision.fallen_sources, dataset, name)
    else:
        decision = judge_first(records, ours, request.gate)
    if unjudged := [one for one in held_out.sources if one not in {r.source for r in records}]:
        decision.reason += (
            f" {' and '.join(unjudged)} went unjudged, since these models were trained or chosen "
            "on all its held-out images. Add new ones there."
        )
    evidence = filter(
        None, [challenger.scores["aerial"], decision.held_out.get(challenger.version)]
    )
    tags = {HELD_OUT_TAG: held_out.version, LEARNT_TAG: learnt_tag(dataset.classes, evidence)}
    registry.tag(name, challenger.version, tags)
    return decision


def _remedy(fallen: list[str], dataset: Dataset, name: str) -> str:
    if absent := [source for source in fallen if source not in dataset.sources]:
        sources = shlex.join(part for source in absent for part in ("--source", source))
        return (
            f" Train on {' and '.join(absent)} too, with another --data. If the model is no longer "
            f"needed there: dfpn models retire --name {name} {sources} --reason TEXT"
        )
    return " Train longer, or check whether its labels agree with the others'." * bool(fallen)
