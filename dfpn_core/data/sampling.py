"""Which image fills each slot of each step's batch: a function of the seed and the step."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from dfpn_core.data.records import Floats, Integers, Record
from dfpn_core.threads import shared_cache

_WINDOW_BYTES, _WINDOW_IMAGES = 3 * 2**27, 384  # Decoded and in play at once, over all lanes.
_WINDOW_ROW_GROUPS = 32


class SampleOrder:
    """Passes over the data in which each image is drawn in proportion to its weight.

    A pass lays out the shuffled row groups end to end and cuts them into one lane for each slot
    of the batch. A lane is shuffled only within a window. So a batch mixes distant parts of the
    data, a worker reads only its own lanes' row groups, and one decode serves several draws.
    """

    def __init__(
        self,
        records: Sequence[Record],
        weights: Floats,
        draws_a_pass: int,
        batch: int,
        seed: int,
    ) -> None:
        places = [(record.image.shard, record.image.row_group) for record in records]
        # Numbered as the records meet them, since shard names differ between stores.
        numbers = {place: number for number, place in enumerate(dict.fromkeys(places))}
        self._row_groups = np.array([numbers[place] for place in places])
        self._shares = weights / weights.sum()
        self._batch, self._seed = batch, seed
        self._window_images, self.row_groups_in_play = _window(records, len(numbers), batch)
        self._lanes = shared_cache(self._lay_out, 2)
        self.steps_a_pass = math.ceil(draws_a_pass / batch)

    def __getitem__(self, step: int) -> Integers:
        """The index of the record in each slot."""
        number, position = divmod(step, self.steps_a_pass)
        return self._lanes(number)[:, position]

    def _lay_out(self, number: int) -> Integers:
        rng = np.random.default_rng([self._seed, number])
        group_ranks = rng.permutation(self._row_groups.max() + 1)[self._row_groups]
        images = np.lexsort([rng.random(len(group_ranks)), group_ranks])
        # Evenly spaced draws give each image its expected count, rounded up or down.
        count = self.steps_a_pass * self._batch
        points = (np.arange(count) + rng.random()) / count
        drawn = np.searchsorted(self._shares[images].cumsum()[:-1], points, side="right")
        lanes = drawn.reshape(self._batch, self.steps_a_pass)
        windows = (lanes - lanes[:, :1]) // self._window_images
        shuffled = np.argsort(windows + rng.random(lanes.shape), axis=1)
        return images[np.take_along_axis(lanes, shuffled, axis=1)]


def _window(records: Sequence[Record], row_groups: int, lanes: int) -> tuple[int, int]:
    """A window's images, and how many row groups the lanes then need at once."""
    if row_groups <= _WINDOW_ROW_GROUPS:
        return len(records), row_groups
    image_bytes = statistics.fmean(3 * r.image.width * r.image.height for r in records)
    a_group = len(records) / row_groups
    in_play = min(_WINDOW_BYTES / image_bytes, _WINDOW_IMAGES, _WINDOW_ROW_GROUPS * a_group)
    images = max(1, int(in_play / lanes))
    return images, lanes * (math.ceil(images / a_group) + 2)
