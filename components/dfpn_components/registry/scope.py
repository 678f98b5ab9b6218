"""What the champion answers for: the classes that it has learnt, and its held-out images."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dfpn_components.registry.ledger import Entry
from dfpn_components.registry.names import class_ap_key
from dfpn_components.registry.tracking import Registry
from dfpn_components.storage.datasets import stored_dataset
from dfpn_components.storage.workspace import Workspace
from dfpn_core.data.dataset import Dataset, index_of
from dfpn_core.data.records import Record
from dfpn_core.data.splits import held_out_images
from dfpn_core.errors import DamagedError
from dfpn_core.evaluation.gate import is_learnt
from dfpn_core.models.folder import ModelFolder
from dfpn_core.scores import Scores

# A gated version's tags: a dataset version of the images that were to judge it, and the numbers
# of the classes that it was seen to know.
HELD_OUT_TAG, LEARNT_TAG = "held_out", "learnt"


def learnt_tag(classes: Sequence[str], scores: Iterable[Scores]) -> str:
    learnt = {
        c for one in scores for c in classes if is_learnt(one.classes[c]["AP"], one.objects[c])
    }
    return json.dumps([number for number, name in enumerate(classes) if name in learnt])


@dataclass(frozen=True)
class ChampionScope:
    entry: Entry
    model: ModelFolder
    data: Dataset | None  # What it was trained from, if that is still in storage.
    held_out: Dataset | None
    latest: Dataset | None  # The images that judged the last challenger since.
    learnt: list[str]

    @classmethod
    def of(cls, registry: Registry, name: str, entry: Entry) -> "ChampionScope":
        version, workspace = registry.version(name, entry.version), registry.workspace
        model = registry.pull(version)
        classes, data = model.card.classes, stored_dataset(workspace, model.card.data_version)
        if LEARNT_TAG in version.tags:
            learnt = [classes[number] for number in json.loads(version.tags[LEARNT_TAG])]
        else:
            learnt = _learnt_on_val(registry.metrics(version), classes, data)
        own = entry.held_out or version.tags.get(HELD_OUT_TAG)
        held_out = _held_out_set(workspace, own, name) or data
        later = (one.tags for one in registry.versions(name) if int(one.version) > entry.version)
        latest = [None, *(tags[HELD_OUT_TAG] for tags in later if HELD_OUT_TAG in tags)][-1]
        return cls(entry, model, data, held_out, stored_dataset(workspace, latest), learnt)

    def required_classes(self, names: dict[str, str]) -> list[str]:
        """The classes that a challenger must keep, under the `names` that they have now."""
        kept = (name for name in self.learnt if name not in self.entry.retired_classes)
        return list(dict.fromkeys(names.get(name, name) for name in kept))

    def images(self) -> list[Record]:
        """Its images, with their sources named as the last verdict had them."""
        names = {r.image.sha256: r.source for r in self.latest.records} if self.latest else {}
        records = held_out_images(self.held_out) if self.held_out else []
        return [replace(r, source=names.get(r.image.sha256, r.source)) for r in records]

    def images_beyond(self, dataset: Dataset, names: dict[str, str]) -> list[Record]:
        """Its images that `dataset` does not judge by, in that one's classes and newest labels."""
        wanted = {record.image.sha256 for record in self.images()}
        wanted -= {record.image.sha256 for record in held_out_images(dataset)}
        found: list[Record] = []
        for holder in filter(None, (dataset, self.latest, self.held_out)):
            records = [record for record in holder.records if record.image.sha256 in wanted]
            wanted -= {record.image.sha256 for record in records}
            own = (names.get(name, name) for name in holder.classes)
            mapping = [
                dataset.classes.index(name) if name in dataset.classes else -1 for name in own
            ]
            found += holder.relabelled(records, np.array(mapping), len(dataset.classes))
        others = {
            name: f"{name} (of version {self.entry.version})" for name in self._namesakes(dataset)
        }
        return [replace(r, judges=True, source=others.get(r.source, r.source)) for r in found]

    def _namesakes(self, dataset: Dataset) -> set[str]:
        """The dataset's sources that share no image with the champion's of that name."""
        now = {record.image.sha256: record.source for record in dataset.records}
        earlier = (r for holder in filter(None, (self.data, self.held_out)) for r in holder.records)
        shared = {now[r.image.sha256] for r in earlier if r.image.sha256 in now}
        return set(dataset.sources) - shared


def _held_out_set(workspace: Workspace, version: str | None, name: str) -> Dataset | None:
    """Without it, the gate would not see what a challenger has forgotten."""
    try:
        return Dataset.open(index_of(workspace.datasets, version)) if version else None
    except DamagedError as error:
        raise DamagedError(
            error.file,
            f"It lists the images that judge the champion of '{name}'. Restore it, or begin anew "
            "under another --name.",
        ) from error


def _learnt_on_val(
    metrics: dict[str, float], classes: Sequence[str], data: Dataset | None
) -> list[str]:
    """For a version that was never gated. Without evidence, a class is taken to be learnt."""
    if not (data and any(class_ap_key("aerial", name) in metrics for name in classes)):
        return list(classes)
    labels = np.concatenate([record.labels.classes for record in data.split("val")])
    boxes = dict(
        zip(data.classes, np.bincount(labels, minlength=len(data.classes)).tolist(), strict=True)
    )
    return [c for c in classes if is_learnt(metrics.get(class_ap_key("aerial", c)), boxes[c])]
