"""Results as the typed artifacts that Kubeflow shows beside each step."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from components.results import Candidate, Failure, Outcome
from dfpn_core.data.ingest.summary import DataSummary


class Artifact(Protocol):
    metadata: dict[str, Any]

    @property
    def path(self) -> str: ...


def as_dataset(dataset: Artifact) -> Callable[[DataSummary], None]:
    def show(data: DataSummary) -> None:
        images = {f"{split}_images": counts.images for split, counts in data.splits.items()}
        _fill(dataset, data, version=data.version, index=str(data.uri), **images)

    return show


def as_model(model: Artifact, metrics: Artifact) -> Callable[[Candidate | Failure], None]:
    def show(candidate: Candidate | Failure) -> None:
        if isinstance(candidate, Failure):
            _fill(model, candidate, **candidate.model_dump())
            return
        _fill(
            model,
            candidate,
            recipe=candidate.recipe,
            version=candidate.version,
            folder=str(candidate.model),
        )
        for protocol, scores in candidate.scores.items():
            known = {name: value for name, value in scores.metrics.items() if value is not None}
            metrics.metadata |= {f"{protocol}_{name}": value for name, value in known.items()}

    return show


def as_page(page: Artifact) -> Callable[[Outcome], None]:
    def show(outcome: Outcome) -> None:
        Path(page.path).write_bytes(outcome.report.read_bytes())
        page.metadata |= {"verdict": outcome.verdict, "reason": outcome.reason}

    return show


def _fill(artifact: Artifact, result: BaseModel, **metadata: Any) -> None:
    """The artifact describes what is in storage; a second copy of the data would help nobody."""
    Path(artifact.path).write_text(result.model_dump_json(indent=2), "utf-8")
    artifact.metadata |= metadata
