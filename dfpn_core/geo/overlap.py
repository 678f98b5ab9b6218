"""Which sightings in overlapping photos are one object.

GPS may shift a photo by more than its objects are apart. But it shifts them all alike, so each
photo is laid on the objects that are known so far, by their pattern. A regular car park fits in
several ways, so all are laid again from each corner, and the likeliest layout is kept.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from dfpn_core.data.records import Flags, Floats, Integers
from dfpn_core.geo.camera import Pose

_CORNERS = np.array([[-1.0, -1], [1, 1], [-1, 1], [1, -1]])
_GPS_M, _FARTHEST_M = 2.5, 11  # How far a photo is out: the deviation, and the most.
# What is left after its shift: from the box itself, and from errors in the height and the angles.
_LEAST_SLACK_M, _SLACK_OF_SIZE, _SLACK_OF_DISTANCE = 0.4, 0.35, 0.02
_SHIFTS_TRIED = 24
# Log odds: for a sighting on a known object, and against a known object that a photo fails to show.
_PAIRED, _UNSEEN = 6.0, 1.5
_SHARE_ODDS, _NEARLY = (
    20,
    0.7,
)  # For the share of objects that are paired, until it is nearly the best.
_OTHER_CLASS_SIZES = 1.5  # Two classes may be one object's, if the sizes are within this factor.

_OBJECT = np.dtype([("point", float, 2), ("size", float), ("label", int), ("hits", int)])


class Photo(NamedTuple):
    """In metres, in a plane that all photos share."""

    pose: Pose
    camera: Floats  # (2,)
    points: Floats  # (N, 2)
    sizes: Floats  # (N,)
    labels: Integers

    @property
    def slack(self) -> Floats:
        distances: Floats = np.linalg.norm(self.points - self.camera, axis=1)
        return (
            np.maximum(_LEAST_SLACK_M, _SLACK_OF_SIZE * self.sizes) + _SLACK_OF_DISTANCE * distances
        )

    def near(self, points: Floats) -> Integers:
        low, high = self.points.min(axis=0) - _FARTHEST_M, self.points.max(axis=0) + _FARTHEST_M
        return np.flatnonzero(((points > low) & (points < high)).all(axis=1))


class _Layout(NamedTuple):
    owners: list[Integers]  # The object of each photo's sightings.
    agreed: np.ndarray  # The objects that most of their photos show.
    moved: Floats  # (agreed, 2): the mean shift of those photos.
    cost: float  # In log odds.

    def anchored(self, corner: Floats | None = None) -> np.ndarray:
        """`agreed`, where GPS has them on average: all of them, or the one farthest that way."""
        objects = self.agreed.copy()
        if len(objects) and corner is None:
            objects["point"] -= self.moved.mean(axis=0)
        elif len(objects):
            objects["point"] -= self.moved[(objects["point"] @ corner).argmax()]
        return objects


def same_objects(photos: Sequence[Photo]) -> Integers:
    """A number for each sighting, photo by photo. No photo has one number twice."""
    order = list(_spreading(photos))

    def settled(known: np.ndarray) -> _Layout:
        layout = _laid(photos, order, known, is_strict=False)
        for _ in range(2):
            layout = _laid(photos, order, layout.anchored(), is_strict=True)
        return layout

    best = settled(np.zeros(0, _OBJECT))
    for corner in _CORNERS:  # The photos of a corner cannot have slipped by a row.
        best = min(best, settled(best.anchored(corner)), key=lambda layout: layout.cost)
    return np.concatenate(best.owners)


def _laid(
    photos: Sequence[Photo], order: Sequence[int], known: np.ndarray, is_strict: bool
) -> _Layout:
    """Unless it `is_strict`, GPS chooses among the shifts that fit nearly as well as the best."""
    objects, centre, shifts = known.copy(), np.zeros(2), np.zeros((len(photos), 2))
    objects["hits"], owners = 0, [np.empty(0, np.int64)] * len(photos)
    for laid, number in enumerate(order, start=1):
        if len(known):
            shifts[number] = _shift(photos[number], known, centre, is_strict)
        else:
            shifts[number] = _shift(photos[number], objects, centre, is_strict=False)
            centre += (shifts[number] - centre) / laid
        objects, owners[number] = _joined(objects, photos[number], shifts[number])

    hits, views, moved = objects["hits"], np.zeros(len(objects)), np.zeros((len(objects), 2))
    for photo, shift, own in zip(photos, shifts, owners, strict=True):
        near = photo.near(objects["point"] - shift)
        views[near] += photo.pose.shows(objects["point"][near] - shift - photo.camera)
        moved[own] += shift
    is_agreed = 2 * hits >= views.clip(min=1)
    cost = _UNSEEN * (views - hits)[is_agreed].clip(min=0).sum() + _PAIRED * hits[~is_agreed].sum()
    cost += ((shifts - shifts.mean(axis=0)) ** 2).sum() / (2 * _GPS_M**2)
    return _Layout(owners, objects[is_agreed], moved[is_agreed] / hits[is_agreed, None], cost)


def _spreading(photos: Sequence[Photo]) -> Iterator[int]:
    """From the fullest photo on to the nearest, so that each meets objects that are known."""
    centres = np.array([photo.points.mean(axis=0) for photo in photos])
    number, gaps = (
        int(np.argmax([len(photo.points) for photo in photos])),
        np.full(len(photos), np.inf),
    )
    is_left = np.ones(len(photos), bool)
    while is_left.any():
        yield number
        is_left[number] = False
        gaps = np.minimum(gaps, np.linalg.norm(centres - centres[number], axis=1))
        number = int(np.where(is_left, gaps, np.inf).argmin())


def _shift(photo: Photo, known: np.ndarray, expected: Floats, is_strict: bool) -> Floats:
    known, slack = known[photo.near(known["point"] - expected)], photo.slack
    rows, columns = (cdist(photo.points + expected, known["point"]) < _FARTHEST_M).nonzero()
    is_alike = _may_be_one(photo, rows, known[columns])
    shifts = known["point"][columns[is_alike]] - photo.points[rows[is_alike]]
    if not len(shifts):
        return expected

    def surprise(shifts: Floats) -> Floats:
        return np.asarray(((shifts - expected) ** 2).sum(axis=1) / (2 * _GPS_M**2))

    tried, reach = [expected], np.median(slack)
    support = KDTree(shifts).query_ball_point(shifts, reach, return_length=True) - surprise(shifts)
    while len(tried) < _SHIFTS_TRIED and np.isfinite(support).any():
        apart = np.linalg.norm(shifts - shifts[support.argmax()], axis=1)
        tried.append(np.median(shifts[apart <= reach], axis=0))
        support[apart <= 2 * reach] = -np.inf

    moves = np.array(tried)[:, None]
    misfits = KDTree(known["point"]).query(photo.points + moves)[0] / slack
    paired = (1 - misfits**2 / 2).clip(min=0).sum(axis=1, where=misfits < 1)
    unseen = photo.pose.shows(known["point"] - moves - photo.camera).sum(axis=1)
    unseen = (unseen - (misfits < 1).sum(axis=1)).clip(min=0)
    odds = _PAIRED * paired - _UNSEEN * unseen
    if not is_strict:
        shares = paired / np.maximum(paired + unseen, 3)
        odds = _SHARE_ODDS * np.minimum(shares, _NEARLY * shares.max())
    return np.asarray(moves[(odds - surprise(moves[:, 0])).argmax(), 0])


def _joined(objects: np.ndarray, photo: Photo, shift: Floats) -> tuple[np.ndarray, Integers]:
    """The objects with the photo's new ones, and which of them each of its sightings is."""
    near, points = photo.near(objects["point"] - shift), photo.points + shift
    rows, columns = _pairs(photo, points, objects[near])
    if len(rows) >= 4:  # Enough to take out a turn and a change of scale too.
        mine, theirs = points @ (1, 1j), objects["point"][near[columns]] @ (1, 1j)
        mine = mine - mine[rows].mean()
        factor = np.linalg.lstsq(mine[rows, None], theirs - theirs.mean())[0][0]
        if abs(factor - 1) < 0.15:
            moved = factor * mine + theirs.mean()
            rows, columns = _pairs(photo, np.column_stack([moved.real, moved.imag]), objects[near])
    owners, is_new = np.empty(len(points), np.int64), ~np.isin(np.arange(len(points)), rows)
    new = np.zeros(is_new.sum(), _OBJECT)
    new["label"], owners[rows], owners[is_new] = (
        photo.labels[is_new],
        near[columns],
        len(objects) + np.arange(len(new)),
    )
    objects = np.concatenate([objects, new])
    objects["hits"][owners] += 1
    # An object from the round before keeps some of its place.
    shares = np.where(is_new, 1, 1 / (objects["hits"][owners] + 1))
    objects["point"][owners] += shares[:, None] * (points - objects["point"][owners])
    objects["size"][owners] += shares * (photo.sizes - objects["size"][owners])
    return objects, owners


def _pairs(photo: Photo, points: Floats, known: np.ndarray) -> tuple[Integers, Integers]:
    costs = cdist(points, known["point"]) / (1.5 * photo.slack[:, None])
    rows, columns = (costs < 1).nonzero()
    costs[rows, columns] += ~_may_be_one(photo, rows, known[columns])
    # Of two that are near, the one with more sightings is the more likely to be real.
    doubts = (photo.labels[:, None] != known["label"]) / 2 + 0.5 / (1 + known["hits"])
    rows, columns = linear_sum_assignment(np.where(costs < 1, costs + doubts, 3))
    is_paired = costs[rows, columns] < 1
    return rows[is_paired], columns[is_paired]


def _may_be_one(photo: Photo, rows: Integers, known: np.ndarray) -> Flags:
    is_alike = abs(np.log(photo.sizes[rows] / known["size"])) < np.log(_OTHER_CLASS_SIZES)
    return np.asarray((photo.labels[rows] == known["label"]) | is_alike)
