"""The ingest step: sources become a dataset version."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from components import DATA_VERSION, GENERATED_SCENES
from components.checks import require_storage
from components.claims import Claim, claiming
from components.events import ProgressReporter, note
from components.sources import list_source
from components.workspace import Workspace
from dfpn_core.data.dataset import Dataset, index_of, shards_of
from dfpn_core.data.ingest.options import IngestOptions
from dfpn_core.data.ingest.run import Ingest
from dfpn_core.data.ingest.storing import store_images
from dfpn_core.data.ingest.summary import DataSummary, Ingested
from dfpn_core.data.listing import Listing
from dfpn_core.files import DRAFT
from dfpn_core.links import concealed
from dfpn_core.location import Location

_SKIPS_SHOWN = 5


def ingest(sources: Sequence[str], options: IngestOptions | None = None) -> Ingested:
    """A source is what `list_source` takes, the generated scenes, or an ingested version."""
    workspace, options = Workspace.from_environment(), options or IngestOptions()
    require_storage(workspace.storage)
    with claiming(workspace.datasets) as claim:
        _remove_dead_drafts(claim, workspace.datasets)
        ingested = _ingest(list(map(concealed, sources)), options, workspace)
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


def _ingest(sources: Sequence[str], options: IngestOptions, workspace: Workspace) -> Ingested:
    indexes = {source: _index(source, workspace) for source in sources}
    versions = [Dataset.open(index) for index in indexes.values() if index]
    if len(versions) == len(indexes) == 1 and options == IngestOptions():
        return Ingested.of(versions[0])
    versions = [version.copied_to(workspace.datasets) for version in versions]

    storer = store_images
    if workspace.cluster:
        from components.cluster.spread import store_on_cluster as storer
    given = (source for source, index in indexes.items() if not index)
    places = (_scenes(workspace) if source == GENERATED_SCENES else source for source in given)
    listings: dict[str, Listing] = {}
    for listing in (list_source(place, workspace) for place in places):
        if earlier := listings.get(listing.origin):  # As for train.json and val.json of one set.
            files = {file.path: file for file in (*earlier.files, *listing.files)}
            listing = Listing.of(listing.origin, listing.name, files.values())
        listings[listing.origin] = listing
    run = Ingest(workspace.datasets, options, ProgressReporter("ingest"), storer)
    return run(list(listings.values()), versions)


def ingest_for_pipeline(sources: list[str], options: str) -> DataSummary:
    """`options` is JSON. Later steps get no list of what was left out, which can be long."""
    ingested = ingest(sources, IngestOptions.model_validate_json(options))
    store = Workspace.from_environment().datasets
    if ingested.uri.parent.parent != store:  # The gate needs it beside the champion's, for good.
        with claiming(store):
            ingested = Ingested.of(Dataset.open(ingested.uri).copied_to(store))
    return DataSummary(**dict(ingested))


def stored_dataset(version: str | None) -> Dataset | None:
    """None if this storage does not have it."""
    index = version and index_of(Workspace.from_environment().datasets, version)
    return Dataset.open(index) if index and index.is_file() else None


def _index(source: str, workspace: Workspace) -> Location | None:
    if DATA_VERSION.fullmatch(source) and not Path(source).is_dir():
        index = index_of(workspace.datasets, source)
    elif source.endswith(".parquet"):
        index = Location.of(source)
    else:
        return None
    return index if index.is_file() else None


def _scenes(workspace: Workspace) -> str:
    from dfpn_core.data.scenes import write_scenes

    folder = workspace.cache.folder / "scenes"
    shutil.rmtree(folder, ignore_errors=True)
    write_scenes(folder)
    return str(folder)
