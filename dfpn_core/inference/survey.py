"""What was found in orthomosaics and photos, as objects on the map."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from dfpn_core.data.records import Floats
from dfpn_core.detections import Detections
from dfpn_core.geo.camera import Camera, Pose
from dfpn_core.geo.earth import WGS84, converted, metres_around
from dfpn_core.geo.grid import Grid
from dfpn_core.geo.overlap import Photo, same_objects
from dfpn_core.geometry import centres_of, ious_of, sides_of
from dfpn_core.location import Location
from dfpn_core.writers import ImageResult, json_list

Position = Literal["map", "ground", "camera", "unknown"]

_EDGE_PX = 2  # A box that comes this near the photo's edge may show only part of its object.
_SAME_GROUND_IOU = 0.02
_MIDDLES = np.array([[0, 0.5], [1, 0.5], [0.5, 0], [0.5, 1]])  # Of a box's sides.


class MapObject(NamedTuple):
    label: str
    score: float
    # By the orthomosaic's grid; projected onto flat ground; only the camera's; or none.
    position: Position
    longitude: float | None
    latitude: float | None
    width_m: float | None  # Along the image's rows, and its columns.
    height_m: float | None
    file: str  # Where it is seen best, and its box there.
    box: tuple[float, ...]
    photos: int = 1  # That show it.

    def as_feature(self) -> dict[str, Any]:
        properties = self._asdict()
        place = [properties.pop(name) for name in ("longitude", "latitude")]
        point = None if self.position == "unknown" else {"type": "Point", "coordinates": place}
        return {"type": "Feature", "geometry": point, "properties": properties}


@dataclass(frozen=True)
class Survey:
    """Each object once, as far as its `position` allows."""

    objects: list[MapObject]
    notes: list[str]  # About those that have no place of their own.

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(one.label for one in self.objects).most_common())

    def write(self, file: Any) -> None:
        """As GeoJSON, to a path or an `s3://` address."""
        with Location.of(file).writing() as draft, draft.open("w") as stream:
            stream.write('{"type": "FeatureCollection", "features":\n')
            with json_list(stream) as add:
                for one in self.objects:
                    add(json.dumps(one.as_feature()))
            stream.write("}\n")


class _Seen(NamedTuple):
    file: str
    found: Detections
    camera: Camera
    pose: Pose


def surveyed(results: Iterable[ImageResult]) -> Survey:
    objects, photos, doubts = list[MapObject](), list[_Seen](), defaultdict(list)
    for result in results:
        if not (found := result.found):
            continue
        file, where = result.file, result.where
        if isinstance(where, Grid):
            places, sizes = where.places(centres_of(found.boxes)), sides_of(found.boxes)
            objects += _objects(file, found, "map", places, sizes * where.pixel_sides_m)
            continue
        if where is None:
            doubts["say nothing of where they are. Their objects have no geometry"].append(file)
            objects += _objects(file, found, "unknown")
            continue
        why = f"lack {where.lacks}. Their objects"
        if where.pose:
            is_placed = np.isfinite(where.pose.on_ground(_middles(found.boxes)).sum(axis=(1, 2)))
            if is_placed.any():
                photos.append(_Seen(file, found[is_placed], where, where.pose))
            found, why = found[~is_placed], "show objects near the horizon. Those"
        if found:
            doubts[f"{why} have the camera's position, and count in each photo"].append(file)
            place = np.tile([where.longitude, where.latitude], (len(found), 1))
            objects += _objects(file, found, "camera", place)
    notes = [f"{len(files)} images, such as {files[0]}, {why}." for why, files in doubts.items()]
    objects += _on_the_ground(photos) if photos else ()
    return Survey(objects, notes + _overlaps(objects))


def _overlaps(objects: Sequence[MapObject]) -> list[str]:
    """A note if an orthomosaic's objects lie among another's, or among those of the photos."""
    layers: dict[str, list[Any]] = defaultdict(list)
    for one in (one for one in objects if one.position in ("map", "ground")):
        layers[one.file if one.position == "map" else "the photos"].append(
            (one.longitude, one.latitude)
        )
    extents = np.reshape([(np.min(own, 0), np.max(own, 0)) for own in layers.values()], (-1, 4))
    pairs = np.argwhere(np.triu(ious_of(extents * 1e5, extents * 1e5), 1) > _SAME_GROUND_IOU)
    names = [" and ".join(list(layers)[number] for number in pair) for pair in pairs[:1]]
    return [f"{both} cover the same ground, whose objects count in each." for both in names]


def _on_the_ground(seen: Sequence[_Seen]) -> Iterator[MapObject]:
    plane = metres_around(seen[0].camera.longitude, seen[0].camera.latitude)
    sightings, photos, trust = list[MapObject](), [], []
    for file, found, camera, pose in seen:
        around = metres_around(camera.longitude, camera.latitude)
        middles, centres = (pose.on_ground(f(found.boxes)) for f in (_middles, centres_of))
        sizes = np.linalg.norm(middles[:, 1::2] - middles[:, ::2], axis=2)
        sightings += _objects(file, found, "ground", sizes=sizes)
        own = converted(np.vstack([[0, 0], centres]), around, plane)
        photos.append(Photo(pose, own[0], own[1:], sizes.max(axis=1), found.labels))
        inside = np.hstack([found.boxes[:, :2], (pose.width, pose.height) - found.boxes[:, 2:]])
        trust.append(np.where(inside.min(axis=1) > _EDGE_PX, 1, 0.01))

    _, owners = np.unique(same_objects(photos), return_inverse=True)
    points, weights = np.concatenate([photo.points for photo in photos]), np.concatenate(trust)
    sums = np.column_stack([np.bincount(owners, weights * axis) for axis in points.T])
    places = converted(sums / np.bincount(owners, weights)[:, None], plane, WGS84).round(8)
    groups = np.split(owners.argsort(kind="stable"), np.bincount(owners).cumsum()[:-1])
    for rows, (longitude, latitude) in zip(groups, places.tolist(), strict=True):
        votes: dict[str, float] = defaultdict(float)
        for row in rows:
            votes[sightings[row].label] += weights[row] * sightings[row].score
        best = max(rows, key=lambda r: (votes[sightings[r].label], weights[r], sightings[r].score))
        yield sightings[best]._replace(longitude=longitude, latitude=latitude, photos=len(rows))


def _middles(boxes: Floats) -> Floats:
    return np.asarray(boxes[:, None, :2] + _MIDDLES * sides_of(boxes)[:, None])


def _objects(
    file: str,
    found: Detections,
    position: Position,
    places: Floats | None = None,
    sizes: Floats | None = None,
) -> list[MapObject]:
    def pairs(values: Floats | None, digits: int) -> Any:
        return [(None, None)] * len(found) if values is None else values.round(digits).tolist()

    rows = zip(found.to_json(), pairs(places, 8), pairs(sizes, 3), strict=True)
    return [
        MapObject(
            one["label"], one["score"], position, x, y, width, height, file, tuple(one["box"])
        )
        for one, (x, y), (width, height) in rows
    ]
