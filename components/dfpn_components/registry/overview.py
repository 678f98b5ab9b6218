"""The registered models, their versions, and who was champion when."""

from datetime import UTC, datetime

from pydantic import BaseModel

from dfpn_components.registry.champions import Champions
from dfpn_components.registry.ledger import Entry
from dfpn_components.registry.tracking import Registry
from dfpn_core.errors import UserError


class VersionOverview(BaseModel):
    version: int
    created: datetime
    recipe: str | None = None
    data_version: str | None = None
    verdict: str | None = None
    reason: str | None = None


class ModelOverview(BaseModel):
    name: str
    champion: int | None
    held: bool  # By a rollback or a forced promotion.
    versions: list[VersionOverview]
    history: list[Entry]
    problem: str | None = None  # Why its history cannot be shown.


def overview(registry: Registry, name: str) -> ModelOverview:
    champions, history, problem = champions_of(registry, name), [], None
    try:
        history = champions.history()
    except UserError as error:
        problem = str(error)
    versions = [
        VersionOverview.model_validate(
            one.tags
            | {
                "version": one.version,
                "created": datetime.fromtimestamp(one.creation_timestamp / 1000, UTC),
            }
        )
        for one in registry.versions(name)
    ]
    champion, held = (history[-1].version, history[-1].holds) if history else (None, False)
    return ModelOverview(
        name=name, champion=champion, held=held, versions=versions, history=history, problem=problem
    )


def champions_of(registry: Registry, name: str) -> Champions:
    """Of a model that must exist."""
    champions = Champions(registry, name)
    if registry.model(name) is None:
        known = ", ".join(registry.names()) or "none"
        raise UserError(f"The registry has no model '{name}' (its models: {known}). Give --name.")
    return champions
