"""Storing a large source's new images on all of a cluster's workers."""

import uuid
from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import NamedTuple

from dfpn_components.cluster.executor import Executor, Job
from dfpn_components.cluster.machines import Machines
from dfpn_components.storage.s3 import Prefix
from dfpn_core.data.ingest.storing import Stored, store_images
from dfpn_core.data.listing import File
from dfpn_core.data.shards import Shards
from dfpn_core.location import Location

WORTH_A_JOB = 1000  # Files. Fewer are done sooner here.
_FILES_A_TASK = 500


class _Object(NamedTuple):
    prefix: str
    key: str
    size: int


def store_spread(
    executor: Executor,
    files: Sequence[File],
    shards: Shards,
    known: Container[str],
    on_progress: Callable[[int], None],
) -> Stored:
    """Workers can read only what is in S3."""
    is_large = len(files) >= WORTH_A_JOB and all(file.volume.is_remote for file in files)
    if not (is_large and executor.cluster):
        return store_images(files, shards, known, on_progress)
    objects = [_Object(file.volume.origin, file.member, file.size) for file in files]
    arguments = {"objects": objects, "shards": shards.folder}
    return executor.run_job(Job(store_objects, arguments, f"ingest-{uuid.uuid4().hex[:12]}"))


def store_objects(machines: Machines, objects: list[_Object], shards: Location) -> Stored:
    task = partial(_store_some, shards, set(Shards(shards).catalogue()))
    parts = (objects[s : s + _FILES_A_TASK] for s in range(0, len(objects), _FILES_A_TASK))
    stored, report = Stored([], []), machines.events.progress("ingest")
    for inspections, added in machines.map(task, parts):
        stored.inspections.extend(inspections)
        stored.added.extend(added)
        report(len(stored.inspections), len(objects))
    return stored


def _store_some(shards: Location, known: set[str], _: Machines, objects: list[_Object]) -> Stored:
    files = [File.at(key, size, None, Prefix(prefix), key) for prefix, key, size in objects]
    return store_images(files, Shards(shards), known, lambda done: None)
