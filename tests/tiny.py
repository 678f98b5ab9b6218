"""Tiny datasets and runs, with nothing but the core."""

from pathlib import Path

import torch

from dfpn_core.data.batches import TrainingData
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.options import IngestOptions
from dfpn_core.data.ingest.run import Ingest
from dfpn_core.data.listing import list_folder
from dfpn_core.device import Compute
from dfpn_core.location import CacheSpace, Location
from dfpn_core.models.folder import ModelFolder
from dfpn_core.recipes import load_recipe
from dfpn_core.training.job import TrainingJob
from dfpn_core.training.learner import Learner
from dfpn_core.training.loop import train
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.starting import starting_detector
from dfpn_core.training.team import Team

TINY = ("input.min_size_px=96", "batch=4", "steps=6")
TINY_DMFFPN = (*TINY, "start=null", "batch=2", "steps=3", "model.pyramid_width=16")
CPU = Compute(torch.device("cpu"), torch.float32)


def ingested(sources, store, **options):
    """The dataset from one folder or several, and what ingest said about it."""
    listings = map(list_folder, sources if isinstance(sources, list) else [sources])
    result = Ingest(Location.of(store), IngestOptions(**options))(list(listings))
    return Dataset.open(result.uri), result


def tiny_job(dataset, folder, *overrides, recipe=None, minutes=None, start=None):
    return TrainingJob(
        key="key",
        dataset=dataset.location,
        recipe=recipe or load_recipe("dfpn-n", [*TINY, *overrides]),
        minutes=minutes,
        start=start and Location.of(start),
        folder=Location.of(folder),
    )


def steps_of(job):
    return train(job, Team(), CacheSpace(Path(str(job.folder / "cache")), 10**8))


def finish(job):
    for _ in steps_of(job):
        pass
    return ModelFolder(Path(str(job.model_folder)))


def learner_and_data(dataset, folder, compute, *overrides, recipe="dfpn-n"):
    settings = load_recipe(recipe, overrides)
    learner = Learner(starting_detector(settings, dataset.classes, None), settings, compute, Team())
    return (
        learner,
        TrainingData(dataset, settings, CacheSpace(folder, 0)),
        Timeline(settings, settings.steps),
    )


def with_more_padding(load, lengths):
    """`TrainingData.load`, with lists of boxes that have so many lengths in turn."""

    def padded(self, step, *arguments):
        host = load(self, step, *arguments)
        rows = dict.fromkeys(("boxes", "labels", "box_images"), 64 << step % lengths)
        rows |= dict.fromkeys(("ignored", "ignored_images"), 64 << step % 2)
        longer = {
            k: getattr(host.tensors, k)[torch.arange(n).clamp(max=63)] for k, n in rows.items()
        }
        return host._replace(tensors=host.tensors._replace(**longer))

    return padded
