"""The promote step: the best candidate meets the champion on images that neither has seen."""

from components.evaluate import detect
from components.locks import exclusively
from components.results import Candidate, Data, Verdict
from components.tracking import Registry
from components.workspace import Workspace
from dfpn_core.data.dataset import Dataset
from dfpn_core.evaluation.gate import Decision, decide
from dfpn_core.evaluation.protocols import score
from dfpn_core.evaluation.scores import Scores
from dfpn_core.evaluation.unseen import unseen_images
from dfpn_core.models.folder import ModelFolder


def promote(data: Data, candidates: list[Candidate], name: str) -> Verdict:
    challenger = max(candidates, key=lambda candidate: (candidate.choice, -candidate.version))
    version, registry = challenger.version, Registry()
    lock = Workspace.from_environment().home / f"promote-{name}"
    with exclusively(lock, f"Another run is promoting '{name}'; waiting for its verdict."):
        models, champion = {version: ModelFolder(challenger.model)}, None
        if entry := registry.champion(name):
            champion = int(entry.version)
            models[champion] = registry.pull(entry)
        held_out = _score_unseen(Dataset.open(data.uri), models)

        if champion == version:
            decision = Decision(False, f"Version {version} is the champion already.")
        else:
            classes = {number: model.card.classes for number, model in models.items()}
            decision = decide(version, champion, classes, held_out)
            registry.tag(name, version, {"verdict": decision.reason})
        if decision.promote:
            registry.crown(name, version)
    return Verdict(
        name=name,
        version=version,
        promoted=decision.promote,
        reason=decision.reason,
        champion=version if decision.promote else champion,
        held_out=held_out,
    )


def _score_unseen(dataset: Dataset, models: dict[int, ModelFolder]) -> dict[int, Scores]:
    if not (records := unseen_images(dataset, models.values())):
        return {}
    found = {
        v: detect(model, dataset, records, f"judge version {v}") for v, model in models.items()
    }
    return {v: score(records, found[v], dataset.classes, "aerial") for v in models}
