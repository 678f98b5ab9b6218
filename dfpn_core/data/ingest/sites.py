"""Which of a source's folders are sets of their own, to be split and judged apart."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile

from dfpn_core.data.formats.source import Annotation
from dfpn_core.data.records import Split

Folder = tuple[str, ...]
_MOST_SITES_IN_SPLITS = 7  # More folders than that in train and val alike are flights.


def sites_of(annotations: Sequence[Annotation]) -> list[Folder]:
    """Each image's site; none for those that belong to the source as a whole."""
    wrapper = len(shared_start(one.flight for one in annotations))
    # Such as harbour/train, or harbour_train beside city_train.
    scoped = {one.scope[wrapper:] for one in annotations} - {()}
    parents = {site[:depth] for site in scoped for depth in range(1, len(site))} - scoped
    # Such as train/harbour and val/harbour.
    splits: dict[Folder, set[Split]] = defaultdict(set)
    for one in annotations:
        if one.split and not one.scope[wrapper:]:
            splits[one.flight[wrapper : wrapper + 1]].add(one.split)
    recurring = {folder for folder, own in splits.items() if folder and len(own) > 1}
    if not 1 < len(recurring) <= _MOST_SITES_IN_SPLITS:
        recurring = set()

    def site_of(one: Annotation) -> Folder:
        if scope := one.scope[wrapper:]:
            return scope
        folder, depth = one.flight[wrapper:], 1
        if one.split:
            return folder[:1] if folder[:1] in recurring else ()
        # A folder that has no splits, beside those that do.
        while folder[:depth] in parents and depth < len(folder):
            depth += 1
        return folder[:depth] if scoped or (splits and folder[:1] not in splits) else ()

    sites = list(map(site_of, annotations))
    return sites if len(set(sites)) > 1 else [()] * len(sites)


def shared_start(folders: Iterable[Folder]) -> list[str]:
    """The folders that every image is in, which therefore tell no flight from another."""
    levels = zip(*set(folders), strict=False)
    return [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
