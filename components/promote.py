"""The promote step: the best candidate meets the champion on images that neither has seen."""

from components.detect import detect
from components.events import note
from components.handover import failure_of
from components.registry.champions import Champions, Entry
from components.registry.tracking import Registry
from components.results import Candidate, Failure, Plan, Verdict
from components.workspace import Workspace
from dfpn_core.data.dataset import Dataset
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
    models = {challenger.version: ModelFolder(Workspace.from_environment().fetch(challenger.model))}
    if champion:
        models[champion.version] = registry.pull(registry.version(plan.name, champion.version))
    dataset = Dataset.open(plan.data.uri)
    records = unseen_images(dataset, models.values())
    found = detect(
        {f"judge version {v}": model.path for v, model in models.items()}, dataset, records
    )
    new, *old = map(Contestant, models, (model.card.classes for model in models.values()), found)
    return judge(records, new, old[0], plan.gate) if old else judge_first(records, new, plan.gate)
