"""The ingest step: sources become a dataset version."""

import re
import shutil
from collections.abc import Sequence
from functools import partial

from dfpn_components import GENERATED_SCENES
from dfpn_components.cluster.spread import store_spread
from dfpn_components.context import Context
from dfpn_components.request import Request
from dfpn_components.storage.claims import Claim
from dfpn_components.storage.datasets import index_named
from dfpn_components.storage.sources import list_source
from dfpn_components.storage.workspace import Workspace
from dfpn_core.data.dataset import Dataset, shards_of
from dfpn_core.data.ingest.options import IngestOptions
from dfpn_core.data.ingest.run import Ingest
from dfpn_core.data.ingest.storing import Storer
from dfpn_core.data.ingest.summary import DataSummary, Ingested
from dfpn_core.data.listing import Listing
from dfpn_core.files import DRAFT
from dfpn_core.links import concealed
from dfpn_core.location import Location

_SKIPS_SHOWN = 5


def ingest(context: Context, request: Request) -> Ingested:
    """A source is what `list_source` takes, the generated scenes, or an ingested version."""
    workspace, note = context.workspace, context.events.note
    storer = partial(store_spread, context.executor)
    workspace.require_storage()
    with context.claiming(workspace.datasets) as claim:
        _remove_dead_drafts(claim, workspace.datasets)
        ingested = _ingest(context, list(map(concealed, request.sources)), request.reading, storer)
    for text in ingested.notes:
        note(text)
    for skipped in ingested.skipped[:_SKIPS_SHOWN]:
        note(f"Left out: {skipped.file}: {skipped.reason}")
    if ingested.left_out > _SKIPS_SHOWN:
        note(f"Left out {ingested.left_out} in all; `dfpn ingest --json` lists them.")
    return ingested


def _remove_dead_drafts(claim: Claim, store: Location) -> None:
    """They are listed first, so any whose writer lives has a claim by the time that is read."""
    drafts = shards_of(store).folder.files(f"{re.escape(DRAFT)}.*")
    if drafts and store not in claim.others():
        for draft in drafts:
            draft.remove()


def _ingest(
    context: Context, sources: Sequence[str], options: IngestOptions, storer: Storer
) -> Ingested:
    workspace = context.workspace
    indexes = {source: index_named(workspace, source) for source in sources}
    versions = [Dataset.open(index) for index in indexes.values() if index]
    if len(versions) == len(indexes) == 1 and options == IngestOptions():
        return Ingested.of(versions[0])
    versions = [version.copied_to(workspace.datasets) for version in versions]

    given = (source for source, index in indexes.items() if not index)
    places = (_scenes(workspace) if source == GENERATED_SCENES else source for source in given)
    listings: dict[str, Listing] = {}
    for listing in (list_source(place, workspace, context.events) for place in places):
        if earlier := listings.get(listing.origin):  # As for train.json and val.json of one set.
            files = {file.path: file for file in (*earlier.files, *listing.files)}
            listing = Listing.of(listing.origin, listing.name, files.values())
        listings[listing.origin] = listing
    run = Ingest(workspace.datasets, options, context.events.progress("ingest"), storer)
    return run(list(listings.values()), versions)


def ingest_into_storage(context: Context, request: Request) -> DataSummary:
    """Later steps get no list of what was left out, which can be long."""
    ingested, store = ingest(context, request), context.workspace.datasets
    if ingested.uri.parent.parent != store:  # The gate needs it beside the champion's, for good.
        with context.claiming(store):
            ingested = Ingested.of(Dataset.open(ingested.uri).copied_to(store))
    return DataSummary(**dict(ingested))


def _scenes(workspace: Workspace) -> str:
    from dfpn_core.data.scenes import write_scenes

    folder = workspace.cache.folder / "scenes"
    shutil.rmtree(folder, ignore_errors=True)
    write_scenes(folder)
    return str(folder)
