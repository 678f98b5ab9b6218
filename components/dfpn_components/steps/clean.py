"""Finding and freeing what no model or dataset version needs."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field

from dfpn_components.context import Context
from dfpn_components.storage.claims import cleaning
from dfpn_components.storage.pipeline_runs import RunFolder
from dfpn_components.storage.training_runs import SEARCH
from dfpn_components.storage.workspace import Workspace
from dfpn_core.data.dataset import images_of, index_of, shards_of
from dfpn_core.data.ingest.repair import set_aside_of
from dfpn_core.errors import TRAIN_ANEW, DamagedError
from dfpn_core.files import DRAFT
from dfpn_core.location import Location, Stamp
from dfpn_core.models.card import ModelCard
from dfpn_core.models.folder import CARD, SeenImage
from dfpn_core.search.results import Ranking
from dfpn_core.storage import read_json

_ABANDONED_NS = 7 * 24 * 3600 * 10**9
_ANY_DRAFT = rf"(.*/)?{re.escape(DRAFT)}.*"
_JOB = r"dfpn-[0-9a-f]{16}(-[0-9]+)?|(dfpn-)?(detect|doctor|ingest|predict)-[0-9a-f]{8,32}"
_CACHED = re.compile(rf"\.?[0-9a-f]{{16}}.*|{re.escape(DRAFT)}.*")

Files = dict[str, Stamp]


class Waste(BaseModel):
    path: Location
    kind: str
    bytes: int
    parts: list[Location] = Field(default=[], exclude=True)  # What goes, if not all of it.


class Cleaned(BaseModel):
    freed_bytes: int
    removed: list[Waste]
    removable: list[Waste]  # Shown, and not yet removed.
    in_use: list[Location]


def clean(context: Context, remove: bool) -> Cleaned:
    workspace = context.workspace
    with cleaning(workspace) as claim, workspace.alone() as is_alone:
        in_use = claim.others()
        waste = list(_in_storage(workspace, in_use, now_ns=claim.file.stamp().time_ns))
        if is_alone:
            waste += _in_home(workspace)
        else:
            in_use.append(Location.of(workspace.cache.folder))
        for one in waste if remove else ():
            for part in one.parts or [one.path]:
                part.remove()
    return Cleaned(
        freed_bytes=sum(one.bytes for one in waste) * remove,
        removed=waste if remove else [],
        removable=[] if remove else waste,
        in_use=list(dict.fromkeys(in_use)),
    )


def _in_storage(workspace: Workspace, in_use: list[Location], now_ns: int) -> Iterator[Waste]:
    models = []
    for folder, files in _folders(workspace.runs, r"[0-9a-f]{16}(-[0-9]+)?"):
        models += [(folder / name).parent for name in files if name.endswith(f"model/{CARD}")]
        if folder not in in_use:
            yield from _in_run(folder, files)
    for folder, files in _folders(workspace.pipeline_runs, r"[^/]+"):
        is_abandoned = now_ns - max(stamp.time_ns for stamp in files.values()) > _ABANDONED_NS
        if folder not in in_use and (
            RunFolder(folder, workspace).ended.name in files or is_abandoned
        ):
            yield _waste(folder, "a pipeline run's hand-overs", files)
    if workspace.datasets not in in_use:
        yield from _in_datasets(workspace.datasets, models, may_have_writers=bool(in_use))
    if not in_use:
        for parent, pattern in (workspace.jobs, _JOB), (workspace.weights, "[0-9a-f]{16}"):
            for folder, files in _folders(parent, pattern):
                yield _waste(folder, "a finished job's files", files)


def _in_run(folder: Location, files: Files) -> Iterator[Waste]:
    """A finished run keeps its model, and a search also its control and its record."""
    parts: dict[str, Files] = defaultdict(dict)
    for name, stamp in files.items():
        parts[name.partition("/")[0]][name] = stamp
    if SEARCH in files:
        best = read_json(folder / SEARCH, Ranking, TRAIN_ANEW).best.model
        winner = best.parent.name if best else ""
        for name in parts.keys() - {winner}:
            if name.startswith("trial-") or name == "forks":
                yield _waste(folder / name, "a trial that lost", parts[name])
    elif "model" not in parts:
        yield _waste(folder, "an unfinished run", files)
    elif "checkpoints" in parts:
        yield _waste(folder / "checkpoints", "a finished run's checkpoints", parts["checkpoints"])


def _in_datasets(
    store: Location, models: list[Location], may_have_writers: bool
) -> Iterator[Waste]:
    shards = shards_of(store)
    present, needed, moved = shards.names(), set[str](), set[str]()
    for index in (store / "versions").files(r"[0-9a-f]{16}\.parquet"):
        for sha256, shard in zip(*images_of(index).to_pydict().values(), strict=True):
            if shard in present:
                needed.add(shard)
            else:
                moved.add(sha256)
    wanted = moved | {image.sha256 for model in models for image in _without_index(model, store)}
    for name in sorted(present - needed):
        # A repair moves images, and older versions still name the shard that they were in.
        if not (wanted and any(image.sha256 in wanted for image in shards.contents(name))):
            shard = shards.folder / name
            yield Waste(path=shard, kind="images of no dataset version", bytes=shard.stamp().size)
    # Until all that they held is stored again, they may be the only copy.
    if (files := set_aside_of(shards).stamps()) and moved <= shards.catalogue().keys():
        yield _waste(set_aside_of(shards), "damaged shards", files)
    if not may_have_writers:
        for name, stamp in store.stamps(_ANY_DRAFT, recursive=True).items():
            yield Waste(path=store / name, kind="a draft", bytes=stamp.size)


def _without_index(model: Location, store: Location) -> list[SeenImage]:
    """Its images, if their version's index is lost: it may yet be restored."""
    with suppress(DamagedError):
        card = read_json(model / CARD, ModelCard, remedy="")
        if not index_of(store, card.data_version).is_file():
            return read_json(model / "seen.json", list[SeenImage], remedy="")
    return []


def _in_home(workspace: Workspace) -> Iterator[Waste]:
    """Only folders of our own naming, since the home may be a folder that its user shares."""
    for name in "downloads", "fetched", "images", "models", "weights":
        folder = workspace.cache.folder / name
        if parts := [one for one in folder.glob("*") if _CACHED.fullmatch(one.name)]:
            size, place = sum(map(_size, parts)), Location.of(folder)
            yield Waste(
                path=place, kind="a cache", bytes=size, parts=[place / p.name for p in parts]
            )
    for folder in workspace.cache.folder.glob("scenes"):
        yield Waste(path=Location.of(folder), kind="a cache", bytes=_size(folder))
    for folder in workspace.logs.glob("[0-9]" * 8 + "T??????-*"):
        yield Waste(path=Location.of(folder), kind="a run's log", bytes=_size(folder))


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def _folders(parent: Location, pattern: str) -> Iterator[tuple[Location, Files]]:
    """Each with all the files below it."""
    found: dict[str, Files] = defaultdict(dict)
    for path, stamp in parent.stamps(f"({pattern})/.*", recursive=True).items():
        name, _, within = path.partition("/")
        found[name][within] = stamp
    return ((parent / name, files) for name, files in found.items())


def _waste(folder: Location, kind: str, files: Files) -> Waste:
    return Waste(path=folder, kind=kind, bytes=sum(stamp.size for stamp in files.values()))
