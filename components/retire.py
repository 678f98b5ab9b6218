"""A person's word that the champion is no longer needed for a source or a class."""

from components.registry.champions import Entry
from components.registry.overview import champions_of
from components.registry.tracking import Registry
from components.trust import Trust
from dfpn_core.errors import UserError


def retire(name: str, sources: list[str], classes: list[str], reason: str) -> Entry:
    registry = Registry()
    champions = champions_of(registry, name)
    if not (head := champions.current()):
        raise UserError(f"'{name}' has no champion, so there is nothing to retire.")
    trust = Trust.of(registry, name, head)
    known = {"--source": trust.sources, "--class": list(trust.model.card.classes)}
    choices = "; ".join(
        f"{option} {' or '.join(names)}" for option, names in known.items() if names
    )
    for given, names in zip((sources, classes), known.values(), strict=True):
        if unknown := [one for one in given if one not in names]:
            raise UserError(f"The champion of '{name}' has no '{unknown[0]}'. It has: {choices}.")
    if not (sources or classes):
        raise UserError(f"Say what to retire: {choices}.")
    return champions.retire(head, sources, classes, reason)
