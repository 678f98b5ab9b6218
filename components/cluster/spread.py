"""Storing a large source's new images on all of a cluster's workers."""

import uuid
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from components.cluster.jobs import heavy
from components.cluster.session import connected, enter_worker
from components.events import ProgressReporter
from components.s3 import Prefix
from dfpn_core.data.ingest.storing import Stored, store_images
from dfpn_core.data.listing import File
from dfpn_core.data.shards import Shards
from dfpn_core.location import Location

_WORTH_A_JOB = 1000  # Files.
_FILES_A_TASK = 500


class _Object(NamedTuple):
    prefix: str
    key: str
    size: int


def store_on_cluster(
    files: Sequence[File], shards: Shards, known: Container[str], on_progress: Callable[[int], None]
) -> Stored:
    """Workers can read only what is in S3, and few files are done sooner here."""
    if len(files) < _WORTH_A_JOB or not all(file.volume.is_remote for file in files):
        return store_images(files, shards, known, on_progress)
    objects = [_Object(file.volume.origin, file.member, file.size) for file in files]
    return heavy(
        store_objects, f"ingest-{uuid.uuid4().hex[:12]}", objects=objects, shards=shards.folder
    )


def store_objects(objects: list[_Object], shards: Location) -> Stored:
    with connected():
        import ray

        known, task = ray.put(set(Shards(shards).catalogue())), ray.remote(_store_some)
        starts = range(0, len(objects), _FILES_A_TASK)
        parts = [
            task.options(scheduling_strategy="SPREAD").remote(
                objects[s : s + _FILES_A_TASK], shards, known
            )
            for s in starts
        ]
        stored, report = Stored([], []), ProgressReporter("ingest")
        for part in parts:
            inspections, added = ray.get(part)
            stored.inspections.extend(inspections)
            stored.added.extend(added)
            report(len(stored.inspections), len(objects))
    return stored


def _store_some(objects: list[_Object], shards: Location, known: set[str]) -> Stored:
    enter_worker()
    files = [File.at(key, size, None, Prefix(prefix), key) for prefix, key, size in objects]
    return store_images(files, Shards(shards), known, lambda done: None)
