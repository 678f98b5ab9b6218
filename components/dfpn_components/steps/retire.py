"""A person's word that the champion is no longer needed for a source or a class."""

from dfpn_components.context import Context
from dfpn_components.registry.ledger import Entry
from dfpn_components.registry.overview import champions_of
from dfpn_components.registry.scope import ChampionScope
from dfpn_core.data.dataset import Dataset
from dfpn_core.errors import UserError


def retire(
    context: Context, name: str, sources: list[str], classes: list[str], reason: str
) -> Entry:
    registry = context.registry
    champions = champions_of(registry, name)
    if not (head := champions.current()):
        raise UserError(f"'{name}' has no champion, so there is nothing to retire.")
    scope = ChampionScope.of(registry, name, head)
    images = scope.images()
    known = {
        "--source": sorted({record.source for record in images}),
        "--class": list(scope.model.card.classes),
    }
    choices = "; ".join(
        f"{option} {' or '.join(names)}" for option, names in known.items() if names
    )
    for given, names in zip((sources, classes), known.values(), strict=True):
        if unknown := [one for one in given if one not in names]:
            raise UserError(f"The champion of '{name}' has no '{unknown[0]}'. It has: {choices}.")
    if not (sources or classes):
        raise UserError(f"Say what to retire: {choices}.")
    rest = None
    if sources and (old := scope.held_out):
        kept = [record for record in images if record.source not in sources]
        rest = Dataset.create(old.location.parent.parent, old.classes, old.class_ids, kept).version
    return champions.retire(head, sources, classes, rest, reason)
