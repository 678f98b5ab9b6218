"""What steps work with. Each entry point makes one and passes it down."""

import os
import uuid
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dfpn_components.cluster.executor import Executor
from dfpn_components.cluster.local_executor import LocalExecutor
from dfpn_components.events import Events
from dfpn_components.storage.claims import Claim, claiming
from dfpn_components.storage.workspace import Workspace
from dfpn_core.errors import UserError
from dfpn_core.files import local_path
from dfpn_core.location import S3_SCHEME, Location

if TYPE_CHECKING:
    from dfpn_components.registry.tracking import Registry


@dataclass(frozen=True)
class Context:
    """Each service is opened at its first use, as the environment then says."""

    events: Events = field(default_factory=Events)
    run: str = field(default_factory=lambda: uuid.uuid4().hex)  # The steps of a graph share it.
    in_pod: bool = False

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace.from_environment()

    @cached_property
    def registry(self) -> "Registry":
        from dfpn_components.registry.tracking import Registry  # MLflow takes seconds to import.

        return Registry(self.workspace, self.events)

    @cached_property
    def executor(self) -> Executor:
        if (address := os.environ.get("RAY_ADDRESS", "")) in ("", "local"):
            return LocalExecutor(self.workspace, self.events)
        from dfpn_components.cluster.ray_executor import RayExecutor

        return RayExecutor(self.workspace, self.events, address, self.run)

    def claiming(self, place: Location) -> AbstractContextManager[Claim]:
        return claiming(self.workspace, self.events, place)

    def find_model(self, reference: str) -> Path:
        """`reference` is a path here or in S3, `models:/NAME@ALIAS` or `models:/NAME/VERSION`."""
        if reference.startswith("models:"):
            return self.registry.pull(self.registry.resolve(reference)).path
        if reference.startswith(S3_SCHEME):
            try:
                return self.workspace.fetch(Location.of(reference))
            except FileNotFoundError:
                raise UserError(f"There is no model at {reference}.") from None
        return local_path(reference, "A model that is not in S3 or the registry")
