"""The API for maps and videos. It also works in the light install, with its `survey` extra."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from dfpn.api import load
from dfpn.arguments import Model, Place, as_text, checked, listed
from dfpn.light import list_prefix, needing_the_survey_extra, reporting
from dfpn_core.errors import UserError

if TYPE_CHECKING:
    from dfpn_core.inference.predictor import Predictor
    from dfpn_core.inference.survey import Survey
    from dfpn_core.tracking.run import Tracked


def locate(
    model: Model | Predictor,
    inputs: Place | Sequence[Place],
    *,
    min_score: float | None = None,
    classes: Collection[str] | None = None,
    progress: bool = True,
) -> Survey:
    """Find objects in orthomosaics and drone photos, and put them on the map.

    An object in several overlapping photos comes out once.

    Args:
        model: As for `load`, or what that has returned.
        inputs: One or more files, folders or `s3://` prefixes.
        min_score: As for `Predictor.predict`, and so is `classes`.
        progress: Whether to show notes and progress bars.

    Returns:
        The `objects`, their `counts`, and `notes` about any without a place of their own.

    Raises:
        UserError: If a file cannot be read, since the counts would be wrong.

    Example:
        >>> survey = dfpn.locate("models:/dfpn@champion", "car-park.tif")
        >>> survey.write("cars.geojson")
    """
    with needing_the_survey_extra():
        from dfpn_core.inference.files import PredictOptions
        from dfpn_core.inference.gathering import gathered, require_stills
        from dfpn_core.inference.survey import surveyed

    options = checked(
        PredictOptions, min_score=min_score, classes=listed(classes), formats=["geojson"]
    )
    on_files, results = options.file_predictor(_predictor(model)), []
    with reporting("predict", progress) as (note, report):
        require_stills(files := gathered(list(map(as_text, listed(inputs))), note, list_prefix))
        for result in on_files(files):
            if result.error:
                raise UserError(result.error)
            results.append(result)
            report(len(results), len(files))
        survey = surveyed(results)
        for text in survey.notes:
            note(text)
    return survey


def track(
    model: Model | Predictor | None = None,
    video: Place | None = None,
    *,
    detections: Place | None = None,
    out: Place | None = None,
    every: int = 1,
    lines: Sequence[Sequence[float]] = (),
    min_score: float | None = None,
    fps: float = 30,
    pictures: bool = True,
    progress: bool = True,
) -> Tracked:
    """Follow objects through a video from a moving drone, and count them.

    Args:
        model: As for `load`, or what that has returned.
        video: A file, here or in S3.
        detections: In place of a model: what `dfpn predict` saved for the video, or MOT rows. With
            the `video` too, the camera's motion is measured in its frames.
        out: A folder for the tracks, the counts and, with `pictures`, the drawn video.
        every: Look at every so many frames.
        lines: Each `(x1, y1, x2, y2)` in the first frame's pixels. It stays on that ground.
        min_score: That an object needs on average. By default, each class's own.
        fps: The frames a second of `detections` that come without their video.
        progress: Whether to show a progress bar.

    Returns:
        The `counts` of distinct objects by class, each line's crossings, and the `frames` seen.

    Example:
        >>> dfpn.track("models:/dfpn@champion", "junction.mp4", every=2).counts
        {'car': 41, 'person': 7}
    """
    with needing_the_survey_extra():
        from dfpn_core.location import Location
        from dfpn_core.tracking.detection_files import read_saved
        from dfpn_core.tracking.run import Tracking

    if bool(model) == bool(detections) or (model and not video):
        raise UserError("Give a model and a video; or --detections, with or without their video.")
    source = _predictor(model) if model else read_saved(Location.of(as_text(detections)))
    with reporting("track", progress) as (_, report):
        file = Location.of(as_text(video)) if video else None
        tracking = Tracking(
            source, file, every, min_score, fps, lambda n: report(0, 1, f"frame {n}")
        )
        tracked = tracking(lines, Location.of(out) if out else None, pictures)
        report(1, 1)
    return tracked


def _predictor(model: Model | Predictor) -> Predictor:
    from dfpn_core.inference.predictor import Predictor

    return model if isinstance(model, Predictor) else load(model)
