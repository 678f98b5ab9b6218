"""Results as Kubeflow's artifacts.

An artifact's file is the step's envelope, and its metadata says where the data or the model lies
in storage. A second copy of those would help nobody.
"""

from pathlib import Path
from typing import Any, Protocol

from dfpn_components.envelope import Envelope
from dfpn_components.results import Candidate, Evaluated, Outcome, Trained, Verdict
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.location import Location
from dfpn_core.storage import read_json


class Artifact(Protocol):
    uri: str
    metadata: dict[str, Any]

    @property
    def path(self) -> str: ...


def envelope_in(artifact: Artifact) -> Envelope[Any]:
    remedy = "A step takes only what another of dfpn's has written. Start the run again."
    return read_json(Location(artifact.path), Envelope[Any], remedy)


def fill(artifact: Artifact, envelope: Envelope[Any]) -> None:
    if isinstance(envelope.result, Outcome):  # Its artifact is the page.
        Path(artifact.path).write_bytes(envelope.result.report.read_bytes())
    else:
        Path(artifact.path).write_text(envelope.model_dump_json(indent=2), "utf-8")
    about = envelope.failure.model_dump(exclude_none=True) if envelope.failure else {}
    for key, value in (about or _about(envelope.result)).items():
        # The next step's launcher would take it for a placeholder.
        artifact.metadata[key] = value.replace("{{", "{ { ") if isinstance(value, str) else value


def _about(result: object) -> dict[str, Any]:
    match result:
        case DataSummary():
            images = {f"{split}_images": counts.images for split, counts in result.splits.items()}
            return {"version": result.version, "location": str(result.uri), **images}
        case Candidate():
            registered = {"version": result.version, "registered_as": result.uri}
            return {"recipe": result.recipe, "location": str(result.model), **registered}
        case Evaluated():
            return {
                f"{protocol}_{name}": value
                for protocol, scores in result.scores.items()
                for name, value in scores.metrics.items()
                if value is not None
            }
        case Trained():
            return {"recipe": result.recipe, "location": str(result.model)}
        case Verdict():
            return result.model_dump(include={"verdict", "reason", "version"})
    return {}
