"""What a run of the graph leaves in storage, from which its ending is told."""

from typing import NamedTuple

from dfpn_components.envelope import Envelope, Failure
from dfpn_components.results import Outcome
from dfpn_components.storage.workspace import Workspace
from dfpn_core.errors import UserError
from dfpn_core.location import Location
from dfpn_core.storage import read_json

_REMEDY = "Start the run again."


class RunFolder(NamedTuple):
    location: Location
    workspace: Workspace

    @classmethod
    def of(cls, workspace: Workspace, run: str) -> "RunFolder":
        return cls(workspace.pipeline_runs / run, workspace)

    @property
    def unfinished(self) -> Location:
        """A `Failure` for each step that has begun and not succeeded."""
        return self.location / "unfinished"

    @property
    def outcome(self) -> Location:
        return self.location / "outcome.json"

    @property
    def succeeded(self) -> Location:
        return self.location / "succeeded"

    @property
    def ended(self) -> Location:
        """No step will read these files again."""
        return self.location / "ended"

    def read_outcome(self) -> Outcome:
        return read_json(self.outcome, Outcome, _REMEDY)

    def ending(self) -> Envelope[Outcome]:
        """It has both if one recipe gave no model, and another did."""
        try:
            outcome = self.read_outcome() if self.outcome.is_file() else None
            if self.succeeded.is_file():
                return Envelope(result=outcome)
            self.workspace.require_storage()  # A step that could not write has left no cause.
            failures = [read_json(file, Failure, _REMEDY) for file in self.unfinished.files()]
        except UserError as error:
            return Envelope(failure=Failure.of(error))
        silent = Failure(failure="A step could not start, or could not reach storage.")
        return Envelope(result=outcome, failure=next(iter(failures), silent))


def last_success(workspace: Workspace, name: str) -> Location:
    return workspace.pipeline_runs / f"{name}.last-success.json"
