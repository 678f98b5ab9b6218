"""What a later dataset calls the classes of an earlier one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from dfpn_core.data.dataset import Dataset

_SAME_BOX_PX = 1.0


def later_names(
    classes: Iterable[str], earlier: Dataset | None, later: Dataset, renamed: Mapping[str, str]
) -> dict[str, str]:
    """For those of `classes` that `later` lacks: as it was `renamed`, or else what most of the
    class's boxes in `earlier` are called now."""
    gone = [name for name in classes if name not in later.classes]
    names = {name: renamed[name] for name in gone if name in renamed}
    if earlier and (unexplained := set(gone) - names.keys()):
        for name, votes in _votes(earlier, later, unexplained).items():
            ((winner, count),) = votes.most_common(1)
            if winner is not None and 2 * count > votes.total():
                names[name] = winner
    return names


def _votes(earlier: Dataset, later: Dataset, names: set[str]) -> dict[str, Counter[str | None]]:
    """Over the images that both have. None is a box that has gone."""
    now = {record.image.sha256: record.labels for record in later.records}
    is_wanted = np.isin(earlier.classes, list(names))
    votes: dict[str, Counter[str | None]] = defaultdict(Counter)
    for record in earlier.records:
        if labels := now.get(record.image.sha256):
            wanted = is_wanted[record.labels.classes]
            for box, label in zip(
                record.labels.boxes[wanted], record.labels.classes[wanted], strict=True
            ):
                twins = labels.classes[np.abs(labels.boxes - box).max(axis=1) <= _SAME_BOX_PX]
                votes[earlier.classes[label]][later.classes[twins[0]] if len(twins) else None] += 1
    return votes
